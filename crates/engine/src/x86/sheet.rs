//! A thread's counters, and what each count stands for.

use std::arch::x86_64::{
    __m128i, _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_or_si128, _mm_setzero_si128,
};

use super::memory::List;
use super::translate::Cost;
use crate::Counts;

pub const COUNTERS: usize = 384 << 10;
/// So many counters share a dirty mark.
pub const GROUP: usize = 16;

/// For a command this is shared memory, so whoever launched it can add it up at any time, even
/// after a kill. Counters therefore only grow, and a sheet is replaced rather than cleared.
#[repr(C, align(4096))]
pub struct Sheet {
    /// Corrections for blocks that a signal cut short.
    pub extra: Counts,
    /// The thread's name.
    pub name: [u8; 16],
    pub weights: List<Cost, COUNTERS>,
    pub counters: [u64; COUNTERS],
}

impl Sheet {
    /// `None` if it is no longer a sheet.
    pub fn total(&self) -> Option<Counts> {
        if !self.weights.is_sound() {
            return None;
        }
        let mut total = self.extra;
        for (weight, counter) in self.weights.iter().zip(&self.counters) {
            // SAFETY: a reference is valid. The thread may be running, so read just once.
            match unsafe { std::ptr::read_volatile(counter) } {
                0 => {}
                times => weight.add_to(&mut total, times),
            }
        }
        Some(total)
    }
}

/// Reads a sheet from its own thread, in time that depends on what ran since the last reading.
#[repr(C, align(64))]
pub struct Reader {
    /// Fragments set a group's mark before they touch its counters.
    pub dirty: [u8; COUNTERS / GROUP],
    seen: [u64; COUNTERS],
}

impl Reader {
    /// Adds what was counted since the last time.
    #[inline]
    pub fn fold(&mut self, sheet: &Sheet, into: &mut Counts) {
        let groups = sheet.weights.len().div_ceil(GROUP);
        let chunks = &mut self.dirty.as_chunks_mut::<64>().0[..groups.div_ceil(64)];
        for (chunk, marks) in chunks.iter_mut().enumerate() {
            let mut set = marks_set(marks);
            if set == 0 {
                continue;
            }
            *marks = [0; 64];
            while set != 0 {
                let first = (chunk * 64 + set.trailing_zeros() as usize) * GROUP;
                set &= set - 1;
                let counters = sheet.counters[first..first + GROUP].iter();
                for (index, (&now, seen)) in counters.zip(&mut self.seen[first..]).enumerate() {
                    if now != *seen {
                        sheet.weights[first + index].add_to(into, now.wrapping_sub(*seen));
                        *seen = now;
                    }
                }
            }
        }
    }

    /// For counters that may have run without leaving marks.
    pub fn mark_all(&mut self, sheet: &Sheet) {
        self.dirty[..sheet.weights.len().div_ceil(GROUP)].fill(1);
    }

    /// For when the first `counters` start from zero again.
    pub fn reset(&mut self, counters: usize) {
        self.seen[..counters].fill(0);
    }
}

/// A bit for each mark that is set.
#[inline]
fn marks_set(marks: &[u8; 64]) -> u64 {
    // SAFETY: any 64 bytes are four vectors, and every x86-64 has SSE2.
    unsafe {
        let [a, b, c, d] = std::mem::transmute::<[u8; 64], [__m128i; 4]>(*marks);
        let set = |v| u64::from(!_mm_movemask_epi8(_mm_cmpeq_epi8(v, _mm_setzero_si128())) as u16);
        match set(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) {
            0 => 0,
            _ => set(a) | set(b) << 16 | set(c) << 32 | set(d) << 48,
        }
    }
}
