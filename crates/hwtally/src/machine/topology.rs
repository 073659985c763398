//! The CPUs, their caches and the tree of cgroups, as sysfs and `/proc` describe them.

use std::path::PathBuf;

use crate::sys;

/// One of a CPU's caches. What the system does not tell is 0.
///
/// ```
/// for cache in hwtally::Machine::new().caches() {
///     println!("level {}, {:?}: {} bytes", cache.level, cache.kind, cache.size);
/// }
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cache {
    /// 1 is the nearest to the core.
    pub level: u32,
    /// What it holds.
    pub kind: CacheKind,
    /// In bytes.
    pub size: u64,
    /// Its associativity.
    pub ways: u64,
    /// The bytes in a line.
    pub line: u64,
}

/// What a [`Cache`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheKind {
    /// Data only.
    Data,
    /// Instructions only.
    Instruction,
    /// Both.
    Unified,
}

impl Cache {
    pub(super) fn find_all() -> Vec<Self> {
        (0..).map_while(Self::find).collect()
    }

    fn find(index: u32) -> Option<Self> {
        let read = |name| {
            sys::read_text(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok()
        };
        let number = |name| read(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        let kilobytes = |text: String| text.strip_suffix('K')?.parse::<u32>().ok();
        Some(Self {
            level: read("level")?.parse().ok()?,
            kind: match read("type").as_deref() {
                Some("Data") => CacheKind::Data,
                Some("Instruction") => CacheKind::Instruction,
                _ => CacheKind::Unified,
            },
            size: read("size").and_then(kilobytes).map_or(0, |size| u64::from(size) << 10),
            ways: number("ways_of_associativity"),
            line: number("coherency_line_size"),
        })
    }
}

pub(crate) const ONLINE: &str = "/sys/devices/system/cpu/online";

pub(crate) fn online_cpus() -> Option<Vec<u32>> {
    parse_cpu_list(&sys::read_text(ONLINE).ok()?).filter(|online| !online.is_empty())
}

/// The hierarchy that perf events follow: the first version's if it is mounted for them.
pub fn cgroup_root() -> Option<PathBuf> {
    let mounts = sys::read_text("/proc/mounts").ok()?;
    let find = |is_it: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, folder, kind, options, ..] if is_it(kind, options) => Some(folder.into()),
            _ => None,
        })
    };
    find(|kind, options| {
        kind == "cgroup" && options.split(',').any(|option| option == "perf_event")
    })
    .or_else(|| find(|kind, _| kind == "cgroup2"))
}

/// Reads a list such as `0,2-5`, as users and sysfs write it. An empty text is an empty list.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.trim().split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        // Sixteen bits hold any CPU that Linux allows, and keep a typo from filling memory.
        let (first, last) = (first.trim().parse::<u16>().ok()?, last.trim().parse::<u16>().ok()?);
        if first > last {
            return None;
        }
        cpus.extend(u32::from(first)..=u32::from(last));
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_parse_or_are_refused() {
        assert_eq!(parse_cpu_list("0,2-4\n"), Some(vec![0, 2, 3, 4]));
        assert_eq!(parse_cpu_list(""), Some(vec![]));
        for bad in ["3-1", "a", "1,,2", "0-4000000000", "-1"] {
            assert_eq!(parse_cpu_list(bad), None, "{bad}");
        }
    }
}
