//! Whether the cores' PMU counts at all.
//!
//! That an event opens proves nothing: a hypervisor may offer counters and then filter out some
//! events, or all.

use super::group::HEADER;
use super::member::Member;
use super::members;
use crate::event;
use crate::sys::{Subject, abi};
use crate::{Target, workload};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    /// Instructions are counted, as far as this thread can see.
    Sound,
    /// There is no PMU, or the kernel refuses to count instructions with it.
    Refused,
    /// Cycles are counted, and instructions stay at 0.
    Filtered,
    /// Both stay at 0.
    Dead,
}

impl Health {
    pub fn examine() -> Self {
        match counts("instructions:u") {
            None => Self::Refused,
            Some(true) => Self::Sound,
            Some(false) if counts("cycles:u") == Some(true) => Self::Filtered,
            Some(false) => Self::Dead,
        }
    }
}

/// Whether `event`, which any work causes, is counted. `None` if it cannot be opened.
fn counts(event: &str) -> Option<bool> {
    let events = event::resolve([event]).ok()?;
    let mut members = members(&events, 0..1, &Target::ThisThread);
    members.retain(|member| member.failure.is_none());
    members.iter_mut().filter_map(is_stuck).reduce(|a, b| a || b).map(|is_stuck| !is_stuck)
}

/// Whether it stays at 0 while it runs. One that gets no turn, as on another core type, has shown
/// no fault. `None` if it cannot be opened.
fn is_stuck(member: &mut Member) -> Option<bool> {
    let template = abi::perf_event_attr::default();
    let counter = member.open(template, Subject::Thread(0), None, None).ok()?;
    let evidence = member.encoding.evidence();
    if evidence.exists() {
        return Some(false);
    }
    let read = || {
        let mut words = [0; HEADER + 1];
        let [.., running, value] = counter.read(&mut words).map_or([0; _], |_| words);
        (running, value)
    };
    counter.set_enabled(true).ok()?;
    let (ran_before, value_before) = read();
    workload::spin(1000);
    let (ran, value) = read();
    if value != value_before {
        evidence.note();
    }
    Some(value == value_before && ran > ran_before)
}
