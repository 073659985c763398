//! Files for the parsers that take a path.

use std::path::PathBuf;
use std::{env, fs, process};

/// Writes `content` under this process's own folder, and gives the file's path.
pub fn file(name: &str, content: &[u8]) -> PathBuf {
    let path = env::temp_dir().join(format!("hwtally-fuzz-{}", process::id())).join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}
