// How each program is started: its own file, its arguments and its `#!` line.
#include "guest.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/stat.h>

static int copy_to(int file) {
    int self = sys(open, argv[0], O_RDONLY);
    check(file >= 0 && sys(sendfile, file, self, 0, 1 << 30) > 0);
    sys(close, self);
    return file;
}
static int create(const char *name) { sys(unlink, name); return sys(open, name, O_WRONLY | O_CREAT, 0755); }
static void write_file(const char *name, const char *text) {
    int file = create(name);
    sys(write, file, text, length(text)), sys(close, file);
}
static void make_copy(void) { sys(close, copy_to(create("copy"))); }
static void exec_copy(const char *name) { make_copy(), exec_case("./copy", name), check(!"reached"); }
static u64 inode(int folder, const char *path) {
    struct stat status;
    check(sys(newfstatat, folder, path, &status) == 0);
    return status.st_ino;
}
static void show_link(int folder, const char *path) {
    char target[PAGE];
    long bytes = sys(readlinkat, folder, path, target, sizeof target);
    check(bytes > 0), sys(write, 1, target, bytes), print("");
}

HELPER(last_image) {
    for (int file = 3; file < 20; file++) say(sys(fcntl, file, F_GETFD));
    show_link(AT_FDCWD, "/proc/self/exe");
}
// Every way through the link leads to the file with this inode.
static void use_own_file(u64 own) {
    const char *links[] = {"/proc/self/exe", "/proc/thread-self/exe", "/proc/self/fd/../exe"};
    for (int i = 0; i < 3; i++) {
        int file = sys(open, links[i], O_RDONLY | O_CLOEXEC);
        struct stat opened;
        say(file);
        check(sys(fstat, file, &opened) == 0 && opened.st_ino == own && sys(close, file) == 0);
        check(inode(AT_FDCWD, links[i]) == own && sys(access, links[i], X_OK) == 0);
        check(sys(open, links[i], O_WRONLY) == -ETXTBSY && sys(open, links[i], O_NOFOLLOW) == -ELOOP);
        show_link(AT_FDCWD, links[i]);
    }
    sys(symlink, "/proc/self/exe", "again");
    exec_case("again", "last_image"), check(!"reached");
}
HELPER(unlink_self) { u64 own = inode(AT_FDCWD, "copy"); sys(unlink, "copy"), use_own_file(own); }
HELPER(rename_self) { u64 own = inode(AT_FDCWD, "copy"); sys(rename, "copy", "moved"), use_own_file(own); }
HELPER(replace_self) {
    u64 own = inode(AT_FDCWD, "copy");
    write_file("other", "#!/bin/false\n"), sys(rename, "other", "copy"), use_own_file(own);
}
static void show_name(void) { char name[16]; sys(prctl, PR_GET_NAME, name), print(name); }
HELPER(use_memory_file) { struct stat status; show_name(); sys(fstat, 50, &status), use_own_file(status.st_ino); }
EXACT(own_file_is_unlinked) { exec_copy("unlink_self"); }
EXACT(own_file_is_renamed) { exec_copy("rename_self"); }
EXACT(own_file_is_replaced) { exec_copy("replace_self"); }
EXACT(own_file_is_in_memory) {
    const char *arguments[] = {"copy", "use_memory_file", 0};
    int file = copy_to(sys(memfd_create, "copy", MFD_CLOEXEC));
    sys(dup2, file, 50), sys(execveat, file, "", arguments, envp, AT_EMPTY_PATH), check(!"reached");
}
HELPER(show_and_exec_link) { show_link(AT_FDCWD, "/proc/self/exe"), exec_case("./link", "last_image"); }
EXACT(each_hard_link_keeps_its_name) {
    make_copy(), sys(unlink, "link"), sys(link, "copy", "link"), exec_case("./copy", "show_and_exec_link");
}

// Starts the copy, and returns as soon as its exec is past failing. Closing `*hold` ends it.
static long start_copy(const char *name, int *hold) {
    int started[2], input[2];
    make_copy(), sys(pipe2, started, O_CLOEXEC), sys(pipe2, input, O_CLOEXEC);
    long child = sys(fork);
    if (!child) sys(dup2, input[0], 0), exec_case("./copy", name), quit(98);
    sys(close, started[1]), sys(read, started[0], hold, 1), sys(close, started[0]), sys(close, input[0]);
    *hold = input[1];
    return child;
}
HELPER(read_input) { char byte; sys(read, 0, &byte, 1); }
// Takes the same number of instructions for every process.
static int folder_of(u64 process) {
    char text[11] = {0};
    int zeroes = 0;
    for (int i = 9; i >= 0; i--, process /= 10) text[i] = '0' + process % 10, zeroes += !process;
    return sys(openat, sys(open, "/proc", O_PATH), text + zeroes, O_PATH);
}
EXACT(file_of_another_process) {
    int hold;
    long child = start_copy("read_input", &hold), folder = folder_of(child);
    u64 own = inode(AT_FDCWD, "copy");
    show_link(folder, "exe"), sys(unlink, "copy"), show_link(folder, "exe");
    check(inode(folder, "exe") == own);
    sys(close, hold), check(wait_for(child) == 0);
}

static void check_busy(void) {
    check(sys(open, "copy", O_WRONLY) == -ETXTBSY && sys(openat, AT_FDCWD, "copy", O_RDONLY | O_TRUNC) == -ETXTBSY);
    check(sys(creat, "copy", 0755) == -ETXTBSY && sys(truncate, "copy", 0) == -ETXTBSY);
    check(sys(open, "copy", O_WRONLY | O_CREAT | O_EXCL, 0755) == -EEXIST);
    check(sys(open, "copy", O_RDONLY) > 0 && sys(open, "copy", O_WRONLY | O_PATH) > 0);
}
EXACT(busy_from_start_to_exit) {
    int hold;
    long child = start_copy("read_input", &hold);
    check_busy(), sys(close, hold), check(wait_for(child) == 0);
    check(sys(open, "copy", O_WRONLY) > 0);
}
HELPER(leave_a_child) { if (!sys(fork)) read_input(); }
EXACT(busy_while_a_forked_child_runs) {
    int hold;
    sys(prctl, PR_SET_CHILD_SUBREAPER, 1);
    check(wait_for(start_copy("leave_a_child", &hold)) == 0);
    nap(200), check_busy(), sys(close, hold), check(sys(wait4, -1) > 0);
    check(sys(open, "copy", O_WRONLY) > 0);
}
HELPER(write_copy) { check(sys(open, "copy", O_WRONLY) > 0); }
HELPER(exec_original) { exec_case(argv[0], "write_copy"); }
EXACT(not_busy_after_an_exec) { exec_copy("exec_original"); }
EXACT(exec_of_a_file_that_is_being_written) {
    int file = copy_to(create("copy"));
    write_file("script", "#!./copy last_image\n");
    check(exec_case("./copy", "last_image") == -ETXTBSY && exec_case("./script", "") == -ETXTBSY);
    sys(close, file), exec_case("./script", ""), check(!"reached");
}

HELPER(show) {
    for (int i = 0; i < argc; i++) print(argv[i]);
    for (char **variable = envp; *variable; variable++) print(*variable);
}
HELPER(no_arguments) { show(); }
static void exec_in_child(const char *path, const void *arguments, const void *environment) {
    long child = sys(fork);
    if (!child) say(-sys(execve, path, arguments, environment)), quit(0);
    check(wait_for(child) == 0);
}
EXACT(unaligned_and_empty_arrays) {
    static struct __attribute__((packed, aligned(8))) { char skew; const char *arguments[4], *environment[3]; } odd =
        {0, {"odd", "show", "x"}, {"A=1", ""}};
    make_copy(), write_file("script", "#!./copy show\n");
    for (int i = 0; i < 2; i++) {
        const char *path = i ? "./script" : "./copy";
        exec_in_child(path, (char *)&odd + 1, (char *)&odd + 33);
        exec_in_child(path, (char *)&odd + 25, envp), exec_in_child(path, 0, 0);
    }
}
EXACT(odd_first_lines) {
    static char line[300];
    const char *arguments[] = {"name", "x", 0};
    const char *starts[] = {"#!./copy show", "#! \t./copy \t show \t\n", "#!./copy\n", "#!./copy ", "#!", "#!./copy"};
    const char fillers[] = {0, 0, 0, ' ', ' ', 'y'};
    make_copy();
    for (int i = 0; i < 6; i++) {
        for (int at = 0, end = length(starts[i]); at < 299; at++) line[at] = at < end ? starts[i][at] : fillers[i];
        // With no argument on the line, the script's name picks the case.
        write_file("show", line), exec_in_child("show", arguments, 0);
    }
}

HELPER(nothing) {}
// Finds to the byte how much the kernel takes.
static void longest(const char *path) {
    static char text[1024];
    static const char *arguments[300] = {"name", "nothing"};
    long limit[2], fits = 250000, fails = 270000;
    for (int i = 0; i < 1023; i++) text[i] = 'a';
    sys(getrlimit, 3 /* RLIMIT_STACK */, limit), limit[0] = 1 << 20, sys(setrlimit, 3, limit);
    while (fails - fits > 1) {
        long bytes = (fits + fails) / 2, count = 2 + bytes / 1024;
        for (int i = 2; i < count; i++) arguments[i] = text;
        arguments[count] = text + 1023 - bytes % 1024, arguments[count + 1] = 0;
        long child = sys(fork);
        if (!child) check(sys(execve, path, arguments, envp) == -E2BIG), quit(1);
        *(wait_for(child) ? &fails : &fits) = bytes;
    }
    say(fits);
}
EXACT(longest_arguments) { longest(argv[0]); }
EXACT(longest_arguments_of_a_script) { make_copy(), write_file("script", "#!./copy nothing\n"), longest("script"); }

// The kernel's frame is the first thing on the stack, and this handler adds nothing to it.
static u64 lowest;
__attribute__((naked)) static void note_stack(int signal, siginfo_t *info, ucontext_t *context) {
    __asm__("mov %%rsp, %0; ret" : "=m"(lowest));
}
EXACT(alternate_stack_with_no_byte_to_spare) {
    stack_t stack = {map(8 * PAGE, RW) + PAGE, 0, 7 * PAGE};
    u8 *guard = (u8 *)stack.ss_sp - PAGE;
    sys(sigaltstack, &stack), on(SIGUSR1, note_stack, SA_ONSTACK), signal_self(SIGUSR1);
    stack.ss_size -= (lowest - (u64)stack.ss_sp) & -64;
    // The kernel takes no stack below 2,048 bytes, though a frame may be smaller. The rest is then in the guard.
    u8 *start = stack.ss_sp;
    if (stack.ss_size < 2048) stack.ss_sp = start - (2048 - stack.ss_size), stack.ss_size = 2048;
    sys(mprotect, guard, PAGE, PROT_NONE), check(sys(sigaltstack, &stack) == 0);
    for (int i = 0; i < 2; i++) signal_self(SIGUSR1), check(lowest - (u64)start < 64);
}

EXACT(no_alternate_stack_at_first) {
    stack_t stack;
    check(sys(sigaltstack, 0, &stack) == 0 && stack.ss_flags == SS_DISABLE && !stack.ss_sp);
}
EXACT(handler_for_an_alternate_stack_with_none) {
    on(SIGUSR1, note_stack, SA_ONSTACK), signal_self(SIGUSR1);
    check((u64)argv - lowest < 16 * PAGE);
}

// How far each child gets is a matter of timing.
HELPER(kill_children_at_once) {
    for (int i = 0, hold; i < 20; i++) {
        long child = start_copy("read_input", &hold);
        sys(kill, child, SIGKILL), check(wait_for(child) == SIGKILL), sys(close, hold);
    }
}

HELPER(show_addresses) { say((u64)argv), say(sys(brk, 0)), say((u64)map(PAGE, RW)); }

// These change the process, then run the rest of their arguments.
static void exec_rest(void) { sys(execve, argv[2], argv + 2, envp), check(!"reached"); }
HELPER(without_capabilities) {
    for (int capability = 0; capability < 64; capability++) sys(prctl, PR_CAPBSET_DROP, capability);
    exec_rest();
}
HELPER(as_nobody) { check(sys(setuid, 65534) == 0), exec_rest(); }
HELPER(under_another_root) { check(sys(chroot, ".") == 0), exec_rest(); }
static void answer(int call, int argument, unsigned value, unsigned verdict) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16 + 8 * argument), BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1),
        BPF_STMT(BPF_RET, verdict), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {6, filter};
    check(sys(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 && sys(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}
// One that cannot check an exec, nor be told where a program is.
HELPER(on_an_old_kernel) {
    answer(SYS_execveat, 4, 0x10000 /* AT_EXECVE_CHECK */, SECCOMP_RET_ERRNO | EINVAL);
    answer(SYS_prctl, 0, PR_SET_MM, SECCOMP_RET_ERRNO | EINVAL), exec_rest();
}
HELPER(killing_the_engine_at_its_start) { answer(SYS_prctl, 0, PR_SET_MM, SECCOMP_RET_KILL_PROCESS), exec_rest(); }
