//! How regions reach the `hwtally stat` that runs their program.
//!
//! A variable or a descriptor handed down would show in the command, which must run as it does
//! alone. So `stat` only holds a file in memory, and a program looks for that among the
//! descriptors of its ancestors. The first line is `stat`'s request; each process adds a line.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use hwtally_report::{Report, Saved};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::sys::process;

const NAME: &std::ffi::CStr = c"hwtally-regions";
/// An ancestor may be a server with a great many.
const DESCRIPTORS_SEARCHED: usize = 1024;

/// What `stat` would have regions count.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Lists as `-e` takes them.
    pub events: Vec<String>,
    /// Lists as `-M` takes them.
    pub metrics: Vec<String>,
    /// Files of definitions, by absolute path.
    pub definitions: Vec<PathBuf>,
    /// Whether the user named them, so that they overrule the program's.
    pub are_asked_for: bool,
    /// What `--source` said.
    pub source: Option<String>,
    /// What `--cache` said.
    pub cache: Option<String>,
}

/// The end that `stat` holds.
pub struct Inbox(File);

impl Inbox {
    /// `None` where the system has no such files. Programs then report for themselves.
    pub fn open(request: &Request) -> Option<Self> {
        let mut file = process::memory_file(NAME)?;
        let request = line(request);
        hwtally_report::whole_file::check_file_size(request.len() as u64)
            .and_then(|()| file.write_all(&request))
            .ok()?;
        Some(Self(file))
    }

    /// The reports of the processes that have ended. Any that ends later prints its own.
    pub fn close(mut self) -> impl Iterator<Item = Result<Report, Error>> {
        process::seal(&self.0);
        // A file in memory always can.
        let _ = self.0.rewind();
        let lines = BufReader::new(self.0).lines().skip(1).map_while(Result::ok);
        lines
            .map(|text| Saved::new(Path::new("the regions of a process"), text)?.report())
            .map(|report| Ok(report?))
    }
}

fn line(value: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string(value).expect("our keys are all strings") + "\n").into_bytes()
}

/// The way to the inbox. It holds no descriptor, since programs close those that they do not know.
pub(super) struct Sender(PathBuf);

/// The inbox of the nearest `stat` among this process's ancestors.
pub(super) fn find() -> Option<(Sender, Request)> {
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
