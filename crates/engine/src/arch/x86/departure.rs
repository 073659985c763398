//! The last instructions of an engine that gives its memory back, which unmap all of it but them.

use std::arch::naked_asm;
use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::ops::Range;

use super::abi::PAGE;

pub const MAX_AREAS: usize = 250;

#[repr(C, align(4096))]
struct Plan {
    registers: [u64; 4],
    next: u64,
    /// The start and the length of each, up to one of no length.
    areas: [[u64; 2]; MAX_AREAS + 1],
}

struct Once(UnsafeCell<Plan>);

// SAFETY: only a process with one thread uses it.
unsafe impl Sync for Once {}

static PLAN: Once = Once(UnsafeCell::new(Plan { registers: [0; _], next: 0, areas: [[0; 2]; _] }));

/// The pages that must stay, in order.
pub fn needed() -> [Range<u64>; 2] {
    let (code, plan) = (depart as *const () as u64 & !(PAGE - 1), PLAN.0.get() as u64);
    let mut needed = [code..code + 2 * PAGE, plan..plan + PAGE];
    needed.sort_unstable_by_key(|pages| pages.start);
    needed
}

/// Returns where the guest must resume natively, to have `areas` unmapped and go on at `next`. That
/// must be a system call, which overwrites the two registers that this does not keep.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn prepare(areas: &[[u64; 2]], next: u64) -> u64 {
    // SAFETY: the caller's promise.
    let plan = unsafe { &mut *PLAN.0.get() };
    plan.areas[..MAX_AREAS].iter_mut().zip(areas).for_each(|(place, area)| *place = *area);
    plan.next = next;
    depart as *const () as u64
}

/// It touches neither the stack nor the flags.
#[unsafe(naked)]
unsafe extern "C" fn depart() {
    naked_asm!(
        "lea rcx, [rip + {plan}]",
        "mov [rcx], rax; mov [rcx + 8], rdi; mov [rcx + 16], rsi; mov [rcx + 24], rdx",
        "lea rdx, [rcx + {areas}]",
        "2: mov rdi, [rdx]; mov rsi, [rdx + 8]; mov rcx, rsi; jrcxz 3f",
        "mov eax, {munmap}; syscall; lea rdx, [rdx + 16]; jmp 2b",
        "3: lea rcx, [rip + {plan}]",
        "mov rax, [rcx]; mov rdi, [rcx + 8]; mov rsi, [rcx + 16]; mov rdx, [rcx + 24]",
        "jmp [rcx + {next}]",
        plan = sym PLAN,
        areas = const offset_of!(Plan, areas),
        next = const offset_of!(Plan, next),
        munmap = const libc::SYS_munmap,
    )
}
