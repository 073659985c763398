// A library's file is written in place while it is mapped. Its function returns 1, and then 2.
#include "code.h"
#include <sys/socket.h>

static u8 old[64], new[64];
static u8 *library;
static void create(void) {
    emit(old, 1), emit(new, 2), sys(unlink, "library"), sys(unlink, "link");
    long file = sys(open, "library", O_WRONLY | O_CREAT, 0700);
    sys(write, file, old, sizeof old), sys(close, file);
}
static void load(void) {
    long file = sys(open, "library", O_RDONLY);
    library = (u8 *)sys(mmap, 0, PAGE, RX, MAP_PRIVATE, file);
    sys(close, file), check(run(library) == 1);
}
static long reopen(void) { return sys(open, "library", O_RDWR); }
static long loaded(void) { create(), load(); return reopen(); }
static void overwrite(long file) { check(sys(pwrite64, file, new, sizeof new, 0) == sizeof new); }
static void is_new(void) { check(run(library) == 2); }

EXACT(written) { overwrite(loaded()), is_new(); }
EXACT(run_again_before_the_write) { long file = loaded(); check(run(library) == 1), overwrite(file), is_new(); }
EXACT(opened_before) { create(); long file = reopen(); load(), overwrite(file), is_new(); }
EXACT(mapped_before_and_closed) {
    create();
    long file = reopen();
    u8 *view = (u8 *)sys(mmap, 0, PAGE, RW, MAP_SHARED, file);
    sys(close, file), load(), emit(view, 2), is_new();
}
// Where the test may change its user, the kernel grants no lease on the file.
EXACT(opened_before_by_another_user) {
    create(), sys(chmod, "library", 0666), sys(dup2, sys(open, "library", O_RDONLY), 30),
    sys(setresuid, -1, 65534, -1);
    long file = sys(open, "/proc/self/fd/30", O_WRONLY);
    library = (u8 *)sys(mmap, 0, PAGE, RX, MAP_PRIVATE, 30), check(run(library) == 1), overwrite(file), is_new();
}
EXACT(by_a_hard_link) { create(), load(), sys(link, "library", "link"), overwrite(sys(open, "link", O_WRONLY)), is_new(); }
EXACT(by_openat2) {
    u64 how[3] = {O_WRONLY};
    create(), load(), overwrite(sys(openat2, AT_FDCWD, "library", how, sizeof how)), is_new();
}
EXACT(by_a_handle) {
    static struct { struct file_handle handle; u8 room[128]; } name = {{128}};
    int mount;
    create(), load(), sys(name_to_handle_at, AT_FDCWD, "library", &name, &mount);
    long file = sys(open_by_handle_at, AT_FDCWD, &name, O_WRONLY);
    if (file >= 0) overwrite(file), is_new();
}
EXACT(reopened_once_unlinked) {
    create(), load(), sys(dup2, sys(open, "library", O_PATH), 30), sys(unlink, "library");
    overwrite(sys(open, "/proc/self/fd/30", O_WRONLY)), is_new();
}
EXACT(created_anew) { create(), load(), overwrite(sys(creat, "library", 0700)), is_new(); }
EXACT(truncated) { create(), load(), sys(truncate, "library", 0), check(faults(library) == SIGBUS); }
EXACT(truncated_by_a_reader) { create(), load(), sys(open, "library", O_RDONLY | O_TRUNC), check(faults(library) == SIGBUS); }
EXACT(copied_into) { long file = loaded(), from = 0; sys(sendfile, file, file_with(2), &from, sizeof new), is_new(); }
EXACT(memory_file) {
    long file = file_with(1);
    emit(new, 2), sys(dup2, file, 30);
    library = (u8 *)sys(mmap, 0, PAGE, RX, MAP_PRIVATE, sys(open, "/proc/self/fd/30", O_RDONLY));
    check(run(library) == 1), overwrite(file), is_new();
}
EXACT(made_executable_later) {
    create();
    library = (u8 *)sys(mmap, 0, PAGE, PROT_READ, MAP_PRIVATE, sys(open, "library", O_RDONLY));
    sys(mprotect, library, PAGE, RX), check(run(library) == 1), overwrite(reopen()), is_new();
}
EXACT(written_twice_and_loaded_between) {
    long file = loaded();
    overwrite(file), sys(pwrite64, file, old, sizeof old, 0), sys(close, file);
    load(), overwrite(reopen()), is_new();
}
// None of these changes the code that ran, nor may it look so.
EXACT(touched_and_replaced) {
    long times[4] = {1, 0, 1, 0};
    create(), load(), sys(chmod, "library", 0500), sys(link, "library", "link"), sys(munmap, library, PAGE);
    create(), load(), sys(utimensat, AT_FDCWD, "library", times), check(run(library) == 1);
}

EXACT(by_a_child) {
    create(), load();
    long child = sys(fork);
    if (!child) overwrite(reopen()), is_new(), quit(0);
    check(wait_for(child) == 0), is_new();
}
HELPER(overwrites) { emit(new, 2), overwrite(reopen()); }
EXACT(by_another_program) {
    create(), load();
    long child = sys(fork);
    if (!child) exec_case("/proc/self/exe", "overwrites");
    check(wait_for(child) == 0), is_new();
}
// The child is told while it waits: in a system call that returns, or for a signal.
static int ends[2];
static long child_waiting(void (*wait)(void)) {
    char byte;
    create(), load(), sys(socketpair, AF_UNIX, SOCK_STREAM, 0, ends);
    long child = sys(fork);
    if (!child) wait(), is_new(), quit(0);
    sys(read, ends[0], &byte, 1);
    return child;
}
static void wait_for_a_byte(void) { char byte; sys(write, ends[1], "", 1), sys(read, ends[1], &byte, 1); }
EXACT(by_the_parent) {
    long child = child_waiting(wait_for_a_byte);
    overwrite(reopen()), sys(write, ends[0], "", 1), check(wait_for(child) == 0);
}
HANDLER(check_at_once) { is_new(), quit(0); }
static void wait_for_a_signal(void) {
    u64 none = 0;
    on(SIGUSR1, check_at_once, 0), mask(SIG_BLOCK, SIGUSR1), sys(write, ends[1], "", 1), sys(rt_sigsuspend, &none, 8);
}
EXACT(before_a_signal) {
    long child = child_waiting(wait_for_a_signal);
    overwrite(reopen()), sys(kill, child, SIGUSR1), check(wait_for(child) == 0);
}

// /proc/PID/mem, which not every kernel lets write to code.
static void write_memory(const char *path) {
    long memory = sys(open, path, O_WRONLY);
    check(sys(pwrite64, memory, new, sizeof new, library) == sizeof new || (emit(new, 1), 1));
}
EXACT(memory_by_another_name) {
    create(), load(), sys(symlink, "/proc/thread-self/mem", "link"), write_memory("link");
    check(run(library) == 1 + (new[1] == 0x90));
}
EXACT(memory_of_the_parent) {
    create(), load(), sys(prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    long folder = sys(open, "/proc/self", O_PATH), child = sys(fork);
    if (!child) sys(fchdir, folder), write_memory("mem"), quit(1 + (new[1] == 0x90));
    int expected = wait_for(child) >> 8;
    check(run(library) == expected);
}

// A process that makes no system call while it waits for the change.
static void spin(void) { sys(write, ends[1], "", 1); while (run(library) != 2) {} }
HELPER(under_a_busy_process) {
    long child = child_waiting(spin);
    overwrite(reopen()), check(wait_for(child) == 0);
}
HANDLER(must_not_run) { quit(1); }
static void spin_with_a_handler(void) {
    struct action action = {must_not_run, SA_RESETHAND | 0x04000000, restorer}, found;
    sys(rt_sigaction, SIGXCPU, &action, 0, 8), spin(), sys(rt_sigaction, SIGXCPU, 0, &found, 8);
    check(found.run == must_not_run && (int)found.flags == (int)action.flags);
}
HELPER(under_a_busy_process_with_a_handler) {
    long child = child_waiting(spin_with_a_handler);
    overwrite(reopen()), check(wait_for(child) == 0);
}
static void spin_in_a_thread(void) { while (run(library) != 2) {} }
HELPER(under_a_busy_thread) {
    struct thread thread;
    create(), load(), spawn(&thread, spin_in_a_thread), nap(10), overwrite(reopen()), join(&thread);
}

// Says that it is ready, and waits for the test to change the code. Its arguments say which code,
// and what it does once that has run again.
static int is_asked(const char *word) {
    for (long i = 2; i < argc; i++) if (same(argv[i], word)) return 1;
    return 0;
}
HELPER(waits_for_an_outsider) {
    char byte;
    long ready[2];
    create(), load(), ready[0] = sys(getpid), ready[1] = (long)library;
    if (is_asked("generated")) library = sealed(1), run(library), ready[1] = (long)library;
    long pipe = sys(open, "ready", O_WRONLY);
    sys(write, pipe, ready, sizeof ready), sys(close, pipe);
    sys(read, sys(open, "go", O_RDONLY), &byte, 1), run(library);
    if (is_asked("unmap")) sys(munmap, library, PAGE);
    if (is_asked("discard")) sys(madvise, library, PAGE, MADV_DONTNEED);
    if (is_asked("exit")) sys(exit, 0);
    if (is_asked("crash")) __builtin_trap();
    if (is_asked("abort")) signal_self(SIGABRT);
    if (is_asked("kill")) sys(kill, sys(getpid), SIGKILL);
}
