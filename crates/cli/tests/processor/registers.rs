//! The registers that Linux writes, against those of `encode`. Addresses and bits are from
//! Intel's Software Developer's Manual, volumes 3B and 4.

use std::collections::BTreeMap;
use std::time::Duration;

use hwtally::{Counter, SourceChoice};
use hwtally_pmu::{Event, Family};

use crate::identity::cpu;
use crate::trace::{Trace, Write};

const EVTSEL: u32 = 0x186;
const FIXED_CTR_CTRL: u32 = 0x38d;
const CCCR: u32 = 0x360;
const FIRST_FIXED: u8 = 32;
const ENABLE: u64 = 1 << 22;

/// Each event is also tried with the next of these that it takes.
const MODIFIERS: [&str; 7] = ["u", "k", "c=2", "c=1:i", "c=3:e:u", "t", "tag=5"];

pub fn every_event() {
    let cpu = cpu();
    let mut modifiers = MODIFIERS.iter().cycle();
    let mut events = Vec::new();
    for entry in cpu.events() {
        events.extend(cpu.encode(entry.name()));
        let mut some = modifiers.by_ref().take(MODIFIERS.len());
        events.extend(some.find_map(|more| cpu.encode(&format!("{}:{more}", entry.name())).ok()));
    }
    // An event with an obstacle is never handed to Linux.
    events.retain(|event| event.perf().is_some() && event.obstacle().is_none());
    assert!(events.len() > cpu.events().count(), "only {} events", events.len());

    let mut trace = Trace::start();
    let fault = |event: &Event| {
        let why =
            written_for(event, &mut trace).and_then(|writes| compare(event, &writes)).err()?;
        Some(format!("{}: {why}", event.text()))
    };
    let faults: Vec<_> = events.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} of {}:\n{}", faults.len(), events.len(), faults.join("\n"));
    print!("{} events ", events.len());
}

fn counter(event: &str) -> Result<Counter, String> {
    let builder = Counter::builder().source(SourceChoice::Hardware);
    builder.build([event]).map_err(|error| error.to_string())
}

/// What Linux writes when it switches from, and back to, a thread that counts `event`.
fn written_for(event: &Event, trace: &mut Trace) -> Result<Vec<Write>, String> {
    let mut counter = counter(event.text())?;
    let switch = || {
        trace.take();
        std::thread::sleep(Duration::from_micros(100));
        trace.take()
    };
    let (writes, tally) = counter.measure(switch).map_err(|error| error.to_string())?;
    if writes.is_empty() { Err(tally.to_string()) } else { Ok(writes) }
}

/// Whether `writes` leave one counter running, which may count `event` and is set up as encoded.
pub fn compare(event: &Event, writes: &[Write]) -> Result<(), String> {
    let state: BTreeMap<_, _> = writes.iter().copied().collect();
    let encoded = event.registers();
    let running = match event.cpu().family() {
        Family::NetBurst => netburst(&state, &encoded),
        Family::P6 => intel(&with_shared_enable(state.clone()), &encoded),
        _ => intel(&state, &encoded),
    };
    // Linux picks a counter by the code alone: the fixed one that counts the same, or that of
    // `INST_RETIRED.PREC_DIST`.
    let by_code = match (event.code(), event.umask()) {
        (0xc0, 0) => Some(FIRST_FIXED),
        (0x3c, 0) => Some(FIRST_FIXED + 1),
        (0xc0, 1) => Some(1),
        _ => None,
    };
    match running[..] {
        [(counter, true)] if event.counters().contains(counter) || by_code == Some(counter) => {
            Ok(())
        }
        _ => Err(format!("encoded {encoded:x?} on {}, written {state:x?}", event.counters())),
    }
}

type State = BTreeMap<u32, u64>;
type Encoded = [(&'static str, u64)];

/// On a P6 the enable bit of the first select register serves for the second too.
fn with_shared_enable(mut state: State) -> State {
    let enable = state.get(&EVTSEL).map_or(0, |first| first & ENABLE);
    state.entry(EVTSEL + 1).and_modify(|second| *second = *second & !ENABLE | enable);
    state
}

/// Each counter that is running, and whether it is set up as encoded.
fn intel(state: &State, encoded: &Encoded) -> Vec<(u8, bool)> {
    // Linux asks for an interrupt, to extend the count to 64 bits.
    const INTERRUPT: u64 = 1 << 20;
    const MODES: u64 = 0b11 << 16;
    let holds = |address, value| state.get(&address) == Some(&value);
    let general = (0..8).filter_map(|counter| {
        let select = state.get(&(EVTSEL + u32::from(counter)))? & !INTERRUPT;
        let agrees = |&(name, value): &(&str, u64)| match name {
            "EVTSEL" => select == value,
            "OFFCORE_RSP" => holds(0x1a6, value),
            "PEBS_FRONTEND" => holds(0x3f7, value),
            _ => false,
        };
        (select & ENABLE != 0 && select & MODES != 0).then(|| (counter, encoded.iter().all(agrees)))
    });
    let fixed = (0..4).filter_map(|number| {
        // Kernel, user and any thread. The fourth bit is the interrupt.
        let field = state.get(&FIXED_CTR_CTRL)? >> (4 * number) & 0b111;
        let agrees = match *encoded {
            [("FIXED_CTR_CTRL", value)] => value == field << (4 * number),
            [("EVTSEL", value)] => {
                let modes = (field & 1) << 17 | (field & 2) << 15 | (field & 4) << 19;
                value & !0xffff == ENABLE | modes
            }
            _ => false,
        };
        (field != 0).then_some((FIRST_FIXED + number, agrees))
    });
    general.chain(fixed).collect()
}

fn netburst(state: &State, encoded: &Encoded) -> Vec<(u8, bool)> {
    const ENABLE: u64 = 1 << 12;
    const INTERRUPT: u64 = 1 << 26;
    // Linux counts for the logical processor that the thread is on, and this has only the first.
    const SECOND_THREAD: u64 = 0b11;
    let running = |counter| {
        let control = state.get(&(CCCR + u32::from(counter)))? & !INTERRUPT;
        let agrees = |&(name, value): &(&str, u64)| match name {
            "CCCR" => control == value,
            "ESCR" => state.range(0x3a0..=0x3e1).any(|(_, escr)| *escr == value & !SECOND_THREAD),
            "PEBS_ENABLE" => state.get(&0x3f1) == Some(&value),
            "PEBS_MATRIX_VERT" => state.get(&0x3f2) == Some(&value),
            _ => false,
        };
        (control & ENABLE != 0).then(|| (counter, encoded.iter().all(agrees)))
    };
    (0..18).filter_map(running).collect()
}

/// Each read of a register advances it by the guest's step, and a context switch reads it too.
pub fn counter_page() {
    let step = std::fs::read_to_string("/sys/module/rdpmc/parameters/step").unwrap();
    let step: u64 = step.trim().parse().unwrap();
    let mut counter = counter("instructions").unwrap();
    counter.begin().unwrap();
    let mut last = 0;
    for _ in 0..20 {
        std::thread::sleep(Duration::from_micros(100));
        let tally = counter.read().unwrap();
        let count = tally["instructions"].count().unwrap_or_else(|| panic!("{tally}"));
        let steps = count.wrapping_sub(last) / step;
        assert!(count.is_multiple_of(step) && (2..10).contains(&steps), "from {last} to {count}");
        last = count;
    }
}
