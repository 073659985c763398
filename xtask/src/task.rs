//! What all tasks share.

use std::path::{Path, PathBuf};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The folder of the workspace.
pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The folder of `hwtally-pmu`.
pub fn pmu_crate() -> PathBuf {
    workspace().join("crates/pmu")
}
