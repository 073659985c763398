//! A report's profile in the format of another tool.

use std::io::{self, BufWriter, IsTerminal, Write};

use hwtally_profile::Export;
use hwtally_report::profile::Measure;
use hwtally_report::text::grouped;
use hwtally_report::{Profile, Report, Status};

use super::Form;
use crate::failure::Failure;
use crate::output;

/// Writes to stdout. Without `names`, it takes the events in the order they were counted.
pub fn print(report: Option<Report>, form: Form, names: &[String]) -> Result<(), Failure> {
    let mut report = report.unwrap_or_default();
    report.migrate();
    let Some(profile) = &report.profile else {
        return Err(Failure::usage(
            "there are no counts by function to write",
            "measure with hwtally profile, or with hwtally stat --by function",
        ));
    };
    let export = prepare(&report, profile, names)?;
    let has_one_column = matches!(form, Form::Folded | Form::Firefox);
    if has_one_column && names.len() > 1 {
        return Err(Failure::usage("this format has room for one event", "name one with -e"));
    }
    let write = match form {
        Form::Callgrind => Export::write_callgrind,
        Form::Firefox => Export::write_firefox,
        Form::Pprof if io::stdout().is_terminal() => {
            let message = "pprof's format is binary, and the output is a terminal";
            return Err(Failure::usage(message, "send it to a file, with > profile.pb.gz"));
        }
        Form::Pprof => Export::write_pprof,
        _ => {
            tell_label(&export, !names.is_empty())?;
            Export::write_folded
        }
    };
    output::print_with(|to| {
        let mut to = BufWriter::new(to);
        write(&export, &mut to).and_then(|()| to.flush())
    })
}

/// Folded stacks cannot say how a count was obtained, so one that needs a label must have been asked
/// for. To ask `profile` for a modelled event is enough; a caveat could not be foreseen there. What a
/// sampled one lacks has rows of its own.
fn tell_label(export: &Export, is_named: bool) -> Result<(), Failure> {
    let record = export.events[0].record(&export.profile.total());
    let is_plain = record.status == Status::Exact;
    if is_plain && record.caveats.is_empty() {
        return Ok(());
    }
    let message =
        format!("the counts are of {}, and this format cannot say so", export.labels()[0]);
    let is_foreseen = record.caveats.is_empty() || record.status == Status::Sampled;
    let was_asked_for = is_foreseen && export.profile.measure(&record.name).is_some();
    if !is_named && !was_asked_for {
        let help = format!("accept that with -e {}, or use another format", record.name);
        return Err(Failure::usage(message, help));
    }
    output::note(format_args!("note: {message}"));
    Ok(())
}

/// What is written of `profile`, which is that of `report`.
pub fn prepare<'a>(
    report: &Report,
    profile: &'a Profile,
    names: &[String],
) -> Result<Export<'a>, Failure> {
    let mut notes = Vec::from_iter(report.phase.iter().map(|phase| format!("only {phase}")));
    notes.extend(profile.selection().map(|selection| format!("only {selection}")));
    if report.runs > 1 {
        notes.push(format!("the mean of {} runs, rounded", grouped(report.runs)));
    }
    if profile.is_folded() {
        notes.push("the cheapest stacks are folded, so inclusive counts may be short".into());
    }
    if profile.is_sampled() {
        notes.push("sampled, so counts are estimates and calls are not counted".into());
    }
    notes.extend(report.model.iter().map(|model| format!("modelled with {model}")));
    notes.extend(report.problems.iter().cloned());
    let command = Some(report.command.join(" ")).filter(|command| !command.is_empty());
    let command = command.or(report.target.clone()).unwrap_or("???".into());
    Ok(Export { profile, command, events: events(profile, names)?, notes })
}

fn events<'a>(profile: &'a Profile, names: &[String]) -> Result<Vec<Measure<'a>>, Failure> {
    let (total, all) = (profile.total(), profile.additive_measures());
    let counted: Vec<_> = all.iter().filter(|own| own.value(&total).is_some()).cloned().collect();
    let choices: Vec<_> = counted.iter().map(Measure::name).collect();
    let help = match choices.is_empty() {
        true => "hwtally report tells why".into(),
        false => format!("give -e one of {}", choices.join(", ")),
    };
    let find = |name: &String| {
        let is_named = |own: &&Measure| own.name() == name;
        let why = match (counted.iter().find(is_named), all.iter().find(is_named)) {
            (Some(event), _) => return Ok(event.clone()),
            (_, Some(event)) => {
                let reason = event.record(&total).reason;
                format!("is missing: {}", reason.as_ref().map_or("", |reason| reason.what()))
            }
            _ if profile.measure(name).is_some() => "is a metric, whose parts do not add up".into(),
            _ => "is not in the profile".into(),
        };
        Err(Failure::usage(format!("`{name}` {why}"), &help))
    };
    match names {
        [] if counted.is_empty() => Err(Failure::usage("no event has counts by function", help)),
        [] => Ok(counted),
        _ => names.iter().map(find).collect(),
    }
}
