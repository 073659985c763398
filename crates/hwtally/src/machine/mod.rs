//! What this machine has: its PMUs, core types and caches, and whether its counters count.

mod arm;
mod cores;
pub(crate) mod evidence;
mod health;
mod permissions;
mod pmu;
mod topology;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use cores::Core;
pub(crate) use cores::{extras as extras_of, translate};
pub(crate) use health::Health;
use hwtally_pmu::Extras;
use hwtally_report::{Cause, Reason, reason};
pub use permissions::Permissions;
pub(crate) use pmu::ENDLESS;
pub use pmu::Pmu;
pub use topology::{Cache, CacheKind, cgroup_root, parse_cpu_list};
pub(crate) use topology::{ONLINE, online_cpus};
use wildmatch::WildMatch;

use crate::error::Error;
use crate::sys;

/// The facts about this machine that decide what an event means.
///
/// Each is read when it is first needed, and then kept: clones share it. A [`Builder`](crate::Builder)
/// has a `Machine` of its own unless it is [given](crate::Builder::machine) one.
///
/// ```
/// let machine = hwtally::Machine::new();
/// for core in machine.cores()? {
///     println!("{} with the counters {}", core.cpu, core.cpu.counters());
/// }
/// let counter = hwtally::Counter::builder().machine(&machine).build(["cycles"])?;
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Default)]
pub struct Machine(
    /// Made on first use, so that `Counter::builder` adds no allocation to an outer count.
    OnceLock<Arc<Facts>>,
);

impl Clone for Machine {
    fn clone(&self) -> Self {
        Self(Arc::clone(self.facts()).into())
    }
}

#[derive(Default)]
struct Facts {
    pmus: OnceLock<Vec<Arc<Pmu>>>,
    core_pmus: OnceLock<Vec<Arc<Pmu>>>,
    cores: OnceLock<Result<Vec<Core>, Error>>,
    extras: OnceLock<Option<Arc<Extras>>>,
    caches: OnceLock<Vec<Cache>>,
    health: OnceLock<Health>,
    has_watchdog: OnceLock<bool>,
}

impl Machine {
    /// This machine, of which nothing has been read yet.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    fn facts(&self) -> &Arc<Facts> {
        self.0.get_or_init(Arc::default)
    }

    /// Every PMU, in order of name.
    pub fn pmus(&self) -> &[Arc<Pmu>] {
        self.facts().pmus.get_or_init(|| Pmu::load_all(|_| true))
    }

    /// The PMU of each core type. Most virtual machines have none.
    pub fn core_pmus(&self) -> &[Arc<Pmu>] {
        self.facts().core_pmus.get_or_init(Pmu::load_cores)
    }

    /// Whether the kernel has PMUs for several core types.
    pub fn is_hybrid(&self) -> bool {
        self.core_pmus().len() > 1
    }

    /// The core types that have a catalogue, whether or not the kernel offers their PMUs.
    ///
    /// # Errors
    /// If `HWTALLY_EVENT_PATH` leads to a file that cannot be used.
    pub fn cores(&self) -> Result<&[Core], Error> {
        self.facts()
            .cores
            .get_or_init(|| Core::find_all(self.core_pmus()))
            .as_deref()
            .map_err(Error::clone)
    }

    /// The vendor's uncore events and metrics. [`cores`](Self::cores) tells of a faulty path.
    pub(crate) fn extras(&self) -> Option<&Arc<Extras>> {
        let read = || {
            std::env::var_os("HWTALLY_EVENT_PATH")?;
            cores::extras(self.cores().ok()?.first()?.model, self)
        };
        self.facts().extras.get_or_init(read).as_ref()
    }

    #[cfg(all(test, target_os = "linux"))]
    pub(crate) fn with_extras(extras: Extras) -> Self {
        Self(Arc::new(Facts { extras: Some(Arc::new(extras)).into(), ..Facts::default() }).into())
    }

    /// The caches of the first CPU, level by level.
    pub fn caches(&self) -> &[Cache] {
        self.facts().caches.get_or_init(Cache::find_all)
    }

    /// Whether the NMI watchdog holds a counter of cycles on every CPU.
    pub fn has_watchdog(&self) -> bool {
        let is_on = || sys::read_text("/proc/sys/kernel/nmi_watchdog").is_ok_and(|own| own == "1");
        *self.facts().has_watchdog.get_or_init(is_on)
    }

    pub(crate) fn health(&self) -> Health {
        *self.facts().health.get_or_init(|| Health::examine(self.core_pmus()))
    }

    /// The PMUs that a user means by `name`: that one, its family, those that a pattern matches, or every core type for `cpu`.
    pub(crate) fn pmus_named(&self, name: &str) -> Vec<Arc<Pmu>> {
        if name == "cpu" {
            return self.core_pmus().to_vec();
        }
        if let Some(pmu) = Pmu::load(name) {
            return vec![Arc::new(pmu)];
        }
        let pattern = WildMatch::new(name);
        let in_family = |pmu: &&Arc<Pmu>| {
            // `hisi_sccl,ddrc` stands for `hisi_sccl1_ddrc0` and its like.
            let parts = || pmu.name.split('_').map(|part| part.trim_end_matches(char::is_numeric));
            name.contains(',') && parts().eq(name.split([',', '_']))
                || [&pmu.name, pmu.family(), pmu.name.trim_end_matches(char::is_numeric)]
                    .iter()
                    .any(|own| {
                        pattern.matches(own) || pattern.matches(own.trim_start_matches("uncore_"))
                    })
        };
        self.pmus().iter().filter(in_family).cloned().collect()
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine").finish_non_exhaustive()
    }
}

pub(crate) fn linux_only() -> Reason {
    reason(Cause::Unsupported, "only Linux counts this event", "use a clock such as wall-time")
}

pub(crate) fn no_pmu() -> Reason {
    if !cfg!(target_os = "linux") {
        return linux_only();
    }
    reason(
        Cause::NoPmu,
        "this machine has no PMU",
        "use bare metal, or a virtual machine that exposes one",
    )
}

/// Reads `123` or `0x7b`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}
