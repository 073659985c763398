//! The jumps that link fragments, as the code cache must see them.
//!
//! A jump is known by the address of its end. Its distance never straddles a cache line, so one
//! store changes it, and a thread that is running there takes either the old way or the new.

use super::asm::JMP;

/// The length of an unconditional jump.
pub const JUMP_BYTES: u64 = 5;
/// The length of the stub to which an exit leads until it is linked.
pub const STUB_BYTES: u64 = 16;
/// The jump table is indexed by the low bits of an address, and is aligned to its size.
pub const JUMP_TABLE_ENTRIES: usize = 1 << 15;
/// Where the head of a tight loop is placed.
pub const LOOP_ALIGNMENT: u64 = 32;

/// The entry of the jump table that an indirect branch to `pc` uses.
pub fn jump_table_index(pc: u64) -> usize {
    pc as usize % JUMP_TABLE_ENTRIES
}

/// Points the jump that ends at `jump_end` to `target`.
///
/// # Safety
/// The jump must be an exit's, or the one for a miss, in a code cache whose lock is held.
pub unsafe fn aim(jump_end: u64, target: u64) {
    // SAFETY: the caller's promise; a code cache is writable.
    unsafe {
        std::arch::asm!("mov [{} - 4], {:e}", in(reg) jump_end, in(reg) target.wrapping_sub(jump_end),
            options(nostack, preserves_flags));
    }
}

/// Where the jump that ends at `jump_end` leads, if it is unconditional.
///
/// # Safety
/// As for [`aim`].
pub unsafe fn unconditional_target(jump_end: u64) -> Option<u64> {
    // SAFETY: the caller's promise; such a jump has at least five bytes.
    let [opcode, distance @ ..] = unsafe { *((jump_end - JUMP_BYTES) as *const [u8; 5]) };
    ([opcode] == JMP).then(|| jump_end.wrapping_add(i32::from_le_bytes(distance) as u64))
}
