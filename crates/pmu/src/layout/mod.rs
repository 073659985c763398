//! The register families: where each field goes, and what events compete for.

mod amd;
mod arm;
mod event;
mod evtsel;
mod field;
mod intel;
mod itanium2;
mod netburst;
mod p5;
mod p6;
mod way;

pub(crate) use field::{contradiction, deposit, extract, field_value};
pub(crate) use way::{Claim, Way};

use crate::program::Program;
use crate::table::{Row, Side};
use crate::{Cpu, Error, Event, Family, Perf};
use alloc::{vec, vec::Vec};
use field::bits;

impl Family {
    pub(crate) fn layout(self) -> &'static dyn Layout {
        match self {
            Family::P5 => &p5::P5,
            Family::P6 => &p6::P6,
            Family::K7 => &amd::K7,
            Family::NetBurst => &netburst::NetBurst,
            Family::Itanium2 => &itanium2::Itanium2,
            Family::Intel => &intel::Intel,
            Family::Amd => &amd::Zen,
            Family::Arm => &arm::Arm,
        }
    }
}

/// What differs from one register family to the next.
pub(crate) trait Layout {
    fn format(&self) -> &'static Format;

    /// Applies a modifier that is no field of the select register. `None` if there is none so named.
    fn modify(&self, _event: &mut Event, _name: &str, _value: &str) -> Option<Result<(), Error>> {
        None
    }

    /// Narrows the event's counters by the rules that its catalogue row cannot express.
    fn finish(&self, _event: &mut Event) -> Result<(), Error> {
        Ok(())
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)>;

    fn perf(&self, _event: &Event) -> Option<Perf> {
        None
    }

    /// The event that this one is a fraction of, if it has no counter of its own.
    fn leader(&self, _event: &Event) -> Option<Event> {
        None
    }

    fn warning(&self, _event: &Event) -> Option<&'static str> {
        None
    }

    /// The inverse of `registers`. `None` if the family has no use for these values.
    fn unpack(&self, _cpu: Cpu, values: &[u64]) -> Option<Vec<Unpacked>> {
        let &[select] = values else { return None };
        Some(vec![Unpacked { select, ..Unpacked::default() }])
    }

    /// Reads perf's `rNNN`.
    fn unpack_raw(&self, cpu: Cpu, config: u64) -> Option<Vec<Unpacked>> {
        self.unpack(cpu, &[config])
    }

    /// The modifier that gives the row's extra register another value.
    fn side_modifier(&self, _row: &Row) -> Option<&'static str> {
        None
    }

    /// The ways in which the event can take part in a pass.
    fn ways(&self, event: &Event) -> Vec<Way> {
        vec![Way::on(event.row.counters)]
    }

    /// The ways that Linux's driver leaves it.
    fn linux_ways(&self, event: &Event) -> Vec<Way> {
        self.ways(event)
    }

    /// The register accesses that run a pass. The program reads the counters in the order of `seats`.
    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program;
}

/// An event in its place.
pub(crate) struct Seat<'a> {
    pub event: &'a Event,
    pub counter: u8,
    /// The `choice` of the [`Way`] that was taken.
    pub choice: u8,
}

/// One event's share of some register values.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unpacked {
    pub select: u64,
    /// Which extra register the event uses, where the values tell.
    pub side: Option<Side>,
    pub side_value: Option<u64>,
    /// The counter, where the values tell and it matters to the meaning.
    pub counter: Option<u8>,
    /// NetBurst: the ESCR pair, where the values tell.
    pub unit: Option<u16>,
}

/// The fields of a select register, each as the set of its bits, which need not be adjacent.
pub(crate) struct Format {
    pub code: u64,
    pub umask: u64,
    pub user: u64,
    pub kernel: u64,
    /// Every bit that chooses a privilege level.
    pub levels: u64,
    /// The bits that are set unless a modifier says otherwise.
    pub initial: u64,
    /// The bits that belong to the plan or to the hardware, and say nothing about the event.
    pub ignored: u64,
    pub modifiers: &'static [&'static [Modifier]],
    /// The modifiers that `Layout::modify` takes.
    pub other_modifiers: &'static [&'static str],
}

impl Format {
    pub fn modifiers(&self, cpu: Cpu) -> impl Iterator<Item = &'static Modifier> {
        self.modifiers
            .iter()
            .copied()
            .flatten()
            .filter(move |modifier| modifier.needs & !cpu.0.features == 0)
    }

    /// The request for `config`, at the event's privilege levels.
    fn perf(&self, event: &Event, config: u64) -> Perf {
        const PERF_TYPE_RAW: u32 = 4;
        let lacks = |level| event.select & level == 0;
        let (exclude_user, exclude_kernel) = (lacks(self.user), lacks(self.kernel));
        Perf { kind: PERF_TYPE_RAW, config, exclude_user, exclude_kernel, ..Perf::default() }
    }
}

/// A field that users set by name.
pub(crate) struct Modifier {
    /// The first is the one that decoding prints.
    pub names: &'static [&'static str],
    pub bits: u64,
    /// Bits without which a value other than 0 would have no effect.
    pub implies: u64,
    /// The `table::feature`s that the processor must have.
    pub needs: u8,
    /// Whether it may change a value that comes with the event's name.
    pub overrides: bool,
}

impl Modifier {
    const fn field(names: &'static [&'static str], high: u32, low: u32) -> Self {
        Modifier { names, bits: bits(high, low), implies: 0, needs: 0, overrides: false }
    }

    const fn flag(names: &'static [&'static str], bit: u32) -> Self {
        Self::field(names, bit, bit)
    }

    const fn implying(self, implies: u64) -> Self {
        Modifier { implies, ..self }
    }

    const fn needing(self, needs: u8) -> Self {
        Modifier { needs, ..self }
    }
}
