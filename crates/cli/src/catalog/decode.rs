//! `hwtally decode`: register values to names.

use hwtally::catalog;
use hwtally_pmu::Family;

use super::Common;
use super::answers::{Asked, Found, Refusal, report};
use crate::failure::Outcome;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// A select register or perf's config, such as 0x4100c0 or r1c0. Further registers of the same
    /// event follow after commas, in the order that `encode` gives them
    #[arg(required = true, value_name = "VALUE")]
    values: Vec<String>,
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&[])?;
    let mut arguments = args.values.clone();
    // A Pentium 4 event needs an ESCR and a CCCR, so two lone 32-bit values belong together.
    let is_half = |text: &String| number(text).is_ok_and(|value| value >> 32 == 0);
    if models[0].family() == Family::NetBurst
        && arguments.len().is_multiple_of(2)
        && arguments.iter().all(is_half)
    {
        arguments = arguments.chunks(2).map(|pair| pair.join(",")).collect();
    }
    let decode = |text: &String| {
        let values = text.split(',').map(number).collect::<Result<Vec<_>, _>>()?;
        Ok(catalog::decode(&values, &models)?.into_iter().map(Found::from).collect())
    };
    report(args.common.format, Asked::Values, arguments.iter().map(|text| (text, decode(text))))
}

fn number(text: &str) -> Result<u64, Refusal> {
    let lower = text.trim().to_ascii_lowercase();
    let hex = ["0x", "r0x", "r"].iter().find_map(|prefix| lower.strip_prefix(prefix));
    hex.map_or_else(|| lower.parse(), |digits| u64::from_str_radix(digits, 16)).map_err(|_| {
        Refusal::new(
            &format!("`{text}` is not a number of at most 64 bits"),
            "write it like 0x4100c0",
        )
    })
}
