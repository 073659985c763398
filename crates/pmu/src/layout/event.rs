//! What only its register family knows about an [`Event`].

use crate::table::Note;
use crate::{Counters, Event, Perf};
use alloc::vec::Vec;

impl Event {
    /// The counters that can count it: none, if it has a [`leader`](Self::leader).
    pub fn counters(&self) -> Counters {
        Counters(if self.leader().is_some() { 0 } else { self.row.counters })
    }

    /// For one of Intel's top-down metrics, the `TOPDOWN.SLOTS` that it is a fraction of. Linux
    /// counts the metric only in a group that this leads.
    ///
    /// ```
    /// let retiring = hwtally_pmu::Cpu::named("icelake")?.encode("r8000")?;
    /// assert_eq!(retiring.leader().unwrap().counters().to_string(), "fixed 3");
    /// # Ok::<(), hwtally_pmu::Error>(())
    /// ```
    pub fn leader(&self) -> Option<Event> {
        self.cpu.family().layout().leader(self)
    }

    /// The names and values of the registers that select it, on the first of its counters.
    ///
    /// To count several events, or on a given counter, use a [`Planner`](crate::Planner).
    pub fn registers(&self) -> Vec<(&'static str, u64)> {
        self.cpu.family().layout().registers(self)
    }

    /// How to ask Linux for it, unless Linux has no driver that can count it.
    pub fn perf(&self) -> Option<Perf> {
        self.cpu.family().layout().perf(self)
    }

    /// What to know before trusting its count, such as the vendor's errata for it.
    pub fn warning(&self) -> Option<&'static str> {
        let errata = self.has_errata().then_some(self.row.errata);
        self.obstacle().or(errata).or(match self.row.note {
            Note::Reserved => Some("the vendor lists this code as reserved"),
            Note::EarlyManual => Some("only early editions of AMD's manual list this event"),
            Note::Unverified => {
                Some("published tables contradict each other on this event, and it is unverified")
            }
            Note::Libpfm4Only => Some("libpfm4 has this event, but the vendor's list does not"),
            Note::Misnamed => {
                Some("this name only resembles what the event counts: see its description")
            }
            _ => self.cpu.family().layout().warning(self),
        })
    }
}
