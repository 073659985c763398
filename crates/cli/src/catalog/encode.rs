//! `hwtally encode`: names to register values.

use hwtally::ErrorKind;
use hwtally::catalog::Vocabulary;
use hwtally::internal::error;
use hwtally_pmu::Cpu;

use super::answers::{Asked, Found, Refusal, report};
use super::{Common, Files, no_counter, without_counter};
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    files: Files,
    /// Events, presets or metrics as `stat -e` takes them, such as L2_RQSTS:MISS:u or PAPI_L1_DCM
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

fn encode(list: &str, models: &[Cpu], vocabulary: &Vocabulary) -> Result<Vec<Found>, Refusal> {
    let wishes = vocabulary.wishes(list, models)?;
    let remark = no_counter(&without_counter(&wishes));
    let found: Vec<_> = wishes.into_iter().flat_map(Found::all).collect();
    match remark {
        Some(remark) if found.is_empty() => {
            return Err(error(ErrorKind::InvalidEvent, format!("{remark} on {}", models[0])).into());
        }
        Some(remark) => output::note(format_args!("note: {remark}")),
        None => {}
    }
    Ok(found)
}
