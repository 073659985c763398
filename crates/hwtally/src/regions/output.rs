//! Where the regions go when the program ends.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf, is_separator};
use std::time::{Duration, SystemTime};

use hwtally_engine::thread::pause;
use hwtally_report::rank::{Rank, file_of_rank, tagged};
use hwtally_report::text::{in_words, printable};
use hwtally_report::{Process, Report, whole_file};

use super::snapshot::Text;
use super::{registry, settings, this_thread};
use crate::sys::{fork, process};

/// What is known of `HWTALLY_OUTPUT` when a process begins its first region.
pub(super) struct Destination {
    /// When the file there was written. One that has changed by the end is a sibling's.
    written: Option<SystemTime>,
}

impl Destination {
    pub fn find() -> Self {
        Self { written: settings::get().output.as_deref().and_then(written) }
    }

    fn save(&self, output: &Path, report: &Report) -> io::Result<()> {
        let json = report.to_json();
        let is_folder = output.is_dir() || output.to_string_lossy().ends_with(is_separator);
        if !is_folder && whole_file::is_stream(output) {
            return whole_file::write(output, json.as_bytes());
        }
        let file = if is_folder { output.join("regions.json") } else { output.to_owned() };
        let folder = file.parent().unwrap_or(output);
        fs::create_dir_all(folder)?;
        let _turn = take_turn(folder);

        let me = Process::this();
        let is_one_of_many = is_folder
            || Rank::this().is_some_and(|rank| rank.has_peers)
            || fork::generation() > 0
            || process::is_forked()
            || written(&file).is_some_and(|time| Some(time) != self.written);
        if is_one_of_many {
            return whole_file::write(&own_name(&file, &me), json.as_bytes());
        }
        keep_another_programs(&file, report)?;
        whole_file::write(&file, json.as_bytes())
    }
}

/// Copies aside what another program saved in `file`, since `make test` and its like run several
/// in turn.
fn keep_another_programs(file: &Path, ours: &Report) -> io::Result<()> {
    #[derive(serde::Deserialize)]
    struct Origin {
        command: Vec<String>,
        processes: [Process; 1],
    }
    let saved = fs::read(file).unwrap_or_default();
    match serde_json::from_slice(&saved) {
        Ok(Origin { command, processes: [maker] }) if command.first() != ours.command.first() => {
            whole_file::write(&own_name(file, &maker), &saved)
        }
        _ => Ok(()),
    }
}

fn written(file: &Path) -> Option<SystemTime> {
    fs::metadata(file).ok()?.modified().ok()
}

/// Keeps other processes from choosing a name meanwhile. Never waits long: the lock may be
/// somebody else's, or not exist on this file system.
fn take_turn(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    for _ in 0..1000 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            _ => break,
        }
    }
    Some(folder)
}

/// `file` with the process's identity before its extension, and not yet taken.
fn own_name(file: &Path, Process { host, pid, rank }: &Process) -> PathBuf {
    let file = file.with_extension(file.extension().unwrap_or("json".as_ref()));
    let file = rank.map_or(file.clone(), |rank| file_of_rank(&file, rank));
    let host = host.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = |again: String| tagged(&file, &format!("{host}.{pid}{again}"));
    let names = (1..).map(|n: u64| name(if n == 1 { String::new() } else { format!("-{n}") }));
    names.into_iter().find(|name| !name.exists()).expect("the names never run out")
}

pub(super) extern "C" fn at_exit() {
    let _paused = pause();
    // A fault of ours must not change how the program ends.
    let _ = catch_unwind(|| {
        this_thread::finish();
        this_thread::undisturbed(deliver);
    });
}

fn deliver() {
    let (settings, registry) = (settings::get(), registry::current());
    let report = registry.report(true);
    let Some(destination) = registry.destination.get() else { return };
    let is_new = !report.regions.is_empty() || fork::generation() == 0;
    if !is_new {
        return;
    }
    let mut is_safe = settings.stat.as_ref().is_some_and(|stat| stat.send(&report).is_ok());
    let mut text = String::new();
    if let Some(output) = &settings.output {
        let saved = destination.save(output, &report);
        is_safe = saved.is_ok();
        if let Err(why) = saved {
            let what = format!("cannot write to `{}`: {}", output.display(), in_words(&why));
            text = format!(
                "hwtally: {}\n  help: set HWTALLY_OUTPUT to a file or folder that you may write to; \
                 the regions follow here\n",
                printable(&what)
            );
        }
    }
    if !is_safe {
        // In one write, so that the tables of processes do not mix. There is no other place left.
        let _ = io::stderr().write_all(format!("{text}\n{}\n", Text(&report)).as_bytes());
    }
}
