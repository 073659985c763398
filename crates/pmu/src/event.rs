//! An event, encoded for one processor.

use crate::Cpu;
use crate::table::{Note, Row, Side};
use alloc::string::String;

/// An event with its masks and modifiers, as [`Cpu::encode`] or [`Cpu::decode`] returns it.
///
/// ```
/// let event = hwtally_pmu::Cpu::named("skylake")?.encode("L2_RQSTS:MISS:u:c=2")?;
/// assert_eq!((event.code(), event.umask()), (0x24, 0x3f));
/// let perf = event.perf().unwrap();
/// assert_eq!((perf.config, perf.exclude_kernel), (0x200_3f24, true));
/// # Ok::<(), hwtally_pmu::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) cpu: Cpu,
    pub(crate) text: String,
    /// The catalogue's row, as the masks and modifiers left it.
    pub(crate) row: Row<'static>,
    /// The select register, as its family's `Format` lays it out.
    pub(crate) select: u64,
}

/// The fields of Linux's `perf_event_attr` that ask for an [`Event`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Perf {
    /// `type`: 4, for `PERF_TYPE_RAW`. On a hybrid machine, use the core type's number from sysfs.
    pub kind: u32,
    /// The event and its modifiers.
    pub config: u64,
    /// The value of the event's extra register, if it has one.
    pub config1: u64,
    /// Leave out user mode.
    pub exclude_user: bool,
    /// Leave out kernel mode.
    pub exclude_kernel: bool,
    /// Count only inside virtual machines.
    pub exclude_host: bool,
    /// Count only outside virtual machines.
    pub exclude_guest: bool,
}

impl Event {
    /// The text that it was asked for by, or that it was decoded to.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The processor that it is encoded for: on a hybrid part, the core type.
    pub fn cpu(&self) -> Cpu {
        self.cpu
    }

    /// Its name in the catalogue, unless it was given as a number.
    pub fn name(&self) -> Option<&'static str> {
        Some(self.row.canonical).filter(|name| !name.is_empty())
    }

    /// What it counts, in one line.
    pub fn description(&self) -> Option<&'static str> {
        // Masks that were joined, or given by number, have only their event's.
        let of_event = || Some(self.cpu.0.catalog.find(self.name()?.as_bytes())?.description);
        let is_some = |text: &&str| !text.is_empty();
        Some(self.row.description).filter(is_some).or_else(|| of_event().filter(is_some))
    }

    /// The event code.
    pub fn code(&self) -> u32 {
        self.row.code.into()
    }

    /// The unit mask. Intel's second unit mask is its high byte.
    pub fn umask(&self) -> u32 {
        self.row.umask.into()
    }

    /// Whether the vendor has published errata for it. Its [`warning`](Self::warning) names them.
    pub fn has_errata(&self) -> bool {
        !self.row.errata.is_empty()
    }

    /// Why counting it would give a false number, if it would. This is also its [`warning`](Self::warning).
    pub fn obstacle(&self) -> Option<&'static str> {
        match (self.row.note, self.row.side, self.row.side_value) {
            (Note::Core2Only, ..) => Some(
                "this is a Core 2 event, which Bonnell lacks: there its code counts nothing, or something else",
            ),
            (Note::SelectsNothing, ..) => {
                Some("this mask selects nothing by itself: add one of the event's other masks")
            }
            (_, Side::Offcore | Side::SecondOffcore | Side::OffModule, 0) => {
                Some("no request or response is selected: name a mask, or add :offcore_rsp=VALUE")
            }
            (_, Side::LoadLatency, _) => {
                Some("load latency events count only while PEBS samples them")
            }
            _ => None,
        }
    }
}
