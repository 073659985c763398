//! How regions reach the `hwtally stat` that runs their program.
//!
//! A variable or a descriptor handed down would show in the command, which must run as it does
//! alone. So `stat` only holds a file in memory, and a program looks for that among the
//! descriptors of its ancestors. The first line is `stat`'s request; each process adds a line.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use hwtally_report::{LoadError, Report, Saved, whole_file};
use serde::{Deserialize, Serialize};

use crate::sys::process;
use crate::{Builder, Error, Scope, SourceChoice};

const NAME: &std::ffi::CStr = c"hwtally-regions";
/// An ancestor may be a server with a great many.
const DESCRIPTORS_SEARCHED: usize = 1024;

/// What a [`Collector`] asks regions to count. The default leaves it all to the program.
///
/// ```
/// let mut request = hwtally::regions::Request::default();
/// request.events.push("page-faults,wall-time".into());
/// request.overrules_program = true;
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// Lists of events, as `stat -e` takes them.
    pub events: Vec<String>,
    /// Lists of metrics, as `stat -M` takes them.
    pub metrics: Vec<String>,
    /// Files of definitions, by absolute path.
    pub definitions: Vec<PathBuf>,
    /// Whether the events and metrics are counted even where the program has chosen its own.
    // The program may have been built with another release.
    #[serde(rename = "are_asked_for")]
    pub overrules_program: bool,
    /// The source, as `stat --source` takes it.
    pub source: Option<String>,
    /// The geometry of the models, as `stat --cache` takes it.
    pub cache: Option<String>,
    /// The mode of the events that name none.
    pub scope: Option<Scope>,
    /// The core type or the units, as `stat --cputype` takes them.
    pub pmu: Option<String>,
    /// Which [pass](crate::Builder::pass) this is, if the first runs in the engine and the others
    /// natively.
    pub pass: Option<usize>,
    /// Whether [benchmarks](crate::suite) are wanted, of which each outermost region is one.
    pub is_suite: bool,
    /// Whether their call stacks are kept, so that a runtime should name its functions.
    pub wants_stacks: bool,
}

impl Request {
    /// Its settings, but for the events and metrics.
    ///
    /// # Errors
    /// If its source, or else that of `HWTALLY_SOURCE`, is unknown.
    pub fn builder(&self) -> Result<Builder, Error> {
        let source =
            self.source.as_ref().map_or_else(SourceChoice::from_environment, |it| it.parse());
        Ok(self.builder_for(source?))
    }

    pub(super) fn builder_for(&self, source: SourceChoice) -> Builder {
        let builder = self.definitions.iter().fold(Builder::default(), Builder::definitions);
        let builder = self.cache.iter().fold(builder.source(source), Builder::cache);
        let builder = self.scope.into_iter().fold(builder, Builder::scope);
        let builder = self.pmu.iter().fold(builder, Builder::pmu);
        self.pass.into_iter().fold(builder, Builder::pass)
    }
}

/// Receives the regions of the programs that this process starts, and of their descendants, as
/// `hwtally stat` does. Their environment and descriptors stay as they are.
///
/// ```
/// use hwtally::regions::{Collector, Request};
///
/// # let program = "true";
/// if let Some(collector) = Collector::open(&Request::default()) {
///     std::process::Command::new(program).status()?;
///     for report in collector.close() {
///         report?.regions.iter().for_each(|region| println!("{}: {}", region.name, region.calls));
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Collector(File);

impl Collector {
    /// Begins to collect. `None` on other systems than Linux, or where files in memory are denied:
    /// programs then report for themselves.
    pub fn open(request: &Request) -> Option<Self> {
        let mut file = process::memory_file(NAME)?;
        let request = line(request);
        whole_file::check_file_size(request.len() as u64)
            .and_then(|()| file.write_all(&request))
            .ok()?;
        Some(Self(file))
    }

    /// The reports of the processes that have ended. Any that ends later prints its own.
    pub fn close(mut self) -> impl Iterator<Item = Result<Report, LoadError>> {
        process::seal(&self.0);
        // A file in memory always can.
        let _ = self.0.rewind();
        let lines = BufReader::new(self.0).lines().skip(1).map_while(Result::ok);
        lines.map(|text| Saved::new(Path::new("the regions of a process"), text)?.report())
    }
}

fn line(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string(value).expect("our keys are all strings") + "\n").into_bytes()
}

/// The way to the collector. It holds no descriptor, since programs close those that they do not know.
pub(crate) struct Sender(PathBuf);

/// The nearest collector among this process's ancestors.
pub(crate) fn find() -> Option<(Sender, Request)> {
    let sender = process::ancestors_of_this_user().find_map(|pid| {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        descriptors
            .take(DESCRIPTORS_SEARCHED)
            .map(|entry| Sender(entry.path()))
            .find(Sender::is_open)
    })?;
    let request = BufReader::new(File::open(&sender.0).ok()?).lines().next()?.ok()?;
    Some((sender, serde_json::from_str(&request).ok()?))
}

impl Sender {
    fn is_open(&self) -> bool {
        let name = format!("/memfd:{} (deleted)", NAME.to_string_lossy());
        fs::read_link(&self.0).is_ok_and(|target| target == Path::new(&name))
    }

    pub fn send(&self, report: &Report) -> io::Result<()> {
        if !self.is_open() {
            return Err(io::ErrorKind::NotFound.into());
        }
        // Linux appends the whole of one write in one piece.
        File::options().append(true).open(&self.0)?.write_all(&line(report))
    }
}
