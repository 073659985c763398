//! Uncore events by the names in vendors' files.

use hwtally_report::{Cause, Source, reason};

use super::parse::{self, Term};
use super::{Kind, Perf, terms};
use crate::machine::Machine;

/// What `name` means with the `further` terms, on the units called `pmu` or on all that have it.
/// `None` if no vendor's file has it.
pub(super) fn resolve(
    machine: &Machine,
    name: &str,
    pmu: Option<&str>,
    further: &[Term],
) -> Option<Kind> {
    let event = machine.extras()?.uncore_event(name)?;
    let encode = || {
        let mut pmus = machine.pmus_named(&event.pmu);
        if let Some(meant) = pmu.map(|name| machine.pmus_named(name)) {
            pmus.retain(|own| meant.iter().any(|meant| meant.name == own.name));
        }
        if pmus.is_empty() {
            return Err(format!("this machine has no PMU {} for it", pmu.unwrap_or(&event.pmu)));
        }
        let word = |term: &Term| format!(",{}={}", term.key, term.value.unwrap_or("1"));
        let further = further.iter().filter(|term| !term.is_common());
        let text = event.terms.clone()? + &further.map(word).collect::<String>();
        let perf = parse::terms(&text).and_then(|all| terms::resolve(&text, &pmus, &all, false));
        let perf = perf.map_err(|error| error.in_one_line())?;
        let scale = Some(event.scale).filter(|&scale| scale != 1.0);
        Ok(Perf {
            partial: perf.encodings.len() < pmus.len(),
            scale,
            unit: event.unit.clone(),
            ..perf
        })
    };
    let missing = |what: String| {
        let remedy = "`hwtally doctor` lists the PMUs, whose fields can be written out";
        Kind::Unavailable(Source::Hardware, reason(Cause::Unsupported, what, remedy))
    };
    Some(encode().map_or_else(missing, Kind::Perf))
}
