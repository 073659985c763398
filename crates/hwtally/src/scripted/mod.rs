//! Tests of the whole library against the scripted kernel.

mod arm;
mod errata;
mod filters;
mod hybrid;
mod metrics;
mod modifiers;
mod names;
mod native;
mod old_kernels;
mod partial;
mod phases;
mod presets;
mod qualifiers;
mod refusals;
mod registers;
mod sampling;
mod scheduling;
mod top_down;
mod vendor;

use crate::sys::script::{Kernel, kernel};
use crate::{Cause, Counter, Tally, Value};

const X86_FIELDS: [(&str, &str); 4] = [
    ("format/event", "config:0-7,32-35"),
    ("format/umask", "config:8-15"),
    ("format/inv", "config:23"),
    ("format/offcore_rsp", "config1:0-63"),
];

fn x86(kernel: &mut Kernel) {
    kernel.pmu("cpu", 4, &X86_FIELDS);
    kernel.extra_registers = vec![0x1b7, 0x1bb];
}

/// Two performance cores and two efficient ones.
fn hybrid(kernel: &mut Kernel) {
    kernel.user_access = true;
    kernel.pmu("cpu_core", 4, &X86_FIELDS);
    kernel.pmu("cpu_core", 4, &[("cpus", "0-1"), ("events/mem-stores", "event=0xcd,umask=2")]);
    kernel.pmu("cpu_atom", 10, &X86_FIELDS);
    kernel.pmu("cpu_atom", 10, &[("cpus", "2-3")]);
}

/// An interval at whose end the open counters have these values, times enabled and times running.
fn interval(counter: &mut Counter, states: &[[u64; 3]]) -> Tally {
    counter.measure(|| kernel(|kernel| kernel.set(states))).unwrap().1
}

/// An interval in which the thread works for so many nanoseconds on each of these PMUs' cores.
fn after_work(counter: &mut Counter, stays: &[(u32, u64)]) -> Tally {
    let work = || kernel(|kernel| stays.iter().for_each(|&(pmu, time)| kernel.work(pmu, time)));
    counter.measure(work).unwrap().1
}

#[track_caller]
fn assert_missing(value: &Value, cause: Cause, words: &str) {
    let reason = value.reason().unwrap_or_else(|| panic!("not missing: {value:?}"));
    assert_eq!((value.count(), reason.cause()), (None, cause), "{reason}");
    assert!(reason.to_string().contains(words), "{reason}");
}
