// Code that is translated once, and run by several threads or processes.
#include "guest.h"
#include <asm/prctl.h>
#include <sys/stat.h>

static int run(const char *path) {
    long child = sys(fork);
    if (child == 0) sys(execve, path, argv, envp), quit(98);
    return wait_for(child);
}

HELPER(runs_five_times) {
    for (int i = 0; i < 5; i++) check(run(argv[2]) == 0);
}

// Writes 7 at the offset that it is given, and leaves the file's dates as they were.
HELPER(rewrites_between_runs) {
    struct stat before;
    long offset = 0;
    for (char *digit = argv[3]; *digit; digit++) offset = 10 * offset + *digit - '0';
    for (int i = 0; i < 3; i++) say(run(argv[2]));
    long file = sys(open, argv[2], O_WRONLY);
    check(sys(fstat, file, &before) == 0 && sys(pwrite64, file, "\7", 1, offset) == 1);
    check(sys(utimensat, file, 0, &before.st_atim, 0) == 0 && sys(close, file) == 0);
    for (int i = 0; i < 3; i++) say(run(argv[2]));
}

// Each child goes another way through code that its parent has never run.
static long branch(long bits) {
    long sum = 0;
    if (bits & 1) work(3), sum += 1;
    if (bits & 2) work(5), sum += 2;
    if (bits & 4) work(7), sum += 4;
    return sum;
}
EXACT(children_teach_their_parent) {
    for (long i = 0; i < 16; i++) {
        long child = sys(fork);
        if (child == 0) quit(branch(i));
        check(wait_for(child) == (i & 7) << 8);
    }
    check(branch(7) == 7);
}

// Many forks go by between one new piece of code and the next, which runs while a child is alive.
EXACT(a_cache_settles_between_forks) {
    for (long i = 0; i < 3; i++) {
        for (long forks = 0; forks < 24 << i; forks++) {
            long child = sys(fork);
            if (child == 0) quit(3);
            if (forks == 0) check(branch(1 << i) == 1 << i);
            check(wait_for(child) == 3 << 8);
        }
    }
}

static u64 words[2] = {0, 42};
static void has_no_segment(void) {
    u64 base = 1;
    check(sys(arch_prctl, ARCH_GET_GS, &base) == 0 && base == 0);
}
static void has_the_segment(void) {
    u64 word;
    __asm__ volatile("mov %%gs:8, %0" : "=r"(word));
    check(word == 42);
}
EXACT(a_new_thread_inherits_the_segment) {
    struct thread thread;
    spawn(&thread, has_no_segment), join(&thread);
    check(sys(arch_prctl, ARCH_SET_GS, words) == 0);
    spawn(&thread, has_the_segment), join(&thread);
}
