//! The names that mean the same on every machine: clocks and perf's generic events.

use std::borrow::Cow;

use super::{Clock, Modes};
use crate::sys::abi::*;
use crate::sys::usage::Field;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Generic {
    Clock(Clock),
    /// A `type` and `config` that the core PMU's driver maps to an event of its own.
    Hardware(u32, u32),
    Software(u32, Modes, Option<Field>),
}

const fn hardware(config: u32) -> Generic {
    Generic::Hardware(PERF_TYPE_HARDWARE, config)
}

#[rustfmt::skip]
const NAMES: &[(&[&str], Generic)] = {
    use {Field::*, Generic::Software, Modes::*};
    &[
        (&["wall-time", "duration_time"], Generic::Clock(Clock::Wall)),
        (&["user-time", "user_time"], Generic::Clock(Clock::User)),
        (&["system-time", "system_time"], Generic::Clock(Clock::System)),
        (&["tsc"], Generic::Clock(Clock::Timestamp)),
        (&["cycles", "cpu-cycles"], hardware(PERF_COUNT_HW_CPU_CYCLES)),
        (&["instructions"], hardware(PERF_COUNT_HW_INSTRUCTIONS)),
        (&["cache-references"], hardware(PERF_COUNT_HW_CACHE_REFERENCES)),
        (&["cache-misses"], hardware(PERF_COUNT_HW_CACHE_MISSES)),
        (&["branches", "branch-instructions"], hardware(PERF_COUNT_HW_BRANCH_INSTRUCTIONS)),
        (&["branch-misses"], hardware(PERF_COUNT_HW_BRANCH_MISSES)),
        (&["bus-cycles"], hardware(PERF_COUNT_HW_BUS_CYCLES)),
        (&["stalled-cycles-frontend", "idle-cycles-frontend"], hardware(PERF_COUNT_HW_STALLED_CYCLES_FRONTEND)),
        (&["stalled-cycles-backend", "idle-cycles-backend"], hardware(PERF_COUNT_HW_STALLED_CYCLES_BACKEND)),
        (&["ref-cycles"], hardware(PERF_COUNT_HW_REF_CPU_CYCLES)),
        (&["cpu-clock"], Software(PERF_COUNT_SW_CPU_CLOCK, Joined, Some(CpuTime))),
        (&["task-clock"], Software(PERF_COUNT_SW_TASK_CLOCK, Joined, Some(CpuTime))),
        (&["page-faults", "faults"], Software(PERF_COUNT_SW_PAGE_FAULTS, Separate, Some(Faults))),
        (&["minor-faults"], Software(PERF_COUNT_SW_PAGE_FAULTS_MIN, Separate, Some(MinorFaults))),
        (&["major-faults"], Software(PERF_COUNT_SW_PAGE_FAULTS_MAJ, Separate, Some(MajorFaults))),
        (&["context-switches", "cs"], Software(PERF_COUNT_SW_CONTEXT_SWITCHES, KernelOnly, Some(ContextSwitches))),
        (&["cpu-migrations", "migrations"], Software(PERF_COUNT_SW_CPU_MIGRATIONS, KernelOnly, None)),
        (&["cgroup-switches"], Software(PERF_COUNT_SW_CGROUP_SWITCHES, KernelOnly, None)),
        (&["alignment-faults"], Software(PERF_COUNT_SW_ALIGNMENT_FAULTS, Separate, None)),
        (&["emulation-faults"], Software(PERF_COUNT_SW_EMULATION_FAULTS, Separate, None)),
        (&["dummy"], Software(PERF_COUNT_SW_DUMMY, Separate, None)),
    ]
};

// A cache event is a cache, an operation and a result, each numbered by its place here.
const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC"],
    &["dTLB", "d-tlb", "data-tlb"],
    &["iTLB", "i-tlb", "instruction-tlb"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// Looks a name up, ignoring case.
pub(crate) fn find(name: &str) -> Option<Generic> {
    let name = &*from_libpfm4(name).map_or(Cow::Borrowed(name), Cow::Owned);
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    NAMES.iter().find(|(names, _)| is_named(names)).map(|row| row.1).or_else(|| cache_event(name))
}

/// perf's name for a generic event in libpfm4's spelling, such as `perf::PERF_COUNT_HW_CACHE_L1D:MISS`.
fn from_libpfm4(name: &str) -> Option<String> {
    let (_, name) = name.split_once("::").filter(|(pmu, _)| pmu.eq_ignore_ascii_case("perf"))?;
    let name = name.to_ascii_lowercase().replace(['_', ':'], "-");
    let constant = ["perf-count-hw-", "perf-count-sw-"].iter().find_map(|it| name.strip_prefix(it));
    Some(match constant.unwrap_or(&name) {
        "ref-cpu-cycles" => "ref-cycles".into(),
        "page-faults-min" => "minor-faults".into(),
        "page-faults-maj" => "major-faults".into(),
        other => {
            let cache = other.strip_prefix("cache-").map(|rest| rest.replacen("ll-", "llc-", 1));
            cache.and_then(|cache| usual_spelling(&cache)).unwrap_or(other.into())
        }
    })
}

fn cache_event(name: &str) -> Option<Generic> {
    let mut rest = name;
    let cache = take_word(&mut rest, &CACHES)?;
    let operation = take_word(&mut rest, &OPERATIONS).unwrap_or(0);
    let result = take_word(&mut rest, &RESULTS).unwrap_or(0);
    let config = cache | operation << 8 | result << 16;
    (rest.is_empty() && !name.ends_with('-'))
        .then_some(Generic::Hardware(PERF_TYPE_HW_CACHE, config))
}

/// The name that perf lists for a cache event, however it is spelled, or for libpfm4's `perf::NAME`.
pub(crate) fn usual_spelling(name: &str) -> Option<String> {
    if let Some(name) = from_libpfm4(name) {
        return Some(usual_spelling(&name).unwrap_or(name));
    }
    let Generic::Hardware(_, config) = cache_event(name)? else { return None };
    let [cache, operation, misses, _] = config.to_le_bytes().map(usize::from);
    let (cache, operation) = (CACHES[cache][0], OPERATIONS[operation]);
    Some(match misses {
        0 => format!("{cache}-{}", operation[1]),
        _ => format!("{cache}-{}-misses", operation[0]),
    })
}

/// The usual spelling of `name`, if it is a generic event of a core's PMU.
pub(crate) fn of_hardware(name: &str) -> Option<String> {
    match find(name)? {
        Generic::Hardware(PERF_TYPE_HW_CACHE, _) => usual_spelling(name),
        Generic::Hardware(..) => Some(name.into()),
        _ => None,
    }
}

/// Takes one of `words` and its hyphen off the front of `text`, and tells which it was.
fn take_word(text: &mut &str, words: &[&[&str]]) -> Option<u32> {
    let after = |word: &&str| {
        let (head, tail) = text.split_at_checked(word.len())?;
        let tail = if tail.is_empty() { tail } else { tail.strip_prefix('-')? };
        head.eq_ignore_ascii_case(word).then_some(tail)
    };
    let (number, tail) =
        (0..).zip(words).find_map(|(n, all)| Some((n, all.iter().find_map(after)?)))?;
    *text = tail;
    Some(number)
}

/// Every name in its usual spellings.
pub fn all() -> impl Iterator<Item = String> {
    let cache_events = CACHES.iter().flat_map(|cache| {
        OPERATIONS.iter().flat_map(|op| {
            [format!("{}-{}", cache[0], op[1]), format!("{}-{}-misses", cache[0], op[0])]
        })
    });
    NAMES.iter().flat_map(|row| row.0).map(|&name| name.to_owned()).chain(cache_events)
}

/// The names of the kernel's generic events, each with whether it counts that one in software.
pub fn of_the_kernel() -> impl Iterator<Item = (String, bool)> {
    all().filter_map(|name| match find(&name)? {
        Generic::Clock(_) => None,
        generic => Some((name, matches!(generic, Generic::Software(..)))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_events_encode_as_the_man_page_says() {
        let cases = [
            ("L1-dcache-loads", 0x0),
            ("L1-dcache-load-misses", 0x1_0000),
            ("l1-icache-misses", 0x1_0001),
            ("LLC-stores", 0x102),
            ("dTLB-prefetch-misses", 0x1_0203),
            ("branch-load-misses", 0x1_0005),
        ];
        for (name, config) in cases {
            assert_eq!(find(name), Some(Generic::Hardware(3, config)), "{name}");
        }
        assert_eq!(find("branch-misses"), Some(Generic::Hardware(0, 5)));
        assert_eq!(find("LLC-loadsx"), None);
    }

    #[test]
    fn libpfm4s_spellings_are_the_same_events() {
        let cases = [
            ("perf::PERF_COUNT_HW_CACHE_L1D:ACCESS", "L1-dcache-loads"),
            ("perf::PERF_COUNT_HW_CACHE_LL:WRITE:MISS", "LLC-store-misses"),
            ("perf::PERF_COUNT_HW_CACHE_MISSES", "cache-misses"),
            ("perf::PERF_COUNT_HW_REF_CPU_CYCLES", "ref-cycles"),
            ("perf::PERF_COUNT_SW_PAGE_FAULTS_MAJ", "major-faults"),
            ("perf::TASK-CLOCK", "task-clock"),
        ];
        for (theirs, ours) in cases {
            assert_eq!(find(theirs), Some(find(ours).unwrap()), "{theirs}");
        }
        assert_eq!(find("perf::PERF_COUNT_HW_CACHE_L9:MISS"), None);
    }

    #[test]
    fn every_suggested_name_resolves() {
        assert_eq!(all().find(|name| find(name).is_none()), None);
    }
}
