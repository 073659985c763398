// Writable code that has run so often that the engine write-protects it. The program cannot tell.
#include "code.h"
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/uio.h>

// A loop at the start of a page, which then returns the word at `value`. The rest is free for data.
enum { VALUE = 5, DATA = 2048, HOT = 11000 };
static u8 *page;
#define value (*(volatile int *)(page + VALUE))
__attribute__((noinline)) static int spin(long rounds) { return ((int (*)(long))page)(rounds); }
static void write_loop(u8 *at) {
    page = at;
    ((volatile u64 *)page)[0] = 0x000001b8fc75cfff; // 1: dec %edi; jnz 1b; mov $1, %eax
    ((volatile u64 *)page)[1] = 0xc300;             // ret
}
static void heat(void) { write_loop(map(3 * PAGE, RWX) + PAGE), check(spin(HOT) == 1); }
static void rewrite(void) { value = 2, check(spin(1) == 2); }
static int is_zero(u8 *word) { return !*(volatile u64 *)word; }
static long pipe_with_a_two(void) {
    int ends[2], two = 2;
    sys(socketpair, AF_UNIX, SOCK_DGRAM, 0, ends), sys(write, ends[1], &two, sizeof two);
    return ends[0];
}

// A descriptor that was opened beforehand shows the protection, so the cases here do meet it.
static void block_and_sleep(void) { mask(SIG_BLOCK, SIGSEGV), sys(pause); }
HELPER(shows_its_rights) {
    struct thread threads[4];
    for (int i = 0; i < 4; i++) spawn(&threads[i], block_and_sleep);
    static char text[1 << 16];
    long maps = sys(open, "/proc/self/maps", O_RDONLY), size = 0, more;
    write_loop((u8 *)sys(mmap, 0x10000000, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1));
    for (int i = 0; i < 40; i++) nap(1 + i), spin(HOT);
    if (argc > 2) maps = sys(open, "/proc/self/maps", O_RDONLY);
    while ((more = sys(read, maps, text + size, sizeof text - 1 - size)) > 0) size += more;
    for (char *line = text; *line; line++)
        if (*(u64 *)line == *(u64 *)"10001000" && line[8] == ' ') sys(write, 1, line + 9, 4);
}

EXACT(rewritten) { heat(), rewrite(), check(spin(2 * HOT) == 2), value = 3, check(spin(1) == 3); }
EXACT(data_beside_it) { heat(); for (int i = 0; i < 50; i++) page[DATA]++, spin(100); check(page[DATA] == 50); }
EXACT(rewrites_its_own_block) {
    heat(), page = map(PAGE, RWX);
    ((u64 *)page)[0] = 0x000105fefc75cfff; // 1: dec %edi; jnz 1b; incb 1(%rip)
    ((u64 *)page)[1] = 0xc300000000b80000; // mov $0, %eax; ret
    check(spin(HOT) == 1 && spin(1) == 2);
}
EXACT(filled_by_rep) {
    heat();
    u8 *to = page - 16;
    long left = 16 + VALUE;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(left) : "a"(0x90) : "memory");
    page[VALUE - 1] = 0xb8, check(spin(1) == 1 && page[-16] == 0x90 && page[0] == 0x90);
}
EXACT(registers_survive) {
    long sum;
    heat();
    __asm__ volatile("mov $1, %%ecx; mov $2, %%r11d; movq %%r11, %%xmm3; movq $4, -128(%%rsp); stc; movb $2, (%1)\n"
                     "movq %%xmm3, %0; adc %%rcx, %0; add %%r11, %0; add -128(%%rsp), %0"
                     : "=&a"(sum) : "b"(page + VALUE) : "rcx", "r11", "xmm3", "memory");
    check(sum == 10 && spin(1) == 2);
}

// The kernel writes.
EXACT(read_into) { heat(), check(sys(read, pipe_with_a_two(), &value, 4) == 4 && spin(1) == 2); }
EXACT(read_across) { heat(), check(sys(read, sys(open, "/dev/zero", O_RDONLY), page - PAGE, 3 * PAGE) == 3 * PAGE && is_zero(page)); }
EXACT(received_into) {
    heat();
    struct iovec parts[] = {{page - 8, 0}, {page + VALUE, 4}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};
    check(sys(recvmsg, pipe_with_a_two(), &header, 0) == 4 && spin(1) == 2);
}
EXACT(written_by_a_rare_call) { heat(), check(sys(uname, page + DATA) == 0 && page[DATA] == 'L'); }
EXACT(shared_futex) { heat(), check(sys(futex, page + DATA, FUTEX_WAIT, 1) == -EAGAIN); }
EXACT(old_action_written) { heat(), check(sys(rt_sigaction, SIGSEGV, 0, page + DATA, 8) == 0 && is_zero(page + DATA)); }
EXACT(written_as_by_another_process) {
    int two = 2;
    heat();
    struct iovec from = {&two, 4}, to = {page + VALUE, 4};
    check(sys(process_vm_writev, sys(getpid), &from, 1, &to, 1) == 4 && spin(1) == 2);
}
static int ends[2];
// The child sleeps meanwhile. Its code that is really protected stays so.
EXACT(written_by_another_process) {
    static u8 bytes[PAGE + 16];
    u8 *closed = sealed(1), byte;
    write_loop(map(3 * PAGE, RWX) + PAGE), sys(socketpair, AF_UNIX, SOCK_STREAM, 0, ends);
    long child = sys(fork);
    if (!child) spin(HOT), sys(write, ends[1], "", 1), sys(read, ends[1], &byte, 1), quit(spin(1) + page[PAGE]);
    for (int i = 0; i < 16; i++) bytes[8 + i] = page[i];
    bytes[8 + VALUE] = 2, bytes[8 + PAGE] = 10, sys(read, ends[0], &byte, 1);
    struct iovec from[] = {{bytes, 10}, {bytes + 10, sizeof bytes - 10}}, to[] = {{page - 8, PAGE + 12}, {closed, 4}};
    check(sys(process_vm_writev, child, from, 2, to, 2) == PAGE + 12);
    sys(write, ends[0], "", 1), check(wait_for(child) == 12 << 8);
}
EXACT(read_into_by_a_ring) {
    static struct io_uring_params layout;
    long ring = sys(io_uring_setup, 1, &layout);
    if (ring < 0) return;
    u8 *queue = (u8 *)sys(mmap, 0, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = (void *)sys(mmap, 0, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQES);
    heat(), request->opcode = IORING_OP_READ, request->fd = pipe_with_a_two();
    request->addr = (u64)&value, request->len = 4, *(int *)(queue + layout.sq_off.tail) = 1;
    check(sys(io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS) == 1 && spin(1) == 2);
}
static void read_value(void) { check(sys(read, ends[0], &value, 4) == 4); }
static void is_read_into_meanwhile(void) {
    struct thread thread;
    int two = 2;
    write_loop(map(PAGE, RWX)), sys(pipe, ends), spawn(&thread, read_value), nap(50);
    spin(2 * HOT), sys(write, ends[1], &two, 4), join(&thread), check(spin(1) == 2);
}
EXACT(read_into_by_a_sleeper) { is_read_into_meanwhile(); }
EXACT(read_into_by_an_armed_sleeper) { heat(), is_read_into_meanwhile(); }
static void run_and_end(void) { nap(20), spin(HOT); }
EXACT(id_cleared_beside_it) {
    write_loop(map(PAGE, RWX));
    struct thread *thread = (struct thread *)(page + DATA);
    u64 flags = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    thread->running = 1, clone_running(run_and_end, flags, &thread->running);
    sys(futex, &thread->running, FUTEX_WAIT | FUTEX_PRIVATE_FLAG, 2), sys(futex, &thread->running, FUTEX_WAIT, 1);
    check(!thread->running);
}

// Masks and actions.
static volatile long seen;
static volatile u64 frame_at;
HANDLER(note) { seen += blocked(signal) + 2 * blocked(SIGUSR2) + 10, frame_at = (u64)context; }
EXACT(faults_blocked) { mask(SIG_BLOCK, SIGSEGV), heat(), rewrite(), check(blocked(SIGSEGV)); }
EXACT(faults_blocked_later) { heat(), mask(SIG_BLOCK, SIGSEGV), rewrite(), mask(SIG_UNBLOCK, SIGSEGV), check(!blocked(SIGSEGV)); }
EXACT(faults_ignored) { on(SIGSEGV, (handler *)SIG_IGN, 0), heat(), rewrite(); }
EXACT(faults_ignored_later) { heat(), on(SIGSEGV, (handler *)SIG_IGN, 0), rewrite(); }
static void block_and_wait(void) { char byte; mask(SIG_BLOCK, SIGSEGV), sys(read, ends[0], &byte, 1), rewrite(); }
EXACT(written_by_a_thread_that_slept) {
    struct thread thread;
    sys(pipe, ends), spawn(&thread, block_and_wait), nap(50), heat(), sys(write, ends[1], "", 1), join(&thread);
}
static void check_and_rewrite(void) { check(blocked(SIGSEGV)), rewrite(); }
EXACT(mask_inherited) {
    struct thread thread;
    heat(), mask(SIG_BLOCK, SIGSEGV), spawn(&thread, check_and_rewrite), join(&thread), check(blocked(SIGSEGV));
}
HELPER(has_faults_blocked) { check(blocked(SIGSEGV)); }
EXACT(mask_survives_exec) { heat(), mask(SIG_BLOCK, SIGSEGV), exec_case("/proc/self/exe", "has_faults_blocked"), quit(1); }
static void send_and_wait(void) { sys(kill, sys(getpid), SIGSEGV); }
HELPER(sent_while_blocked) {
    struct thread thread;
    on(SIGSEGV, note, 0), mask(SIG_BLOCK, SIGSEGV), heat(), spawn(&thread, send_and_wait);
    while (*(volatile int *)&thread.running) {}
    rewrite(), check(!seen), mask(SIG_UNBLOCK, SIGSEGV), check(seen == 11);
}
KILLED(crash_while_blocked, 11) { on(SIGSEGV, note, 0), mask(SIG_BLOCK, SIGSEGV), heat(), *(volatile int *)8 = 0; }
DIES(crash, 11) { heat(), rewrite(), *(volatile int *)_start = 0; }
HANDLER(mend) { note(signal, info, context), rewrite(), sys(mprotect, info->si_addr, PAGE, RW); }
EXACT(own_handler) {
    struct action action = {mend, SA_SIGINFO | SA_RESETHAND | 0x04000000, restorer, 1 << (SIGUSR2 - 1)}, found;
    volatile u8 *closed = map(PAGE, PROT_READ);
    sys(rt_sigaction, SIGSEGV, &action, 0, 8), heat(), sys(rt_sigaction, SIGSEGV, 0, &found, 8);
    check(found.run == mend && (int)found.flags == (int)action.flags && found.mask == action.mask);
    *closed = 1, check(seen == 13 && (u64)&action - frame_at < 4 * PAGE && !blocked(SIGSEGV));
    sys(rt_sigaction, SIGSEGV, 0, &found, 8), check(!found.run);
}
HANDLER(mend_rights) { fault = signal, sys(mprotect, page, PAGE, RWX); }
EXACT(really_protected) { heat(), sys(mprotect, page, PAGE, RX), on(SIGSEGV, mend_rights, 0), rewrite(), check(fault); }

// Stacks.
static u8 *use_alternate_stack(long size, int flags) {
    stack_t stack = {map(20 * PAGE, PROT_NONE) + PAGE, flags, size};
    sys(mprotect, stack.ss_sp, size, RW), sys(sigaltstack, &stack);
    return stack.ss_sp;
}
EXACT(with_no_stack) {
    heat();
    __asm__ volatile("mov %%rsp, %%rcx; mov $4096, %%esp; movb $2, (%0); mov %%rcx, %%rsp" :: "b"(page + VALUE) : "rcx", "memory");
    check(spin(1) == 2);
}
EXACT(below_the_red_zone) {
    long kept;
    heat();
    __asm__ volatile("movq $7, -512(%%rsp); movb $2, (%1); mov -512(%%rsp), %0" : "=a"(kept) : "b"(page + VALUE) : "memory");
    check(kept == 7);
}
EXACT(tiny_alternate_stack) {
    stack_t found;
    u8 *stack = use_alternate_stack(2048, 0);
    on(SIGSEGV, note, SA_ONSTACK), heat(), rewrite(), sys(sigaltstack, 0, &found);
    check(!seen && found.ss_sp == stack && found.ss_size == 2048);
}
EXACT(no_alternate_stack_appears) {
    stack_t found;
    heat(), sys(sigaltstack, 0, &found), check(found.ss_flags == SS_DISABLE);
    on(SIGUSR1, note, SA_ONSTACK), signal_self(SIGUSR1), check((u64)&found - frame_at < 4 * PAGE);
}
// The frames lie where they did before the page was protected, also when they come all at once.
static u64 places, stacks;
HANDLER(record) {
    places = places * 31 + (u64)context + (u64)context->uc_mcontext.fpregs, stacks += (u64)context->uc_stack.ss_sp;
    page[DATA] += signal == SIGURG;
}
__attribute__((noinline)) static u64 three_at_once(void) {
    u64 all = -1, none = 0;
    places = stacks = 0, sys(rt_sigprocmask, SIG_SETMASK, &all, 0, 8);
    signal_self(SIGUSR1), signal_self(SIGUSR2), signal_self(SIGURG), sys(rt_sigprocmask, SIG_SETMASK, &none, 0, 8);
    return places + stacks;
}
__attribute__((noinline)) static u64 three_in_a_wait(void) {
    u64 all = -1, none = 0;
    places = stacks = 0, sys(rt_sigprocmask, SIG_SETMASK, &all, 0, 8), mask(SIG_UNBLOCK, SIGSEGV);
    signal_self(SIGUSR1), signal_self(SIGUSR2), signal_self(SIGURG), sys(rt_sigsuspend, &none, 8);
    return places + stacks;
}
static void frames_stay(u64 (*send)(void), int flags) {
    u8 *stack = use_alternate_stack(16 * PAGE, flags);
    on(SIGUSR1, record, 0), on(SIGUSR2, record, SA_ONSTACK), on(SIGURG, record, 0), page = stack;
    u64 before = send();
    heat(), check(send() == before && page[DATA] == 1);
}
EXACT(frames_as_a_mask_opens) { frames_stay(three_at_once, 0); }
EXACT(frames_in_a_wait) { frames_stay(three_in_a_wait, 0); }
EXACT(frames_on_a_stack_that_disarms) { frames_stay(three_in_a_wait, 1 << 31); }
KILLED(frame_that_does_not_fit, 11) { use_alternate_stack(16 * PAGE, 0); on(SIGSEGV, note, 0), heat(); __asm__ volatile("mov $4096, %esp; push %rax"); }
// The loop runs by jumps, so that nothing is written beside it but the signal's frame.
void beside_a_stack(long pid, long tid, u8 *code, long rounds);
__asm__(".text; beside_a_stack: mov %rsp, %r8; mov %rdi, %r9; lea 4000(%rdx), %rsp; lea 1f(%rip), %r10; mov %ecx, %edi; jmp *%rdx\n"
        "1: mov %r9, %rdi; mov $10, %edx; mov $234, %eax; syscall; mov %r8, %rsp; ret");
EXACT(stack_beside_it) {
    on(SIGUSR1, note, 0), write_loop(map(8 * PAGE, RWX) + 7 * PAGE);
    *(volatile int *)(page + VALUE + 4) = 0xe2ff41; // jmp *%r10
    beside_a_stack(sys(getpid), sys(gettid), page, HOT), check(seen);
}

// Mappings.
EXACT(moved_whole) {
    heat();
    page = (u8 *)sys(mremap, page - PAGE, 3 * PAGE, 300 * PAGE, MREMAP_MAYMOVE) + PAGE;
    check((long)page > PAGE && spin(1) == 1), rewrite();
}
EXACT(moved_in_a_child) {
    heat();
    long child = sys(fork);
    if (!child) {
        spin(HOT), page = (u8 *)sys(mremap, page - PAGE, 3 * PAGE, 300 * PAGE, MREMAP_MAYMOVE) + PAGE;
        check((long)page > PAGE), rewrite(), quit(0);
    }
    check(wait_for(child) == 0 && spin(1) == 1), rewrite();
}
EXACT(sealed_mapping) { heat(), raw(462 /* mseal */, (long)page, PAGE, 0, 0, 0, 0), rewrite(), spin(2 * HOT), value = 3, check(spin(1) == 3); }
EXACT(filled_ahead) { heat(); long done = sys(madvise, page, PAGE, 23 /* MADV_POPULATE_WRITE */); check(done == sys(madvise, page + PAGE, PAGE, 23)); }
EXACT(no_more_writable_code) { heat(), sys(prctl, 65 /* PR_SET_MDWE */, 1), rewrite(); }
HELPER(at_the_limit_on_mappings) {
    long count = 0;
    heat();
    u8 *many = map(1l << 33, PROT_NONE);
    while (count < 1 << 20 && sys(mprotect, many + 2 * PAGE * count, PAGE, PROT_READ) == 0) count++;
    spin(4 * HOT), rewrite();
}

// One thread patches the code that others are running, again and again.
static volatile long version, stop;
static void keep_spinning(void) { while (!stop) { long least = version; check(spin(500) >= least); } }
HELPER(patched_under_threads) {
    struct thread threads[2];
    heat(), spawn(&threads[0], keep_spinning), spawn(&threads[1], keep_spinning);
    for (int next = 2; next < 40; next++) spin(200000), page[VALUE] = next, version = next;
    stop = 1, join(&threads[0]), join(&threads[1]);
}

// A thread waits in a loop until what follows has been patched. They share one processor,
// so the patch finds it stopped anywhere in its loop.
static volatile long seen_by_waiter;
static void use_one_processor(void) {
    static u64 processors[16], one[16], at;
    for (sys(sched_getaffinity, 0, sizeof processors, processors); !processors[at];) at++;
    one[at] = processors[at] & -processors[at], sys(sched_setaffinity, 0, sizeof one, one);
}
static void wait_in_code(void) {
    for (long round = 1;; round++) seen_by_waiter = ((long (*)(long, volatile long *))page)(round, &version);
}
static void patch_behind_a_wait(long rounds) {
    struct thread thread;
    use_one_processor(), spawn(&thread, wait_in_code);
    for (long round = 1; round < rounds; round++) {
        nap(20), sys(mprotect, page, PAGE, RWX), page[54] = round, sys(mprotect, page, PAGE, RX), version = round;
        for (long tries = 0; seen_by_waiter == round - 1 && tries < 5000; tries++) nap(1);
        check(seen_by_waiter == round);
    }
}
extern u64 waiting_loop[];
__asm__(".pushsection .text.waiting, \"ax\"; .balign 4096\n"
        "waiting_loop: clc; jnc 1f; ud2; 1: .rept 43; nop; .endr; cmp %rdi, (%rsi); jl 1b\n"
        "mov $0, %eax; ret; .balign 4096; .popsection");
HELPER(text_patched_behind_a_wait) { page = (u8 *)waiting_loop, patch_behind_a_wait(2); }
HELPER(patched_behind_a_wait) {
    page = map(PAGE, RW);
    for (int i = 0; i < 8; i++) ((volatile u64 *)page)[i] = waiting_loop[i];
    sys(mprotect, page, PAGE, RX), patch_behind_a_wait(10);
}
