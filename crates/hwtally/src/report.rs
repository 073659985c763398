//! The saved form of a result. `docs/formats.md` describes it; keys may be added, never removed.

use serde::{Deserialize, Serialize};

use crate::tally::Record;

/// The result of one `hwtally stat`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// The command that was run, if one was.
    pub command: Vec<String>,
    /// What was counted, if not the command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The command's exit status, or 128 plus the signal that killed it.
    pub exit: u8,
    /// Wall-clock nanoseconds.
    pub elapsed: u64,
    /// The number of runs of which the values are the mean.
    pub runs: u32,
    /// The totals.
    pub events: Vec<Record>,
    /// Values derived from the totals.
    pub metrics: Vec<Record>,
    /// The named regions of the program.
    pub regions: Vec<serde_json::Value>,
    /// The totals, thread by thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
    /// The totals, interval by interval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub intervals: Vec<Interval>,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            format: 1,
            command: Vec::new(),
            target: None,
            exit: 0,
            elapsed: 0,
            runs: 1,
            events: Vec::new(),
            metrics: Vec::new(),
            regions: Vec::new(),
            threads: Vec::new(),
            intervals: Vec::new(),
        }
    }
}

/// One thread's share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    /// The kernel's name for the thread.
    pub name: String,
    /// The thread's id.
    pub tid: u32,
    /// What it counted.
    pub events: Vec<Record>,
}

/// What was counted since the interval before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interval {
    /// Nanoseconds from the start of the run to the end of this interval.
    pub time: u64,
    /// Its length in nanoseconds.
    pub elapsed: u64,
    /// What was counted in it.
    pub events: Vec<Record>,
    /// The same, thread by thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
}
