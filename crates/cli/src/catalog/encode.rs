//! `hwtally encode`: names to register values.

use hwtally::internal::printable;
use hwtally_pmu::{Error, Event};
use serde::Serialize;

use super::{Common, hex, on_each};
use crate::failure::{Failure, Outcome};
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Events, one to an argument, such as L2_RQSTS:MISS:u
    #[arg(required = true, value_name = "EVENT")]
    events: Vec<String>,
}

/// What `encode` and `decode` say about one event.
#[derive(Serialize)]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(flatten)]
    encoding: Option<Encoding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct Encoding {
    cpu: &'static str,
    name: Option<&'static str>,
    description: Option<&'static str>,
    code: u32,
    umask: u32,
    counters: Vec<u8>,
    registers: Vec<Register>,
    perf: Option<Perf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

#[derive(Serialize)]
struct Register {
    name: &'static str,
    value: String,
}

#[derive(Serialize)]
struct Perf {
    r#type: u32,
    config: String,
    config1: String,
    exclude_user: bool,
    exclude_kernel: bool,
    exclude_host: bool,
    exclude_guest: bool,
}

impl From<&Event> for Encoding {
    fn from(event: &Event) -> Self {
        Self {
            cpu: event.cpu().name(),
            name: event.name(),
            description: event.description(),
            code: event.code(),
            umask: event.umask(),
            counters: event.counters().iter().collect(),
            registers: event
                .registers()
                .into_iter()
                .map(|(name, value)| Register { name, value: hex(value) })
                .collect(),
            perf: event.perf().map(|perf| Perf {
                r#type: perf.kind,
                config: hex(perf.config),
                config1: hex(perf.config1),
                exclude_user: perf.exclude_user,
                exclude_kernel: perf.exclude_kernel,
                exclude_host: perf.exclude_host,
                exclude_guest: perf.exclude_guest,
            }),
            warning: event.warning(),
        }
    }
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&args.events)?;
    let answers = args.events.iter().map(|text| {
        // With no --cpu, each prefix chooses its own processor.
        let own = text
            .contains("::")
            .then(|| args.common.models(std::slice::from_ref(text)).ok())
            .flatten();
        (
            text,
            on_each(own.as_ref().unwrap_or(&models), |cpu| cpu.encode_all(text))
                .map_err(Refusal::from),
        )
    });
    report(args.common.format, Asked::Events, answers)
}

/// What the arguments were.
#[derive(PartialEq)]
pub enum Asked {
    Events,
    Values,
}

/// Why one argument has no answer.
pub struct Refusal {
    pub text: String,
    pub failure: Failure,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let text = [error.message()].into_iter().chain(error.help()).collect::<Vec<_>>().join("; ");
        Self { text, failure: error.into() }
    }
}

/// Answers for every argument, and exits with 2 if any was refused.
pub fn report<'a>(
    format: Format,
    asked: Asked,
    answers: impl Iterator<Item = (&'a String, Result<Vec<Event>, Refusal>)>,
) -> Outcome {
    let (mut json, mut rows, mut remarks, mut exit) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (argument, answer) in answers {
        let value = (asked == Asked::Values).then(|| argument.clone());
        match answer {
            Ok(events) => {
                for event in &events {
                    rows.push(row(value.clone().unwrap_or_default(), event));
                    remarks.extend(
                        event.warning().map(|warning| {
                            format!("warning: {}: {warning}", printable(event.text()))
                        }),
                    );
                    json.push(Answer {
                        value: value.clone(),
                        event: Some(event.text().into()),
                        encoding: Some(event.into()),
                        error: None,
                    });
                }
            }
            Err(Refusal { text, failure }) => {
                exit = failure.exit;
                remarks.push(format!("error: {failure}"));
                let event = value.is_none().then(|| argument.clone());
                if format == Format::Csv {
                    let mut row: [String; 10] = Default::default();
                    [row[0], row[1], row[9]] = [
                        value.clone().unwrap_or_default(),
                        event.clone().unwrap_or_default(),
                        text.clone(),
                    ];
                    rows.push(row);
                }
                json.push(Answer { value, event, encoding: None, error: Some(text) });
            }
        }
    }
    if format == Format::Table {
        // These go to stderr, where they have room.
        rows.iter_mut().for_each(|row| row[8].clear());
    }
    let header = [
        "value",
        "event",
        "cpu",
        "code",
        "umask",
        "counters",
        "registers",
        "perf",
        "warning",
        "error",
    ];
    super::print(format, &json, header, rows)?;
    remarks.iter().filter(|_| format == Format::Table).for_each(|remark| eprintln!("{remark}"));
    Ok(exit)
}

fn row(value: String, event: &Event) -> [String; 10] {
    let registers: Vec<_> =
        event.registers().iter().map(|(name, value)| format!("{name}={value:#x}")).collect();
    let perf = event.perf().map_or("no driver".into(), |perf| {
        let config1 = (perf.config1 != 0).then(|| format!(" config1={:#x}", perf.config1));
        let excluded = [
            ("user", perf.exclude_user),
            ("kernel", perf.exclude_kernel),
            ("host", perf.exclude_host),
            ("guest", perf.exclude_guest),
        ];
        let excluded =
            excluded.iter().filter(|(_, is)| *is).map(|(level, _)| format!(" exclude_{level}"));
        [format!("config={:#x}", perf.config)].into_iter().chain(config1).chain(excluded).collect()
    });
    [
        value,
        event.text().into(),
        event.cpu().name().into(),
        hex(event.code()),
        hex(event.umask()),
        event.counters().to_string(),
        registers.join(" "),
        perf,
        event.warning().unwrap_or_default().into(),
        String::new(),
    ]
}
