//! Presets and metrics: names that mean the same on every processor. `data/presets/` has them.

use crate::formula::Formula;
use crate::table::Kind;
use crate::{Cpu, Family};
use alloc::vec::Vec;

static PRESETS: &[Preset] = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// The columns of a line, of which the last few may be left off.
fn columns<const N: usize>(line: &str) -> [&str; N] {
    let mut columns = line.split('\t');
    [(); N].map(|()| columns.next().unwrap_or_default())
}

/// A count that each processor gets from events of its own.
///
/// ```
/// use hwtally_pmu::{Cpu, Platform, Preset};
///
/// let preset = Preset::find("instructions").unwrap();
/// assert_eq!(preset.name, "PAPI_TOT_INS");
/// let mapping = preset.on(Platform::Cpu(Cpu::named("pentium3")?)).unwrap();
/// assert_eq!(mapping.formula.to_string(), "INST_RETIRED");
/// # Ok::<(), hwtally_pmu::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preset {
    /// PAPI's name for it, where PAPI has one.
    pub name: &'static str,
    other_names: &'static str,
    /// What it counts, in one line.
    pub description: &'static str,
    /// A line for each [`Rule`].
    rules: &'static str,
}

/// What counts a preset.
///
/// ```
/// use hwtally_pmu::{Platform, Preset};
///
/// assert!(Preset::find("PAPI_TOT_INS").unwrap().on(Platform::Engine).is_some());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// The PMU of a processor, or of one core type of a hybrid.
    Cpu(Cpu),
    /// The counting engine.
    Engine,
}

/// A preset on one platform.
///
/// ```
/// use hwtally_pmu::{Cpu, Platform, Preset};
///
/// let pentium3 = Platform::Cpu(Cpu::named("pentium3")?);
/// let not_taken = Preset::find("PAPI_BR_NTK").unwrap().on(pentium3).unwrap();
/// assert_eq!(not_taken.formula.inputs().len(), 2);
/// # Ok::<(), hwtally_pmu::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mapping {
    /// One of the platform's own events, or a `count(...)` over several.
    pub formula: Formula,
    /// Whether those only resemble what the preset's name says.
    pub is_approximate: bool,
}

/// A preset's definition for some processors, as the tables have it, or why they have none.
///
/// ```
/// use hwtally_pmu::{Cpu, Platform, Preset};
///
/// let pentium3 = Platform::Cpu(Cpu::named("pentium3")?);
/// let rule = Preset::find("PAPI_TOT_INS").unwrap().rule(pentium3).unwrap();
/// assert_eq!((rule.formula, rule.note), ("INST_RETIRED", ""));
/// # Ok::<(), hwtally_pmu::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// The name of its file.
    table: &'static str,
    /// `-` if the preset is left out on purpose.
    pub formula: &'static str,
    /// `approximate`, or why it is left out.
    pub note: &'static str,
    /// The patterns of the processors that it is for.
    cpus: &'static str,
}

impl Preset {
    /// Every preset.
    pub fn all() -> impl Iterator<Item = Self> {
        PRESETS.iter().copied()
    }

    /// The preset that has this among its [`names`](Self::names), in any case.
    pub fn find(name: &str) -> Option<Self> {
        Self::all().find(|preset| preset.names().any(|own| own.eq_ignore_ascii_case(name)))
    }

    /// Its name, that name without `PAPI_`, and what other tools call it.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let short = self.name.strip_prefix("PAPI_");
        [self.name].into_iter().chain(short).chain(self.other_names.split_ascii_whitespace())
    }

    /// How `platform` counts it, if it can.
    pub fn on(self, platform: Platform) -> Option<Mapping> {
        self.choose(platform, &[])?.1
    }

    /// The line that decides what it is on `platform`.
    pub fn rule(self, platform: Platform) -> Option<Rule> {
        Some(self.choose(platform, &[])?.0)
    }

    /// `outer` are the presets that wait for this one, and which it therefore cannot use.
    fn choose(self, platform: Platform, outer: &[&str]) -> Option<(Rule, Option<Mapping>)> {
        if outer.contains(&self.name) {
            return None;
        }
        let outer = [outer, &[self.name]].concat();
        self.rules().filter(|rule| platform.follows(rule)).find_map(|rule| match rule.formula {
            "-" => Some((rule, None)),
            _ => Some((rule, Some(rule.apply(platform, &outer)?))),
        })
    }

    /// Its lines in the tables of all platforms, in the order in which they are tried.
    pub fn rules(self) -> impl Iterator<Item = Rule> {
        let rule = |[table, cpus, formula, note]: [_; 4]| Rule { table, cpus, formula, note };
        self.rules.lines().map(columns).map(rule)
    }
}

impl Rule {
    /// What Linux means on `cpu` by a name in sysfs, or by a generic name whose event is not
    /// simply what the name says. The formula is one event, or `-` if Linux counts something else.
    pub fn of_linux(name: &str, cpu: Cpu) -> Option<Self> {
        let name = Preset::find(name).ok_or(name);
        let is_it = |own: &str| match name {
            Ok(preset) => preset.names().any(|other| other == own),
            Err(name) => name.eq_ignore_ascii_case(own),
        };
        let mut heading = ("", "");
        include_str!("../data/presets/linux.tsv").lines().map(columns).find_map(
            |[own, formula, note]| {
                if let Some(words) = own.strip_prefix('[') {
                    heading = words.trim_end_matches(']').split_once(' ')?;
                }
                let rule = Rule { table: heading.0, cpus: heading.1, formula, note };
                let has_it = || formula == "-" || cpu.encode(formula).is_ok();
                let is_meant = !formula.is_empty() && is_it(own);
                (is_meant && Platform::Cpu(cpu).follows(&rule) && has_it()).then_some(rule)
            },
        )
    }

    /// `None` if the platform lacks one of the events.
    fn apply(self, platform: Platform, outer: &[&str]) -> Option<Mapping> {
        let formula = Formula::parse(self.formula).expect("the tests parse every rule");
        let mut is_approximate = self.note == "approximate";
        let mut parts = Vec::new();
        for input in formula.inputs() {
            let name = input.name.as_str();
            let is_other = |preset: &&Preset| preset.name == name && outer.last() != Some(&name);
            parts.push(match PRESETS.iter().find(is_other) {
                Some(other) => {
                    let mapping = other.choose(platform, outer)?.1?;
                    is_approximate |= mapping.is_approximate;
                    mapping.formula.uncounted()
                }
                None => platform.has(name).then(|| Formula::name(name))?,
            });
        }
        let formula = formula.substitute(&parts).expect("the rules are short");
        let formula = if formula.as_name().is_some() { formula } else { formula.counted() };
        Some(Mapping { formula, is_approximate })
    }
}

impl Platform {
    /// Whether `rule` is for it. A pattern is a name, in which one `*` may stand for any text.
    fn follows(self, rule: &Rule) -> bool {
        let (table, name) = match self {
            Self::Engine => ("engine", "engine"),
            Self::Cpu(cpu) => match cpu.family() {
                Family::P5 => ("p5", cpu.name()),
                Family::P6 => ("p6", cpu.name()),
                Family::K7 => ("k7", cpu.name()),
                Family::NetBurst => ("netburst", cpu.name()),
                Family::Itanium2 => ("itanium2", cpu.name()),
                Family::Intel => ("intel", cpu.name()),
                Family::Amd => ("amd", cpu.name()),
                Family::Arm => ("arm", cpu.name()),
            },
        };
        let matches = |pattern: &str| match pattern.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => name == pattern,
        };
        [table, "common"].contains(&rule.table) && rule.cpus.split(' ').any(matches)
    }

    /// Whether it can count an event, whose modifiers follow a colon.
    fn has(self, event: &str) -> bool {
        let Self::Cpu(cpu) = self else { return true };
        let name = event.split(':').next().unwrap_or(event);
        let is_listed = |row: crate::table::Row| row.kind != Kind::Stem || name != event;
        event.starts_with('#')
            || event == "tsc"
            || cpu.0.catalog.find(name.as_bytes()).is_some_and(is_listed)
                && cpu.encode(event).is_ok_and(|event| {
                    event.obstacle().is_none() && event.row.note != crate::table::Note::Libpfm4Only
                })
    }
}

/// A formula over presets, clocks and machine constants.
///
/// ```
/// use hwtally_pmu::Metric;
/// use hwtally_pmu::formula::Formula;
///
/// let ipc = Formula::parse(Metric::find("ipc").unwrap().formula).unwrap();
/// assert_eq!(ipc.inputs().len(), 2);
/// assert!(!Metric::group("topdown").is_empty());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metric {
    /// What it is asked for by.
    pub name: &'static str,
    /// Empty for a plain ratio.
    pub unit: &'static str,
    /// The group that it belongs to, if any.
    pub group: &'static str,
    /// Its definition, on every platform.
    pub formula: &'static str,
    /// What it tells, in one line.
    pub description: &'static str,
}

impl Metric {
    /// Every built-in metric.
    pub fn all() -> impl Iterator<Item = Self> {
        let table = include_str!("../data/presets/metrics.tsv");
        table.lines().skip(1).map(columns).map(|[name, unit, group, formula, description]| {
            let or_none = |column: &'static str| if column == "-" { "" } else { column };
            Self { name, unit: or_none(unit), group: or_none(group), formula, description }
        })
    }

    /// The metric with this name, in any case.
    pub fn find(name: &str) -> Option<Self> {
        Self::all().find(|metric| metric.name.eq_ignore_ascii_case(name))
    }

    /// The members of a group; none if there is no such group.
    pub fn group(name: &str) -> Vec<Self> {
        let is_member = |metric: &Self| !name.is_empty() && metric.group.eq_ignore_ascii_case(name);
        Self::all().filter(is_member).collect()
    }
}
