//! A thread's counters, and what each count stands for.
//!
//! Invariant: the thread's total is `extra`, plus each counter times its weight.

use std::sync::atomic::{AtomicU32, Ordering};

use super::origins::Origins;
use crate::arch::abi::PageAligned;
use crate::arch::{Cost, GROUP, simd};
use crate::fixed::List;
use crate::os::sys::syscall;
use crate::work::Counts;

pub const COUNTERS: usize = 384 << 10;

/// What one count of each counter stands for. Its length is the number of counters in use. A table
/// of the ledger may leave the first ones to [another](super::ledger::Slot::base).
pub type Weights = List<Cost, COUNTERS>;

/// For a command this is shared memory, so whoever launched it can add it up at any time, even
/// after a kill. Counters therefore only grow, and a table is replaced rather than cleared.
#[repr(C)]
pub struct CounterTable {
    _own_pages: PageAligned,
    /// Work that no counter has: the models' misses, and corrections for blocks that were cut
    /// short.
    pub extra: Counts,
    /// The thread's name.
    pub name: [u8; 16],
    /// 0 while the thread is in a system call, or has ended in order. Otherwise it may be in the
    /// middle of a block, which is counted whole or not at all.
    pub is_computing: AtomicU32,
    /// Any thread of the command may set this, to bring the table's own to the engine when it next
    /// returns from a system call.
    pub has_notice: AtomicU32,
    /// Next, so that its length takes no page of its own.
    pub weights: Weights,
    pub counters: [u64; COUNTERS],
    pub origins: Origins,
}

impl CounterTable {
    pub fn set_computing(&self, is_computing: bool) {
        self.is_computing.store(is_computing.into(), Ordering::Relaxed);
    }

    /// Takes the calling thread's name.
    pub fn read_name(&mut self) {
        // SAFETY: the kernel writes 16 bytes.
        let _ = unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, self.name.as_mut_ptr()) };
    }

    /// All that it holds, given the weights of its counters. Its thread may be running.
    pub fn total(&self, weights: &Weights) -> Counts {
        // SAFETY: they are plain words of its own.
        let mut total = unsafe { (&raw const self.extra).read_volatile() };
        (0..weights.len()).for_each(|index| self.add_excess(weights, index, 0, &mut total));
        total
    }

    /// Adds what a counter has above `floor`.
    #[inline]
    fn add_excess(&self, weights: &Weights, index: usize, floor: u64, into: &mut Counts) {
        // SAFETY: it is a plain word of its own.
        let count = unsafe { (&raw const self.counters[index]).read_volatile() };
        if count != floor {
            weights[index].add_to(into, count.wrapping_sub(floor));
        }
    }

    /// Starts again with no counters. Only for a table that no other process reads.
    pub fn clear(&mut self) {
        self.counters[..self.weights.len()].fill(0);
        self.weights.clear();
    }
}

/// Reads a table from its own thread, in time that depends on what ran since the last reading.
#[repr(C, align(64))]
pub struct DeltaReader {
    /// Fragments set a group's mark before they touch its counters.
    pub dirty: [u8; COUNTERS / GROUP],
    seen: [u64; COUNTERS],
    /// How many counters have been found changed, in all.
    pub blocks: u64,
}

impl DeltaReader {
    /// Adds what was counted since the last time.
    #[inline]
    pub fn fold(&mut self, table: &CounterTable, into: &mut Counts) {
        simd::with_widest(
            self,
            table,
            into,
            #[inline(always)]
            |reader, table, into, _| reader.fold_marked(table, into),
        );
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
                let mut set = simd::nonzero_bytes(marks);
                while set != 0 {
                    marks[set.trailing_zeros() as usize % 64] = 0;
                    let group = (next - 1) * STRIDE + chunk * 64 + set.trailing_zeros() as usize;
                    set &= set - 1;
                    let now = &table.counters.as_chunks::<GROUP>().0[group];
                    let seen = &mut self.seen.as_chunks_mut::<GROUP>().0[group];
                    let mut changed = differences(now, seen);
                    while changed != 0 {
                        self.blocks += 1;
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

    /// What a fold would add. It changes nothing, so another thread may ask while this one runs.
    pub fn unfolded(&self, table: &CounterTable, has_marks: bool) -> Counts {
        let (mut counts, used) = (Counts::ZERO, table.weights.len());
        let strides = self.dirty.as_chunks::<64>().0[..used.div_ceil(64 * GROUP)].iter();
        for (stride, marks) in
            strides.enumerate().filter(|(_, marks)| !has_marks || **marks != [0; 64])
        {
            for group in (0..64).filter(|&group| !has_marks || marks[group] != 0) {
                let first = (stride * 64 + group) * GROUP;
                for index in first..used.min(first + GROUP) {
                    table.add_excess(&table.weights, index, self.seen[index], &mut counts);
                }
            }
        }
        counts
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

/// A bit for each counter that has changed.
#[inline(always)]
fn differences(now: &[u64; GROUP], seen: &[u64; GROUP]) -> u32 {
    (0..GROUP).fold(0, |bits, index| bits | u32::from(now[index] != seen[index]) << index)
}
