//! A thread's counters, and what each count stands for.

use std::arch::x86_64::{
    __m128i, _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_or_si128, _mm_setzero_si128,
};
use std::sync::atomic::{AtomicU32, Ordering};

use super::origins::Origins;
use crate::Counts;
use crate::arch::x86::Cost;
use crate::os::memory::List;

pub const COUNTERS: usize = 384 << 10;
/// So many counters share a dirty mark.
pub const GROUP: usize = 16;

/// For a command this is shared memory, so whoever launched it can add it up at any time, even
/// after a kill. Counters therefore only grow, and a table is replaced rather than cleared.
#[repr(C, align(4096))]
pub struct CounterTable {
    /// Corrections for blocks that a signal cut short.
    pub extra: Counts,
    /// The thread's name.
    pub name: [u8; 16],
    /// 0 while the thread is in a system call, or has ended in order. Otherwise it may be in the
    /// middle of a block, which is counted whole or not at all.
    pub is_computing: AtomicU32,
    pub weights: List<Cost, COUNTERS>,
    pub counters: [u64; COUNTERS],
    pub origins: Origins,
}

impl CounterTable {
    pub fn set_computing(&self, is_computing: bool) {
        self.is_computing.store(is_computing.into(), Ordering::Relaxed);
    }

    /// `None` if it is no longer a table.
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

/// Reads a table from its own thread, in time that depends on what ran since the last reading.
#[repr(C, align(64))]
pub struct DeltaReader {
    /// Fragments set a group's mark before they touch its counters.
    pub dirty: [u8; COUNTERS / GROUP],
    seen: [u64; COUNTERS],
}

impl DeltaReader {
    /// Adds what was counted since the last time.
    #[inline]
    pub fn fold(&mut self, table: &CounterTable, into: &mut Counts) {
        #[target_feature(enable = "avx2,bmi1")]
        fn with_avx2(reader: &mut DeltaReader, table: &CounterTable, into: &mut Counts) {
            reader.fold_marked(table, into);
        }
        #[inline(never)]
        fn without(reader: &mut DeltaReader, table: &CounterTable, into: &mut Counts) {
            reader.fold_marked(table, into);
        }
        match is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") {
            // SAFETY: the processor has both.
            true => unsafe { with_avx2(self, table, into) },
            false => without(self, table, into),
        }
    }

    #[inline(always)]
    fn fold_marked(&mut self, table: &CounterTable, into: &mut Counts) {
        // Nearly all marks are clear, so the search for one that is set takes long strides.
        const STRIDE: usize = 256;
        let used = table.weights.len().div_ceil(GROUP * STRIDE);
        let strides = &mut self.dirty.as_chunks_mut::<STRIDE>().0[..used];
        let has_marks = |marks: &[u8; STRIDE]| marks.iter().fold(0, |all, mark| all | mark) != 0;
        let mut next = 0;
        while let Some(skipped) = strides[next..].iter().position(has_marks) {
            next += skipped + 1;
            for (chunk, marks) in strides[next - 1].as_chunks_mut::<64>().0.iter_mut().enumerate() {
                let mut set = marks_set(marks);
                while set != 0 {
                    marks[set.trailing_zeros() as usize % 64] = 0;
                    let group = (next - 1) * STRIDE + chunk * 64 + set.trailing_zeros() as usize;
                    set &= set - 1;
                    let now = &table.counters.as_chunks::<GROUP>().0[group];
                    let seen = &mut self.seen.as_chunks_mut::<GROUP>().0[group];
                    let mut changed = differences(now, seen);
                    while changed != 0 {
                        let index = changed.trailing_zeros() as usize % GROUP;
                        changed &= changed - 1;
                        let times = now[index]
                            .wrapping_sub(std::mem::replace(&mut seen[index], now[index]));
                        table.weights[group * GROUP + index].add_to(into, times);
                    }
                }
            }
        }
    }

    /// For counters that may have run without leaving marks.
    pub fn mark_all(&mut self, table: &CounterTable) {
        self.dirty[..table.weights.len().div_ceil(GROUP)].fill(1);
    }

    /// For when the first `counters` start from zero again.
    pub fn reset(&mut self, counters: usize) {
        self.seen[..counters].fill(0);
    }
}

/// A bit for each mark that is set.
#[inline(always)]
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

/// A bit for each counter that has changed.
#[inline(always)]
fn differences(now: &[u64; GROUP], seen: &[u64; GROUP]) -> u32 {
    (0..GROUP).fold(0, |bits, index| bits | u32::from(now[index] != seen[index]) << index)
}
