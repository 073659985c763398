//! The first instructions of each program of a command, which map the engine's image.
//!
//! They are copied into a small file, with a [`Plan`] right after them. They decode the hand-over,
//! map the plan's areas, and call its entry on a stack of their own.

use std::arch::global_asm;
use std::mem::offset_of;

/// Where that file is loaded: just above the usual places of a position-independent program, since
/// the kernel starts the heap after it.
pub const ADDRESS: u64 = 0x5660_0000_0000;
/// Each half of a byte of the hand-over is added to this, the high one first.
pub const FIRST_LETTER: u8 = b'a';

/// It is given the stack pointer that the kernel left, and the decoded hand-over.
pub type Entry<T> = unsafe extern "C" fn(*mut u64, &T) -> !;

/// Its areas follow it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Plan {
    pub entry: u64,
    pub stack_top: u64,
    /// The hand-over starts the last variable of the environment.
    pub hand_over_bytes: u64,
    pub areas: u64,
}

/// Part of a file, to be mapped privately.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Part {
    pub start: u64,
    pub length: u64,
    pub protection: u64,
    /// Where the file's descriptor is in the hand-over.
    pub descriptor_at: u64,
    pub offset: u64,
}

global_asm!(
    ".pushsection .rodata",
    ".balign 8",
    ".globl hwtally_bootstrap, hwtally_bootstrap_end",
    ".hidden hwtally_bootstrap, hwtally_bootstrap_end",
    "hwtally_bootstrap:",
    "    mov r15, rsp",
    "    lea rbx, [rip + 8f]",
    // Find the last variable.
    "    mov rax, [rsp]",
    "    lea rsi, [rsp + 8 * rax + 16]",
    "    lea rax, [rip + 6f]",
    "2:  mov rdx, rax",
    "    lodsq",
    "    test rax, rax",
    "    jnz 2b",
    // Decode it onto the new stack.
    "    mov rsp, [rbx + {stack_top}]",
    "    mov rcx, [rbx + {hand_over_bytes}]",
    "    sub rsp, rcx",
    "    and rsp, -16",
    "    mov rdi, rsp",
    "3:  movzx eax, word ptr [rdx]",
    "    add rdx, 2",
    "    sub eax, {letter} * 0x101",
    "    test eax, ~0x0f0f",
    "    jnz 5f",
    "    shl al, 4",
    "    or al, ah",
    "    stosb",
    "    loop 3b",
    // Map the areas.
    "    lea r12, [rbx + {plan}]",
    "    mov r13, [rbx + {areas}]",
    "4:  mov rdi, [r12 + {start}]",
    "    mov rsi, [r12 + {length}]",
    "    mov rdx, [r12 + {protection}]",
    "    mov r10d, {flags}",
    "    mov r8, [r12 + {descriptor_at}]",
    "    mov r8d, [rsp + r8]",
    "    mov r9, [r12 + {offset}]",
    "    mov eax, {mmap}",
    "    syscall",
    "    cmp rax, rdi",
    "    jne 5f",
    "    add r12, {part}",
    "    dec r13",
    "    jnz 4b",
    "    mov rdi, r15",
    "    mov rsi, rsp",
    "    call [rbx + {entry}]",
    // Give up.
    "5:  mov edi, 2",
    "    lea rsi, [rip + 6f]",
    "    lea rdx, [rip + 7f]",
    "    sub rdx, rsi",
    "    mov eax, {write}",
    "    syscall",
    "    mov edi, 126",
    "    mov eax, {exit}",
    "    syscall",
    "6:  .ascii \"hwtally: the counting engine could not start a program\\n\"",
    "7:  .balign 8",
    "8:",
    "hwtally_bootstrap_end:",
    ".popsection",
    letter = const FIRST_LETTER,
    plan = const size_of::<Plan>(),
    entry = const offset_of!(Plan, entry),
    stack_top = const offset_of!(Plan, stack_top),
    hand_over_bytes = const offset_of!(Plan, hand_over_bytes),
    areas = const offset_of!(Plan, areas),
    part = const size_of::<Part>(),
    start = const offset_of!(Part, start),
    length = const offset_of!(Part, length),
    protection = const offset_of!(Part, protection),
    descriptor_at = const offset_of!(Part, descriptor_at),
    offset = const offset_of!(Part, offset),
    flags = const libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE,
    mmap = const libc::SYS_mmap,
    write = const libc::SYS_write,
    exit = const libc::SYS_exit_group,
);

/// The instructions, which run anywhere. Their length is a multiple of 8.
pub fn code() -> &'static [u8] {
    unsafe extern "C" {
        static hwtally_bootstrap: u8;
        static hwtally_bootstrap_end: u8;
    }
    let (start, end) = (&raw const hwtally_bootstrap, &raw const hwtally_bootstrap_end);
    // SAFETY: the bytes between the two labels are constant.
    unsafe { std::slice::from_raw_parts(start, end as usize - start as usize) }
}
