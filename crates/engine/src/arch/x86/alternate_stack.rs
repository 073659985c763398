//! Alternate signal stacks, and where the kernel puts a frame with and without one.

use std::ops::Range;

use super::asm::{RDX, RSP};
use super::frame::Frame;
use super::switch::RED_ZONE;

/// A frame keeps its distance from the vector registers, which are aligned to this.
const ALIGNMENT: u64 = 64;
/// Where the saved vector registers say how many bytes they take.
const SIZE_AT: u64 = 468;

/// The kernel's `stack_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AlternateStack {
    start: u64,
    flags: u32,
    size: u64,
}

impl AlternateStack {
    pub fn new(start: u64, size: u64) -> Self {
        Self { start, flags: 0, size }
    }

    /// Empty if there is none.
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.size)
    }

    /// Whether the kernel takes it away while a handler runs.
    pub fn disarms_itself(&self) -> bool {
        const SS_AUTODISARM: u32 = 1 << 31;
        self.flags & SS_AUTODISARM != 0
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.range(), self.disarms_itself()) == (other.range(), other.disarms_itself())
    }
}

impl Frame {
    /// The memory of a frame that the kernel built, from the handler's return address on.
    fn extent(&self) -> Range<u64> {
        // SAFETY: the kernel has saved the registers there.
        let size = unsafe { *((self.vectors + SIZE_AT) as *const u32) };
        std::ptr::from_ref(self) as u64 - 8..self.vectors + u64::from(size)
    }

    /// The memory that it would take in a thread with this `stack`, for a handler that `asks` for
    /// that or not. `None` if it would overflow.
    pub fn place(&self, stack: &AlternateStack, asks: bool) -> Option<Range<u64>> {
        let holds = |address: u64| stack.range().contains(&address.wrapping_sub(1));
        let below = self.stack_pointer().checked_sub(RED_ZONE)?;
        let enters = asks && stack.size != 0 && !holds(below);
        let top = if enters { stack.range().end } else { below };
        let Range { start, end } = self.extent();
        let vectors = top.checked_sub(end - self.vectors)? & !(ALIGNMENT - 1);
        let place = vectors.checked_sub(self.vectors - start)?..vectors + (end - self.vectors);
        (holds(place.start) || !enters && !holds(self.stack_pointer())).then_some(place)
    }

    /// Copies the frame to its [`Frame::place`], and returns the copy.
    ///
    /// # Safety
    /// The kernel must have built the frame, and the place must be writable.
    pub unsafe fn move_to(this: *mut Self, place: &Range<u64>) -> *mut Self {
        // SAFETY: the caller's promise.
        unsafe {
            let (from, copy) = ((*this).extent().start, (place.start + 8) as *mut Self);
            (place.start as *mut u8)
                .copy_from(from as *const u8, (place.end - place.start) as usize);
            (*copy).vectors = (*copy).vectors - from + place.start;
            copy
        }
    }

    /// The frame [below](Frame::below) it has moved to `below`.
    pub fn put_above(&mut self, below: *mut Self) {
        let mut registers = self.all_registers();
        (registers[RSP], registers[RDX]) = (below as u64 - 8, below as u64);
        self.set_registers(&registers);
    }
}
