//! Asks the processor whether pages may be run, by calling a return instruction in each.
//!
//! No system call tells that as quickly. Any byte that reads as `ret` will do.

use std::arch::{asm, naked_asm};

use super::abi::PAGE;
use super::asm::{R11, RAX};
use super::frame::Frame;

/// How far the way out of [`visit`] is from its start.
const REFUSAL: u64 = 48;

/// Returns by the `ret` in the page of the address at RDI, and leaves its address there. If there
/// is none, it clears R11.
#[unsafe(naked)]
extern "C" fn visit() {
    naked_asm!(
        "2: mov rax, [rdi]; cmp byte ptr [rax], 0xc3; je 5f; and rax, -{page}",
        "3: cmp byte ptr [rax], 0xc3; je 4f; inc rax; test eax, {page} - 1; jnz 3b; jmp 6f",
        "4: mov [rdi], rax",
        "5: jmp rax",
        ".org 2b + {refusal}",
        "6: xor r11d, r11d; ret",
        page = const PAGE,
        refusal = const REFUSAL,
    )
}

/// Whether the page of `address` is sure to be readable and executable. The address may be changed
/// to another in that page, with which the next call is quicker.
///
/// # Safety
/// A memory fault must lead to [`Frame::end_probe`], and nobody may write to the page meanwhile.
#[inline]
pub unsafe fn can_run(address: &mut u64) -> bool {
    let mut routine = visit as *const () as u64;
    // SAFETY: the caller's promise.
    unsafe { asm!("call r11", inout("r11") routine, in("rdi") address, out("rax") _) };
    routine != 0
}

impl Frame {
    /// If it shows a fault of [`can_run`], has that fail once it is restored. Says whether it does.
    pub fn end_probe(&mut self) -> bool {
        let (start, registers) = (visit as *const () as u64, self.all_registers());
        let is_probe = registers[R11] == start
            && (self.pc == registers[RAX] || (start..start + REFUSAL).contains(&self.pc));
        if is_probe {
            self.pc = start + REFUSAL;
        }
        is_probe
    }
}
