//! The saved form of a result. `docs/reference/formats.md` describes it; keys may be added, never
//! removed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::os;
use crate::profile::{Function, Profile};
use crate::rank::Rank;
use crate::value::{Record, without_spare_room};

/// The version of the format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// The result of one `hwtally stat`, the regions of one process, or a merger of such.
///
/// ```
/// use hwtally_report::{Record, Report, Scope, Source};
///
/// let faults = Record::blank("page-faults", Source::Kernel, Scope::All).exact(12);
/// let report = Report { command: vec!["make".into()], events: vec![faults], ..Report::default() };
/// assert_eq!(report.get("page-faults").and_then(|faults| faults.value?.count()), Some(12));
/// assert!(report.to_json().contains(r#""status": "exact""#));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// Its name in a [`Suite`](crate::Suite).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<String>,
    /// The command that was run, if one was.
    #[serde(default)]
    pub command: Vec<String>,
    /// Under `--repeatable` or `--env`, the [digests](crate::environment::digests) of its settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<BTreeMap<String, String>>,
    /// What was counted, if not the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The part of each run that was counted, in words, if not all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The command's exit status, or 128 plus the signal that killed it. A program that reports
    /// on itself does not know it.
    pub exit: Option<u8>,
    /// Wall-clock nanoseconds for which counting was enabled, or 0 if the only run was under the
    /// engine's models.
    #[serde(default)]
    pub elapsed: u64,
    /// The number of runs, or of a benchmark's iterations, of which the values are the mean.
    #[serde(default = "one")]
    pub runs: u32,
    /// How many times the command was started for each run, if more than once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passes: Option<u32>,
    /// Who made the report; in a merged one, who made each part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<Process>,
    /// The geometry of the models, if any value is modelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The architecture of the CPU, and the extensions by which libraries choose their code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu_features: Vec<String>,
    /// The totals.
    pub events: Vec<Record>,
    /// Values derived from the totals.
    #[serde(default)]
    pub metrics: Vec<Record>,
    /// The named regions of the program, summed over its threads.
    #[serde(default)]
    pub regions: Vec<Region>,
    /// The profile's own counts, spelled out function by function, as `hwtally stat --by` lists them
    /// for scripts. Earlier releases saved only this: see [`Report::migrate`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<Function>,
    /// The totals or the regions, thread by thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
    /// The totals, interval by interval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intervals: Vec<Interval>,
    /// What went wrong that belongs to no one value, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// The totals by thread and stack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// The reports of a [`Suite`](crate::Suite), if it only holds those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<Report>,
}

fn one() -> u32 {
    1
}

impl Default for Report {
    fn default() -> Self {
        Self {
            format: FORMAT,
            benchmark: None,
            command: Vec::new(),
            environment: None,
            target: None,
            phase: None,
            exit: None,
            elapsed: 0,
            runs: 1,
            passes: None,
            processes: Vec::new(),
            model: None,
            cpu_features: Vec::new(),
            events: Vec::new(),
            metrics: Vec::new(),
            regions: Vec::new(),
            functions: Vec::new(),
            threads: Vec::new(),
            intervals: Vec::new(),
            problems: Vec::new(),
            profile: None,
            benchmarks: Vec::new(),
        }
    }
}

impl Report {
    /// The first total of this name, among the events and then the metrics.
    pub fn get(&self, name: &str) -> Option<&Record> {
        self.events.iter().chain(&self.metrics).find(|record| record.name == name)
    }

    /// The version of the core whose cycles were estimated, such as `generic-1`.
    pub fn core(&self) -> Option<&str> {
        Some(self.model.as_ref()?.split_once("core=")?.1)
    }

    /// [`Report::functions`]; or where there is only a profile, its functions without their lines.
    pub fn function_list(&self) -> Cow<'_, [Function]> {
        match &self.profile {
            Some(profile) if self.functions.is_empty() => profile.function_list(false).into(),
            _ => Cow::Borrowed(&self.functions),
        }
    }

    /// Gives a report that only lists its functions, as those of earlier releases do, the profile
    /// of the same counts. It has no call stacks.
    pub fn migrate(&mut self) {
        if self.profile.is_none() && !self.functions.is_empty() {
            self.profile = Some(Profile::of_function_list(&self.functions, self.runs.max(1)));
        }
    }

    /// The saved form. It is indented unless it has a profile, whose lists are long.
    pub fn to_json(&self) -> String {
        let write = match self.profile {
            Some(_) => serde_json::to_string,
            None => serde_json::to_string_pretty,
        };
        write(self).expect("our keys are all strings") + "\n"
    }
}

/// A process that made a report.
///
/// ```
/// let process = hwtally_report::Process { host: "node7".into(), pid: 4021, rank: Some(3) };
/// assert_eq!(process.to_string(), "rank 3 on node7");
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// The name of its machine.
    pub host: String,
    /// Its id there.
    pub pid: u32,
    /// Its rank in an MPI or Slurm job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
}

impl Process {
    /// The calling one.
    pub fn this() -> Self {
        let rank = Rank::this().map(|rank| rank.number);
        Self { host: os::host_name(), pid: std::process::id(), rank }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(f, "rank {rank} on {}", self.host),
            None => write!(f, "process {} on {}", self.pid, self.host),
        }
    }
}

/// All the calls of one name under one path. [`flatten`](crate::tree::flatten) walks a tree of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Region {
    /// The name, as the program gave it.
    pub name: String,
    /// How often it ended.
    pub calls: u64,
    /// What it counted, with its children. Metrics stand among the events, as they were asked for.
    #[serde(deserialize_with = "without_spare_room")]
    pub events: Vec<Record>,
    /// The same without its children.
    #[serde(default, deserialize_with = "without_spare_room")]
    pub exclusive: Vec<Record>,
    /// The regions within, in order of first appearance.
    #[serde(default)]
    pub children: Vec<Region>,
}

/// One thread's share.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    /// The kernel's name for the thread.
    pub name: String,
    /// The thread's id.
    pub tid: u32,
    /// What it counted.
    #[serde(deserialize_with = "without_spare_room")]
    pub events: Vec<Record>,
    /// Its regions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Region>,
}

/// What was counted since the interval before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interval {
    /// Nanoseconds from the start of the run to the end of this interval.
    pub time: u64,
    /// Its length in nanoseconds.
    pub elapsed: u64,
    /// What was counted in it.
    #[serde(deserialize_with = "without_spare_room")]
    pub events: Vec<Record>,
    /// The same, thread by thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
}
