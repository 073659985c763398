//! A processor's name, and then its events or register values, a line each.
#![no_main]

use hwtally_pmu::{Cpu, Planner};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let Ok(cpu) = Cpu::named(lines.next().unwrap_or_default()) else { return };
    let values: Vec<_> = lines.clone().flat_map(|line| u64::from_str_radix(line, 16)).collect();
    let mut events: Vec<_> = lines.flat_map(|line| cpu.encode_all(line)).flatten().collect();
    events.extend(cpu.decode(&values).into_iter().flatten());
    events.truncate(8);
    for event in &events {
        let _ = (event.registers(), event.perf(), event.warning());
    }
    let planner = Planner::new(&events);
    if let Ok(plan) = planner.plan() {
        let placed: usize = plan.passes().iter().map(|pass| pass.placements().len()).sum();
        assert_eq!(placed, events.len());
        assert!(plan.passes().len() > 1 || planner.conflict().is_none());
    }
});
