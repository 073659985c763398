// Commands that leave a descendant behind, and some that only seem to.
#include "guest.h"

// The child stays until the test opens this pipe to write.
static void linger(void) { sys(open, "gate", O_RDONLY); }
static void leave(void (*child)(void), int waits_for_its_start) {
    int ready[2];
    char byte;
    sys(pipe, ready);
    if (sys(fork) == 0) sys(dup2, ready[1], 9), child(), quit(0);
    if (waits_for_its_start) sys(read, ready[0], &byte, 1);
}
static void announce_and_linger(void) { sys(write, 9, "", 1), linger(); }
HELPER(lingers) { announce_and_linger(); }
static void run_another_program(void) { exec_case(argv[0], "lingers"); }
static void daemonize(void) { sys(setsid); if (sys(fork) == 0) announce_and_linger(); }

HELPER(asleep) { leave(announce_and_linger, 1); }
HELPER(just_forked) { leave(linger, 0); }
HELPER(in_an_exec) { leave(run_another_program, 0); }
HELPER(after_an_exec) { leave(run_another_program, 1); }
HELPER(grandchild) { leave(daemonize, 1); }

HELPER(zombie) {
    siginfo_t info;
    long child = sys(fork);
    if (child == 0) quit(0);
    check(sys(waitid, 1 /* P_PID */, child, &info, 0x1000004 /* WEXITED | WNOWAIT */) == 0);
}
HELPER(killed_at_birth) {
    for (int i = 0; i < 20; i++) {
        long child = sys(fork);
        if (child == 0) linger();
        sys(kill, child, SIGKILL), wait_for(child);
    }
}
