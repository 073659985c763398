// Code that changes: a stale translation gives the wrong answer or the wrong count.
#include "code.h"

EXACT(rewritten_in_place) {
    u8 *code = map(PAGE, RWX);
    for (int i = 1; i < 9; i++) emit(code, i), check(run(code) == i), check(run(code) == i);
}

EXACT(target_of_a_direct_jump_rewritten) {
    u8 *code = map(2 * PAGE, RWX);
    *(u64 *)code = 0xe9 | (PAGE - 5) << 8; // jmp to the next page
    sys(mprotect, code, PAGE, RX);
    for (int i = 1; i < 9; i++) emit(code + PAGE, i), check(run(code) == i), check(run(code) == i);
}

EXACT(patches_its_own_block) {
    u8 *code = map(PAGE, RWX);
    ((u64 *)code)[0] = 0x00b80000000105fe; // incb 1(%rip); mov $0, %eax
    ((u64 *)code)[1] = 0xc3000000;         // ret
    for (int i = 1; i < 9; i++) check(run(code) == i);
}

EXACT(own_text_made_writable) {
    extern u8 patchable[];
    __asm__(".pushsection .text.patchable, \"ax\"; patchable: xor %eax, %eax; ret; .skip 32; .popsection");
    check(run(patchable) == 0);
    sys(mprotect, (u64)patchable & -PAGE, ((u64)patchable & (PAGE - 1)) + 32, RWX);
    emit(patchable, 5), check(run(patchable) == 5);
}

EXACT(rewritten_between_mprotects) {
    u8 *code = sealed(0);
    for (int i = 1; i < 9; i++) {
        check(run(code) == i - 1);
        sys(mprotect, code, PAGE, RW), emit(code, i), sys(mprotect, code, PAGE, RX);
    }
}

EXACT(unmapped_and_mapped_again) {
    u8 *code = sealed(0);
    for (int i = 1; i < 5; i++) {
        check(run(code) == i - 1);
        sys(munmap, code, PAGE);
        check((u8 *)sys(mmap, code, PAGE, RX, MAP_PRIVATE | MAP_FIXED_NOREPLACE, file_with(i)) == code);
    }
}

EXACT(mapped_over) {
    u8 *code = sealed(1);
    check(run(code) == 1);
    sys(mmap, code, PAGE, RX, MAP_PRIVATE | MAP_FIXED, file_with(2));
    check(run(code) == 2);
}

EXACT(moved_over) {
    u8 *old = sealed(1), *new = sealed(2);
    check(run(old) == 1 && run(new) == 2);
    sys(mremap, new, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, old);
    check(run(old) == 2);
}

EXACT(private_copy_discarded) {
    u8 *code = (u8 *)sys(mmap, 0, PAGE, RW, MAP_PRIVATE, file_with(1));
    emit(code, 2), sys(mprotect, code, PAGE, RX), check(run(code) == 2);
    sys(madvise, code, PAGE, MADV_DONTNEED), check(run(code) == 1);
}

DIES(runs_after_munmap, 11) { u8 *code = sealed(1); run(code), sys(munmap, code, PAGE), run(code); }
DIES(runs_after_losing_exec, 11) { u8 *code = sealed(1); run(code), sys(mprotect, code, PAGE, RW), run(code); }

EXACT(execute_only) { u8 *code = sealed(3); sys(mprotect, code, PAGE, PROT_EXEC); check(run(code) == 3); }

EXACT(rewritten_through_another_mapping) {
    long file = file_with(0);
    u8 *code = (u8 *)sys(mmap, 0, PAGE, RX, MAP_SHARED, file), *view = (u8 *)sys(mmap, 0, PAGE, RW, MAP_SHARED, file);
    for (int i = 1; i < 5; i++) emit(view, i), check(run(code) == i);
    long child = sys(fork);
    if (!child) emit(view, 9), quit(0);
    wait_for(child), check(run(code) == 9);
}

static u8 *common;
static void reseal(void) { sys(mprotect, common, PAGE, RW), emit(common, 2), sys(mprotect, common, PAGE, RX); }
EXACT(rewritten_by_another_thread) {
    struct thread thread;
    common = sealed(1), check(run(common) == 1);
    spawn(&thread, reseal), join(&thread);
    check(run(common) == 2);
}

// The call of ptrace takes that thread out of the engine.
static void replace_natively(void) { sys(ptrace, -1), sys(mmap, common, PAGE, RX, MAP_PRIVATE | MAP_FIXED, read_only(2)); }
MISSING(replaced_by_a_thread_that_has_left, ptrace) {
    struct thread thread;
    common = (u8 *)sys(mmap, 0, PAGE, RX, MAP_PRIVATE, read_only(1)), check(run(common) == 1);
    spawn(&thread, replace_natively), join(&thread);
    check(run(common) == 2);
}

EXACT(written_through_proc) {
    u8 *code = (u8 *)sys(mmap, 0, PAGE, RX, MAP_PRIVATE, read_only(1)), other[64];
    u64 how[3] = {O_RDWR};
    check(run(code) == 1), emit(other, 2);
    long memory = sys(openat2, AT_FDCWD, "/proc/self/mem", how, sizeof how);
    // Not every kernel allows it.
    if (sys(pwrite64, memory, other, sizeof other, code) > 0) check(run(code) == 2);
}

EXACT(rewritten_in_a_child_only) {
    common = sealed(1), check(run(common) == 1);
    long child = sys(fork);
    if (!child) reseal(), quit(run(common));
    check(wait_for(child) == 2 << 8 && run(common) == 1);
}

// Operands beyond the 2 GB that any one code cache can reach.
EXACT(far_rip_relative_operands) {
    for (u64 i = 1; i < 5; i++) {
        u64 *code = (u64 *)sys(mmap, i << 44, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        code[0] = 0x90900000000a058b; // mov 10(%rip), %eax
        code[1] = 0xc390000000020503; // add 2(%rip), %eax; ret
        code[2] = i;
        sys(mprotect, code, PAGE, RX), check(run((u8 *)code) == 2 * i);
    }
}

// More than one chain of the jump table keeps.
EXACT(targets_that_share_an_index) {
    enum { COUNT = 260, APART = 1 << 15 };
    u8 *code = map(COUNT * APART, RW);
    for (int i = 0; i < COUNT; i++) emit(code + i * APART, i & 1);
    sys(mprotect, code, COUNT * APART, RX);
    for (int i = 0; i < 2 * COUNT; i++) check(run(code + i % COUNT * APART) == (i & 1));
}

EXACT(jump_into_an_instruction) {
    u8 *code = map(PAGE, RWX);
    *(u64 *)code = 0xc390c3c031b8; // mov $0x90c3c031, %eax; ret, which hides xor %eax, %eax; ret
    check(run(code) == (int)0x90c3c031 && run(code + 1) == 0);
}

EXACT(very_long_block) { __asm__ volatile(".rept 3000; lea 1(%%rax), %%rax; .endr" ::: "rax"); }

// With an argument: 64 MB of code in 500,000 blocks of 14 instructions, run twice.
HELPER(more_code_than_a_cache_holds) {
    extern u8 pattern[];
    __asm__(".pushsection .rodata; pattern: .rept 12; movabs $1, %rdx; .endr\n"
            "add $0x1000, %eax; jmp 1f; int3; 1: .popsection");
    long blocks = 2 + (argc - 2) * 500000, size = 128, rest = (blocks - 1) * size;
    u8 *code = map(blocks * size + 1, RW), *from = code, *to = code + size;
    for (int i = 0; i < size; i++) code[i] = pattern[i];
    __asm__ volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(rest) :: "memory");
    *to = 0xc3;
    sys(mprotect, code, blocks * size + 1, RX);
    unsigned sum = 0;
    __asm__ volatile("sub $128, %%rsp; call *%1; call *%1; add $128, %%rsp" : "+a"(sum) : "b"(code) : "rdx");
    check(sum == (unsigned)(2 * blocks * 0x1000));
    report_variable(2 * 14 * blocks);
}
