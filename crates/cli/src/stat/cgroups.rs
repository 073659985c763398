//! `--for-each-cgroup`: its names, or the cgroups that its regular expressions match.

use std::ffi::CString;
use std::fs;
use std::mem::MaybeUninit;
use std::path::Path;

use hwtally::machine::cgroup_root;

use crate::failure::Failure;

/// As in perf, all are patterns if one has such a character.
const SPECIAL: [char; 12] = ['{', '}', '[', ']', '(', ')', '|', '*', '+', '?', '^', '$'];

pub fn each(names: &[String]) -> Result<Vec<String>, Failure> {
    match cgroup_root().filter(|_| names.iter().any(|name| name.contains(SPECIAL))) {
        Some(root) => matching(&root, names),
        None => Ok(names.to_vec()),
    }
}

fn matching(root: &Path, patterns: &[String]) -> Result<Vec<String>, Failure> {
    let mut all = vec!["/".to_owned()];
    add_children(root, "", &mut all);
    all.sort();
    let mut found = vec![false; all.len()];
    for pattern in patterns {
        let own =
            matches(if pattern.is_empty() { "^/$" } else { pattern }, &all).ok_or_else(|| {
                let message = format!("`{pattern}` is no regular expression");
                Failure::usage(message, "write it as for grep, such as ^system.slice/.*")
            })?;
        found.iter_mut().zip(own).for_each(|(found, own)| *found |= own);
    }
    if !found.contains(&true) {
        let help = format!("write it as for grep, for the paths below {}", root.display());
        return Err(Failure::usage(format!("no cgroup matches `{}`", patterns.join(",")), help));
    }
    Ok(all.into_iter().zip(found).filter_map(|(path, found)| found.then_some(path)).collect())
}

fn add_children(root: &Path, parent: &str, all: &mut Vec<String>) {
    // A cgroup may go at any moment, and then has no children.
    for entry in fs::read_dir(root.join(parent)).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let path = format!("{parent}{}", entry.file_name().to_string_lossy());
            add_children(root, &format!("{path}/"), all);
            all.push(path);
        }
    }
}

/// For each of `texts`, whether a basic regular expression matches a part of it.
fn matches(pattern: &str, texts: &[String]) -> Option<Vec<bool>> {
    let (pattern, mut compiled) = (CString::new(pattern).ok()?, MaybeUninit::uninit());
    let regex = compiled.as_mut_ptr();
    // SAFETY: the texts have their final zeros, and `regex` is used only between being compiled and freed.
    unsafe {
        (libc::regcomp(regex, pattern.as_ptr(), libc::REG_NOSUB) == 0).then_some(())?;
        let is_match =
            |text: CString| libc::regexec(regex, text.as_ptr(), 0, std::ptr::null_mut(), 0) == 0;
        let found = texts.iter().map(|text| CString::new(&**text).is_ok_and(is_match)).collect();
        libc::regfree(regex);
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_any_part_of_a_path() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["a/x.service/deep", "a/y.scope", "ba"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let found = |text: &str| {
            let patterns: Vec<_> = text.split(',').map(String::from).collect();
            matching(root.path(), &patterns).map(|paths| paths.join(" ")).ok()
        };
        assert_eq!(found("^a/[^/]*$").unwrap(), "a/x.service a/y.scope");
        assert_eq!(found("a$,,deep").unwrap(), "/ a a/x.service/deep ba");
        assert_eq!([found("^z"), found("a[")], [None, None]);
    }
}
