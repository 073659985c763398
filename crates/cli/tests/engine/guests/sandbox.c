// Programs that filter their own system calls. Most filters kill for any call that they do not list.
#include "guest.h"
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define RETURN(verdict) BPF_STMT(BPF_RET, verdict)
#define ON(name, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), RETURN(verdict)
#define ALLOW(name) ON(name, SECCOMP_RET_ALLOW)
#define ONLY(...) {LOAD(4), BPF_JUMP(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0), RETURN(SECCOMP_RET_KILL_PROCESS), \
    LOAD(0), ALLOW(write), ALLOW(exit_group), __VA_ARGS__ __VA_OPT__(,) RETURN(SECCOMP_RET_KILL_PROCESS)}
#define ALL_BUT(...) {LOAD(0), __VA_ARGS__, RETURN(SECCOMP_RET_ALLOW)}
#define SIGNALS ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn)
#define FAIL SECCOMP_RET_ERRNO | EXDEV

static long install(struct sock_filter *filter, int size, int flags) {
    struct sock_fprog program = {size / sizeof *filter, filter};
    sys(prctl, PR_SET_NO_NEW_PRIVS, 1);
    return sys(seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}
#define FILTER_WITH(flags, ...) ({ static struct sock_filter filter[] = __VA_ARGS__; install(filter, sizeof filter, flags); })
#define FILTER(...) check(FILTER_WITH(0, __VA_ARGS__) == 0)
static void idle(void) { work(50); }
static int run(u8 *code) { *code = 0xc3; ((void (*)(void))code)(); return 1; }

EXACT(shortest_list) { FILTER(ONLY()); work(100), say(1); }
EXACT(strict_mode) { check(sys(prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0), work(100), say(1), sys(exit, 0); }
DIES(strict_mode_kills, 9) { sys(seccomp, SECCOMP_SET_MODE_STRICT), work(100), sys(getppid); }
DIES(list_kills, 31) { FILTER(ONLY()); work(100), sys(getppid); }
// The engine makes these calls itself, and must not lend them to the program.
DIES(list_kills_for_a_mask, 31) { FILTER(ONLY()); mask(SIG_BLOCK, SIGUSR1); }
DIES(list_kills_for_a_mapping, 31) { FILTER(ONLY(SIGNALS)); map(PAGE, RWX); }
KILLED(crash_under_a_list, 11) { FILTER(ONLY()); work(100), *(volatile int *)0 = 0; }
DIES(crash_under_few_rules, 11) { FILTER(ALL_BUT(ON(getppid, FAIL))); work(100), *(volatile int *)0 = 0; }

EXACT(memory_under_a_list) {
    FILTER(ONLY(ALLOW(mmap), ALLOW(munmap), ALLOW(mprotect), ALLOW(brk)));
    u8 *data = map(PAGE, RW);
    check(sys(mprotect, data, PAGE, PROT_READ) == 0 && sys(munmap, data, PAGE) == 0 && sys(brk, 0) > 0);
}
EXACT(generated_code_under_a_list) { FILTER(ONLY(SIGNALS, ALLOW(mmap))); check(run(map(PAGE, RWX))); }

static volatile long seen;
HANDLER(notice) { seen = 1; }
EXACT(signals_under_a_list) {
    FILTER(ONLY(SIGNALS, ALLOW(setitimer)));
    on(SIGALRM, notice, 0), alarm_in(100);
    report_variable(22 * churn(&seen));
}

EXACT(denied_calls_fail) {
    FILTER(ALL_BUT(ON(execve, FAIL), ON(clone, FAIL), ON(fork, FAIL), ON(mmap, FAIL), ON(rseq, FAIL), ON(ptrace, FAIL)));
    check(exec_case(argv[0], "none") == -EXDEV && sys(fork) == -EXDEV && (long)map(PAGE, RWX) == -EXDEV);
    check(sys(rseq) == -EXDEV && sys(ptrace) == -EXDEV);
}

// As a browser's handler does, which checks the signal against the registers and answers the call.
HANDLER(answer) {
    check(info->si_call_addr == (void *)REG(RIP) && info->si_syscall == REG(RAX));
    check((u64)REG(RIP) - (u64)__executable_start < (u64)(etext - __executable_start));
    say(REG(RIP)), REG(RAX) = 42;
}
HELPER(trap_is_answered) {
    on(SIGSYS, answer, 0);
    FILTER(ALL_BUT(ON(getppid, SECCOMP_RET_TRAP), ON(openat, SECCOMP_RET_TRAP)));
    for (int i = 0; i < 3; i++) check(sys(getppid) == 42 && sys(openat, AT_FDCWD, "/proc/self/exe") == 42);
}

EXACT(bad_filters_change_nothing) {
    check(sys(seccomp, SECCOMP_SET_MODE_STRICT, 1) == -EINVAL && sys(seccomp, SECCOMP_SET_MODE_FILTER) == -EFAULT);
    check(FILTER_WITH(1 << 30, ONLY()) == -EINVAL && FILTER_WITH(0, {LOAD(64), RETURN(SECCOMP_RET_ALLOW)}) == -EINVAL);
    struct thread thread;
    spawn(&thread, idle), join(&thread);
}

HELPER(is_still_filtered) {
    FILTER(ALL_BUT(ON(getuid, FAIL)));
    check(sys(getppid) == -EXDEV && sys(getuid) == -EXDEV && sys(mlockall, MCL_FUTURE) == -EXDEV);
    struct thread thread;
    spawn(&thread, idle), join(&thread);
}
EXACT(through_forks_and_execs) {
    FILTER(ALL_BUT(ON(getppid, FAIL), ON(mlockall, FAIL)));
    long child = sys(fork);
    if (child == 0) exec_case(argv[0], "is_still_filtered");
    check(wait_for(child) == 0);
    exec_case(argv[0], "is_still_filtered"), check(!"reached");
}

// As under the filter of `man`.
HELPER(starts_another) { exec_case(argv[0], "cannot_write"), check(!"reached"); }
HELPER(cannot_write) { check(sys(openat, AT_FDCWD, "/dev/null", O_RDWR) == -EXDEV && sys(dup, 1) == 3); }
static void only_read(void) {
    FILTER(ALL_BUT(ON(flock, FAIL), ON(fgetxattr, FAIL),
                   BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat, 0, 3), LOAD(32), BPF_JUMP(BPF_JMP | BPF_JSET, O_ACCMODE, 0, 1), RETURN(FAIL)));
}
EXACT(execs_with_no_file_to_write) { only_read(), exec_case(argv[0], "starts_another"); }
MISSING(execs_with_no_file_to_write_or_kept, denies) {
    only_read();
    for (int file = 3; file < 1024; file++) sys(close, file);
    exec_case(argv[0], "starts_another");
}

static int orders[2];
static void await_order(void) { char byte; sys(read, orders[0], &byte, 1); }
EXACT(many_threads_under_a_list) {
    struct thread threads[5];
    sys(pipe, orders);
    FILTER(ONLY(SIGNALS, ALLOW(read), ALLOW(clone), ALLOW(exit), ALLOW(futex), ALLOW(getpid), ALLOW(gettid),
                ALLOW(mmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(munmap), ALLOW(madvise)));
    for (int i = 0; i < 5; i++) spawn(threads + i, await_order);
    sys(write, orders[1], "12345", 5);
    for (int i = 0; i < 5; i++) join(threads + i);
}

static void obey_later(void) { await_order(), check(sys(rseq) == -EXDEV); }
EXACT(given_to_all_threads) {
    struct thread thread;
    sys(pipe, orders), spawn(&thread, obey_later);
    check(FILTER_WITH(SECCOMP_FILTER_FLAG_TSYNC, ALL_BUT(ON(rseq, FAIL))) == 0);
    sys(write, orders[1], "", 1), join(&thread);
}

static void confine_itself(void) { FILTER(ALL_BUT(ON(fork, FAIL))); check(sys(fork) == -EXDEV); }
MISSING(allowed_to_another_thread_only, denies) {
    struct thread thread;
    spawn(&thread, confine_itself), join(&thread);
    long child = sys(fork);
    if (child == 0) quit(0);
    check(wait_for(child) == 0);
}
MISSING(thread_with_no_memory_for_it, denies) {
    struct thread thread;
    FILTER(ALL_BUT(ON(mremap, SECCOMP_RET_KILL_PROCESS)));
    spawn(&thread, idle), join(&thread);
}
HELPER(has_its_name) { char name[16]; sys(read, sys(open, "/proc/self/comm"), name, 7), sys(write, 1, name, 7); }
MISSING(exec_that_the_engine_cannot_make, denies) {
    FILTER(ALL_BUT(ON(execveat, SECCOMP_RET_KILL_PROCESS)));
    exec_case(argv[0], "has_its_name"), check(!"reached");
}
MISSING(program_that_the_engine_cannot_start, denies) {
    FILTER(ALL_BUT(ON(mprotect, SECCOMP_RET_KILL_PROCESS)));
    exec_case(argv[0], "has_its_name"), check(!"reached");
}
MISSING(handler_with_no_masks, denies) {
    on(SIGALRM, notice, 0);
    FILTER(ONLY(ALLOW(rt_sigreturn), ALLOW(setitimer)));
    alarm_in(100), churn(&seen);
}
// Only the program's own code may make calls.
MISSING(told_by_address, address) {
    on(SIGALRM, notice, 0);
    FILTER({LOAD(12), BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0), RETURN(SECCOMP_RET_KILL_PROCESS), RETURN(SECCOMP_RET_ALLOW)});
    alarm_in(100), churn(&seen);
}
