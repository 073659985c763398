//! A processor's catalogue, as users list and search it.

use crate::table::{Kind, Row};
use crate::{Counters, Cpu};
use alloc::string::String;

impl Cpu {
    /// Its catalogue; for a hybrid, that of each core type in turn.
    pub fn events(self) -> impl Iterator<Item = Entry> {
        self.rows(Kind::Event).map(|(cpu, row)| Entry { cpu, row })
    }

    /// The names that other libraries give to its events.
    pub fn aliases(self) -> impl Iterator<Item = Entry> {
        self.rows(Kind::Alias).map(|(cpu, row)| Entry { cpu, row })
    }
}

/// A line of a processor's catalogue. [`Cpu::encode`] takes its name.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    cpu: Cpu,
    row: Row<'static>,
}

impl Entry {
    /// The name, with any masks after dots: `L2_RQSTS.MISS`.
    pub fn name(&self) -> &'static str {
        self.row.name
    }

    /// The event that this is another name for, if it is one.
    pub fn alias_of(&self) -> Option<&'static str> {
        Some(self.row.canonical).filter(|&canonical| canonical != self.row.name)
    }

    /// What it counts, in one line.
    pub fn description(&self) -> Option<&'static str> {
        Some(self.row.description).filter(|text| !text.is_empty())
    }

    /// The processor that it belongs to: on a hybrid part, the core type.
    pub fn cpu(&self) -> Cpu {
        self.cpu
    }

    /// The counters that can count it.
    pub fn counters(&self) -> Counters {
        self.cpu.encode(self.row.name).map_or(Counters(0), |event| event.counters())
    }

    /// Whether every word occurs in the name or the description, in any case. A colon matches a dot.
    pub fn matches(&self, words: &[impl AsRef<str>]) -> bool {
        let text: String = [self.row.name, " ", self.row.description].concat().to_lowercase();
        words.iter().all(|word| text.contains(&word.as_ref().to_lowercase().replace(':', ".")))
    }
}
