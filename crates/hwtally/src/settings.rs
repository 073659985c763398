//! What was asked of a counter, apart from its events.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use hwtally_engine::{Geometry, PRESENT, Reach};
use hwtally_report::{Reason, Scope};

use crate::error::{Error, ErrorKind, error};
use crate::machine::{Cache, CacheKind, Health, Machine, Pmu};
use crate::target::Target;

/// The methods of [`Builder`](crate::Builder) say what each is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub machine: Machine,
    pub target: Target,
    pub cpus: Option<Vec<u32>>,
    pub source: Option<SourceChoice>,
    pub cache: Option<String>,
    pub launch: Option<Launch>,
    pub papi: PapiSettings,
    pub definitions: Vec<String>,
    pub definition_files: Vec<PathBuf>,
    pub metrics: Vec<String>,
    pub scope: Option<Scope>,
    pub pmu: Option<String>,
    pub has_thresholds: bool,
    pub starts_at_exec: bool,
    pub pass: Option<usize>,
    pub is_unlabelled: bool,
    pub is_unwatched: bool,
    /// The events have the estimate of cycles, and the engine can give it.
    pub estimates: bool,
}

/// The geometry of the engine's models of the caches, TLBs and branch predictor.
#[derive(Clone, Copy)]
pub(crate) struct ModelChoice {
    pub geometry: Geometry,
    /// The generic core with the same changes, which will do if the thread has that already.
    pub generic: Geometry,
    /// The user chose it.
    pub is_explicit: bool,
}

impl Settings {
    pub fn source(&self) -> Result<SourceChoice, Error> {
        // The engine knows no core types.
        let source = self.pmu.as_ref().map(|_| SourceChoice::Hardware).or(self.source);
        source.map_or_else(SourceChoice::from_environment, Ok)
    }

    /// Whether the engine, rather than a PMU, is to count.
    pub fn chooses_engine(&self) -> Result<bool, Error> {
        Ok(match self.source()? {
            SourceChoice::Auto => self.estimates || self.machine.health() != Health::Sound,
            choice => choice == SourceChoice::Emulated,
        })
    }

    /// The PMUs to which events are kept, if any are.
    pub fn chosen_pmus(&self) -> Result<Vec<Arc<Pmu>>, Error> {
        let Some(name) = &self.pmu else { return Ok(Vec::new()) };
        let mut meanings = [name, &format!("cpu_{name}")].map(|it| self.machine.pmus_named(it));
        meanings.iter_mut().find(|pmus| !pmus.is_empty()).map(std::mem::take).ok_or_else(|| {
            let message = format!("this machine has no core type or PMU named `{name}`");
            error(ErrorKind::InvalidSetting, message).help("`hwtally doctor` lists the PMUs")
        })
    }

    /// Whether the core type with the PMU of this name is counted.
    pub fn counts_on(&self, core_type: &str) -> bool {
        let chosen = self.chosen_pmus().unwrap_or_default();
        chosen.iter().all(|pmu| !pmu.is_core) || chosen.iter().any(|pmu| pmu.name == core_type)
    }

    /// Whether an estimate of cycles, which no PMU has, would bring in the engine.
    pub fn allows_estimate(&self) -> Result<bool, Error> {
        let is_allowed = match self.source()? {
            SourceChoice::Auto => !self.is_unlabelled,
            choice => choice == SourceChoice::Emulated,
        };
        Ok(is_allowed && PRESENT && self.engine_serves_target())
    }

    pub fn engine_serves_target(&self) -> bool {
        self.cpus.is_none() && (self.reach().is_some() || self.launch().is_some())
    }

    /// Whose work the engine counts from inside this process, if that is the target's.
    pub fn reach(&self) -> Option<Reach> {
        match self.target {
            Target::ThisThread => Some(Reach::Thread),
            Target::ThisProcess => Some(Reach::Process),
            Target::Threads(_) | Target::Processes(_) if self.papi.inherits => Some(Reach::Family),
            _ => None,
        }
    }

    /// How the command is to be run, if the target is one.
    pub fn launch(&self) -> Option<&Launch> {
        self.launch.as_ref().filter(|_| self.target == Target::Children)
    }

    /// The machine's geometry, or for an estimate the generic core's, with the changes that the
    /// builder or the environment asks for.
    pub fn models(&self) -> Result<ModelChoice, Error> {
        let from_environment = || {
            let text = std::env::var_os("HWTALLY_CACHE").filter(|text| !text.is_empty())?;
            Some(text.to_string_lossy().into_owned())
        };
        let text = self.cache.clone().or_else(from_environment);
        let own = self.machine.caches().iter().fold(Geometry::with_own_tlbs(), with_cache);
        let changed = |base: Geometry, whose| {
            text.as_ref().map_or(Ok(base), |text| base.with(text)).map_err(|what| {
                let help = format!("--cache and HWTALLY_CACHE change parts of {whose} {base}");
                error(ErrorKind::InvalidSetting, what).help(help)
            })
        };
        let own = (!self.estimates).then(|| changed(own, "this machine's")).transpose()?;
        let generic = changed(Geometry::GENERIC, "the generic core's")?;
        // A core that is asked for by name comes with its own caches too.
        let geometry = own.filter(|own| !own.has_core()).unwrap_or(generic);
        Ok(ModelChoice { geometry, generic, is_explicit: text.is_some() })
    }
}

/// Caches come level by level, so each beyond the first is the last so far. One that the models
/// cannot have is passed over.
fn with_cache(geometry: Geometry, cache: &Cache) -> Geometry {
    let shape = format!("{}/{}/{}", cache.size, cache.ways, cache.line);
    let text = match (cache.level, cache.kind) {
        (1, CacheKind::Instruction) => format!("l1i={shape}"),
        (1, _) => format!("l1d={shape}"),
        (2, _) => format!("l2={shape},llc={shape}"),
        _ => format!("llc={shape}"),
    };
    geometry.with(&text).unwrap_or(geometry)
}

/// Who counts the events that a PMU would.
///
/// ```
/// use hwtally::{Counter, SourceChoice};
///
/// // The same count on every machine with the same instruction set, PMU or not.
/// let mut counter = Counter::builder().source(SourceChoice::Emulated).build(["loads"])?;
/// let (_, tally) = counter.measure(|| (1..=20_u64).product::<u64>())?;
/// println!("{tally}");
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceChoice {
    /// The PMU where it works, and otherwise the counting engine.
    #[default]
    Auto,
    /// The PMU only: the engine never starts.
    Hardware,
    /// The engine only: events that only a PMU counts are missing.
    Emulated,
}

impl FromStr for SourceChoice {
    type Err = Error;

    /// Reads `auto`, `hardware` or `emulated`.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "auto" => Ok(Self::Auto),
            "hardware" => Ok(Self::Hardware),
            "emulated" => Ok(Self::Emulated),
            _ => Err(error(ErrorKind::InvalidSetting, format!("unknown source `{text}`"))
                .help("set HWTALLY_SOURCE or --source to auto, hardware or emulated")),
        }
    }
}

impl SourceChoice {
    /// What `HWTALLY_SOURCE` says.
    ///
    /// # Errors
    /// If it is set to something else than a choice.
    pub fn from_environment() -> Result<Self, Error> {
        let text = std::env::var_os("HWTALLY_SOURCE").filter(|text| !text.is_empty());
        text.map_or(Ok(Self::Auto), |text| text.to_string_lossy().parse())
    }
}

/// How a [command](crate::command) is to be run.
///
/// ```
/// let mut launch = hwtally::command::Launch::default();
/// launch.per_thread = true;
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Launch {
    /// Under the engine, every program gets the same seeds for its hash tables, and the same stack.
    pub repeatable: bool,
    /// The engine keeps each thread's counts apart.
    pub per_thread: bool,
    /// The calling contexts that the engine keeps.
    pub stacks: hwtally_engine::Stacks,
    /// The models run only where the command's own counters hold them, so its totals lack the rest.
    pub leaves_models_off: bool,
    /// Why the kernel would not count the command, if that is known beforehand.
    pub refusal: Option<Reason>,
}

/// Settings that follow PAPI's rules where those differ from ours.
#[derive(Clone, Copy, Debug, Default)]
pub struct PapiSettings {
    /// The scope of the events that name none and can tell the levels apart.
    pub scope: Option<Scope>,
    /// Leaves out what the target's threads start later.
    pub without_descendants: bool,
    /// The target is the caller and all that it starts. To the engine that is the whole process.
    pub inherits: bool,
    /// Opens the kernel's counters so that each can be given a period at which to interrupt.
    pub interrupts: bool,
}
