//! `hwtally stat` on the driver.

use std::fs;

use serde_json::Value;

use crate::identity::cpu;
use crate::trace::Trace;
use crate::{hwtally, registers};

const STEP: &str = "/sys/module/rdpmc/parameters/step";

#[track_caller]
fn exact(event: &Value, source: &str) -> u64 {
    assert_eq!([&event["status"], &event["source"]], ["exact", source], "{event}");
    event["value"].as_u64().unwrap()
}

pub fn counts() {
    let step: u64 = fs::read_to_string(STEP).unwrap().trim().parse().unwrap();
    let report = hwtally("stat --format json -e instructions,cycles,page-faults,task-clock true");
    let [instructions, cycles, faults, clock] = &report["events"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    for count in [instructions, cycles].map(|event| exact(event, "hardware")) {
        assert!(count > 0 && count.is_multiple_of(step) && count < 1000 * step, "{report}");
    }
    assert!((1..1000).contains(&exact(faults, "kernel")), "{report}");
    assert!((1..report["elapsed"].as_u64().unwrap()).contains(&exact(clock, "kernel")), "{report}");

    let cpu = cpu();
    let encoded = cpu.events().filter_map(|entry| cpu.encode(&format!("{}:u", entry.name())).ok());
    let event = { encoded }.find(|event| event.perf().is_some() && event.warning().is_none());
    let event = event.unwrap();
    let mut trace = Trace::start();
    exact(
        &hwtally(&format!("stat --format json -e {} true", event.text()))["events"][0],
        "hardware",
    );
    let writes = trace.take();
    let was_running =
        (0..writes.len()).any(|end| registers::compare(&event, &writes[..end]).is_ok());
    assert!(was_running, "{}: {writes:x?}", event.text());
}

/// Each sleep ends in a read of the register, which is 32 bits wide on a Pentium III.
pub fn large_counts() {
    const LARGE: u64 = (1 << 29) + 1;
    let usual = fs::read_to_string(STEP).unwrap();
    fs::write("/tmp/sleeps", "for i in $(seq 12); do usleep 100; done").unwrap();
    fs::write(STEP, LARGE.to_string()).unwrap();
    let report = hwtally("stat --format json -e instructions sh /tmp/sleeps");
    fs::write(STEP, usual).unwrap();
    let count = exact(&report["events"][0], "hardware");
    assert!(count > 1 << 32 && count.is_multiple_of(LARGE), "{report}");
}
