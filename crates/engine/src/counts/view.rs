//! A counter table that records its origins, as the launcher sees it.
//!
//! Its thread may be running, and a stray pointer of the command may have written anything there.
//! So no reference to the table is ever made.

use super::ledger::{Ledger, TABLE_BYTES};
use super::origins::{Charge, Mapped, Source};
use super::table::{COUNTERS, CounterTable};
use crate::arch::Cost;
use crate::fixed::Volatile;
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::sys::File;
use crate::work::Counts;

pub struct TableView(Mapping);

/// The lists of a table, at the lengths that they had at one moment. They only grow.
#[derive(Clone, Copy)]
pub struct Lists<'a> {
    pub weights: Volatile<'a, Cost>,
    /// As many as there are weights.
    pub counters: Volatile<'a, u64>,
}

/// Likewise those of its [`Origins`](super::origins::Origins).
#[derive(Clone, Copy)]
pub struct OriginLists<'a> {
    pub mappings: Volatile<'a, Mapped>,
    pub fragments: Volatile<'a, Source>,
    pub bytes: Volatile<'a, u8>,
    pub charges: Volatile<'a, Charge>,
    pub inherited: usize,
}

impl TableView {
    /// Maps a slot of the ledger in `file`, which must have room for it.
    pub fn of_slot(file: &File, slot: u32) -> Result<Self, Loss> {
        Mapping::shared(file.0, Ledger::offset(slot), TABLE_BYTES).map(Self)
    }

    fn table(&self) -> *const CounterTable {
        self.0.start() as *const CounterTable
    }

    pub fn extra(&self) -> Counts {
        // SAFETY: the table is mapped, and these are plain words.
        unsafe { (&raw const (*self.table()).extra).read_volatile() }
    }

    /// `None` if the table has been overwritten.
    pub fn lists(&self) -> Option<Lists<'_>> {
        // SAFETY: the table is mapped while `self` lives, and both hold plain numbers.
        unsafe {
            let weights = Volatile::of_list(&raw const (*self.table()).weights)?;
            let counters = Volatile::new((&raw const (*self.table()).counters).cast(), COUNTERS);
            Some(Lists { weights, counters: counters.part(0..weights.len())? })
        }
    }

    /// `None` if the table has been overwritten.
    pub fn origins(&self) -> Option<OriginLists<'_>> {
        // SAFETY: the table is mapped while `self` lives, and all these hold plain numbers.
        unsafe {
            let origins = &raw const (*self.table()).origins;
            Some(OriginLists {
                mappings: Volatile::of_list(&raw const (*origins).mappings)?,
                fragments: Volatile::of_list(&raw const (*origins).fragments)?,
                bytes: Volatile::of_list(&raw const (*origins).bytes)?,
                charges: Volatile::of_list(&raw const (*origins).charges)?,
                inherited: (&raw const (*origins).inherited).read_volatile() as usize,
            })
        }
    }
}

impl OriginLists<'_> {
    /// The mapping that holds `address`, which is mostly the `likely` one.
    pub fn mapping_near(&self, address: u64, likely: u16) -> Option<u16> {
        let holds =
            |&number: &u16| self.mappings.get(number.into()).is_some_and(|it| it.holds(address));
        [likely].into_iter().chain((0..self.mappings.len() as u16).rev()).find(holds)
    }
}

impl Lists<'_> {
    /// `total`, plus what these values of the counters stand for.
    pub fn weigh(&self, counters: impl Iterator<Item = u64>, mut total: Counts) -> Counts {
        for (index, times) in counters.enumerate().filter(|&(_, times)| times != 0) {
            self.weights.get(index).inspect(|weight| weight.add_to(&mut total, times));
        }
        total
    }
}
