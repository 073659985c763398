//! The jumps that link fragments, as the code cache must see them.
//!
//! A jump is known by the address of its end. Its distance never straddles a cache line, so one
//! store changes it, and a thread that is running there takes either the old way or the new.
//! A jump to the very next instruction is written as a no-operation.

use std::arch::asm;
use std::ops::Range;

use super::asm::{Asm, JMP};
use super::segment::Segment;
use crate::arch::Fixup;

/// The length of an unconditional jump.
pub const JUMP_BYTES: u64 = 5;
/// The no-operation of that length.
const NO_JUMP: [u8; 5] = [0x0f, 0x1f, 0x44, 0x00, 0x00];
/// The length of the stub to which an exit leads until it is linked.
pub const STUB_BYTES: u64 = 17;
/// The jump table is indexed by the low bits of an address, and is aligned to its size.
pub const JUMP_TABLE_ENTRIES: usize = 1 << 15;
/// Where the head of a tight loop is placed.
pub const LOOP_ALIGNMENT: u64 = 32;

/// Code is near a cache within this distance, and an operand is near its instruction within that.
/// Together with the cache's size they are less than a RIP-relative address can span.
const NEAR_CODE: u64 = 1536 << 20;
pub(super) const NEAR_OPERAND: u64 = 448 << 20;

/// Whether copies of the code at `pc` can be RIP-relative, in the cache that starts at `cache`.
pub fn is_near(pc: u64, cache: u64) -> bool {
    pc.abs_diff(cache) < NEAR_CODE
}

/// Whether the copies of code at one place have the same lengths at the other. Addresses that fit
/// in 32 bits take shorter instructions.
pub fn can_move(from: u64, to: u64) -> bool {
    from == to || from.min(to) >= 8 << 30
}

/// Corrects the field at `address`, once its source has moved by `source` and it by `cache`.
///
/// # Safety
/// It must be such a field, of a fragment that nothing can reach.
pub unsafe fn fix_up(address: u64, fixup: Fixup, (source, cache): (u64, u64), jump_table: u64) {
    let (narrow, wide) = (address as *mut u32, address as *mut u64);
    // SAFETY: the caller's promise.
    unsafe {
        match fixup {
            Fixup::Distance => {
                let change = source.wrapping_sub(cache) as u32;
                narrow.write_unaligned(narrow.read_unaligned().wrapping_add(change));
            }
            Fixup::Address => wide.write_unaligned(wide.read_unaligned().wrapping_add(source)),
            Fixup::Negated => wide.write_unaligned(wide.read_unaligned().wrapping_sub(source)),
            Fixup::Slot => {
                let table = jump_table.wrapping_sub(address + 4) as u32;
                let old = narrow.read_unaligned().wrapping_sub(table) / 8;
                let new = jump_table_index(source.wrapping_add(old.into())) as u32;
                narrow.write_unaligned(table.wrapping_add(8 * new));
            }
        }
    }
}

/// What the stubs of exits do: each puts its number at `exit_number`, and jumps to `leave`.
#[derive(Clone, Copy)]
pub struct ExitStubs {
    pub exit_number: u64,
    pub segment: Segment,
    pub leave: u64,
}

impl ExitStubs {
    /// Writes those with these `numbers`, where that with number 0 is at `first`, and the others below.
    ///
    /// # Safety
    /// That must be executable memory not in use.
    pub unsafe fn write(&self, first: u64, numbers: Range<u64>) {
        let mut model = Asm::<{ STUB_BYTES as usize }>::new(first);
        model.segment = self.segment;
        model.store_word(self.exit_number, 0);
        model.jump(JMP, self.leave);
        // It ends with the place of the word, the word, and the jump.
        let (jump, mut bytes) = (model.code.len() - 4, [0xcc; STUB_BYTES as usize]);
        let (place, word) = (jump - 9, jump - 5);
        bytes[..model.code.len()].copy_from_slice(&model.code);
        let field = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| bytes[at + byte]));
        let is_relative = self.segment == Segment::NONE;
        for number in numbers {
            let (stub, moved) =
                ((first - number * STUB_BYTES) as *mut u8, (number * STUB_BYTES) as u32);
            let fields = [
                (place, field(place).wrapping_add(moved * u32::from(is_relative))),
                (word, number as u32),
                (jump, field(jump).wrapping_add(moved)),
            ];
            // SAFETY: the caller's promise.
            unsafe {
                stub.cast::<[u8; STUB_BYTES as usize]>().write(bytes);
                fields
                    .into_iter()
                    .for_each(|(at, value)| stub.add(at).cast::<u32>().write_unaligned(value));
            }
        }
    }
}

/// The entry of the jump table that an indirect branch to `pc` uses.
pub fn jump_table_index(pc: u64) -> usize {
    pc as usize % JUMP_TABLE_ENTRIES
}

/// Points the jump that ends at `jump_end` to `target`.
///
/// # Safety
/// The jump must be an exit's, or the one for a miss, in a code cache whose lock is held.
pub unsafe fn aim(jump_end: u64, target: u64) {
    let distance = target.wrapping_sub(jump_end) as u32;
    // SAFETY: the caller's promise; a code cache is writable, and the bytes before the jump stay.
    unsafe {
        let mut bytes = *((jump_end - 8) as *const [u8; 8]);
        let is_in_one_line = (jump_end - 1) % 64 >= JUMP_BYTES - 1;
        if distance == 0 && is_unconditional(jump_end) && is_in_one_line {
            bytes[3..].copy_from_slice(&NO_JUMP);
        } else if bytes[3..] == NO_JUMP {
            bytes[3] = JMP[0];
            bytes[4..].copy_from_slice(&distance.to_le_bytes());
        } else {
            return asm!("mov [{} - 4], {:e}", in(reg) jump_end, in(reg) distance,
                options(nostack, preserves_flags));
        }
        asm!("mov [{} - 8], {}", in(reg) jump_end, in(reg) u64::from_le_bytes(bytes),
            options(nostack, preserves_flags));
    }
}

/// Where the jump that ends at `jump_end` leads.
///
/// # Safety
/// As for [`aim`].
pub unsafe fn target(jump_end: u64) -> u64 {
    // SAFETY: the caller's promise; such a jump has at least five bytes.
    match unsafe { *((jump_end - JUMP_BYTES) as *const [u8; 5]) } {
        NO_JUMP => jump_end,
        [_, distance @ ..] => jump_end.wrapping_add(i32::from_le_bytes(distance) as u64),
    }
}

/// # Safety
/// As for [`aim`].
pub unsafe fn is_unconditional(jump_end: u64) -> bool {
    // SAFETY: the caller's promise; such a jump has at least five bytes.
    [unsafe { *((jump_end - JUMP_BYTES) as *const u8) }] == JMP
}
