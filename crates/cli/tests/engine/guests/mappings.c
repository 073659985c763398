// Each call that can take code away or replace it. Where a kernel lacks the call, the code stays.
#include "code.h"
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/shm.h>

// Zeroes are `add %al, (%rax)`, which faults with this in RAX.
static int is_empty(u8 *code) {
    on(SIGSEGV, return_to_caller, 0), fault = 0;
    __asm__ volatile("sub $128, %%rsp; xor %%eax, %%eax; call *%0; add $128, %%rsp" :: "b"(code) : "rax", "memory");
    return fault;
}
// A private copy of a library's page, which returns 2 where the file returns 1.
static u8 *patched_library(void) {
    u8 *code = (u8 *)sys(mmap, 0, PAGE, RX, MAP_PRIVATE, read_only(1));
    check(run(code) == 1);
    sys(mprotect, code, PAGE, RW), emit(code, 2), sys(mprotect, code, PAGE, RX), check(run(code) == 2);
    return code;
}
static u8 *warm(int value) { u8 *code = sealed(value); check(run(code) == value); return code; }
static u8 *shared(int value) {
    u8 *code = (u8 *)sys(mmap, 0, 2 * PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1);
    emit(code, value), emit(code + PAGE, value + 1), sys(mprotect, code, 2 * PAGE, RX), check(run(code) == value);
    return code;
}

EXACT(emptied) { u8 *code = warm(1); sys(madvise, code, PAGE, MADV_DONTNEED), check(is_empty(code)); }
EXACT(patch_discarded) { u8 *code = patched_library(); sys(madvise, code, 1, MADV_DONTNEED), check(run(code) == 1); }
EXACT(discarded_by_process_madvise) {
    u8 *code = patched_library();
    u64 parts[4] = {(u64)map(PAGE, RW), PAGE, (u64)code, PAGE};
    long done = sys(process_madvise, sys(pidfd_open, sys(getpid)), parts, 2, MADV_DONTNEED);
    check(run(code) == (done > 0 ? 1 : 2));
}
EXACT(freed_lazily) {
    u8 *code = sealed(1);
    sys(madvise, code, PAGE, MADV_FREE), check(run(code) == 1);
    sys(madvise, code, PAGE, MADV_PAGEOUT);
    // Now and then the kernel keeps the page. It takes as many instructions to discard it as not to.
    sys(madvise, code, PAGE, *code / 0x90 * MADV_DONTNEED), check(is_empty(code) == SIGSEGV);
}
EXACT(removed) {
    u8 *code = shared(1);
    if (sys(madvise, code, PAGE, MADV_REMOVE) == 0) check(is_empty(code));
}
EXACT(guarded) {
    u8 *code = map(2 * PAGE, RW);
    emit(code, 1), emit(code + PAGE, 2), sys(mprotect, code, 2 * PAGE, RX), check(run(code + PAGE) == 2);
    long refused = sys(madvise, code + PAGE, PAGE, 102 /* MADV_GUARD_INSTALL */);
    check(run(code) == 1 && faults(code + PAGE) == SIGSEGV * !refused);
}
static void is_gone_in_a_child(int advice) {
    u8 *code = map(PAGE, RW);
    sys(madvise, code, PAGE, advice), emit(code, 1), sys(mprotect, code, PAGE, RX), check(run(code) == 1);
    long child = sys(fork);
    if (!child) quit(is_empty(code));
    check(wait_for(child) == SIGSEGV << 8 && run(code) == 1);
}
EXACT(wiped_on_fork) { is_gone_in_a_child(MADV_WIPEONFORK); }
EXACT(left_out_of_a_fork) { is_gone_in_a_child(MADV_DONTFORK); }

EXACT(heap_given_back) {
    u8 *code = (u8 *)((sys(brk, 0) + PAGE - 1) & -PAGE);
    sys(brk, code + PAGE), emit(code, 1), sys(mprotect, code, PAGE, RX), check(run(code) == 1);
    sys(brk, code), check(faults(code));
    sys(brk, code + PAGE), emit(code, 2), check(faults(code));
}

// Four pages, of which the last holds a function.
static long segment(int value) {
    long id = sys(shmget, IPC_PRIVATE, 4 * PAGE, 0700);
    emit((u8 *)sys(shmat, id, 0, 0) + 3 * PAGE, value), sys(shmctl, id, IPC_RMID);
    return id;
}
EXACT(segment_attached_over) {
    u8 *code = map(4 * PAGE, RW);
    emit(code + 3 * PAGE, 1), sys(mprotect, code, 4 * PAGE, RX), check(run(code + 3 * PAGE) == 1);
    check((u8 *)sys(shmat, segment(2), code, SHM_REMAP | SHM_EXEC) == code && run(code + 3 * PAGE) == 2);
    check((u8 *)sys(shmat, segment(2), code, SHM_REMAP) == code && faults(code + 3 * PAGE));
}
EXACT(large_segment_detached) {
    u8 *code = (u8 *)sys(shmat, segment(1), 0, SHM_EXEC);
    check(run(code + 3 * PAGE) == 1), sys(shmdt, code);
    sys(mmap, code, 4 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
    emit(code + 3 * PAGE, 1), check(faults(code + 3 * PAGE));
}

EXACT(pages_rearranged) {
    u8 *code = shared(1);
    check(sys(remap_file_pages, code, PAGE, 0, 1, 0) == 0 && run(code) == 2);
    sys(mprotect, code + PAGE, PAGE, RW), emit(code + PAGE, 3), check(run(code) == 3);
}
EXACT(mapped_twice_by_mremap) {
    u8 *code = shared(1), *twin = (u8 *)sys(mremap, code, 0, PAGE, MREMAP_MAYMOVE);
    check(run(twin) == 1 && run(code) == 1);
    sys(mprotect, twin, PAGE, RW), emit(twin, 3), check(run(code) == 3);
}
EXACT(shared_with_a_child) {
    u8 *code = shared(1);
    long child = sys(fork);
    if (!child) sys(mprotect, code, PAGE, RW), emit(code, 3), quit(0);
    wait_for(child), check(run(code) == 3);
}
EXACT(moved_and_left_empty) {
    u8 *code = warm(1), *moved = (u8 *)sys(mremap, code, PAGE, PAGE, MREMAP_MAYMOVE | 4 /* DONTUNMAP */);
    if ((long)moved > 0) check(run(moved) == 1 && is_empty(code));
}
EXACT(grown_and_shrunk) {
    u8 *code = map(PAGE, RWX);
    emit(code, 1), check(run(code) == 1);
    code = (u8 *)sys(mremap, code, PAGE, 8 * PAGE, MREMAP_MAYMOVE);
    emit(code + 7 * PAGE, 2), check(run(code) == 1 && run(code + 7 * PAGE) == 2);
    sys(mremap, code, 8 * PAGE, PAGE, 0), check(run(code) == 1 && faults(code + 7 * PAGE));
}
EXACT(replaced_by_moved_data) {
    u8 *code = warm(1), *data = map(PAGE, RW);
    emit(data, 1), sys(mremap, data, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code), check(faults(code));
}
EXACT(beyond_the_end_of_a_library) {
    u8 *code = (u8 *)sys(mmap, 0, 2 * PAGE, RX, MAP_PRIVATE, read_only(1));
    check(run(code) == 1 && faults(code + PAGE) == SIGBUS);
}

EXACT(protected_half_way) {
    u8 *code = map(3 * PAGE, RW);
    emit(code, 1), emit(code + 2 * PAGE, 2), sys(munmap, code + PAGE, PAGE);
    check(sys(mprotect, code, 3 * PAGE, RX) == -ENOMEM && run(code) == 1 && faults(code + 2 * PAGE));
}
EXACT(protected_downwards) {
    u8 *code = (u8 *)sys(mmap, 0, 4 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN, -1);
    emit(code, 1), check(faults(code));
    sys(mprotect, code + 3 * PAGE, PAGE, RX | PROT_GROWSDOWN), check(run(code) == 1);
    sys(mprotect, code + 3 * PAGE, PAGE, RW | PROT_GROWSDOWN), check(faults(code));
}
EXACT(stack_made_executable) {
    u8 *code = __builtin_alloca(64 * PAGE);
    emit(code, 1), check(faults(code));
    sys(mprotect, (u64)argv & -PAGE, PAGE, RWX | PROT_GROWSDOWN), check(run(code) == 1);
    code = __builtin_alloca(64 * PAGE);
    for (int i = 1; i < 4; i++) emit(code, i), check(run(code) == i);
}
EXACT(reading_implies_running) {
    u8 *before = map(PAGE, RW);
    sys(personality, READ_IMPLIES_EXEC);
    u8 *after = map(PAGE, RW);
    emit(before, 1), emit(after, 2), check(faults(before) && run(after) == 2);
    sys(mprotect, before, PAGE, PROT_READ), check(run(before) == 1);
}
EXACT(hidden_by_a_key) {
    u8 *code = warm(1);
    long key = sys(pkey_alloc, 0, 1 /* no access */);
    sys(pkey_mprotect, code, PAGE, RX, key), check(run(code) == 1);
}

EXACT(data_with_no_free_descriptor) {
    long none[2] = {0, 0};
    u8 *data = map(PAGE, RW);
    sys(setrlimit, 7 /* RLIMIT_NOFILE */, none);
    emit(data, 1), check(faults(data) && run(sealed(2)) == 2);
}

// A ring makes the call for its owner.
EXACT(discarded_by_a_ring) {
    static struct io_uring_params layout;
    u8 *code = patched_library();
    long ring = sys(io_uring_setup, 1, &layout);
    if (ring < 0) return;
    u8 *queue = (u8 *)sys(mmap, 0, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = (void *)sys(mmap, 0, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQES);
    check(run(code) == 2);
    request->opcode = IORING_OP_MADVISE, request->addr = (u64)code, request->len = PAGE;
    request->fadvise_advice = MADV_DONTNEED, *(int *)(queue + layout.sq_off.tail) = 1;
    check(sys(io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS) == 1 && run(code) == 1);
}

// Another thread supplies the pages, and is told when they go.
static long pager;
static u8 *paged;
static int start_paging(u64 features) {
    struct uffdio_api api = {UFFD_API, features};
    paged = map(PAGE, RX), pager = sys(userfaultfd, 1 /* UFFD_USER_MODE_ONLY */);
    struct uffdio_register range = {{(u64)paged, PAGE}, UFFDIO_REGISTER_MODE_MISSING};
    return sys(ioctl, pager, UFFDIO_API, &api) == 0 && sys(ioctl, pager, UFFDIO_REGISTER, &range) == 0;
}
static void supply(int value) {
    struct uffdio_copy copy = {(u64)paged, (u64)sealed(value), PAGE};
    check(sys(ioctl, pager, UFFDIO_COPY, &copy) == 0);
}
static void await_event(void) { struct uffd_msg event; nap(20), sys(read, pager, &event, sizeof event); }
EXACT(replaced_through_userfaultfd) {
    struct thread thread;
    if (!start_paging(UFFD_FEATURE_EVENT_REMOVE)) return;
    supply(1), check(run(paged) == 1);
    spawn(&thread, await_event), sys(madvise, paged, PAGE, MADV_DONTNEED), join(&thread);
    supply(2), check(run(paged) == 2);
}
static void supply_on_demand(void) { await_event(), supply(3); }
HELPER(supplied_on_demand) {
    struct thread thread;
    if (!start_paging(0)) quit(1);
    spawn(&thread, supply_on_demand), check(run(paged) == 3), join(&thread);
}

// One thread runs a function all the time, while another replaces it. Once the call that does so
// has returned, the old one never runs.
static u8 *replaced;
static volatile long version, stop;
static void keep_running(void) { while (!stop) { long least = version; check(run(replaced) >= least); } }
HELPER(replaced_under_a_thread) {
    struct thread thread;
    replaced = warm(0), spawn(&thread, keep_running);
    for (long next = 1; next < 2000; next++) {
        u64 *code = (u64 *)map(PAGE, RW);
        *code = 0xc300000000b8 | next << 8, sys(mprotect, code, PAGE, RX);
        sys(mremap, code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, replaced), version = next;
        work(1 + next % 8 * 1000);
    }
    stop = 1, join(&thread);
}
