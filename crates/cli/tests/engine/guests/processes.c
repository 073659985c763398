// Threads, children and exec.
#include "guest.h"

static volatile long shared;
HANDLER(note) { shared = sys(gettid); }
static void add(void) { for (int i = 0; i < 200; i++) __sync_fetch_and_add(&shared, 1); }
static void block_for_ever(void) { work(30); sys(pause); }
HELPER(second_image) { work(100); print(argv[1]); }

EXACT(threads) {
    struct thread all[4];
    for (int i = 0; i < 4; i++) spawn(&all[i], add);
    for (int i = 0; i < 4; i++) join(&all[i]);
    check(shared == 800);
}

static void little(void) { work(3); }
EXACT(many_short_threads) {
    struct thread thread;
    for (int i = 0; i < 200; i++) spawn(&thread, little), join(&thread);
}

// With arguments, these run for too long to step: increments lost between processors would show.
static void contend(void) { work(1 + (argc - 2) * 50000000); }
HELPER(contending_threads) {
    struct thread all[4];
    for (int i = 0; i < 4; i++) spawn(&all[i], contend);
    for (int i = 0; i < 4; i++) join(&all[i]);
    report_variable(4 * 2 * (argc - 2) * 50000000);
}

static void left(void) { sys(prctl, PR_SET_NAME, "left"); work(300); }
static void right(void) { sys(prctl, PR_SET_NAME, "a \"right\" one"); work(700); }
HELPER(named_threads) {
    struct thread a, b;
    spawn(&a, left), spawn(&b, right), join(&a), join(&b);
}

HELPER(slow) { for (int i = 0; i < 10; i++) work(100), nap(50); }

static void outlive(void) { nap(100); work(100); print("last"); }
EXACT(main_thread_exits_first) { static struct thread thread; spawn(&thread, outlive); sys(exit, 0); }
EXACT(exit_ends_a_blocked_thread) { static struct thread thread; spawn(&thread, block_for_ever); nap(400); }

static void crash_soon(void) { nap(400); *(volatile int *)8 = 0; }
DIES(thread_crashes, 11) { struct thread thread; spawn(&thread, crash_soon); join(&thread); }

static void await_signal(void) { u64 none = 0; sys(rt_sigsuspend, &none, 8); }
EXACT(signal_to_a_thread) {
    struct thread thread;
    on(SIGUSR1, note, 0), mask(SIG_BLOCK, SIGUSR1);
    spawn(&thread, await_signal);
    sys(tgkill, sys(getpid), thread.tid, SIGUSR1);
    join(&thread);
    check(shared == thread.tid);
}

EXACT(forked) {
    work(100);
    long child = sys(fork);
    if (!child) shared = 1, work(200), quit(7);
    work(50);
    check(wait_for(child) == 7 << 8 && shared == 0);
}

EXACT(tree_of_forks) {
    for (int depth = 0; depth < 4; depth++) {
        long child = sys(fork);
        work(20);
        if (child) check(wait_for(child) == 0);
    }
}

static void fork_here(void) {
    long child = sys(fork);
    if (!child) add(), quit(0);
    check(wait_for(child) == 0);
}
EXACT(fork_in_a_thread) { struct thread thread; spawn(&thread, fork_here); add(); join(&thread); }

HANDLER(fork_and_return) { shared = sys(fork); }
EXACT(fork_in_a_handler) {
    on(SIGUSR1, fork_and_return, 0), signal_self(SIGUSR1);
    if (shared) check(wait_for(shared) == 0);
}

EXACT(child_is_killed) {
    long child = sys(fork);
    if (!child) block_for_ever();
    nap(400), sys(kill, child, SIGKILL);
    check(wait_for(child) == SIGKILL);
}

// The child's loop is two instructions, and it may die between them.
HELPER(busy_child_is_killed) {
    long *rounds = (long *)sys(mmap, 0, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1), child = sys(fork);
    if (!child) __asm__ volatile("1: incq (%0); jmp 1b" :: "r"(rounds));
    nap(400), sys(kill, child, SIGKILL), wait_for(child);
    report_variable(2 * *rounds);
}

EXACT(vforked) {
    long child = sys(vfork);
    if (!child) shared = 1, work(100), sys(exit, 0);
    check(shared == 1 && wait_for(child) == 0);
}

// As posix_spawn does it: the child shares memory, but its handlers are its own.
static void reset_and_exec(void) { on(SIGUSR1, (handler *)SIG_DFL, 0); exec_case(argv[0], "second_image"); }
EXACT(vfork_child_leaves_its_parent_alone) {
    on(SIGUSR1, note, 0);
    for (int i = 0; i < 3; i++) check(wait_for(clone_running(reset_and_exec, CLONE_VM | CLONE_VFORK | SIGCHLD, 0)) == 0);
    signal_self(SIGUSR1);
    check(shared == sys(gettid));
}

EXACT(shared_memory_without_a_thread) {
    long child = clone_running(add, CLONE_VM | SIGCHLD, 0);
    add();
    check(wait_for(child) == 0 && shared == 400);
}

// The second thread gets the engine's memory of the first, whose process is gone by then.
static void add_in_a_thread(void) { struct thread thread; spawn(&thread, add), join(&thread); }
static void add_later(void) { nap(150), add_in_a_thread(); }
EXACT(shared_memory_outlives_its_process) {
    sys(prctl, PR_SET_CHILD_SUBREAPER, 1);
    if (!sys(fork)) clone_running(add_later, CLONE_VM | SIGCHLD, 0), add_in_a_thread(), quit(0);
    check(sys(wait4, -1) > 0 && sys(wait4, -1) > 0);
}

EXACT(failed_clone) { check(sys(clone, CLONE_THREAD) == -EINVAL); work(10); }

EXACT(exec) { work(100); exec_case(argv[0], "second_image"); check(!"reached"); }
EXACT(exec_proc_self_exe) { exec_case("/proc/self/exe", "second_image"); check(!"reached"); }
EXACT(exec_by_descriptor) {
    const char *arguments[] = {"another name", "second_image", 0};
    sys(execveat, sys(open, argv[0], O_RDONLY | O_CLOEXEC), "", arguments, 0, AT_EMPTY_PATH);
    check(!"reached");
}

static void exec_soon(void) { nap(400); exec_case(argv[0], "second_image"); }
EXACT(exec_in_a_thread) { struct thread thread; spawn(&thread, exec_soon); join(&thread); check(!"reached"); }

HELPER(show_inheritance) {
    struct action caught, ignored;
    sys(rt_sigaction, SIGUSR1, 0, &caught, 8), sys(rt_sigaction, SIGSEGV, 0, &ignored, 8);
    check(caught.run == (handler *)SIG_DFL && ignored.run == (handler *)SIG_IGN && blocked(SIGUSR2) && !blocked(SIGINT));
    check(sys(fcntl, 20, F_GETFD) == 0 && sys(fcntl, 21, F_GETFD) == -EBADF);
}
EXACT(exec_keeps_what_it_should) {
    on(SIGUSR1, note, 0), on(SIGSEGV, (handler *)SIG_IGN, 0), mask(SIG_BLOCK, SIGUSR2);
    sys(dup3, 1, 20, 0), sys(dup3, 1, 21, O_CLOEXEC);
    exec_case(argv[0], "show_inheritance");
    check(!"reached");
}

static long exec_file(const char *name, int mode, const char *content) {
    long file = sys(open, name, O_WRONLY | O_CREAT | O_TRUNC, mode);
    sys(write, file, content, length(content)), sys(close, file);
    return exec_case(name, "unused");
}
EXACT(failed_exec) {
    on(SIGUSR1, note, 0);
    check(exec_case("/no/such/file", "") == -ENOENT);
    check(exec_case("/", "") == -EACCES);
    check(exec_case((char *)8, "") == -EFAULT);
    check(sys(execve, argv[0], 8, 0) == -EFAULT);
    check(exec_file("not-executable", 0644, "#!/bin/sh\n") == -EACCES);
    check(exec_file("no-format", 0755, "echo\n") == -ENOEXEC);
    check(exec_file("cut-short", 0755, "\177ELF\2\1\1") == -ENOEXEC);
    check(exec_file("no-interpreter", 0755, "#!/no/such/file\n") == -ENOENT);
    check(exec_file("own-interpreter", 0755, "#!own-interpreter\n") == -ELOOP);
    signal_self(SIGUSR1);
    check(shared);
}

HELPER(interpreter) { for (int i = 0; i < argc; i++) print(argv[i]); }
HELPER(exec_arguments) { sys(execve, argv[2], argv + 2, envp); check(!"reached"); }

// The engine needs some way to keep its counts that these do not take away.
EXACT(descriptors_closed_and_reused) {
    for (int fd = 3; fd < 64; fd++) sys(close, fd);
    sys(close_range, 3, ~0u);
    for (int fd = 3; fd < 64; fd++) check(sys(dup, 1) == fd);
    for (int fd = 1000; fd < 1024; fd++) sys(dup2, 1, fd);
    fork_here();
    exec_case(argv[0], "second_image");
}
EXACT(exec_elsewhere_with_no_environment) {
    envp = 0;
    sys(chdir, "/");
    exec_case(argv[0], "second_image");
}
