//! What a counter watches.

use std::path::PathBuf;

/// What a [`Counter`](crate::Counter) watches.
///
/// ```
/// use hwtally::{Counter, Target};
/// use std::process::Command;
///
/// let mut counter = Counter::builder().target(Target::Children).build(["page-faults"])?;
/// let (status, tally) = counter.measure(|| Command::new("true").status())?;
/// println!("{tally}");
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The thread that builds the counter, and no other.
    #[default]
    ThisThread,
    /// Every thread of this process, those it has now and those it starts later, but no child
    /// process.
    ThisProcess,
    /// The programs that the calling thread starts once the counter is built: each from its
    /// first instruction, with its threads and descendants. The caller's own work is left out.
    ///
    /// `user-time` and `system-time` come from `getrusage`. They are known only at the end of
    /// an interval, and cover the children that any thread of this process waited for in it.
    ///
    /// Linux stops counting a task that gains privileges, as `sudo` does. The counter watches for
    /// that, on a thread of its own, and values that would be short are missing or come from
    /// `getrusage`.
    Children,
    /// Running processes, with all their threads and whatever these start later.
    Processes(Vec<u32>),
    /// Running threads, by their kernel ids, with whatever they start later.
    Threads(Vec<u32>),
    /// Everything on every CPU, or on those given to [`Builder::cpus`](crate::Builder::cpus).
    System,
    /// The tasks of a cgroup and of those below it. The path is that of its folder, or is
    /// relative to the root of the hierarchy.
    Cgroup(PathBuf),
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
