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
    ///
    /// Before Linux 5.13 the kernel cannot leave children out, so its counts include them and are
    /// [approximate](crate::Caveat::Approximate).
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
