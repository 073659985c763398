// Resource limits, which must bind the program just as they do natively.
#include "guest.h"

#include <sys/resource.h>

enum { MB = 1 << 20 };
static void limit(int resource, u64 soft, u64 hard) { u64 both[2] = {soft, hard}; check(sys(setrlimit, resource, both) == 0); }
static void show_limit(int resource) { u64 both[2]; sys(prlimit64, 0, resource, 0, both), say(both[0]), say(both[1]); }
HELPER(show_limits) {
    int resources[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE, RLIMIT_STACK, RLIMIT_FSIZE};
    for (int i = 0; i < 5; i++) show_limit(resources[i]);
}
// Says how many blocks of 16 MB there is room for, by `mmap` and by `brk`.
HELPER(fill) {
    long blocks = 0, heap = sys(brk, 0);
    check((long)map(100ul << 30, RW) == -ENOMEM);
    while (blocks < 3 && (long)map(16 * MB, RW) > 0) blocks++;
    while (blocks < 1000 && sys(brk, heap + 16 * MB) > heap) heap += 16 * MB, blocks++;
    check((long)map(16 * MB, RW) == -ENOMEM);
    say(blocks), show_limits();
}
static void exec_self(const char *name) { exec_case(argv[0], name), check(!"reached"); }

EXACT(addresses) { limit(RLIMIT_AS, 104 * MB, 104 * MB), fill(); }
EXACT(addresses_after_exec) { limit(RLIMIT_AS, 24 * MB, 40 * MB), exec_self("fill"); }
EXACT(data_after_exec) { limit(RLIMIT_DATA, 72 * MB, 72 * MB), exec_self("fill"); }
static void little(void) { work(10); }
EXACT(addresses_with_threads_and_a_child) {
    struct thread all[4];
    limit(RLIMIT_AS, 104 * MB, 104 * MB);
    for (int i = 0; i < 4; i++) spawn(&all[i], little);
    for (int i = 0; i < 4; i++) join(&all[i]);
    long child = sys(fork);
    if (child) check(wait_for(child) == 0);
    fill();
}
static void limit_and_exec(void) { limit(RLIMIT_AS, 40 * MB, 40 * MB), exec_self("fill"); }
EXACT(limit_of_a_vfork_child) {
    check(wait_for(clone_running(limit_and_exec, CLONE_VM | CLONE_VFORK | SIGCHLD, 0)) == 0);
    show_limits(), check((long)map(100 * MB, RW) > 0);
}
EXACT(raising_and_bad_requests) {
    limit(RLIMIT_AS, 50 * MB, 200 * MB), limit(RLIMIT_AS, 104 * MB, 200 * MB);
    u64 above[2] = {50 * MB, 201 * MB}, reversed[2] = {2, 1};
    check(sys(setrlimit, RLIMIT_AS, reversed) == -EINVAL && sys(setrlimit, RLIMIT_AS, 8) == -EFAULT);
    check(sys(getrlimit, RLIMIT_AS, 8) == -EFAULT);
    fill(), say(sys(setrlimit, RLIMIT_AS, above)), show_limits();
}
HELPER(open_all) { for (int i = 0; i < 4; i++) say(sys(dup, 1)); show_limits(); }
EXACT(few_descriptors) { sys(close_range, 3, ~0u), limit(RLIMIT_NOFILE, 5, 5), exec_self("open_all"); }
EXACT(no_descriptor) { limit(RLIMIT_NOFILE, 3, 3), exec_self("open_all"); }
EXACT(small_stack) { limit(RLIMIT_STACK, 8 * PAGE, 8 * PAGE), exec_self("show_limits"); }
EXACT(no_file_size) { limit(RLIMIT_FSIZE, PAGE, PAGE), exec_self("show_limits"); }

// The stack ends at a page that it has chosen, so the count is always the same.
DIES(stack_overflow, 11) {
    u8 *stack = map(2 * PAGE, RW);
    sys(mprotect, stack, PAGE, PROT_NONE);
    __asm__ volatile("mov %0, %%rsp; 1: inc %%eax; push %%rax; inc %%eax; call 1b" :: "r"(stack + 2 * PAGE) : "rax");
}

// For a hard limit from outside, which leaves the engine no room beside the program.
static volatile long seen;
HANDLER(note) { seen++; }
HELPER(fill_with_a_handler) { on(SIGUSR1, note, 0), fill(), signal_self(SIGUSR1), check(seen == 1), exec_self("fill"); }
HELPER(fill_with_a_thread) { struct thread thread; spawn(&thread, little), join(&thread), fill(); }

// Sets the limit that its arguments give, in hexadecimal, then runs the rest of them.
HELPER(under) {
    u64 numbers[3] = {0};
    for (int i = 0; i < 3; i++)
        for (char *digit = argv[2 + i]; *digit; digit++) numbers[i] = 16 * numbers[i] + (*digit <= '9' ? *digit - '0' : *digit - 'a' + 10);
    limit(numbers[0], numbers[1], numbers[2]);
    // Root could otherwise lift it.
    sys(prctl, PR_CAPBSET_DROP, 24 /* CAP_SYS_RESOURCE */);
    sys(execve, argv[5], argv + 5, envp), check(!"reached");
}
