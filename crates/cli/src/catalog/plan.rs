//! `hwtally plan`: which counter each event gets, in how many passes, and why not in one.

use std::fmt::Write;

use hwtally::internal::{Align, Columns, printable};
use hwtally_pmu::{Cpu, Event, Planner, Register};
use serde::Serialize;

use super::{Common, hex, list::counter_number, on_each};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Keep off a counter that something else holds: a number, fixedN or cycles
    #[arg(long, value_name = "N", value_parser = counter_number)]
    reserve: Vec<u8>,
    /// Events, one to an argument
    #[arg(required = true, value_name = "EVENT")]
    events: Vec<String>,
}

#[derive(Serialize)]
struct Answer {
    passes: Vec<Pass>,
    /// Whether it is certain that no fewer passes can do.
    minimal: bool,
    /// Why one pass is not enough.
    conflict: Option<Conflict>,
}

#[derive(Serialize)]
struct Pass {
    cpu: &'static str,
    /// The core types of a hybrid run side by side, so each numbers its passes from 1.
    pass: usize,
    events: Vec<Placed>,
    writes: Vec<Written>,
    stop: Vec<Written>,
}

#[derive(Serialize)]
struct Placed {
    event: String,
    counter: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

#[derive(Serialize)]
struct Written {
    register: String,
    address: String,
    value: String,
}

#[derive(Serialize)]
struct Conflict {
    events: Vec<String>,
    reason: String,
    #[serde(skip)]
    sentence: String,
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&args.events)?;
    let cores: Vec<Cpu> = models.iter().flat_map(|model| model.core_types()).collect();
    if let Some(counter) = args
        .reserve
        .iter()
        .find(|&&counter| cores.iter().all(|core| !core.counters().contains(counter)))
    {
        let help = format!("its counters are {}", cores[0].counters());
        return Err(Failure::usage(format!("{} has no counter {counter}", models[0]), help));
    }
    let arguments = args.events.iter().map(|text| on_each(&models, |cpu| cpu.encode_all(text)));
    let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
    let mut answer = Answer { passes: Vec::new(), minimal: true, conflict: None };
    for core in cores {
        answer.add(core, &arguments, &args.reserve)?;
    }
    output::print(&match args.common.format {
        Format::Table => answer.table(),
        Format::Json => output::json(&answer),
        Format::Csv => answer.csv(),
    })?;
    Ok(0)
}

impl Answer {
    /// Plans one core type's share of the events that each argument gave.
    fn add(&mut self, core: Cpu, arguments: &[Vec<Event>], reserved: &[u8]) -> Result<(), Failure> {
        let (mut events, mut sets) = (Vec::new(), Vec::new());
        for argument in arguments {
            let first = events.len();
            events.extend(argument.iter().filter(|event| event.cpu() == core).cloned());
            sets.push(first..events.len());
        }
        // The two events of a libcpc specification are meant to be counted at once.
        let planner = sets
            .into_iter()
            .filter(|set| set.len() > 1)
            .fold(Planner::new(&events), Planner::together);
        let planner = reserved.iter().copied().fold(planner, Planner::reserve);
        let plan = planner.plan()?;
        let written = |writes: &[(Register, u64)]| -> Vec<_> {
            let write = |&(register, value): &(Register, u64)| Written {
                register: register.to_string(),
                address: hex(register.address()),
                value: hex(value),
            };
            writes.iter().map(write).collect()
        };
        for (number, pass) in (1..).zip(plan.passes()) {
            let placed = pass.placements().iter().map(|placed| {
                let event = &events[placed.event()];
                Placed {
                    event: event.text().into(),
                    counter: placed.counter(),
                    warning: event.warning(),
                }
            });
            let (writes, stop) = (written(pass.start_writes()), written(pass.stop_writes()));
            self.passes.push(Pass {
                cpu: core.name(),
                pass: number,
                events: placed.collect(),
                writes,
                stop,
            });
        }
        self.minimal &= plan.is_minimal();
        self.conflict = self.conflict.take().or_else(|| {
            let conflict = planner.conflict()?;
            let events =
                conflict.events().iter().map(|&index| events[index].text().into()).collect();
            Some(Conflict {
                events,
                reason: conflict.reason().into(),
                sentence: conflict.to_string(),
            })
        });
        Ok(())
    }

    fn table(&self) -> String {
        let mut text = String::new();
        for pass in &self.passes {
            let mut events = Columns::new([Align::Left; 3]);
            for Placed { event, counter, warning } in &pass.events {
                let counter = match counter {
                    31 => "cycle counter".into(),
                    32.. => format!("fixed counter {}", counter - 32),
                    _ => format!("counter {counter}"),
                };
                events.row([&counter, event, warning.unwrap_or_default()]);
            }
            let mut writes = Columns::new([Align::Left; 4]);
            pass.writes.iter().for_each(|write| {
                writes.row(["write", &write.register, &write.address, &write.value])
            });
            let total = self.passes.iter().filter(|other| other.cpu == pass.cpu).count();
            let _ = writeln!(
                text,
                "Pass {} of {total} on {}\n{events}{writes}",
                pass.pass,
                printable(pass.cpu)
            );
        }
        if let Some(conflict) = &self.conflict {
            let _ = writeln!(text, "{}", conflict.sentence);
        }
        if !self.minimal {
            let _ = writeln!(
                text,
                "Above {} events, fewer passes may be possible.",
                Planner::EXACT_LIMIT
            );
        }
        text.trim_end().to_owned() + "\n"
    }

    fn csv(&self) -> String {
        let mut rows = vec![
            ["pass", "cpu", "event", "counter", "register", "address", "value"].map(String::from),
        ];
        for pass in &self.passes {
            let number = pass.pass.to_string();
            let event = |placed: &Placed| {
                [&*number, pass.cpu, &placed.event, &placed.counter.to_string(), "", "", ""]
                    .map(String::from)
            };
            let write = |write: &Written| {
                [&*number, pass.cpu, "", "", &write.register, &write.address, &write.value]
                    .map(String::from)
            };
            rows.extend(pass.events.iter().map(event).chain(pass.writes.iter().map(write)));
        }
        output::csv(rows)
    }
}
