//! The file in which a process saves its regions. It never replaces another process's.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf, is_separator};
use std::time::{Duration, SystemTime};

use hwtally_report::rank::{Rank, file_of_rank, tagged};
use hwtally_report::{Process, Report, whole_file};

use super::settings;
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

    pub fn save(&self, output: &Path, report: &Report) -> io::Result<()> {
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
