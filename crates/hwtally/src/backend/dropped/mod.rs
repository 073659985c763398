//! Tasks whose counters Linux has dropped.
//!
//! Linux takes all counters from a task whose exec changes its rights, or whose program it may not
//! read. The totals go on without that task and its descendants, and no error tells of it.

#[cfg(target_os = "linux")]
mod watch;
#[cfg(not(target_os = "linux"))]
#[path = "no_watch.rs"]
mod watch;

use std::collections::BTreeSet;

use super::clock::Clocks;
use crate::event::{Event, Kind};
use crate::layout::dropped::{Dropped, WORDS, explain};
use crate::layout::{Entry, Layout, Site};
use crate::settings::Settings;
use crate::target::Target;
pub(crate) use watch::Watch;

/// Watches the target, if its counters are inherited across an exec. The entries must be complete.
pub(super) fn open(
    events: &[Event],
    settings: &Settings,
    clocks: &mut Clocks,
    layout: &mut Layout,
) -> Option<Watch> {
    let is_children = settings.target == Target::Children;
    let is_inherited =
        is_children || matches!(settings.target, Target::Processes(_) | Target::Threads(_));
    if !is_inherited || !crate::sys::has_task_log() {
        return None;
    }
    let mut threads = BTreeSet::new();
    for slot in layout.entries.iter().flat_map(Entry::slots) {
        let Site::Thread(tid) = slot.site else { return None };
        threads.insert(tid);
    }
    threads.first()?;
    let threads = Vec::from_iter(threads.into_iter().filter(|_| !is_children));
    let stand_in = |(index, event): (usize, &Event)| {
        let Kind::Perf(perf) = &event.kind else { return None };
        let none = Entry::missing(layout.entries[index].blank.clone(), explain(""));
        Some(clocks.stand_in(none, event, perf.stand_in?, layout))
    };
    let stand_ins = events.iter().enumerate().map(stand_in).collect();
    let at = layout.reserve(WORDS);
    layout.dropped = Some(Dropped { at, stand_ins });
    // No value may take the short way past the watch.
    layout.fast_paths.clear();
    Some(Watch::start((!settings.is_unwatched).then_some(&threads), at))
}
