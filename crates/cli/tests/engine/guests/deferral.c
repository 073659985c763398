// Signals that come while the engine is translating, and one that it must not raise itself.
#include "guest.h"

// Functions of 64 blocks each, which run for the first time while a signal is due.
enum { PIECES = 200, PIECE_BYTES = 5 * 64 + 1 };
extern char pieces[];
__asm__(".text; pieces: .rept 200\n .rept 64\n cmp %eax, %eax; jz .+3; nop\n .endr\n ret\n .endr");
static void run_piece(int i) { ((void (*)(void))(pieces + i * PIECE_BYTES))(); }

static volatile long seen;
HANDLER(interrupt) {
    check((u64)REG(RIP) - (u64)__executable_start < (u64)(etext - __executable_start));
    check((u64)(REG(RSP) - (long)context) < 8 * PAGE);
    check(info->si_code == SI_KERNEL);
    seen = 1;
}

static void under_timers(u64 flags) {
    long rounds = 0;
    for (int i = 0; i < PIECES; i++) {
        on(SIGALRM, interrupt, flags);
        seen = 0, alarm_in(15), run_piece(i), rounds += churn(&seen);
        check(!blocked(SIGALRM));
    }
    report_variable(22 * rounds);
}
EXACT(timer) { under_timers(0); }
EXACT(one_shot_handler) { under_timers(SA_RESETHAND); }

HANDLER(work_on_alternate_stack) { under_timers(SA_ONSTACK); }
EXACT(nested_on_an_alternate_stack) {
    stack_t alternate = {.ss_sp = map(16 * PAGE, RW), .ss_size = 16 * PAGE};
    check(sys(sigaltstack, &alternate) == 0);
    on(SIGUSR1, work_on_alternate_stack, SA_ONSTACK);
    signal_self(SIGUSR1);
}

enum { REAL_TIME = 40, QUEUED = 300 };
static long expected;
HANDLER(take_in_order) {
    check(info->si_value.sival_int == expected++);
    seen = expected / QUEUED;
}
EXACT(real_time_signals_keep_their_order) {
    long parent = sys(getpid);
    on(REAL_TIME, take_in_order, 0);
    long child = sys(fork);
    if (child == 0) {
        static siginfo_t info = {.si_code = SI_QUEUE};
        for (; info.si_value.sival_int < QUEUED; info.si_value.sival_int++)
            check(sys(rt_tgsigqueueinfo, parent, parent, REAL_TIME, &info) == 0);
        quit(0);
    }
    for (int i = 0; i < PIECES; i++) run_piece(i);
    long rounds = churn(&seen);
    check(wait_for(child) == 0);
    report_variable(22 * rounds);
}

// Much code, and a busy loop in writable memory, make the engine ask what time it is.
HELPER(translates_much) {
    for (int i = 0; i < PIECES; i++) run_piece(i);
    u8 *code = map(PAGE, RWX);
    *(volatile u64 *)code = 0xc3fb75cfff48; // 1: dec %rdi; jnz 1b; ret
    ((void (*)(long))code)(5000);
}
EXACT(with_the_clock_closed) { check(sys(prctl, PR_SET_TSC, PR_TSC_SIGSEGV) == 0), translates_much(); }
EXACT(started_with_the_clock_closed) {
    check(sys(prctl, PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    exec_case(argv[0], "translates_much"), quit(98);
}
