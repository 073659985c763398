//! Finds the logs of a JIT that has its own view of files and process IDs, as in a container.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// What tells one folder from another.
type Identity = (u64, u64);

fn identity(folder: &Path) -> Option<Identity> {
    fs::metadata(folder).ok().filter(fs::Metadata::is_dir).map(|it| (it.dev(), it.ino()))
}

/// The ID by which a process knows itself.
pub fn own_id(pid: u32) -> u32 {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(pid)
}

/// Our path for what process `pid` calls `path`. It may hold only while that process lives.
pub fn seen_by(pid: u32, path: &Path) -> PathBuf {
    let theirs =
        Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
    let [ours, other] = [path, &theirs].map(|file| identity(file.parent()?));
    if other.is_none() || other == ours { path.into() } else { theirs }
}

/// Has a path from [`seen_by`] outlast its process and its container, by holding the folder open.
pub fn lasting(path: &Path) -> PathBuf {
    static FOLDERS: Mutex<BTreeMap<Identity, File>> = Mutex::new(BTreeMap::new());
    let held = || {
        let folder = path.parent().filter(|folder| folder.starts_with("/proc"))?;
        let (identity, opened) = (identity(folder)?, File::open(folder).ok()?);
        let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
        let descriptor = folders.entry(identity).or_insert(opened).as_raw_fd();
        Some(Path::new(&format!("/proc/self/fd/{descriptor}")).join(path.file_name()?))
    };
    held().unwrap_or_else(|| path.into())
}
