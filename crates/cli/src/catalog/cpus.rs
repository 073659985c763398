//! `hwtally cpus`: the processors that are known.

use hwtally::Machine;
use hwtally_pmu::{Cpu, EventPath};
use serde::Serialize;

use crate::failure::Outcome;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Processor {
    name: &'static str,
    title: Option<&'static str>,
    other_names: Vec<&'static str>,
    this_machine: bool,
    /// For a hybrid, these three are those of its first core type.
    counters: Vec<u8>,
    width: u32,
    manual: &'static str,
    events: usize,
    core_types: Vec<Processor>,
}

fn describe(cpu: Cpu, here: &[Cpu]) -> Processor {
    let first = cpu.core_types().next().unwrap_or(cpu);
    Processor {
        name: cpu.name(),
        title: cpu.title(),
        other_names: cpu.other_names().collect(),
        this_machine: cpu.core_types().any(|core| here.contains(&core)),
        counters: first.counters().iter().collect(),
        width: first.counter_width(),
        manual: cpu.family().manual(),
        events: cpu.events().count(),
        core_types: cpu
            .core_types()
            .filter(|_| cpu.is_hybrid())
            .map(|core| describe(core, here))
            .collect(),
    }
}

pub fn run(args: &Args) -> Outcome {
    let cpus = EventPath::from_env()?.all()?;
    let here: Vec<_> = Machine::new().cores()?.iter().map(|core| core.cpu).collect();
    let row = |cpu: Cpu| {
        let mark = here.contains(&cpu).then_some("this machine");
        [
            cpu.name().into(),
            cpu.counters().to_string(),
            cpu.counter_width().to_string(),
            cpu.events().count().to_string(),
            cpu.family().manual().into(),
            mark.into_iter()
                .chain(cpu.title())
                .chain(cpu.other_names())
                .collect::<Vec<_>>()
                .join("; "),
        ]
    };
    let rows = cpus.iter().flat_map(|cpu| cpu.core_types()).map(row).collect();
    let json: Vec<_> = cpus.iter().map(|&cpu| describe(cpu, &here)).collect();
    super::print(
        args.format,
        &json,
        ["name", "counters", "width", "events", "manual", "also"],
        rows,
    )?;
    Ok(0)
}
