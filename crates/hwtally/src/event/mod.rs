//! From text to events: what each name asks the machine for.

mod breakpoint;
pub(crate) mod constants;
pub(crate) mod definitions;
pub(crate) mod emulated;
mod errata;
mod flags;
pub(crate) mod likwid;
pub(crate) mod names;
pub(crate) mod native;
pub(crate) mod parse;
mod portable;
pub(crate) mod qualifiers;
mod request;
mod resolve;
pub(crate) mod terms;
pub(crate) mod tracepoint;
mod uncore;
pub(crate) mod x86;

use std::sync::Arc;

pub(crate) use flags::Flags;
pub use parse::{modifier, split_list, without_modifiers};
#[cfg(feature = "report")]
pub(crate) use request::narrow;
pub(crate) use request::{expand_here, request};
pub use resolve::needs_core;
#[cfg(feature = "report")]
pub(crate) use resolve::resolve;

use crate::machine::Pmu;
use crate::machine::evidence::Evidence;
pub(crate) use crate::machine::parse_number;
use crate::sys::usage::Field;
use emulated::Sum;
use hwtally_pmu::formula::Formula;
use hwtally_report::{Reason, Scope, Source};
pub(crate) use names::usual_spelling;

/// One value that was asked for.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// As it was written, or as `name=` gave it.
    pub name: String,
    /// The scope that a modifier demanded. With none, the widest that is permitted is counted.
    pub scope: Option<Scope>,
    pub flags: Flags,
    /// Which `{group}` it stands in.
    pub group: Option<usize>,
    pub kind: Kind,
    /// How the engine counts it, should it be the source.
    pub emulation: Option<Sum>,
    /// It stands for a preset that only resembles its name.
    pub is_approximate: bool,
    /// Only formulas need it.
    pub is_hidden: bool,
}

impl Event {
    fn new(name: impl Into<String>, kind: Kind) -> Self {
        let (name, is_approximate, is_hidden) = (name.into(), false, false);
        let flags = Flags::default();
        Self {
            name,
            scope: None,
            flags,
            group: None,
            kind,
            emulation: None,
            is_approximate,
            is_hidden,
        }
    }

    /// Whether one count would serve both.
    fn counts_the_same_as(&self, other: &Self) -> bool {
        let is_same_kind = match (&self.kind, &other.kind) {
            (Kind::Perf(a), Kind::Perf(b)) => {
                let flags =
                    |perf: &Perf| (perf.partial, perf.is_share, perf.approximate, perf.scale);
                let keys =
                    |perf: &Perf| perf.encodings.iter().map(Encoding::key).collect::<Vec<_>>();
                flags(a) == flags(b) && keys(a) == keys(b)
            }
            (Kind::Formula(_), _) | (_, Kind::Formula(_)) => false,
            _ => self.name == other.name && self.emulation.is_some() == other.emulation.is_some(),
        };
        is_same_kind && (self.scope, self.flags) == (other.scope, other.flags)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Clock(Clock),
    Perf(Perf),
    /// An event that the engine has claimed.
    Emulated(Sum),
    /// A sound name for something that this machine cannot count.
    Unavailable(Source, Reason),
    Formula(Compound),
}

/// A metric, or a preset of several events.
#[derive(Clone, Debug)]
pub(crate) struct Compound {
    pub derived: Derived,
    pub unit: Option<String>,
    pub is_metric: bool,
    /// Why an input can never be counted. The others are then left uncounted too.
    pub obstacle: Option<(Source, Reason)>,
}

/// A formula, and where its inputs are.
#[derive(Clone, Debug)]
pub(crate) struct Derived {
    pub formula: Formula,
    /// The event behind each input of the formula. None of them is a formula.
    pub inputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Clock {
    Wall,
    User,
    System,
    Timestamp,
}

/// An event that `perf_event_open` counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Perf {
    /// One for each PMU that has the event, such as each core type. Their counts add up.
    pub encodings: Vec<Encoding>,
    /// Some core types lack it.
    pub partial: bool,
    /// It is one core type's part of a preset, to which the others add events of their own.
    pub is_share: bool,
    /// The catalogue warns that it may not count what its name says.
    pub approximate: bool,
    pub modes: Modes,
    pub unit: Option<String>,
    /// Turns a count into the unit.
    pub scale: Option<f64>,
    /// The same figure in `getrusage`, for when the kernel refuses a counter.
    pub stand_in: Option<Field>,
}

/// How an event responds to leaving out a privilege level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Modes {
    /// Each level is counted on its own.
    #[default]
    Separate,
    /// The kernel ignores the request, and counts both.
    Joined,
    /// It only happens in the kernel: user mode alone would read a false zero.
    KernelOnly,
}

/// The fields of `perf_event_attr` that pick an event.
#[derive(Clone, Debug, Default)]
pub(crate) struct Encoding {
    /// The `type` field.
    pub kind: u32,
    /// `config` to `config4`. A breakpoint's address and length are the second and third.
    pub config: [u64; 5],
    pub breakpoint_access: u32,
    /// The PMU, for the events of hardware.
    pub pmu: Option<Arc<Pmu>>,
    /// What the catalogue knows of it, if it was asked for by a native name.
    pub native: Option<Arc<hwtally_pmu::Event>>,
    /// The only CPUs on which it is counted.
    pub cpus: Option<Arc<[u32]>>,
    /// The condition on a tracepoint's fields under which it counts.
    pub filter: Option<Arc<str>>,
}

impl Encoding {
    pub fn new(kind: u32, config: u64, pmu: Option<Arc<Pmu>>) -> Self {
        Self { kind, config: [config, 0, 0, 0, 0], pmu, ..Self::default() }
    }

    /// All that the kernel is told of it.
    fn key(&self) -> impl PartialEq + use<> {
        let perf = self.native.as_ref().and_then(|event| event.perf()).unwrap_or_default();
        let limits =
            (perf.exclude_host, perf.exclude_guest, self.cpus.clone(), self.filter.clone());
        (self.kind, self.config, self.breakpoint_access, limits)
    }

    /// What tells whether it has been seen to count.
    pub fn evidence(&self) -> Evidence {
        Evidence::of((self.kind, self.config))
    }

    /// The PMU, if it is that of the cores.
    pub fn core(&self) -> Option<&Pmu> {
        self.pmu.as_deref().filter(|pmu| pmu.is_core)
    }
}

impl Perf {
    pub fn new(encodings: impl IntoIterator<Item = Encoding>) -> Self {
        let encodings: Vec<_> = encodings.into_iter().collect();
        let mut natives = encodings.iter().filter_map(|encoding| encoding.native.as_ref());
        let approximate = natives.any(|event| event.warning().is_some());
        Self { encodings, approximate, ..Self::default() }
    }

    /// Whether it is `cpu-clock` or `task-clock`.
    #[cfg(target_os = "linux")]
    pub fn is_clock(&self) -> bool {
        self.modes == Modes::Joined && self.unit.as_deref() == Some("ns")
    }

    pub fn source(&self) -> Source {
        let on_hardware = self.encodings.iter().any(|encoding| encoding.pmu.is_some());
        if on_hardware { Source::Hardware } else { Source::Kernel }
    }
}

/// The candidates most like `name`, as a remedy.
pub(crate) fn did_you_mean(
    name: &str,
    candidates: impl IntoIterator<Item: AsRef<str>>,
) -> Option<String> {
    // No name is this long, and the comparison takes time in proportion.
    let name: String = name.to_lowercase().chars().take(128).collect();
    let score = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let likeness = match could_be_alike(&name, &candidate) {
            true => strsim::normalized_damerau_levenshtein(&name, &candidate),
            false => 0.0,
        };
        if name.len() > 2 && candidate.contains(&name) { likeness.max(0.6) } else { likeness }
    };
    let scored = candidates.into_iter().map(|c| (score(c.as_ref()), c));
    let near = scored.filter(|(score, _)| *score >= 0.5);
    let mut near: Vec<_> = near.map(|(score, c)| (score, c.as_ref().to_owned())).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    near.dedup();
    let best = near.first()?.0;
    let close = near.iter().take(3).filter(|(score, _)| *score >= best - 0.15);
    let names: Vec<_> = close.map(|(_, name)| name.as_str()).collect();
    Some(format!("did you mean {}?", names.join(" or ")))
}

/// Whether half of the longer name has its bytes in the other, in any order. Few pairs pass, and
/// the others are not worth their edit distance.
fn could_be_alike(a: &str, b: &str) -> bool {
    let (shorter, longer) = (a.len().min(b.len()), a.len().max(b.len()));
    2 * shorter >= longer && {
        let mut unmatched = [0_u16; 256];
        a.bytes().for_each(|byte| unmatched[usize::from(byte)] += 1);
        let is_matched = |byte: &u8| {
            let left = &mut unmatched[usize::from(*byte)];
            std::mem::replace(left, left.saturating_sub(1)) > 0
        };
        2 * b.bytes().filter(is_matched).count() >= longer
    }
}
