//! What `encode` and `decode` print: an answer or a refusal for each argument.

use hwtally::catalog::{self, Encoded};
use hwtally_pmu::{Cpu, Error, Event};
use hwtally_report::text::printable;
use serde::Serialize;

use super::{hex, spelled_out};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Format};

/// What `encode` and `decode` say about one event.
#[derive(Serialize)]
struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(flatten)]
    encoding: Option<Encoding>,
    #[serde(flatten)]
    uncore: Option<Uncore>,
    #[serde(flatten)]
    part: Option<Part>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// What an event has to do with the preset or metric that was asked for.
#[derive(Clone, Serialize)]
pub struct Part {
    /// Its name in the definition.
    input: String,
    definition: String,
    approximate: bool,
}

/// An event, with what it was asked for by and what it is part of.
pub struct Found {
    asked: String,
    event: Counted,
    part: Option<Part>,
}

enum Counted {
    Core(Event),
    Uncore(Uncore),
}

/// An event of a unit that cores share. Only the sysfs of its machine tells where its terms go.
#[derive(Clone, Serialize)]
struct Uncore {
    cpu: &'static str,
    name: String,
    description: String,
    /// As perf takes it.
    uncore: String,
}

impl From<Event> for Found {
    fn from(event: Event) -> Self {
        Self { asked: event.text().into(), event: Counted::Core(event), part: None }
    }
}

impl Found {
    /// Each event of a list's member, whose uncore events are those of `model`.
    pub fn all(member: &Encoded, model: Cpu) -> Result<Vec<Self>, Refusal> {
        let Encoded { name, expansion, uncore, .. } = member;
        let found = |input: &str, event| {
            let part = expansion.as_ref().map(|expansion| Part {
                input: input.into(),
                definition: expansion.formula.to_string(),
                approximate: expansion.is_approximate,
            });
            Self { asked: name.as_deref().unwrap_or(input).into(), event, part }
        };
        let mut all: Vec<_> = member
            .named_events()
            .map(|(input, own)| found(input, Counted::Core(own.clone())))
            .collect();
        for event in uncore {
            let uncore =
                spelled_out(event).map_err(|why| Refusal::new(&why, "write out its terms"))?;
            let (name, description) = (event.name.clone(), event.description.clone());
            all.push(found(
                &event.name,
                Counted::Uncore(Uncore { cpu: model.name(), name, description, uncore }),
            ));
        }
        Ok(all)
    }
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

impl Refusal {
    pub fn new(message: &str, help: &str) -> Self {
        Self { text: format!("{message}; {help}"), failure: Failure::usage(message, help) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let text = [error.message()].into_iter().chain(error.help()).collect::<Vec<_>>().join("; ");
        Self { text, failure: error.into() }
    }
}

impl From<hwtally::Error> for Refusal {
    fn from(error: hwtally::Error) -> Self {
        let text = error.to_string();
        let mut lines = text.lines();
        let words =
            lines.next().into_iter().chain(lines.filter_map(|l| l.strip_prefix("  help: ")));
        Self { text: words.collect::<Vec<_>>().join("; "), failure: error.into() }
    }
}

impl From<catalog::Error> for Refusal {
    fn from(error: catalog::Error) -> Self {
        match error {
            catalog::Error::List(error) => error.into(),
            catalog::Error::Cpu(error) => error.into(),
        }
    }
}

/// Answers for every argument, and exits with 2 if any was refused.
pub fn report<'a>(
    format: Format,
    asked: Asked,
    answers: impl Iterator<Item = (&'a String, Result<Vec<Found>, Refusal>)>,
) -> Outcome {
    let (mut json, mut rows, mut remarks, mut exit) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (argument, answer) in answers {
        let value = (asked == Asked::Values).then(|| argument.clone());
        match answer {
            Ok(events) => {
                for Found { asked, event, part } in &events {
                    let (mut row, encoding, uncore) = match event {
                        Counted::Core(event) => (row(event), Some(Encoding::from(event)), None),
                        Counted::Uncore(event) => {
                            let mut row: [String; 11] = Default::default();
                            (row[2], row[7]) = (event.cpu.into(), event.uncore.clone());
                            (row, None, Some(event.clone()))
                        }
                    };
                    (row[0], row[1]) = (value.clone().unwrap_or_default(), asked.clone());
                    if let Some(Part { input, definition, approximate, .. }) = part {
                        let mark = if *approximate { " (approximate)" } else { "" };
                        let remark = format!("{asked} on {} = {definition}{mark}", row[2]);
                        remarks.push(printable(&remark).into_owned());
                        row[10].clone_from(input);
                    }
                    rows.push(row);
                    if let Counted::Core(event) = event
                        && let Some(warning) = event.warning()
                    {
                        remarks.push(format!("warning: {}: {warning}", printable(event.text())));
                    }
                    json.push(Answer {
                        value: value.clone(),
                        event: Some(asked.into()),
                        part: part.clone(),
                        encoding,
                        uncore,
                        error: None,
                    });
                }
            }
            Err(Refusal { text, failure }) => {
                exit = failure.exit;
                remarks.push(format!("error: {failure}"));
                let event = value.is_none().then(|| argument.clone());
                if format == Format::Csv {
                    let mut row: [String; 11] = Default::default();
                    [row[0], row[1], row[9]] = [
                        value.clone().unwrap_or_default(),
                        event.clone().unwrap_or_default(),
                        text.clone(),
                    ];
                    rows.push(row);
                }
                json.push(Answer {
                    value,
                    event,
                    encoding: None,
                    uncore: None,
                    part: None,
                    error: Some(text),
                });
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
        "input",
    ];
    super::print(format, &json, header, rows)?;
    if format == Format::Table {
        remarks.dedup();
        remarks.iter().for_each(output::note);
    }
    Ok(exit)
}

/// A row, but for what was asked.
fn row(event: &Event) -> [String; 11] {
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
        String::new(),
        String::new(),
        event.cpu().name().into(),
        hex(event.code()),
        hex(event.umask()),
        event.leader().map_or_else(|| event.counters().to_string(), |_| "none".into()),
        registers.join(" "),
        perf,
        event.warning().unwrap_or_default().into(),
        String::new(),
        String::new(),
    ]
}
