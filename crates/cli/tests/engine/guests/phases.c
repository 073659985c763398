// Commands that enable and disable their own counting, through the FIFOs `ctl` and `ack`.
#include "guest.h"

// From the return of `enable` to the end of a call of `disable`, 13 instructions are their own.
__attribute__((used)) static int ctl, ack;
void enable(void), disable(void), phase(long rounds);
__asm__(".data; on: .ascii \"enable\\n\\0\"; off: .ascii \"disable\\n\"; answer: .skip 5\n"
        ".text; enable: lea on(%rip), %rsi; jmp ask\n"
        "disable: lea off(%rip), %rsi; jmp ask\n"
        "ask: mov $1, %eax; mov ctl(%rip), %edi; mov $8, %edx; syscall\n"
        "   xor %eax, %eax; mov ack(%rip), %edi; lea answer(%rip), %rsi; mov $5, %edx; syscall; ret\n"
        "phase: mov %rdi, %r8; call enable; 1: dec %r8; jnz 1b; call disable; ret");

// Each case takes as many thousand rounds as its argument has letters.
static long rounds;
static void set_up(void) {
    ctl = sys(open, "ctl", O_WRONLY), ack = sys(open, "ack", O_RDONLY);
    rounds = 1000 * length(argv[2]);
    work(1000000);
}

HELPER(once) { set_up(), phase(rounds), work(1000000); }
HELPER(thousands) {
    set_up();
    for (int i = 0; i < 2000; i++) phase(rounds), work(1000);
}

// A server that sleeps through the switches, and answers a request before, in and after the phase.
static int requests[2], answers[2];
__attribute__((noinline)) static void serve_one(void) {
    char byte;
    if (sys(read, requests[0], &byte, 1) != 1) quit(0);
    work(rounds), sys(write, answers[1], &byte, 1);
}
static void serve(void) { for (;;) serve_one(); }
static void request(void) { char byte; sys(write, requests[1], "", 1), sys(read, answers[0], &byte, 1); }
static void open_pipes(void) { set_up(), sys(pipe, requests), sys(pipe, answers); }
static void use_server(void) { request(), enable(), request(), disable(), request(); }

HELPER(threads) {
    static struct thread servers[4];
    open_pipes();
    for (int i = 0; i < 4; i++) spawn(&servers[i], serve);
    use_server();
}
HELPER(process) {
    open_pipes();
    long child = sys(fork);
    if (child == 0) sys(close, requests[1]), serve();
    use_server(), sys(close, requests[1]), wait_for(child);
}

HELPER(works) { work(1000 * length(argv[2])); }
static void run_child(void) {
    long child = sys(fork);
    if (child == 0) argv[1] = "works", sys(execve, argv[0], argv, envp);
    check(wait_for(child) == 0);
}
HELPER(children) { set_up(), run_child(), enable(), run_child(), disable(), run_child(); }

// A thread that makes no system call. It works only when it is told to, and spins in between.
static volatile int is_asked;
__attribute__((noinline)) static void multiply(long times) {
    __asm__ volatile("1: imul %%eax, %%eax; dec %0; jnz 1b" : "+r"(times) : : "eax");
}
static void spin(void) { for (;;) if (is_asked) multiply(rounds), is_asked = 0; }
static void ask_spinner(void) { for (is_asked = 1; is_asked;) nap(1); }
HELPER(spinner) {
    static struct thread thread;
    set_up(), spawn(&thread, spin), ask_spinner();
    for (int i = 0; i < 10; i++) enable(), ask_spinner(), disable(), ask_spinner();
}
HELPER(deaf_spinner) { mask(SIG_BLOCK, SIGXCPU), spinner(); }

// A thread that computes for about as long as the launcher waits before it nudges, and then sleeps.
static void compute_and_nap(void) {
    for (u64 seed = 1;; seed = seed * 6364136223846793005 + 1) {
        long time[2] = {0, 100000};
        work(4000000 + (seed >> 41));
        check(sys(nanosleep, time) == 0);
    }
}
HELPER(napper) {
    static struct thread thread;
    set_up(), spawn(&thread, compute_and_nap);
    for (int i = 0; i < rounds / 10; i++) phase(1);
}

HELPER(killed_afterwards) {
    static struct thread thread;
    set_up(), phase(rounds), spawn(&thread, spin), ask_spinner(), signal_self(SIGKILL);
}
