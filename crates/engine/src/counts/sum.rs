//! Adds up a table of the ledger, for the launcher.
//!
//! Most of a table was never touched. It is read from the file, since a mapping would give each
//! such page memory.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use super::ledger::Ledger;
use super::table::{COUNTERS, CounterTable, Weights};
use crate::arch::Cost;
use crate::os::sys::File;
use crate::work::Counts;

/// Counters that are read at a time.
const CHUNK: usize = 2048;

/// The weights of the slots that others have for their base, as far as they have been read. Each
/// list starts with the first that its slot has not inherited.
pub type BaseWeights = BTreeMap<u32, Vec<Cost>>;

/// A slot of the ledger in `file`. Its thread may be running, and a stray pointer of the command
/// may have written anything there; so each method gives `None` for what makes no sense.
#[derive(Clone, Copy)]
pub struct TableFile<'a> {
    pub file: &'a File,
    pub slot: u32,
}

impl TableFile<'_> {
    /// `T` must be plain numbers.
    fn read<T: Copy>(self, offset: usize, items: &mut [T]) -> Option<()> {
        // SAFETY: any bytes are such items.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), size_of_val(items))
        };
        let length = self.file.read_at(bytes, Ledger::offset(self.slot) + offset as u64);
        (length == Ok(bytes.len())).then_some(())
    }

    fn field<T: Copy + Default>(self, offset: usize) -> Option<T> {
        let mut field = [T::default()];
        self.read(offset, &mut field).map(|()| field[0])
    }

    pub fn name(self) -> Option<String> {
        let name: [u8; 16] = self.field(offset_of!(CounterTable, name))?;
        Some(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn is_computing(self) -> Option<bool> {
        self.field::<u32>(offset_of!(CounterTable, is_computing)).map(|flag| flag != 0)
    }

    fn counters_in_use(self) -> Option<usize> {
        self.field(offset_of!(CounterTable, weights)).filter(|&length| length <= COUNTERS)
    }

    pub fn total(self, ledger: &Ledger, bases: &mut BaseWeights) -> Option<Counts> {
        let mut total = self.field(offset_of!(CounterTable, extra))?;
        // Each table of the chain has the weights from those that it inherited up to `end`.
        let (mut holder, mut end) = (self, usize::MAX);
        for _ in 0..ledger.slots.len() {
            let slot = ledger.slots.get(holder.slot as usize)?;
            let inherited = end.min(slot.inherited.load(Acquire) as usize);
            let counters = inherited..end.min(holder.counters_in_use()?);
            let is_own = holder.slot == self.slot;
            let weights =
                if is_own { &mut Vec::new() } else { bases.entry(holder.slot).or_default() };
            self.add(holder, counters, weights, &mut total)?;
            if inherited == 0 {
                return Some(total);
            }
            (holder.slot, end) = (slot.base.load(Acquire), inherited);
        }
        None
    }

    /// Adds these `counters`, whose weights `holder` has. The first of them have been read already.
    fn add(
        self,
        holder: Self,
        counters: Range<usize>,
        weights: &mut Vec<Cost>,
        total: &mut Counts,
    ) -> Option<()> {
        let mut times = [0_u64; CHUNK];
        for start in counters.clone().step_by(CHUNK) {
            let times = &mut times[..CHUNK.min(counters.end - start)];
            self.read(offset_of!(CounterTable, counters) + 8 * start, times)?;
            let Some(last) = times.iter().rposition(|&times| times != 0) else { continue };
            // A counter that has run has its weight for good, as have those before it.
            let (known, first) = (weights.len(), start - counters.start);
            if known <= first + last {
                weights.resize(first + last + 1, Cost::ZERO);
                let at = Weights::offset_of(counters.start + known);
                holder.read(offset_of!(CounterTable, weights) + at, &mut weights[known..])?;
            }
            for (weight, &times) in weights[first..].iter().zip(&*times) {
                if times != 0 {
                    weight.add_to(total, times);
                }
            }
        }
        Some(())
    }
}
