// A tiny runtime for programs without libc, whose instruction counts never vary.
// A file holds many cases, and argv[1] picks one. The tests find them by these macros:
//   EXACT(name)         exits with 0, and its counts equal single-stepping
//   DIES(name, signal)  the same, but the signal with this number ends it
//   KILLED(name, signal)  like DIES, but with no warning, so its count is marked `approximate`
//   MISSING(name, word)  exits with 0, and its counts are `missing`, with this word in the reason
//   HELPER(name)        is started by another case, or by a test of its own
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

typedef unsigned char u8;
typedef unsigned long u64;
struct entry { const char *name; void (*run)(void); };

#define HELPER(name) \
    static void name(void); \
    __attribute__((used, section("cases"))) static const struct entry entry_##name = {#name, name}; \
    static void name(void)
#define EXACT HELPER
#define MISSING(name, word) HELPER(name)
#define DIES(name, signal) HELPER(name)
#define KILLED DIES

enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC, RWX = RW | RX };
static long argc;
static char **argv, **envp;
extern char __executable_start[], etext[], end[], _start[];

static inline long raw(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
#define RAW(name, a, b, c, d, e, f, ...) raw(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(...) RAW(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static long length(const char *text) { long n = 0; while (text[n]) n++; return n; }
static int same(const char *a, const char *b) { while (*a && *a == *b) a++, b++; return *a == *b; }
static void print(const char *text) { sys(write, 1, text, length(text)); sys(write, 1, "\n", 1); }
static void quit(int status) { sys(exit_group, status); }
#define check(condition) ((condition) ? (void)0 : (print("failed: " #condition), quit(99)))

// Takes the same number of instructions for every value.
static void say(u64 value) {
    char text[17];
    for (int i = 15; i >= 0; i--, value >>= 4) text[i] = "0123456789abcdef"[value & 15];
    text[16] = '\n';
    sys(write, 1, text, sizeof text);
}

// A case whose path depends on timing reports how many instructions that part took.
// What is left of its count is then the same in every run.
static void report_variable(u64 instructions) { sys(write, 1, "variable ", 9); say(instructions); }

__attribute__((noinline)) static void work(long rounds) {
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds));
}
static void nap(long ms) { long time[2] = {0, ms * 1000000}; sys(nanosleep, time); }
static void alarm_in(long us) { long timer[4] = {0, 0, 0, us}; sys(setitimer, ITIMER_REAL, timer); }
static void signal_self(int signal) { sys(tgkill, sys(getpid), sys(gettid), signal); }
static void mask(int how, int signal) { u64 set = 1ul << (signal - 1); sys(rt_sigprocmask, how, &set, 0, 8); }
static int blocked(int signal) { u64 set; sys(rt_sigprocmask, SIG_BLOCK, 0, &set, 8); return set >> (signal - 1) & 1; }
static u8 *map(long size, int protection) { return (u8 *)sys(mmap, 0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1); }
static int wait_for(long pid) { int status = -1; check(sys(wait4, pid, &status) == pid); return status; }
static long exec_case(const char *path, const char *name) {
    const char *arguments[] = {argv[0], name, 0};
    return sys(execve, path, arguments, envp);
}

typedef void handler(int, siginfo_t *, ucontext_t *);
#define HANDLER(name) static void name(int signal, siginfo_t *info, ucontext_t *context)
#define REG(name) context->uc_mcontext.gregs[REG_##name]
struct action { handler *run; u64 flags; void *restorer; u64 mask; };
extern char restorer[];
__asm__(".text; restorer: mov $15, %eax; syscall");
static void on(int signal, handler *run, u64 flags) {
    struct action action = {run, flags | SA_SIGINFO | 0x04000000 /* SA_RESTORER */, restorer, 0};
    check(sys(rt_sigaction, signal, &action, 0, 8) == 0);
}

// A loop for signals to land in, which keeps values in the flags, the red zone and registers.
// A round of `churn` is 22 instructions; it returns the number of rounds once `seen` is set.
long churn(volatile long *seen);
__asm__(".text; churn: xor %eax, %eax; lea 3f(%rip), %rsi\n"
        "1: inc %rax; mov %rax, %rcx; mov %rax, %rdx; mov %rax, %r11; movq %rax, %xmm0; mov %rax, -128(%rsp)\n"
        "   stc; call *%rsi; jnc 4f; lea 2f(%rip), %r8; jmp *%r8\n"
        "2: jnc 4f; movq %xmm0, %r8; add %rcx, %r8; sub %rdx, %r8; add %r11, %r8; sub -128(%rsp), %r8\n"
        "   cmp %rax, %r8; jne 4f; cmpq $0, (%rdi); je 1b; ret\n"
        "3: ret\n"
        "4: ud2");

struct thread { long tid; int running; };
static long clone_running(void (*run)(void), u64 flags, int *running) {
    long tid = SYS_clone;
    u8 *stack = map(16 * PAGE, RW) + 16 * PAGE;
    register int *cleared __asm__("r10") = running;
    __asm__ volatile("syscall; test %%eax, %%eax; jnz 1f; call *%%rbx; mov $60, %%eax; xor %%edi, %%edi; syscall; 1:"
                     : "+a"(tid) : "D"(flags), "S"(stack), "d"(running), "r"(cleared), "b"(run) : "rcx", "r11", "memory");
    check(tid > 0);
    return tid;
}
static void spawn(struct thread *thread, void (*run)(void)) {
    u64 flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    thread->tid = clone_running(run, flags, &thread->running);
}
// One FUTEX_WAIT, whether or not the thread has already gone.
static void join(struct thread *thread) { sys(futex, &thread->running, 0, thread->tid); check(!thread->running); }

// With a + before its name, a case runs on the third thread, which shares a code cache.
// The first two sleep, and take no signal.
static void (*late_case)(void);
static u64 first_mask;
static volatile int never;
static void sleep_for_good(void) { for (;;) sys(futex, &never, 0, 0); }
static void run_late_case(void) {
    nap(300);
    sys(rt_sigprocmask, SIG_SETMASK, &first_mask, 0, 8);
    late_case(), quit(0);
}
static void run_late(void (*run)(void)) {
    static struct thread second, third;
    u64 all = -1;
    sys(rt_sigprocmask, SIG_SETMASK, &all, &first_mask, 8);
    late_case = run;
    spawn(&second, sleep_for_good), spawn(&third, run_late_case);
    sleep_for_good();
}

__attribute__((used)) static void start(long *stack) {
    extern const struct entry __start_cases[], __stop_cases[];
    argc = stack[0], argv = (char **)stack + 1, envp = argv + argc + 1;
    long no_core[2] = {0, 0};
    sys(setrlimit, 4 /* RLIMIT_CORE */, no_core);
    const char *name = argc > 1 ? argv[1] : "no_arguments";
    int is_late = name[0] == '+';
    for (const struct entry *entry = __start_cases; entry < __stop_cases; entry++)
        if (same(entry->name, name + is_late)) {
            if (is_late) run_late(entry->run);
            entry->run(), quit(0);
        }
    check(!"a case with that name");
}
__asm__(".text; .globl _start; _start: mov %rsp, %rdi; call start");
