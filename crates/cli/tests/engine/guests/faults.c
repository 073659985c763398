// Faults: the handler sees the program's own state, and the faulting instruction is not counted.
#include "guest.h"

static volatile long seen;
static volatile u64 address, rip;

// Resumes at the address in RDX.
HANDLER(skip) { seen = signal, address = (u64)info->si_addr, rip = REG(RIP), REG(RIP) = REG(RDX); }

// Runs `before`, then `faulting` in the middle of a block, and returns the address of `faulting`.
#define TRY(before, faulting) ({ \
    u64 at; \
    __asm__ volatile("lea 1f(%%rip), %0; lea 2f(%%rip), %%rdx; xor %%eax, %%eax; " before "; 1: " faulting \
                     "; inc %%eax; inc %%eax; add %%eax, %%eax; 2:" : "=&b"(at) :: "rax", "rcx", "rdx", "memory"); \
    at; })

EXACT(load) { on(SIGSEGV, skip, 0); u64 at = TRY("nop", "mov 16(%%rax), %%ecx"); check(rip == at && address == 16); }
EXACT(first_in_its_block) { on(SIGSEGV, skip, 0); u64 at = TRY("jmp 1f; nop", "incl (%%rax)"); check(rip == at); }
EXACT(store_to_code) { on(SIGSEGV, skip, 0); u64 at = TRY("nop", "movb $0, 1f(%%rip); 1:"); check(rip == at); }
EXACT(division) { on(SIGFPE, skip, 0); u64 at = TRY("nop", "div %%eax"); check(rip == at && address == at); }
EXACT(undefined) { on(SIGILL, skip, 0); u64 at = TRY("nop", "ud2"); check(rip == at && address == at); }
EXACT(privileged) { on(SIGSEGV, skip, 0); u64 at = TRY("nop", "hlt"); check(rip == at); }
EXACT(jump_through_null) { on(SIGSEGV, skip, 0); u64 at = TRY("nop", "jmp *(%%rax)"); check(rip == at); }
EXACT(call_through_null) { on(SIGSEGV, skip, 0); u64 at = TRY("nop", "call *8(%%rax)"); check(rip == at && address == 8); }
// The jump completes; fetching its target faults.
EXACT(jump_to_null) { on(SIGSEGV, skip, 0); TRY("nop", "jmp *%%rax"); check(rip == 0 && address == 0); }
u8 not_code[] = {0x90, 0xc3};
EXACT(jump_to_data) { on(SIGSEGV, skip, 0); TRY("nop", "jmp not_code"); check(rip == (u64)not_code); }
// A trap, unlike a fault, comes after its instruction has completed.
EXACT(breakpoint) { on(SIGTRAP, skip, SA_NODEFER); u64 at = TRY("nop", "int3"); check(rip == at + 1); }
// An instruction of APX, or no instruction at all on earlier processors.
HELPER(unknown_to_the_decoder) { on(SIGILL, skip, 0); TRY("nop", ".byte 0xd5, 0x10, 0x01, 0xc0"); say(seen); }

HANDLER(inspect) {
    check(REG(RAX) == 0 && REG(RCX) == 2 && REG(RSI) == 3 && REG(RDI) == 4 && REG(R11) == 5);
    check(REG(RSP) == REG(R8) && (REG(EFL) & 0x8c1) == 0x81);
    check(context->uc_mcontext.fpregs->_xmm[1].element[0] == 2);
    context->uc_mcontext.fpregs->_xmm[1].element[0] = 40;
    REG(RAX) = (long)&seen, REG(RCX) = 1, REG(EFL) &= ~1;
}
EXACT(handler_edits_registers) {
    long result = 0;
    on(SIGSEGV, inspect, 0);
    seen = 100;
    __asm__ volatile("mov $2, %%ecx; mov $3, %%esi; mov $4, %%edi; mov $5, %%r11d; mov %%rsp, %%r8; movd %%ecx, %%xmm1\n"
                     "cmp %%esi, %%ecx; adc (%%rax), %%rcx; movd %%xmm1, %%eax; add %%rcx, %%rax"
                     : "+a"(result) :: "rcx", "rsi", "rdi", "r8", "r11", "xmm1", "memory");
    check(result == 141);
}

HANDLER(allow) { seen++; check(sys(mprotect, (u64)info->si_addr & -PAGE, PAGE, RWX) == 0); }
EXACT(retried_after_the_handler) {
    volatile u8 *pages = map(8 * PAGE, PROT_NONE);
    on(SIGSEGV, allow, 0);
    for (int i = 0; i < 16; i++) pages[i * PAGE / 2] += i;
    check(seen == 8);
}

EXACT(rep_is_resumed) {
    u8 *pages = map(2 * PAGE, RW), *to = pages + PAGE - 20;
    long left = 50;
    sys(mprotect, pages + PAGE, PAGE, PROT_NONE);
    on(SIGSEGV, allow, 0);
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(left) : "a"(7) : "memory");
    check(seen == 1 && left == 0 && pages[PAGE + 29] == 7 && pages[PAGE + 30] == 0);
}

EXACT(block_runs_into_a_closed_page) {
    u8 *pages = map(2 * PAGE, RWX), *code = pages + PAGE - 4;
    *(u64 *)code = 0xc30000002ab89090; // nop; nop; mov $42, %eax; ret
    sys(mprotect, pages + PAGE, PAGE, PROT_NONE);
    on(SIGSEGV, allow, 0);
    check(((int (*)(void))code)() == 42 && seen == 1);
}

static void use_alternate_stack(void) {
    stack_t stack = {.ss_sp = map(16 * PAGE, RW), .ss_size = 16 * PAGE};
    sys(sigaltstack, &stack);
}
HANDLER(mend_stack) { check(REG(RSP) == PAGE); REG(RSP) = REG(RCX); skip(signal, info, context); }
#define WITHOUT_A_STACK(faulting) \
    use_alternate_stack(), on(SIGSEGV, mend_stack, SA_ONSTACK); \
    u64 at = TRY("mov %%rsp, %%rcx; mov $4096, %%esp", faulting); \
    check(rip == at)
EXACT(call_without_a_stack) { WITHOUT_A_STACK("call 2f"); }
EXACT(indirect_call_without_a_stack) { WITHOUT_A_STACK("call *%%rdx"); }
EXACT(return_without_a_stack) { WITHOUT_A_STACK("ret"); }

EXACT(beyond_the_end_of_a_file) {
    u8 *page = (u8 *)sys(mmap, 0, PAGE, RW, MAP_SHARED, sys(memfd_create, "empty"));
    on(SIGBUS, skip, 0);
    __asm__ volatile("lea 1f(%%rip), %%rdx; incb (%0); nop; 1:" :: "r"(page) : "rdx", "memory");
    check(seen == SIGBUS && address == (u64)page);
}

DIES(crash, 11) { work(100); TRY("nop", "incl (%%rax)"); }
HANDLER(stay) { TRY("nop", "incl (%%rax)"); }
// The kernel ends these with no handler run, as it does for SIGKILL.
KILLED(crash_while_blocked, 11) { on(SIGSEGV, skip, 0); mask(SIG_BLOCK, SIGSEGV); TRY("nop", "incl (%%rax)"); }
KILLED(crash_with_no_stack_for_the_handler, 11) { on(SIGSEGV, skip, 0); TRY("mov $4096, %%esp", "push %%rax"); }
KILLED(crash_after_an_interrupted_call, 11) { on(SIGUSR1, stay, 0), mask(SIG_BLOCK, SIGSEGV), signal_self(SIGUSR1); }
DIES(crash_by_division, 8) { work(100); TRY("nop", "div %%eax"); }
DIES(crash_by_undefined, 4) { work(100); TRY("nop", "ud2"); }
DIES(aborted, 6) { work(100); signal_self(SIGABRT); }
// The stack has no room for the frame of another signal.
DIES(aborted_with_no_stack, 6) {
    long pid = sys(getpid), tid = sys(gettid);
    __asm__ volatile("mov $4096, %%esp; syscall" :: "a"(SYS_tgkill), "D"(pid), "S"(tid), "d"(SIGABRT));
}
DIES(quit_while_suspended, 3) {
    u64 none = 0;
    mask(SIG_BLOCK, SIGQUIT), signal_self(SIGQUIT), sys(rt_sigsuspend, &none, 8);
}
DIES(terminated, 15) { work(100); signal_self(SIGTERM); }
DIES(killed, 9) { work(100); signal_self(SIGKILL); }
