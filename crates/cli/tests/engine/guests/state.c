// What a program can see of itself must be what it sees natively.
#include "guest.h"
#include <asm/prctl.h>
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

static u64 aux(u64 type) {
    char **after = envp;
    while (*after++) {}
    // No early exit, so that the order of the entries does not change the count.
    u64 value = 0;
    for (u64 *entry = (u64 *)after; *entry; entry += 2) value |= entry[1] & -(u64)(*entry == type);
    return value;
}
static void show_file(const char *path) {
    char text[PAGE];
    sys(write, 1, text, sys(read, sys(open, path, O_RDONLY), text, sizeof text));
}

EXACT(arguments_and_environment) {
    check((u64)(argv - 1) % 16 == 0);
    for (char **text = argv; *text; text++) print(*text);
    for (char **text = envp; *text; text++) print(*text);
}

EXACT(auxiliary_vector) {
    Elf64_Ehdr *header = (Elf64_Ehdr *)__executable_start;
    check(aux(AT_ENTRY) == (u64)_start && aux(AT_BASE) == 0 && aux(AT_SECURE) == 0);
    check(aux(AT_PHDR) == (u64)header + header->e_phoff && aux(AT_PHNUM) == header->e_phnum);
    check(((u64 *)aux(AT_RANDOM))[0] && *(int *)aux(AT_SYSINFO_EHDR) == *(int *)ELFMAG);
    print((char *)aux(AT_EXECFN)), print((char *)aux(AT_PLATFORM));
    say(aux(AT_PAGESZ)), say(aux(AT_HWCAP)), say(aux(AT_HWCAP2)), say(aux(AT_UID));
}

EXACT(proc_self_exe) {
    char path[PAGE];
    sys(write, 1, path, sys(readlink, "/proc/self/exe", path, sizeof path));
    sys(write, 1, path, sys(readlinkat, AT_FDCWD, "/proc/self/exe", path, 5));
    sys(write, 1, path, sys(readlink, "/proc/thread-self/exe", path, sizeof path));
    say(sys(lseek, sys(open, "/proc/self/exe", O_RDONLY), 0, 2 /* SEEK_END */));
}
EXACT(proc_self_comm) { show_file("/proc/self/comm"); }
EXACT(proc_self_cmdline) { show_file("/proc/self/cmdline"); }

EXACT(no_descriptor_is_taken) {
    for (int fd = 0; fd < 64; fd++) sys(write, 1, &"-+"[sys(fcntl, fd, F_GETFD) >= 0], 1);
    say(sys(open, "/", O_RDONLY));
}
EXACT(no_child_or_blocked_signal_appears) {
    u64 set;
    check(sys(wait4, -1, 0, 0x40000001 /* __WALL | WNOHANG */) == -ECHILD);
    sys(rt_sigprocmask, SIG_BLOCK, 0, &set, 8), say(set);
}

EXACT(program_break) {
    u8 *first = (u8 *)sys(brk, 0);
    check(first >= (u8 *)end && (u8 *)sys(brk, first + (64 << 20)) == first + (64 << 20));
    first[2 * PAGE] = first[(64 << 20) - 1] = 1;
    check((u8 *)sys(brk, first) == first && (u8 *)sys(brk, 1) == first);
    sys(brk, first + 4 * PAGE), check(first[2 * PAGE] == 0);
}

EXACT(stack_grows) { volatile u8 deep[4 << 20]; for (long i = sizeof deep - 1; i > 0; i -= 8 * PAGE) deep[i] = 1; }

// Refusing is fine: glibc copes with kernels that lack the call. Accepting obliges.
EXACT(restartable_sequences) {
    static volatile int area[8] __attribute__((aligned(32))) = {-1, -1};
    long result = sys(rseq, area, sizeof area, 0, 0x53053053);
    volatile int refused = result == -ENOSYS, working = (result == 0) & (area[1] >= 0);
    check(refused | working);
}

static void segment(int set, int get) {
    static u64 words[2] = {0, 42};
    u64 base = 1, word;
    sys(arch_prctl, get, &base), check(base == 0);
    sys(arch_prctl, set, words), work(3), sys(arch_prctl, get, &base);
    if (set == ARCH_SET_FS) __asm__ volatile("mov %%fs:8, %0" : "=r"(word));
    else __asm__ volatile("mov %%gs:8, %0" : "=r"(word));
    check(base == (u64)words && word == 42);
}
EXACT(fs_base) { segment(ARCH_SET_FS, ARCH_GET_FS); }
EXACT(gs_base) { segment(ARCH_SET_GS, ARCH_GET_GS); }

// Every way out of a block that leaves the stack alone, each to code not seen before.
#define LEAVE_BLOCKS "jmp 1f; 1: jo 1f; nop; 1: lea 1f(%%rip), %%rdx; jmp *%%rdx; 1: mov $39, %%eax; syscall; "
#define SCRATCH "rax", "rcx", "rdx", "r11", "memory"

EXACT(red_zone) {
    u64 sum = 0;
    __asm__ volatile("sub $128, %%rsp; .set at, 8; .rept 16; movq $at, -at(%%rsp); .set at, at + 8; .endr\n" LEAVE_BLOCKS
                     ".set at, 8; .rept 16; add -at(%%rsp), %0; .set at, at + 8; .endr; add $128, %%rsp" : "+r"(sum) :: SCRATCH);
    check(sum == 8 * 136);
}

EXACT(flags) {
    for (u64 i = 0; i < 32; i++) {
        u64 wanted = (i & 1) | (i & 2) << 1 | (i & 4) << 2 | (i & 24) << 3, got;
        __asm__ volatile("sub $128, %%rsp; mov $127, %%al; add %b2, %%al; mov %b1, %%ah; sahf; std\n" LEAVE_BLOCKS
                         "call 1f; jmp 2f; 1: ret; 2: pushf; pop %0; cld; add $128, %%rsp"
                         : "=&r"(got) : "b"(wanted), "S"(i & 1) : SCRATCH);
        check((got & 0xcd5) == (wanted | 0x400 | (i & 1) << 11));
    }
}

EXACT(floating_point_state) {
    unsigned control = 0x7f80, after;
    u64 low;
    int x87;
    __asm__ volatile("ldmxcsr %3; fld1; pcmpeqd %%xmm0, %%xmm0; movdqa %%xmm0, %%xmm15\n" LEAVE_BLOCKS
                     "pand %%xmm15, %%xmm0; movq %%xmm0, %0; stmxcsr %1; fistpl %2"
                     : "=r"(low), "=m"(after), "=m"(x87) : "m"(control) : "xmm0", "xmm15", SCRATCH);
    check(low == ~0ul && after == control && x87 == 1);
}

EXACT(addresses_are_the_original_ones) {
    u64 pushed, label, after_syscall;
    __asm__ volatile("sub $128, %%rsp; call 1f; 1: pop %0; add $128, %%rsp; lea 1b(%%rip), %1" : "=r"(pushed), "=r"(label));
    check(pushed == label);
    __asm__ volatile("mov $39, %%eax; syscall; 1: lea 1b(%%rip), %1" : "=c"(after_syscall), "=r"(label) :: "rax", "r11");
    check(after_syscall == label);
}

EXACT(unknown_system_call) { check(raw(9999, 0, 0, 0, 0, 0, 0) == -ENOSYS); }

HELPER(layout) { say((u64)argv), say(sys(brk, 0)), say((u64)map(PAGE, RW)); arguments_and_environment(); }
HELPER(effective_user) { say(sys(geteuid)); }

// AVX-512's own registers, with the upper halves of the others.
#define SET_WIDE "vpternlogd $0xff, %%zmm31, %%zmm31, %%zmm31; vmovdqa64 %%zmm31, %%zmm16; vmovdqa64 %%zmm31, %%zmm1; kxnorw %%k0, %%k0, %%k7; "
#define LANES_SET(lanes) \
    __asm__ volatile("vpternlogd $0x80, %%zmm31, %%zmm16, %%zmm1; vptestmd %%zmm1, %%zmm1, %%k1%{%%k7%}; kmovw %%k1, %0" : "=r"(lanes))
static volatile long seen;
static void check_wide(void) { int lanes; LANES_SET(lanes); check(lanes == 0xffff); }
HANDLER(finds_them_clear) {
    int lanes;
    __asm__ volatile("vpternlogd $0xfe, %%zmm31, %%zmm16, %%zmm1; vptestmd %%zmm1, %%zmm1, %%k1; korw %%k7, %%k1, %%k1; kmovw %%k1, %0" : "=r"(lanes));
    check(lanes == 0), seen++;
}
HELPER(avx512_across_blocks) { __asm__ volatile(SET_WIDE LEAVE_BLOCKS ::: SCRATCH); map(PAGE, RW), check_wide(); }
HELPER(avx512_across_a_handler) {
    on(SIGUSR1, finds_them_clear, 0);
    __asm__ volatile(SET_WIDE :);
    signal_self(SIGUSR1), check_wide(), check(seen == 1);
}
HELPER(avx512_in_children) {
    struct thread thread;
    __asm__ volatile(SET_WIDE :);
    spawn(&thread, check_wide), join(&thread);
    long child = sys(fork);
    check_wide();
    if (child) check(wait_for(child) == 0);
}

// With no shadow stack, reading its pointer leaves the register alone. Unwinders rely on that.
EXACT(no_shadow_stack_appears) {
    u64 pointer = 0;
    u8 carry;
    __asm__ volatile("stc; lea 1f(%%rip), %%rdx; jmp *%%rdx; 1: rdsspq %0; jc 1f; nop; 1: rdsspq %0; setc %1"
                     : "+b"(pointer), "=r"(carry) :: "rdx");
    check(pointer == 0 && carry);
}

// These never return, since no return address is on the new shadow stack. glibc locks it too.
#define PROTECT() (sys(arch_prctl, 0x5001 /* ARCH_SHSTK_ENABLE */, 1) ? quit(1) : (void)sys(arch_prctl, 0x5003 /* _LOCK */, -1))
HANDLER(note) { work(3), seen++; }
HELPER(shadow_stack) { PROTECT(), work(10), print("protected"), quit(0); }
HELPER(shadow_stack_and_handler) { on(SIGUSR1, note, 0), PROTECT(), signal_self(SIGUSR1), say(seen), quit(0); }
HELPER(shadow_stack_and_crash) { PROTECT(); __builtin_trap(); }
HELPER(shadow_stack_still_protects) {
    PROTECT();
    __asm__ volatile("call 1f; 1: addq $2f - 1b, (%rsp); ret; 2:");
    quit(0);
}

// These restrict the process, then run the rest of their arguments.
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define IF(test, value, then, otherwise) BPF_JUMP(BPF_JMP | test | BPF_K, value, then, otherwise)
#define DENY_ELSE_ALLOW BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
static void exec_filtered(struct sock_filter *filter, int size) {
    struct sock_fprog program = {size / sizeof *filter, filter};
    check(sys(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 && sys(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    sys(execve, argv[2], argv + 2, envp), check(!"reached");
}
// Root too is then held to its limits.
HELPER(without_capabilities) {
    for (int capability = 0; capability < 64; capability++) sys(prctl, PR_CAPBSET_DROP, capability);
    sys(execve, argv[2], argv + 2, envp), check(!"reached");
}
HELPER(without_tracing) {
    static struct sock_filter filter[] = {
        LOAD(0), IF(BPF_JEQ, SYS_ptrace, 1, 0), IF(BPF_JEQ, SYS_perf_event_open, 0, 1), DENY_ELSE_ALLOW};
    exec_filtered(filter, sizeof filter);
}
// Only private, read-only mappings of files may be executable.
HELPER(without_executable_memory) {
    static struct sock_filter filter[] = {
        LOAD(0), IF(BPF_JEQ, SYS_mprotect, 0, 2), LOAD(32), IF(BPF_JSET, PROT_EXEC, 6, 7),
        IF(BPF_JEQ, SYS_mmap, 0, 6), LOAD(32), IF(BPF_JSET, PROT_EXEC, 0, 4), IF(BPF_JSET, PROT_WRITE, 2, 0),
        LOAD(40), IF(BPF_JSET, MAP_SHARED | MAP_ANONYMOUS, 0, 1), DENY_ELSE_ALLOW};
    exec_filtered(filter, sizeof filter);
}
HELPER(maps_executable_memory) { check((long)map(PAGE, RWX) > 0); }
