//! When a `partial` value is the whole count after all: while the work stays on the core types
//! that have its event. The C interface can give it only then.

use hwtally_report::Caveat;

use crate::counter::{Counter, Reading};
use crate::event::{Event, Kind};
use crate::layout::{Entry, Layout, Recipe};

/// The partial ones among the entry at `index` and its inputs.
fn partial_entries(layout: &Layout, index: usize) -> impl Iterator<Item = usize> {
    let inputs = match &layout.entries[index].recipe {
        Recipe::Formula(derived) => &derived.inputs[..],
        _ => &[],
    };
    let all = inputs.iter().copied().chain([index]);
    all.filter(|&entry| layout.entries[entry].blank.caveats.contains(&Caveat::Partial))
}

/// If the value at `index` is partial, the CPUs on which it counts all the work. There may be none.
pub fn cpus_of_partial(counter: &Counter, index: usize) -> Option<Vec<u32>> {
    let cpus = |entry: usize| match counter.events.get(entry) {
        Some(Event { kind: Kind::Perf(perf), .. }) if perf.partial => {
            perf.encodings.iter().filter_map(|own| own.core()?.cpus.clone()).flatten().collect()
        }
        _ => Vec::new(),
    };
    partial_entries(&counter.layout, index).map(cpus).reduce(|mut common, others| {
        common.retain(|cpu| others.contains(cpu));
        common
    })
}

/// Whether the value at `index` is partial, and its counters were off for some of the interval.
/// Allocates nothing.
#[inline]
pub fn is_short(reading: &Reading, index: usize) -> bool {
    partial_entries(&reading.layout, index)
        .any(|entry| !ran_throughout(&reading.layout.entries[entry], reading))
}

fn ran_throughout(entry: &Entry, reading: &Reading) -> bool {
    let growth = |word: usize| reading.end[word].saturating_sub(reading.start[word]);
    let slots = || entry.slots();
    // The counters of one site take turns.
    slots().all(|slot| {
        let turns = slots().filter(|other| other.site == slot.site);
        turns.map(|turn| growth(turn.times + 1)).sum::<u64>() >= growth(slot.times)
    })
}
