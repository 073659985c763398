//! Checks that modules are layered: none imports another that imports it back.
//!
//! The modules compared are the children of one parent, a crate's root unless a folder is given.
//! Code in the parent's own file is one more layer, and its re-exports stand for what they name.

mod graph;
mod names;
mod source;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::task::{Result, workspace};
use graph::Graph;
use source::Crate;

/// Fails with the circles among the modules in each of `folders`, or with none given, among the
/// top-level modules of each crate.
pub fn check(folders: &[&str]) -> Result {
    let mut circles = String::new();
    if folders.is_empty() {
        for root in crate_roots()? {
            circles += &Graph::of(&Crate::read(&root)?, &[]).circles();
        }
    }
    for folder in folders {
        circles += &circles_in(Path::new(folder))?;
    }
    if circles.is_empty() {
        return Ok(());
    }
    let circles = circles.replace(&format!("{}/", workspace().canonicalize()?.display()), "");
    Err(format!("{circles}help: move what both need to a module below them, or pass it in").into())
}

/// The root file of each library and program in the workspace.
fn crate_roots() -> Result<Vec<PathBuf>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(workspace());
    let output = cargo.output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let targets = packages.filter_map(|package| package["targets"].as_array()).flatten();
    let is_product = |target: &&serde_json::Value| {
        !matches!(target["kind"][0].as_str(), Some("test" | "bench" | "example" | "custom-build"))
    };
    Ok(targets.filter(is_product).filter_map(|it| Some(it["src_path"].as_str()?.into())).collect())
}

/// `folder` is a crate's, its `src`, or a module's.
fn circles_in(folder: &Path) -> Result<String> {
    let no_module = || format!("`{}` is not the folder of a crate or a module", folder.display());
    let mut folder = folder.canonicalize().map_err(|error| format!("{}: {error}", no_module()))?;
    if folder.join("Cargo.toml").is_file() {
        folder.push("src");
    }
    let mut roots =
        folder.ancestors().flat_map(|above| ["lib.rs", "main.rs"].map(|it| above.join(it)));
    let krate = Crate::read(&roots.find(|root| root.is_file()).ok_or_else(no_module)?)?;
    let parent = krate.modules.iter().find(|(_, module)| module.folder == folder);
    Ok(Graph::of(&krate, parent.ok_or_else(no_module)?.0).circles())
}
