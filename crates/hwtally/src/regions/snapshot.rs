//! The results of regions, as a program reads them.

use std::fmt;

use hwtally_report::text::printable;
use hwtally_report::tree::RegionTable;
use hwtally_report::{Report, Spread, Tally};

/// The regions of a process at one moment. It prints as tables.
///
/// ```
/// drop(hwtally::region("start-up"));
/// let snapshot = hwtally::regions::snapshot();
/// for region in snapshot.regions() {
///     println!("{}: {:?} ns", region.name(), region.inclusive()["wall-time"].count());
/// }
/// println!("{snapshot}");
/// ```
#[derive(Clone, Debug)]
pub struct Snapshot {
    report: Report,
    regions: Vec<Region>,
    threads: Vec<Thread>,
}

impl Snapshot {
    pub(super) fn new(report: Report) -> Self {
        let thread = |thread: &hwtally_report::Thread| Thread {
            name: thread.name.clone(),
            id: thread.tid,
            regions: Region::all(&thread.regions),
        };
        let threads = report.threads.iter().map(thread).collect();
        Self { regions: Region::all(&report.regions), threads, report }
    }

    /// The outermost regions, summed over all threads, in order of first appearance.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// The region at the end of a path of names, summed over all threads.
    pub fn get(&self, path: &[&str]) -> Option<&Region> {
        fn named<'a>(regions: &'a [Region], name: &str) -> Option<&'a Region> {
            regions.iter().find(|region| region.name == name)
        }
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(named(&self.regions, first)?, |at, name| named(&at.children, name))
    }

    /// Each thread's own regions. Once 256 threads have ended, those that end later are summed
    /// into one, whose id is 0.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// Each misuse so far, such as an end without a begin, in words.
    pub fn problems(&self) -> &[String] {
        &self.report.problems
    }

    /// The saved format, which `hwtally report` and `hwtally compare` read.
    pub fn to_json(&self) -> String {
        self.report.to_json()
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Text(&self.report).to_string().trim_end())
    }
}

/// A process's regions under a heading.
pub(super) struct Text<'a>(pub &'a Report);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { command, processes, regions, problems, .. } = self.0;
        let program = command.first().map_or("this program", String::as_str);
        let whose = processes.iter().map(ToString::to_string).collect::<String>();
        writeln!(f, "{}", printable(&format!("regions of {program}  ({whose})")))?;
        RegionTable(regions).fmt(f)?;
        f.write_str(&hwtally_report::tree::problems(problems))
    }
}

/// All the calls of one name under one path.
#[derive(Clone, Debug)]
pub struct Region {
    name: String,
    calls: u64,
    inclusive: Tally,
    exclusive: Tally,
    children: Vec<Region>,
}

impl Region {
    fn all(saved: &[hwtally_report::Region]) -> Vec<Self> {
        let region = |saved: &hwtally_report::Region| Self {
            name: saved.name.clone(),
            calls: saved.calls,
            inclusive: Tally::new(saved.events.clone()),
            exclusive: Tally::new(saved.exclusive.clone()),
            children: Self::all(&saved.children),
        };
        saved.iter().map(region).collect()
    }

    /// The name that it was begun with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of calls that have ended, recursive ones included.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The totals with those of the regions within. A recursion is counted once.
    pub fn inclusive(&self) -> &Tally {
        &self.inclusive
    }

    /// The totals without those of the regions within.
    pub fn exclusive(&self) -> &Tally {
        &self.exclusive
    }

    /// How the inclusive value called `name` varies among the outermost calls. Calls in which it
    /// was [scaled](crate::Status::Scaled) are left out.
    pub fn spread(&self, name: &str) -> Option<Spread> {
        self.inclusive.get(name)?.record().per_call
    }

    /// The regions within, in order of first appearance.
    pub fn children(&self) -> &[Region] {
        &self.children
    }
}

/// One thread's regions.
#[derive(Clone, Debug)]
pub struct Thread {
    name: String,
    id: u32,
    regions: Vec<Region>,
}

impl Thread {
    /// Its name when its first region began.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Linux's id for it. On other systems threads are numbered from 1.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its outermost regions.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }
}
