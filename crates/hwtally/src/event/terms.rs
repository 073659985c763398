//! `pmu/term=value,.../`: an event spelled in the fields that sysfs gives its PMU.

use std::sync::Arc;

use super::names::{self, Generic};
use super::parse::{self, Term};
use super::{Encoding, Perf, did_you_mean, parse_number};
use crate::error::{Error, ErrorKind, error};
use crate::machine::Pmu;

/// Encodes `terms`, which are slices of `list`, on each of `pmus` that understands them.
pub(super) fn resolve(
    list: &str,
    pmus: &[Arc<Pmu>],
    terms: &[Term],
    is_hybrid: bool,
) -> Result<Perf, Error> {
    let mut perf = Perf::default();
    let mut unknown = None;
    for pmu in pmus {
        let mut encoding =
            Encoding::new(pmu.kind, 0, (!pmu.is_software()).then(|| Arc::clone(pmu)));
        let mut rest = terms;
        if let Some((kind, config)) = generic(terms).filter(|_| pmu.is_core) {
            (encoding.kind, encoding.config[0]) = pmu.generic(kind, config, is_hybrid);
            rest = &terms[1..];
        }
        let config = &mut encoding.config;
        match rest.iter().try_for_each(|term| apply(list, pmu, term, terms, config, &mut perf)) {
            Ok(()) => perf.encodings.push(encoding),
            Err(error) if error.kind() == ErrorKind::UnknownEvent => unknown = Some(error),
            Err(error) => return Err(error),
        }
    }
    match unknown {
        Some(error) if perf.encodings.is_empty() => Err(error),
        _ => Ok(perf),
    }
}

/// The `type` and `config` of the generic event that `terms` name, as in `cpu_core/cycles/`, if
/// they change nothing of it.
pub(super) fn generic(terms: &[Term]) -> Option<(u32, u32)> {
    let (Term { key, value: None }, rest) = terms.split_first()? else { return None };
    let Generic::Hardware(kind, config) = names::find(key)? else { return None };
    rest.iter().all(Term::is_common).then_some((kind, config))
}

/// The PMU's own spelling of a named event. A core's has `cpu-cycles` for `cycles`, and so on.
pub(super) fn named_event(pmu: &Pmu, name: &str) -> Option<String> {
    pmu.event(name).or_else(|| {
        let generic = names::find(name).filter(|_| pmu.is_core)?;
        pmu.events().into_iter().find(|known| names::find(known) == Some(generic))
    })
}

fn apply(
    list: &str,
    pmu: &Pmu,
    term: &Term,
    given: &[Term],
    config: &mut [u64; 5],
    perf: &mut Perf,
) -> Result<(), Error> {
    let Term { key, value } = *term;
    let invalid = |message: String, help: String| {
        error(ErrorKind::InvalidEvent, message).help(help).at(list, value.unwrap_or(key))
    };
    let number = || {
        let text = value.unwrap_or("1");
        let help = format!("write {key}=60 or {key}=0x3c, in at most 64 bits");
        parse_number(text).ok_or_else(|| invalid(format!("`{text}` is not a number"), help))
    };
    if key == "name" {
        let unnamed = || invalid("this name is empty".into(), "write name=TEXT".into());
        return value.filter(|name| !name.is_empty()).map(drop).ok_or_else(unnamed);
    }
    // A period only sets how often to take samples. As in `perf stat`, none are taken.
    if key == "period" {
        return number().map(drop);
    }
    if term.is_common() {
        return Ok(());
    }
    if let Some(field) = pmu.field(key) {
        let (number, bits) = (number()?, field.width());
        return field.set(config, number).ok_or_else(|| {
            let help = format!("the largest value is {:#x}", (1_u128 << bits) - 1);
            invalid(format!("{number:#x} does not fit the {bits} bits of `{key}`"), help)
        });
    }
    if let (None, Some(event)) = (value, named_event(pmu, key)) {
        return apply_named(pmu, &event, given, config, perf).map_err(|error| error.at(list, key));
    }
    if let (None, Some(raw)) = (value, raw_code(key)) {
        config[0] = raw;
        return Ok(());
    }
    let fields = pmu.fields();
    let help = did_you_mean(key, fields.iter().chain(&pmu.events())).unwrap_or(format!(
        "its terms are {}",
        [&fields[..], &["config".into()]].concat().join(", ")
    ));
    let message = format!("the PMU {} has no term or event `{key}`", pmu.name);
    Err(error(ErrorKind::UnknownEvent, message).help(help).at(list, key))
}

/// Applies the terms by which sysfs defines `event`, except those that the user has `given`.
fn apply_named(
    pmu: &Pmu,
    event: &str,
    given: &[Term],
    config: &mut [u64; 5],
    perf: &mut Perf,
) -> Result<(), Error> {
    let file = |suffix: &str| pmu.file(&format!("events/{event}{suffix}"));
    let fault = |what: &str, help: String| {
        error(ErrorKind::InvalidEvent, format!("{}/{event}/ {what}", pmu.name)).help(help)
    };
    let unsound = || fault("has no sound definition in sysfs", "spell out its terms".into());
    if file(".snapshot").as_deref() == Some("1") {
        return Err(fault("is a level, not a count", "read it with perf stat".into()));
    }
    let definition = file("").unwrap_or_default();
    for Term { key, value } in parse::terms(&definition).map_err(|_| unsound())? {
        if key == "period" || given.iter().any(|term| term.key == key && term.value.is_some()) {
            continue;
        }
        if value == Some("?") {
            let help = format!("write {}/{event},{key}=VALUE/", pmu.name);
            return Err(fault(&format!("needs a value for `{key}`"), help));
        }
        let number = parse_number(value.unwrap_or("1")).ok_or_else(unsound)?;
        pmu.field(key).and_then(|field| field.set(config, number)).ok_or_else(unsound)?;
    }
    perf.unit = file(".unit").filter(|unit| !unit.is_empty());
    // Bounded, so that no count times the scale is infinite.
    let scale =
        file(".scale").map(|text| text.parse().ok().filter(|scale: &f64| scale.abs() < 1e100));
    perf.scale =
        scale.map(|scale| scale.ok_or_else(unsound)).transpose()?.filter(|&scale| scale != 1.0);
    Ok(())
}

/// Reads `r1c0` or `r0x1c0`.
pub(crate) fn raw_code(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    let digits = digits.strip_prefix("0x").unwrap_or(digits);
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}
