//! The guest's processor, its driver, and `stat`.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::Command;

use hwtally_pmu::{Cpu, Event};
use serde_json::Value;

pub fn hwtally(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    command.args(words.split_whitespace());
    command
}

pub fn cpu() -> Cpu {
    hwtally::Machine::new().cores().unwrap()[0].cpu
}

pub fn is_pentium_4() -> bool {
    cpu().family() == hwtally_pmu::Family::NetBurst
}

/// Every event of the catalogue that has a perf encoding.
pub fn encodable() -> Vec<Event> {
    let cpu = cpu();
    let events = cpu.events().map(|entry| cpu.encode(entry.name()).unwrap());
    events.filter(|event| event.perf().is_some()).collect()
}

/// Those that `stat` does not know to give a false count.
pub fn countable() -> Vec<Event> {
    encodable().into_iter().filter(|event| event.obstacle().is_none()).collect()
}

/// From 2 to `most` of `events`. An event that few counters take is as likely as one of the many.
pub fn random_list(random: &mut fastrand::Rng, events: &[Event], most: usize) -> Vec<Event> {
    let pick = |random: &mut fastrand::Rng| {
        let few: Vec<_> = (0..8).map(|_| &events[random.usize(..events.len())]).collect();
        let fussiest = few.iter().min_by_key(|event| event.counters().iter().count()).unwrap();
        Event::clone(if random.bool() { fussiest } else { few[0] })
    };
    (0..random.usize(2..=most)).map(|_| pick(random)).collect()
}

pub fn names(events: &[Event]) -> String {
    events.iter().map(Event::text).collect::<Vec<_>>().join(",")
}

/// Opens these events as one group, which is off, with none of the library's help.
pub fn open_group(events: &[Event]) -> Option<Vec<OwnedFd>> {
    let mut group: Vec<OwnedFd> = Vec::new();
    for event in events {
        let (perf, leader) = (event.perf().unwrap(), group.first().map_or(-1, AsRawFd::as_raw_fd));
        // The first version of perf_event_attr, with `disabled` in its sixth word.
        let (head, disabled) = (u64::from(perf.kind) | 64 << 32, group.is_empty().into());
        let attr = [head, perf.config, 0, 0, 0, disabled, 0, perf.config1];
        // SAFETY: `attr` is as long as it says, and the descriptor is ours.
        group.push(unsafe {
            let descriptor = libc::syscall(libc::SYS_perf_event_open, &attr, 0, -1, leader, 0);
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor as i32))?
        });
    }
    Some(group)
}

/// Does `work` while each reading advances the guest's counters by `step`.
pub fn with_step<T>(step: u64, work: impl FnOnce() -> T) -> T {
    with_setting("/sys/module/rdpmc/parameters/step", &step.to_string(), work)
}

pub fn with_setting<T>(path: &str, value: &str, work: impl FnOnce() -> T) -> T {
    let before = fs::read(path).unwrap();
    fs::write(path, value).unwrap();
    let result = work();
    fs::write(path, before).unwrap();
    result
}

/// The values of `stat FLAGS` for a shell that counts to `turns`.
pub fn stat(flags: &str, turns: usize) -> Vec<Value> {
    let script = format!("i=0; while [ $i -lt {turns} ]; do i=$((i + 1)); done");
    let output =
        hwtally(&format!("stat --format json {flags} sh -c")).arg(script).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stderr)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    report["events"].as_array().unwrap().clone()
}
