//! The processors, and what each one has.

use crate::catalog::{Catalog, POOL, nearest};
use crate::error::listing;
use crate::table::{Kind, Note, Row};
use crate::{Counters, CpuId, Error, ErrorKind};
use alloc::{format, string::String, vec::Vec};
use core::fmt;

/// A line of `cpus.tsv`, with its catalogue.
#[derive(Clone)]
pub(crate) struct Model {
    pub name: &'static str,
    pub other_names: &'static str,
    pub title: &'static str,
    pub ids: &'static str,
    pub family: Family,
    pub counters: u64,
    pub width: u8,
    pub features: u8,
    /// The bits of an offcore register that are not reserved.
    pub offcore_bits: u64,
    pub core_types: &'static [Model],
    pub catalog: Catalog,
}

static MODELS: &[Model] = include!(concat!(env!("OUT_DIR"), "/models.rs"));

/// A processor model, or one core type of a hybrid model.
///
/// A hybrid such as `alderlake` has no counters of its own: each of its
/// [`core_types`](Self::core_types) has, and is named like `alderlake/cpu_atom`.
///
/// ```
/// let cpu = hwtally_pmu::Cpu::named("skl")?;
/// assert_eq!(cpu.name(), "skylake");
/// assert_eq!(cpu.counters().to_string(), "0-3, fixed 0-2");
/// assert!(cpu.events().any(|entry| entry.matches(&["l2", "miss"])));
/// # Ok::<(), hwtally_pmu::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Cpu(pub(crate) &'static Model);

impl Cpu {
    /// Every processor that is built in.
    pub fn all() -> impl Iterator<Item = Cpu> {
        MODELS.iter().map(Cpu)
    }

    /// The processor or core type with this name or one of its [`other_names`](Self::other_names),
    /// in any case.
    pub fn named(name: &str) -> Result<Cpu, Error> {
        Self::find(name).ok_or_else(|| {
            let mut near = nearest(name, Self::with_core_types().flat_map(Cpu::names));
            if near.is_empty() && name.len() > 2 {
                // `zen4` and `neoverse` are parts of names, which are many edits away.
                let part = name.to_ascii_lowercase();
                near.extend(Self::all().map(Cpu::name).filter(|own| own.contains(&part)));
            }
            let help = match listing(near, "or") {
                none if none.is_empty() => String::from("`hwtally cpus` lists the processors"),
                near => format!("did you mean {near}? `hwtally cpus` lists the processors"),
            };
            Error::new(ErrorKind::UnknownCpu, format!("unknown processor `{name}`")).with_help(help)
        })
    }

    pub(crate) fn find(name: &str) -> Option<Cpu> {
        Self::with_core_types().find(|cpu| cpu.is_named(name))
    }

    pub(crate) fn with_core_types() -> impl Iterator<Item = Cpu> {
        MODELS.iter().flat_map(|model| core::iter::once(model).chain(model.core_types)).map(Cpu)
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        core::iter::once(self.name()).chain(self.other_names())
    }

    fn is_named(self, name: &str) -> bool {
        self.names().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The model with this identity, if it is built in.
    pub fn identify(id: &CpuId) -> Option<Cpu> {
        Self::all().find(|cpu| id.is_among(cpu.0.ids))
    }

    /// For a model that is not known: the events that its architecture defines, if it defines any.
    pub fn architectural(id: &CpuId) -> Option<Cpu> {
        Self::find(id.architecture()?)
    }

    /// The name that [`named`](Self::named) takes, such as `pentium3` or `amdzen5`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Further names for it, libpfm4's among them.
    pub fn other_names(self) -> impl Iterator<Item = &'static str> {
        self.0.other_names.split_ascii_whitespace().filter(|name| !name.starts_with('+'))
    }

    /// Whether `prefix::` marks an event as this processor's. A name after `+` is one that libpfm4
    /// gives to it and to an earlier model.
    pub(crate) fn has_prefix(self, prefix: &str) -> bool {
        let others =
            self.0.other_names.split_ascii_whitespace().map(|name| name.trim_start_matches('+'));
        let architectural = (self.family() == Family::Intel).then_some("ix86arch");
        let mut all = [self.name()]
            .into_iter()
            .chain(others)
            .chain(self.name().split('/'))
            .chain(architectural);
        all.any(|name| name.eq_ignore_ascii_case(prefix))
    }

    /// What it is sold as, where the name does not say.
    pub fn title(self) -> Option<&'static str> {
        Some(self.0.title).filter(|title| !title.is_empty())
    }

    /// The design of its registers.
    pub fn family(self) -> Family {
        self.0.family
    }

    /// Whether it has more than one core type.
    pub fn is_hybrid(self) -> bool {
        !self.0.core_types.is_empty()
    }

    /// The core types of a hybrid; for any other processor, itself.
    pub fn core_types(self) -> impl Iterator<Item = Cpu> {
        let models =
            if self.is_hybrid() { self.0.core_types } else { core::slice::from_ref(self.0) };
        models.iter().map(Cpu)
    }

    /// For a core type of a hybrid, Linux's name for its PMU, such as `cpu_atom`.
    pub fn core_type(self) -> Option<&'static str> {
        Some(self.0.name.split_once('/')?.1)
    }

    /// The counters of one hardware thread.
    pub fn counters(self) -> Counters {
        Counters(self.0.counters)
    }

    /// The width of a general counter, in bits.
    pub fn counter_width(self) -> u32 {
        self.0.width.into()
    }

    /// The rows of one kind that are listed, each with its core type.
    pub(crate) fn rows(self, kind: Kind) -> impl Iterator<Item = (Cpu, Row<'static>)> {
        let all = self.core_types().flat_map(|cpu| cpu.0.catalog.rows().map(move |row| (cpu, row)));
        all.filter(move |(_, row)| row.kind == kind && row.note != Note::FirstItanium)
    }

    /// The names of the few events that a mistyped name most resembles, best first.
    pub fn similar_names(self, typed: &str) -> Vec<&'static str> {
        nearest(
            typed,
            self.rows(Kind::Event).chain(self.rows(Kind::Alias)).map(|(_, row)| row.name),
        )
    }
}

impl PartialEq for Cpu {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Cpu {}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Cpu").field(&self.name()).finish()
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A design of counter registers, shared by several processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// Pentium and Pentium MMX.
    P5,
    /// Pentium Pro, II, III and M.
    P6,
    /// Athlon and Duron.
    K7,
    /// Pentium 4.
    NetBurst,
    /// Itanium 2.
    Itanium2,
    /// Intel's architectural counters: Core 2, Atom and all that followed.
    Intel,
    /// AMD Zen.
    Amd,
    /// Arm's PMUv3.
    Arm,
}

impl Family {
    /// The manual that defines the registers.
    pub fn manual(self) -> &'static str {
        match self {
            Family::P5 | Family::P6 | Family::NetBurst => "Intel SDM, volume 3",
            Family::Intel => "Intel SDM, volumes 3 and 4",
            Family::K7 => "AMD publication 22007, appendix D",
            Family::Amd => "AMD APM, volume 2, and the family's PPR",
            Family::Itanium2 => "Itanium 2 Processor Reference Manual",
            Family::Arm => "Arm Architecture Reference Manual for A-profile",
        }
    }
}
