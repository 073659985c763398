//! `hwtally encode`: names to register values.

use hwtally::ErrorKind;
use hwtally::internal::{Vocabulary, error};
use hwtally_pmu::{Cpu, Event};

use super::answers::{Asked, Found, Refusal, parts, report};
use super::{Common, Files, on_each};
use crate::failure::Outcome;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    files: Files,
    /// Events, presets or metrics, one to an argument, such as L2_RQSTS:MISS:u or PAPI_L1_DCM
    #[arg(required = true, value_name = "EVENT")]
    events: Vec<String>,
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&args.events)?;
    let vocabulary = Vocabulary::new(&args.files.definitions, &args.events)?;
    let answers = args.events.iter().map(|text| {
        // With no --cpu, each prefix chooses its own processor.
        let own = text
            .contains("::")
            .then(|| args.common.models(std::slice::from_ref(text)).ok())
            .flatten();
        (text, encode(text, own.as_ref().unwrap_or(&models), &vocabulary))
    });
    report(args.common.format, Asked::Events, answers)
}

fn encode(text: &str, models: &[Cpu], vocabulary: &Vocabulary) -> Result<Vec<Found>, Refusal> {
    let Some(written) = vocabulary.argument(text, models)? else {
        let events = native(text, models, vocabulary)?;
        return Ok(events.into_iter().map(|event| (event, None)).collect());
    };
    let found: Vec<_> = written.into_iter().flat_map(parts).collect();
    if found.is_empty() {
        let message = format!("`{text}` takes no counter on {}", models[0]);
        return Err(error(ErrorKind::InvalidEvent, message).into());
    }
    Ok(found)
}

/// The events of the catalogue that `text` stands for.
pub fn native(text: &str, models: &[Cpu], vocabulary: &Vocabulary) -> Result<Vec<Event>, Refusal> {
    on_each(models, |cpu| cpu.encode_all(text)).map_err(|error| {
        let is_unknown = error.kind() == hwtally_pmu::ErrorKind::UnknownEvent;
        let advice = is_unknown.then(|| vocabulary.advice(text, models[0])).flatten();
        advice.map_or_else(|| error.into(), Refusal::from)
    })
}
