//! `hwtally encode`: names to register values.

use hwtally::catalog::Catalog;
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
    let mut catalog = args.files.catalog(&args.events)?;
    let answers = args.events.iter().map(|text| {
        // With no --cpu, each prefix chooses its own processor.
        let own = text
            .contains("::")
            .then(|| args.common.models(std::slice::from_ref(text)).ok())
            .flatten();
        (text, encode(text, own.as_ref().unwrap_or(&models), &mut catalog))
    });
    report(args.common.format, Asked::Events, answers)
}

fn encode(list: &str, models: &[Cpu], catalog: &mut Catalog) -> Result<Vec<Found>, Refusal> {
    let encoded = catalog.encode(list, models)?;
    let others: Vec<_> =
        encoded.iter().filter(|member| member.uncore.is_empty()).cloned().collect();
    let remark = no_counter(&without_counter(&others));
    let mut found = Vec::new();
    for member in &encoded {
        found.extend(Found::all(member, models[0])?);
    }
    match remark {
        Some(remark) if found.is_empty() => {
            let help = "there are no registers to give; `hwtally stat` counts it as it is";
            return Err(Refusal::new(&format!("{remark} on {}", models[0]), help));
        }
        Some(remark) => output::note(format_args!("note: {remark}")),
        None => {}
    }
    Ok(found)
}
