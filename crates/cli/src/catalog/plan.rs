//! `hwtally plan`: which counter each event gets, in how many passes, and why not in one.

use std::fmt::Write;

use hwtally::catalog::{Share, Vocabulary, Wish};
use hwtally_pmu::{Cpu, Plan, Planner, Register, listing};
use hwtally_report::text::{Align, Columns, printable};
use serde::Serialize;

use super::answers::Refusal;
use super::list::counter_number;
use super::{Common, Files, check_counter, hex, no_counter, without_counter};
use crate::failure::{Failure, Outcome};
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
    writes: Vec<Written>,
    stop: Vec<Written>,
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

#[derive(Serialize)]
struct UnderLinux {
    cpu: &'static str,
    /// The events of each pass that its driver takes.
    passes: Vec<Vec<String>>,
    /// Why it does not take the processor's.
    conflict: Conflict,
}

impl Conflict {
    /// `label` names the planner's events as the user did, who may have given presets.
    fn of(conflict: &hwtally_pmu::Conflict, core: Cpu, label: impl Fn(usize) -> String) -> Self {
        let events: Vec<_> = conflict.events().iter().map(|&at| label(at)).collect();
        let (names, reason) = (listing(&events, "and"), conflict.reason());
        let names = printable(&names);
        let together = if events.len() > 1 { " together" } else { "" };
        let sentence = format!("{names} cannot be counted{together} on {core}\n  {reason}");
        Self { events, reason: reason.into(), sentence }
    }
}

impl UnderLinux {
    fn of(core: Cpu, share: &Share, plan: &Plan, reserved: &[u8]) -> Option<Self> {
        fn under_linux<'a>(planner: Planner<'a>, reserved: &[u8]) -> Planner<'a> {
            reserved.iter().copied().fold(planner.under_linux(), Planner::reserve)
        }
        let indices = |pass: &hwtally_pmu::Pass| -> Vec<_> {
            pass.placements().iter().map(|placed| placed.event()).collect()
        };
        let label = |index: usize| share.labels[index].clone();
        let conflict = plan.passes().iter().map(indices).find_map(|pass| {
            let events: Vec<_> = pass.iter().map(|&index| share.events[index].clone()).collect();
            let conflict = under_linux(Planner::new(&events), reserved).conflict()?;
            Some(Conflict::of(&conflict, core, |at| label(pass[at])))
        })?;
        let plan = under_linux(share.planner(), reserved).plan();
        let passes = plan.iter().flat_map(Plan::passes);
        let passes = passes.map(|pass| indices(pass).into_iter().map(label).collect()).collect();
        Some(Self { cpu: core.name(), passes, conflict })
    }
}

fn wishes(args: &Args, models: &[Cpu]) -> Result<Vec<Wish>, Failure> {
    let vocabulary = Vocabulary::new(&args.files.definitions, &args.events)?;
    let mut wishes = Vec::new();
    for text in &args.events {
        wishes.extend(vocabulary.wishes(text, models).map_err(|why| Refusal::from(why).failure)?);
    }
    Ok(wishes)
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&args.events)?;
    args.reserve.iter().try_for_each(|&counter| check_counter(&models, counter))?;
    let wishes = wishes(args, &models)?;
    let no_counter = without_counter(&wishes);
    let mut answer =
        Answer { passes: Vec::new(), minimal: true, conflict: None, linux: Vec::new(), no_counter };
    for core in models.iter().flat_map(|model| model.core_types()) {
        answer.add(core, &wishes, &args.reserve)?;
    }
    output::print(&match args.common.format {
        Format::Table => answer.table(),
        Format::Json => output::json(&answer),
        Format::Csv => answer.csv(),
    })?;
    Ok(0)
}

impl Answer {
    /// Plans one core type's share of the events.
    fn add(&mut self, core: Cpu, wishes: &[Wish], reserved: &[u8]) -> Result<(), Failure> {
        let share @ Share { events, labels, sets, .. } = &Share::of(core, wishes, reserved)?;
        let planner = reserved.iter().copied().fold(share.planner(), Planner::reserve);
        let plan = planner.plan()?;
        let written = |writes: &[(Register, u64)]| -> Vec<_> {
            let write = |&(register, value): &(Register, u64)| Written {
                register: register.to_string(),
                address: hex(register.address()),
                value: hex(value),
            };
            writes.iter().map(write).collect()
        };
        let holds = |pass: &hwtally_pmu::Pass, set: &[usize]| {
            set.iter().all(|&index| pass.placements().iter().any(|own| own.event() == index))
        };
        for (number, pass) in (1..).zip(plan.passes()) {
            let placed = share.placements(pass).into_iter().map(|(index, counter)| {
                let event = &events[index];
                // A formula that fits one pass takes nothing from the others.
                let served = wishes.iter().zip(sets).filter(|(wish, set)| {
                    let leads =
                        set.len() > 1 && events[set[0]].leader().is_some() && set[0] != index;
                    (wish.are_inputs || leads)
                        && set.contains(&index)
                        && (holds(pass, set)
                            || !plan.passes().iter().any(|other| holds(other, set)))
                });
                Placed {
                    event: labels[index].clone(),
                    counter,
                    name: event.name().filter(|name| *name != labels[index]),
                    serves: served.filter_map(|(wish, _)| wish.name.clone()).collect(),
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
        self.conflict = self
            .conflict
            .take()
            .or_else(|| Some(Conflict::of(&planner.conflict()?, core, |at| labels[at].clone())));
        self.linux.extend(UnderLinux::of(core, share, &plan, reserved));
        Ok(())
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
            let write = |write: &Written| {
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
