/* Control flow whose call stacks are known. Work is floating-point additions, of which the C library
 * has none. The first argument names a case. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) static
#define INLINED __attribute__((always_inline)) static inline
#define WORK(times) for (long i_ = 0; i_ < (times); i_++) __asm__ volatile("addsd %%xmm7, %%xmm7" ::: "xmm7")
/* After a call, so that it is no tail call. */
#define STAY __asm__ volatile("" ::: "memory")

static char **arguments;

FUNCTION void leaf(long times) { WORK(times); }

INLINED void inner(void) { WORK(5); leaf(7); STAY; }
INLINED void outer(void) { WORK(3); inner(); }
FUNCTION void cheap(void) { leaf(10); STAY; }
FUNCTION void dear(void) { leaf(1000); WORK(1); }
static void (*volatile pointers[])(void) = {cheap, dear};
FUNCTION void callers(void) {
    for (int i = 0; i < 3; i++) cheap(), dear(), outer();
    for (int i = 0; i < 8; i++) pointers[i % 4 == 0]();
    STAY;
}

FUNCTION void descend(long depth) { WORK(1); if (depth) descend(depth - 1); else leaf(100); WORK(1); }
FUNCTION void shallow(void) { descend(2); STAY; }
FUNCTION void deep(void) { descend(150000); WORK(9); }
FUNCTION void fibonacci(int n) { WORK(1); if (n > 1) fibonacci(n - 1), fibonacci(n - 2); STAY; }
/* Only some levels lie within `detour`, however many are left out. */
FUNCTION void walk(int depth);
FUNCTION void detour(int depth) { walk(depth); STAY; }
FUNCTION void walk(int depth) { WORK(1); if (depth) (depth == 300 ? detour : walk)(depth - 1); WORK(1); }
FUNCTION void recursions(void) { fibonacci(25); walk(1000); STAY; }

__asm__(".macro function name; .type \\name, @function; \\name:; addsd %xmm7, %xmm7; .endm\n"
        "function direct; jmp conditional; .size direct, . - direct\n"
        "function conditional; test %edi, %edi; jnz indirect; ret; .size conditional, . - conditional\n"
        "function indirect; lea looping(%rip), %rax; jmp *%rax; .size indirect, . - indirect\n"
        "function looping; dec %edi; jnz looping; ret; .size looping, . - looping\n"
        "function even; dec %edi; jnz odd; ret; .size even, . - even\n"
        "function odd; jmp even; .size odd, . - odd\n");
void direct(int), even(int);
FUNCTION void tail_calls(void) { direct(0), direct(10), direct(10); WORK(4); }
FUNCTION void tail_loop(void) { even(100000); WORK(4); }

FUNCTION int compare(const void *a, const void *b) { WORK(1); return *(const int *)a - *(const int *)b; }
FUNCTION void through_a_stub(void) {
    for (int i = 0; i < 5; i++) qsort((int[]){2, 1}, 2, sizeof(int), compare);
    WORK(2);
}

static sigjmp_buf target;
FUNCTION void jumper(int depth) { WORK(1); if (depth) jumper(depth - 1); else siglongjmp(target, 1); WORK(1000); }
FUNCTION void catcher(int size) {
    for (volatile int i = 0; i < 50; i++) {
        if (sigsetjmp(target, 0)) { leaf(2); continue; }
        char *volatile room = __builtin_alloca(size);
        (void)room;
        jumper(1);
    }
    WORK(3);
}
FUNCTION void long_jumps(void) { catcher(0), catcher(500); WORK(7); }

FUNCTION void handler(int signal) { leaf(20); if (signal == SIGSEGV) siglongjmp(target, 1); STAY; }
FUNCTION void trap(void) { WORK(1); __asm__ volatile("int3"); WORK(1); }
FUNCTION void fault(void) { WORK(1); *(volatile int *)8 = 0; WORK(1000); }
FUNCTION void signals(void) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){stack, 0, sizeof stack}, 0);
    signal(SIGTRAP, handler);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
    for (volatile int i = 0; i < 4; i++) {
        trap();
        if (!sigsetjmp(target, 1)) fault();
    }
    leaf(3); STAY;
}

FUNCTION void tick(int signal) { (void)signal, cheap(); STAY; }
static char bytes[2][4096];
FUNCTION void copy(void) {
    void *to = bytes[0], *from = bytes[1], *length = (void *)sizeof bytes[0];
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) :: "memory");
}
FUNCTION void busy(void) {
    for (int i = 0; i < 200000; i++) direct(2), pointers[0](), descend(1), i % 16 ? (void)0 : copy();
    STAY;
}
FUNCTION void ticking(void) {
    signal(SIGALRM, tick);
    long period = arguments[2] ? 100 : 0;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, period}, {0, period}}, 0);
    busy();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
}

static ucontext_t scheduler, tasks[2];
FUNCTION void yield(int task) { swapcontext(&tasks[task], &scheduler); WORK(1); }
FUNCTION void produce(void) { for (;;) leaf(10), yield(0); }
FUNCTION void nested(void) { yield(1); leaf(100); STAY; }
FUNCTION void consume(void) { for (;;) nested(); }
FUNCTION void *resume(void *rounds) {
    for (long i = 0; i < 2 * (long)rounds; i++) swapcontext(&scheduler, &tasks[i % 2]), leaf(1);
    return 0;
}
FUNCTION void coroutines(void) {
    char on_the_stack[1 << 15];
    stack_t stacks[] = {{on_the_stack, 0, sizeof on_the_stack}, {malloc(1 << 15), 0, 1 << 15}};
    for (int i = 0; i < 2; i++) {
        getcontext(&tasks[i]);
        tasks[i].uc_stack = stacks[i];
        makecontext(&tasks[i], i ? consume : produce, 0);
    }
    pthread_t thread;
    resume((void *)3);
    pthread_create(&thread, 0, resume, (void *)2), pthread_join(thread, 0);
    WORK(5);
}

FUNCTION void *in_a_thread(void *unused) { leaf(30); return unused; }
FUNCTION int forker(void) { int child = fork(); WORK(1); return child; }
FUNCTION void vforker(void) { if (!vfork()) leaf(50), execl(arguments[0], arguments[0], "cheap", NULL); STAY; }
FUNCTION void processes(void) {
    pthread_t thread;
    pthread_create(&thread, 0, in_a_thread, 0), pthread_join(thread, 0);
    if (!forker()) leaf(40), _exit(0);
    vforker();
    while (wait(0) > 0) {}
}

static char lines[1 << 20][64];
FUNCTION void touch(long first) { for (long i = 0; i < 10; i++) *(volatile char *)lines[first + i]; }
FUNCTION void near(void) { touch(0); STAY; }
FUNCTION void far(long turn) { touch(10 * turn + 10); STAY; }
FUNCTION void strides(void) { for (long i = 0; i < 50000; i++) near(), far(i); }

/* Each function calls the next from ten sites, which makes over a million contexts. */
#define FAN(name, next) FUNCTION void name(void) { next; next; next; next; next; next; next; next; next; next; STAY; }
FAN(fan1, leaf(1)) FAN(fan2, fan1()) FAN(fan3, fan2()) FAN(fan4, fan3()) FAN(fan5, fan4()) FAN(fan6, fan5())
FUNCTION void late(void) { dear(); inner(); }
FUNCTION void crowd(void) { fan6(); late(); STAY; }
FUNCTION void toil(void) { for (int i = 0; i < 1000000; i++) cheap(); }
FUNCTION void afterwards(void) { toil(); STAY; }
FUNCTION void busy_after_a_crowd(void) { fan5(); afterwards(); STAY; }
/* As V8 does, `run_script` pushes an argument and calls a stub, which jumps to generated code. That has
 * a call for its prologue, calls `function`, and drops the argument as it returns. */
void run_script(void (*function)(void), void *code);
__asm__(".pushsection .text; .type run_script, @function; .type stub, @function\n"
        "run_script: push %rax; call stub; ret; .size run_script, . - run_script\n"
        "stub: jmp *%rsi; .size stub, . - stub; .popsection");
FUNCTION void script_after_a_crowd(void) {
    /* call prologue; call rdi; pop rax; pop rcx; pop rax; push rcx; ret
     * prologue: pop rcx; push rax; push rcx; ret */
    static const unsigned char code[] = {0xe8, 7, 0, 0, 0, 0xff, 0xd7, 0x58, 0x59, 0x58, 0x51, 0xc3, 0x59, 0x50, 0x51, 0xc3};
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    fan5();
    run_script(cheap, page);
    run_script(dear, page);
    STAY;
}

#define CASE(name) if (!strcmp(argv[1], #name)) name()
int main(int argc, char **argv) {
    (void)argc, arguments = argv;
    CASE(callers); CASE(shallow); CASE(deep); CASE(recursions); CASE(tail_calls); CASE(tail_loop);
    CASE(through_a_stub); CASE(long_jumps); CASE(signals); CASE(ticking); CASE(coroutines);
    CASE(processes); CASE(cheap); CASE(strides); CASE(crowd); CASE(busy_after_a_crowd);
    CASE(script_after_a_crowd);
    return 0;
}
