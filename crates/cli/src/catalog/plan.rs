//! `hwtally plan`: which counter each event gets, in how many passes, and why not in one.

use std::fmt::Write;

use hwtally::catalog::{self, Placement, Plan};
use hwtally_pmu::{Cpu, Planner, Register, listing};
use hwtally_report::text::{Align, Columns, printable};
use serde::Serialize;

use super::list::counter_number;
use super::{Common, Files, check_counter, hex, no_counter, without_counter};
use crate::failure::Outcome;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    files: Files,
    /// Keep off a counter that something else holds: a number, fixedN or cycles
    #[arg(long, value_name = "N", value_parser = counter_number)]
    reserve: Vec<u8>,
    /// Events, presets, metrics or groups of metrics, as `stat -e` takes them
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
    /// For each core type on which Linux would refuse one of the passes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    linux: Vec<UnderLinux>,
    /// What the kernel or a clock counts, beside any pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    no_counter: Vec<String>,
}

#[derive(Serialize)]
struct Pass {
    cpu: &'static str,
    /// The core types of a hybrid run side by side, so each numbers its passes from 1.
    pass: usize,
    events: Vec<Placed>,
    writes: Vec<RegisterWrite>,
    stop: Vec<RegisterWrite>,
}

#[derive(Serialize)]
struct Placed {
    event: String,
    /// A top-down metric has none.
    counter: Option<u8>,
    /// Its name in the catalogue, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'static str>,
    /// The presets and metrics that it is an input of, and the events that it leads.
    #[serde(rename = "for", skip_serializing_if = "Vec::is_empty")]
    serves: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

#[derive(Serialize)]
struct RegisterWrite {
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

#[derive(Serialize)]
struct UnderLinux {
    cpu: &'static str,
    /// The events of each pass that its driver takes.
    passes: Vec<Vec<String>>,
    /// Why it does not take the processor's.
    conflict: Conflict,
}

impl Conflict {
    fn of(catalog::Conflict { events, reason, .. }: catalog::Conflict, core: Cpu) -> Self {
        let names = listing(&events, "and");
        let names = printable(&names);
        let together = if events.len() > 1 { " together" } else { "" };
        let sentence = format!("{names} cannot be counted{together} on {core}\n  {reason}");
        Self { events, reason, sentence }
    }
}

impl From<&Placement> for Placed {
    fn from(Placement { label, event, counter, serves, .. }: &Placement) -> Self {
        Self {
            event: label.clone(),
            counter: *counter,
            name: event.name().filter(|name| name != label),
            serves: serves.clone(),
            warning: event.warning(),
        }
    }
}

impl From<&(Register, u64)> for RegisterWrite {
    fn from(&(register, value): &(Register, u64)) -> Self {
        Self { register: register.to_string(), address: hex(register.address()), value: hex(value) }
    }
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&args.events)?;
    args.reserve.iter().try_for_each(|&counter| check_counter(&models, counter))?;
    let mut catalog = args.files.catalog(&args.events)?;
    let mut encoded = Vec::new();
    for list in &args.events {
        encoded.extend(catalog.encode(list, &models)?);
    }
    let no_counter = without_counter(&encoded);
    let mut answer =
        Answer { passes: Vec::new(), minimal: true, conflict: None, linux: Vec::new(), no_counter };
    for core in models.iter().flat_map(|model| model.core_types()) {
        answer.add(core, &Plan::new(core, &encoded, &args.reserve)?);
    }
    output::print(&match args.common.format {
        Format::Table => answer.table(),
        Format::Json => output::json(&answer),
        Format::Csv => answer.csv(),
    })?;
    Ok(0)
}

impl Answer {
    fn add(&mut self, core: Cpu, plan: &Plan) {
        let cpu = core.name();
        self.passes.extend((1..).zip(plan.passes()).map(|(number, pass)| Pass {
            cpu,
            pass: number,
            events: pass.placements.iter().map(Placed::from).collect(),
            writes: pass.start_writes.iter().map(RegisterWrite::from).collect(),
            stop: pass.stop_writes.iter().map(RegisterWrite::from).collect(),
        }));
        self.minimal &= plan.is_minimal();
        self.conflict = self.conflict.take().or_else(|| Some(Conflict::of(plan.conflict()?, core)));
        if let Some((conflict, passes)) = plan.under_linux() {
            self.linux.push(UnderLinux { cpu, passes, conflict: Conflict::of(conflict, core) });
        }
    }

    fn table(&self) -> String {
        let mut text = String::new();
        for pass in &self.passes {
            let mut events = Columns::new([Align::Left; 4]);
            for Placed { event, counter, serves, warning, .. } in &pass.events {
                let counter = match counter {
                    None => "no counter".into(),
                    Some(31) => "cycle counter".into(),
                    Some(counter @ 32..) => format!("fixed counter {}", counter - 32),
                    Some(counter) => format!("counter {counter}"),
                };
                let serves = if serves.is_empty() {
                    String::new()
                } else {
                    format!("for {}", serves.join(", "))
                };
                events.row([&counter, event, &serves, warning.unwrap_or_default()]);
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
        if let Some(sentence) = no_counter(&self.no_counter) {
            let _ = writeln!(text, "{sentence}");
        }
        if let Some(conflict) = &self.conflict {
            let _ = writeln!(text, "{}", conflict.sentence);
        }
        for UnderLinux { passes, conflict, .. } in &self.linux {
            let _ = writeln!(text, "Linux is stricter: under it, {}", conflict.sentence);
            for (number, events) in (1..).zip(passes) {
                let _ = writeln!(text, "  its pass {number}: {}", printable(&events.join(", ")));
            }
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
                let counter = placed.counter.map(|counter| counter.to_string()).unwrap_or_default();
                [&*number, pass.cpu, &placed.event, &counter, "", "", ""].map(String::from)
            };
            let write = |write: &RegisterWrite| {
                [&*number, pass.cpu, "", "", &write.register, &write.address, &write.value]
                    .map(String::from)
            };
            rows.extend(pass.events.iter().map(event).chain(pass.writes.iter().map(write)));
        }
        rows.extend(
            self.no_counter.iter().map(|name| ["", "", name, "", "", "", ""].map(String::from)),
        );
        output::csv(rows)
    }
}
