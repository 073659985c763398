// Signals that are sent, as opposed to faults.
#include "guest.h"

enum { REAL_TIME = 64 };
static volatile long seen;
HANDLER(note) { work(10); seen++; }

EXACT(handler_is_counted) {
    on(SIGUSR1, note, 0);
    for (int i = 1; i <= 3; i++) signal_self(SIGUSR1), check(seen == i);
}

EXACT(delivered_when_unblocked) {
    on(SIGUSR1, note, 0);
    on(REAL_TIME, note, 0);
    mask(SIG_BLOCK, SIGUSR1), mask(SIG_BLOCK, REAL_TIME);
    for (int i = 0; i < 3; i++) signal_self(SIGUSR1), signal_self(REAL_TIME);
    check(seen == 0);
    mask(SIG_UNBLOCK, SIGUSR1);
    check(seen == 1);
    mask(SIG_UNBLOCK, REAL_TIME);
    check(seen == 4);
}

EXACT(two_at_once) {
    u64 both = 1ul << (SIGUSR1 - 1) | 1ul << (SIGUSR2 - 1);
    on(SIGUSR1, note, 0), on(SIGUSR2, note, 0);
    sys(rt_sigprocmask, SIG_BLOCK, &both, 0, 8);
    signal_self(SIGUSR1), signal_self(SIGUSR2);
    sys(rt_sigprocmask, SIG_UNBLOCK, &both, 0, 8);
    check(seen == 2);
}

HANDLER(nest) {
    check(blocked(SIGUSR1) && !blocked(SIGUSR2));
    check(info->si_code == SI_TKILL && info->si_pid == sys(getpid));
    signal_self(SIGUSR2);
    check(seen == 1);
}
EXACT(nested_handlers) {
    on(SIGUSR1, nest, 0), on(SIGUSR2, note, 0);
    signal_self(SIGUSR1);
    check(!blocked(SIGUSR1));
}

HANDLER(recurse) { if (++seen < 20) signal_self(signal); check(seen == 20); }
EXACT(nodefer) { on(SIGUSR1, recurse, SA_NODEFER); signal_self(SIGUSR1); }

DIES(resethand, 10) {
    on(SIGUSR1, note, SA_RESETHAND);
    signal_self(SIGUSR1), say(seen), signal_self(SIGUSR1);
}

EXACT(sigaction_reads_back) {
    struct action old;
    for (int signal = 1; signal <= 64; signal++)
        check(sys(rt_sigaction, signal, 0, &old, 8) == 0), say((u64)old.run | old.flags);
    on(SIGSEGV, note, SA_RESTART);
    sys(rt_sigaction, SIGSEGV, 0, &old, 8);
    check(old.run == note && old.restorer == restorer && old.mask == 0);
    say(old.flags);
    check(sys(rt_sigaction, SIGKILL, &old, 0, 8) == -EINVAL);
    check(sys(rt_sigaction, 65, &old, 0, 8) == -EINVAL);
    check(sys(rt_sigaction, SIGUSR1, 8, 0, 8) == -EFAULT);
}

EXACT(ignored) { on(SIGUSR1, (handler *)SIG_IGN, 0); signal_self(SIGUSR1); signal_self(SIGWINCH); }

// The timers below are long, so that the call has blocked by then even on a busy machine.
static int ends[2];
HANDLER(feed) { sys(write, ends[1], "x", 1); }
static long interrupted_read(u64 flags) {
    char byte;
    sys(pipe, ends);
    on(SIGALRM, feed, flags);
    alarm_in(400000);
    return sys(read, ends[0], &byte, 1);
}
EXACT(read_is_interrupted) { check(interrupted_read(0) == -EINTR); }
// The processor executes a restarted `syscall` twice.
EXACT(read_is_restarted) { check(interrupted_read(SA_RESTART) == 1); }

EXACT(sigsuspend_restores_the_mask) {
    u64 none = 0;
    on(SIGALRM, note, 0);
    mask(SIG_BLOCK, SIGALRM);
    alarm_in(1000);
    check(sys(rt_sigsuspend, &none, 8) == -EINTR);
    check(seen == 1 && blocked(SIGALRM));
}

HANDLER(block_on_return) { *(u64 *)&context->uc_sigmask |= 1ul << (SIGUSR2 - 1); }
EXACT(handler_edits_the_mask) { on(SIGUSR1, block_on_return, 0); signal_self(SIGUSR1); check(blocked(SIGUSR2)); }

static stack_t alternate = {.ss_size = 16 * PAGE};
HANDLER(locate) {
    stack_t now;
    sys(sigaltstack, 0, &now);
    seen = (u64)((char *)&now - (char *)alternate.ss_sp) < alternate.ss_size;
    check(now.ss_sp == alternate.ss_sp && now.ss_flags == (seen ? SS_ONSTACK : 0));
    check(context->uc_stack.ss_sp == alternate.ss_sp);
}
EXACT(alternate_stack) {
    stack_t old;
    alternate.ss_sp = map(alternate.ss_size, RW);
    check(sys(sigaltstack, &alternate, &old) == 0 && old.ss_flags == SS_DISABLE);
    on(SIGUSR1, locate, SA_ONSTACK), on(SIGUSR2, locate, 0);
    signal_self(SIGUSR1), check(seen == 1);
    signal_self(SIGUSR2), check(seen == 0);
}

static void *landing[5];
HANDLER(leave) { seen++; __builtin_longjmp(landing, 1); }
EXACT(handler_never_returns) {
    on(SIGUSR1, leave, SA_NODEFER);
    __builtin_setjmp(landing);
    if (seen < 100) signal_self(SIGUSR1);
    work(50);
}

// Timer signals land anywhere in `churn`.
HANDLER(interrupt) {
    check((u64)REG(RIP) - (u64)__executable_start < (u64)(etext - __executable_start));
    __asm__ volatile("pcmpeqd %%xmm0, %%xmm0" ::: "xmm0");
    seen = 1;
}
EXACT(timer_lands_anywhere) {
    long rounds = 0;
    on(SIGALRM, interrupt, 0);
    for (int i = 0; i < 300; i++) seen = 0, alarm_in(200), rounds += churn(&seen);
    report_variable(22 * rounds);
}

// Only the handler can end this loop, as with Go's preemption. Its context says how far the loop got.
extern char spin_jump[], spin_end[];
HANDLER(break_out) {
    seen += 2 * REG(RBX) - (REG(RIP) == (long)spin_jump);
    REG(RIP) = (long)spin_end;
}
EXACT(handler_redirects_a_loop) {
    on(SIGALRM, break_out, 0);
    alarm_in(400000);
    __asm__ volatile("xor %%ebx, %%ebx; 1: inc %%rbx; spin_jump: jmp 1b; spin_end:" ::: "rbx", "memory");
    report_variable(seen);
}

// Here a signal can land just before or after the kernel's part.
EXACT(timer_lands_around_system_calls) {
    long rounds = 0;
    on(SIGALRM, interrupt, 0);
    for (int i = 0; i < 300; i++) {
        seen = 0, alarm_in(100);
        __asm__ volatile("1: inc %0; mov $39, %%eax; syscall; cmpq $0, %1; je 1b"
                         : "+r"(rounds) : "m"(seen) : "rax", "rcx", "r11");
    }
    report_variable(5 * rounds);
}
