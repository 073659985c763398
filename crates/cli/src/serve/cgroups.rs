//! Finds the cgroups that a pattern names.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

/// A path below the root. In one level `*` is any text and `?` any character; `**` is any number
/// of levels.
pub struct Pattern(Vec<Level>);

enum Level {
    Named(String),
    Matching(WildMatch),
    Any,
}

/// Paths below the root, each with its inode: a cgroup that is made again has another.
pub type Found = BTreeMap<PathBuf, u64>;

impl Pattern {
    /// `None` if it leaves the root.
    pub fn new(root: &Path, text: &str) -> Option<Self> {
        let below = Path::new(text).strip_prefix(root).map_or(Some(text), Path::to_str)?;
        let level = |name| match name {
            ".." => None,
            "**" => Some(Level::Any),
            _ if name.contains(['*', '?']) => Some(Level::Matching(WildMatch::new(name))),
            _ => Some(Level::Named(name.to_owned())),
        };
        let names = below.split('/').filter(|name| !matches!(*name, "" | "."));
        names.map(level).collect::<Option<_>>().map(Self)
    }

    pub fn find(&self, root: &Path, found: &mut Found) {
        if let Some(inode) = inode(root) {
            walk(root, PathBuf::new(), inode, &self.0, found);
        }
    }
}

fn inode(folder: &Path) -> Option<u64> {
    fs::metadata(folder).ok().filter(fs::Metadata::is_dir).map(|metadata| metadata.ino())
}

fn walk(root: &Path, path: PathBuf, own_inode: u64, levels: &[Level], found: &mut Found) {
    let [level, rest @ ..] = levels else {
        found.insert(path, own_inode);
        return;
    };
    // A cgroup may go at any moment, and then has no children.
    let children = || {
        let entries = fs::read_dir(root.join(&path)).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
    };
    let mut enter = |child: fs::DirEntry, levels| {
        walk(root, path.join(child.file_name()), child.ino(), levels, found);
    };
    match level {
        Level::Named(name) => {
            if let Some(inode) = inode(&root.join(&path).join(name)) {
                walk(root, path.join(name), inode, rest, found);
            }
        }
        Level::Matching(pattern) => children()
            .filter(|child| pattern.matches(&child.file_name().to_string_lossy()))
            .for_each(|child| enter(child, rest)),
        Level::Any => {
            children().for_each(|child| enter(child, levels));
            walk(root, path, own_inode, rest, found);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_folders_level_by_level() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for folder in ["a/x.service/deep", "a/y.scope", "b/z.service"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::write(root.join("a/file.service"), "").unwrap();
        for (pattern, expected) in [
            ("/", ""),
            ("a/*", "a/x.service a/y.scope"),
            ("/?/*.service/", "a/x.service b/z.service"),
            ("**/deep", "a/x.service/deep"),
            ("a/**", "a a/x.service a/x.service/deep a/y.scope"),
            (root.join("b").to_str().unwrap(), "b"),
        ] {
            let mut found = Found::new();
            Pattern::new(root, pattern).unwrap().find(root, &mut found);
            let paths: Vec<_> = found.keys().map(|path| path.to_str().unwrap()).collect();
            assert_eq!(paths, expected.split(' ').collect::<Vec<_>>(), "{pattern}");
        }
        assert!(Pattern::new(root, "a/../..").is_none());
    }
}
