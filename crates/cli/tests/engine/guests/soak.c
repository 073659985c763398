// Loads whose size is argv[2], in four digits. But for what a case reports as variable, each step
// of the size adds the same number of instructions.
#include "guest.h"

static long size(void) {
    long n = 0;
    for (int i = 0; i < 4; i++) n = 10 * n + argv[2][i] - '0';
    return n;
}

// So many threads, all alive at once.
static int gate[2];
static long passed;
static void pass_gate(void) { char byte; work(20), sys(read, gate[0], &byte, 1), work(20), __sync_fetch_and_add(&passed, 1); }
HELPER(threads) {
    static struct thread all[10000];
    long count = size();
    sys(pipe, gate);
    for (long i = 0; i < count; i++) spawn(&all[i], pass_gate);
    sys(close, gate[1]);
    for (long i = 0; i < count; i++) join(&all[i]);
    check(passed == count);
}

// So many volleys of signals at busy threads, and a fast timer besides. Half way, all their code is
// dropped under them. With its return, the handler is five instructions.
enum { WORKERS = 3 };
static volatile long stop;
long handled, rounds;
handler count_signal;
__asm__(".text; count_signal: lock incq handled(%rip); pcmpeqd %xmm0, %xmm0; ret");
static void busy(void) { __sync_fetch_and_add(&rounds, churn(&stop)); }
HELPER(signals) {
    struct thread all[WORKERS];
    long volleys = size(), pause[2] = {0, 20000};
    // Single-stepping, which judges the two least sizes, could not keep up with the timer.
    long period = 200 * (volleys > 2), timer[4] = {0, period, 0, period}, off[4] = {0};
    on(SIGALRM, count_signal, 0), on(63, count_signal, SA_NODEFER), on(64, count_signal, 0);
    for (int i = 0; i < WORKERS; i++) spawn(&all[i], busy);
    mask(SIG_BLOCK, SIGALRM), sys(setitimer, ITIMER_REAL, timer);
    for (long volley = 0; volley < volleys; volley++) {
        for (int i = 0; i < WORKERS; i++) sys(tkill, all[i].tid, 63 + (volley & 1));
        sys(mprotect, (u64)churn & -PAGE, PAGE * (volley == volleys / 2), RX);
        sys(nanosleep, pause);
    }
    sys(setitimer, ITIMER_REAL, off), stop = 1;
    for (int i = 0; i < WORKERS; i++) join(&all[i]);
    check(handled >= WORKERS * (volleys - 1)); // the last volley may come too late
    report_variable(22 * rounds + 5 * handled);
}

// So many patches to generated code that busy threads are running, each with a volley of signals on
// an alternate stack. Every fourth goes to a new page. A worker's round is 1,007 instructions.
u8 *volatile generated;
long run_generated(volatile long *stop);
__asm__(".text; run_generated: xor %edx, %edx; mov %rdi, %rsi\n"
        "1: mov $500, %edi; call *generated(%rip); inc %rdx; cmpq $0, (%rsi); je 1b; mov %rdx, %rax; ret");
static void busy_in_generated_code(void) {
    stack_t stack = {.ss_sp = map(16 * PAGE, RW), .ss_size = 16 * PAGE};
    sys(sigaltstack, &stack), __sync_fetch_and_add(&rounds, run_generated(&stop));
}
static void generate(volatile u64 *code, u64 value) {
    code[1] = 0xc300;                                // ret
    code[0] = 0xb8fc75cfff | (value & 0xffff) << 40; // 1: dec %edi; jnz 1b; mov $value, %eax
    generated = (u8 *)code;
}
HELPER(patches) {
    struct thread all[WORKERS];
    long patches = size();
    u8 *pages = map(2500 * PAGE, RWX);
    on(64, count_signal, SA_ONSTACK), generate((u64 *)pages, 0);
    for (int i = 0; i < WORKERS; i++) spawn(&all[i], busy_in_generated_code);
    for (long patch = 0; patch < patches; patch++) {
        generate((u64 *)(pages + patch / 4 * PAGE), patch);
        for (int i = 0; i < WORKERS; i++) sys(tkill, all[i].tid, 64);
        check(((int (*)(long))generated)(10000) == patch);
    }
    stop = 1;
    for (int i = 0; i < WORKERS; i++) join(&all[i]);
    report_variable(1007 * rounds + 5 * handled);
}
