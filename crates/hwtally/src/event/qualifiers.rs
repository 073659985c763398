//! The terms that any event takes. They do not select it, but say where and how it is counted.

use hwtally_report::{Cause, Source, reason};

use super::parse::{self, Form, Spec, Term};
use super::{Event, Kind};
use crate::error::{Error, ErrorKind, error};
use crate::machine::{Machine, Pmu, parse_cpu_list};
use crate::sys::abi;

/// Those that `perf stat` takes. It too has no use for a period.
const TAKEN: [&str; 5] = ["name", "cpu", "percore", "period", "metric-id"];

/// Those that only `perf record` takes.
#[rustfmt::skip]
const OF_SAMPLES: [&str; 15] = [
    "freq", "time", "call-graph", "stack-size", "max-stack", "branch_type", "nr", "inherit", "no-inherit",
    "overwrite", "no-overwrite", "aux-output", "aux-action", "aux-sample-size", "ratio-to-prev",
];

impl Term<'_> {
    /// Whether it is one of these terms, and so no field of a PMU.
    pub(crate) fn is_common(&self) -> bool {
        TAKEN.contains(&self.key) || OF_SAMPLES.contains(&self.key)
    }
}

impl Event {
    /// Applies those of `spec`, which is a part of `list`.
    pub(super) fn qualified(
        mut self,
        spec: &Spec,
        list: &str,
        machine: &Machine,
    ) -> Result<Self, Error> {
        let (mut cpus, mut filters) = (Vec::new(), Vec::new());
        for &Term { key, value } in &spec.qualifiers {
            let invalid = |message: String, help: &str| {
                error(ErrorKind::InvalidEvent, message).help(help).at(list, value.unwrap_or(key))
            };
            if OF_SAMPLES.contains(&key) {
                let help =
                    "drop it; `profile -F` sets a frequency, and `stat -i` leaves out children";
                return Err(invalid(format!("the term `{key}` is for perf record"), help));
            }
            let value = value.unwrap_or_default();
            if key == "cpu" {
                let of_pmu = || machine.pmus_named(value).first()?.cpus.clone();
                let own = parse_cpu_list(value).filter(|all| !all.is_empty()).or_else(of_pmu);
                let help = "write cpu=2, cpu=0-3, or a PMU that has its own, as in cpu=cpu_core";
                cpus.extend(own.ok_or_else(|| invalid(format!("`{value}` names no CPUs"), help))?);
            } else if key == "filter" {
                filters.push(format!("({value})"));
            }
        }
        if cpus.is_empty() && filters.is_empty() {
            return Ok(self);
        }
        self.emulation = None;
        match &mut self.kind {
            Kind::Perf(perf) => {
                perf.stand_in = None;
                for encoding in &mut perf.encodings {
                    if !filters.is_empty() && encoding.kind != abi::PERF_TYPE_TRACEPOINT {
                        return Err(takes_no_filter(list, spec));
                    }
                    encoding.cpus = (!cpus.is_empty()).then(|| cpus.as_slice().into());
                    encoding.filter = (!filters.is_empty()).then(|| filters.join(" && ").into());
                }
            }
            Kind::Unavailable(..) => {}
            _ => {
                let what = "only a single event of the kernel's or a PMU's takes `cpu=`";
                let why = reason(Cause::Unsupported, what, "choose the CPUs with -C");
                self.kind = Kind::Unavailable(Source::Mixed, why);
            }
        }
        Ok(self)
    }

    /// Leaves out the PMUs that are like the `chosen` ones, but not among them.
    pub(super) fn keep_to(&mut self, chosen: &[std::sync::Arc<Pmu>]) {
        let is_passed_over = |pmu: &Pmu| {
            chosen.iter().any(|own| own.is_core == pmu.is_core)
                && chosen.iter().all(|own| own.name != pmu.name)
        };
        let Kind::Perf(perf) = &mut self.kind else { return };
        let before = perf.encodings.len();
        perf.encodings.retain(|own| !own.pmu.as_deref().is_some_and(is_passed_over));
        perf.partial |= perf.encodings.len() < before;
        if perf.encodings.is_empty() {
            let why = reason(Cause::NotCounted, "the chosen PMU lacks it", "choose another");
            self.kind = Kind::Unavailable(Source::Hardware, why);
        }
    }
}

fn takes_no_filter(list: &str, spec: &Spec) -> Error {
    error(ErrorKind::InvalidEvent, "only a tracepoint takes a filter")
        .help("give the other events an -e of their own, after the --filter")
        .at(list, spec.text)
}

/// A list of tracepoints, with `filter` added to the terms of each.
///
/// ```
/// let list = hwtally::command::with_filter("sched:sched_switch:k", "prev_pid == 1")?;
/// assert_eq!(list, "sched:sched_switch:k/filter='prev_pid == 1'/");
/// # Ok::<(), hwtally::Error>(())
/// ```
///
/// # Errors
/// If the list is ill-formed or has other events, or the filter has both kinds of quotes.
pub fn with_filter(list: &str, filter: &str) -> Result<String, Error> {
    let quote =
        ['\'', '"'].into_iter().find(|&quote| !filter.contains(quote)).ok_or_else(|| {
            error(ErrorKind::Syntax, "the filter has both kinds of quotes").help("use one of them")
        })?;
    let (term, mut whole) = (format!("filter={quote}{filter}{quote}"), list.to_owned());
    // From the last, so that the places of the others stay.
    for spec in parse::parse(list)?.iter().flat_map(|item| &item.specs).rev() {
        if !matches!(spec.form, Form::Name(name) if name.contains(':')) {
            return Err(takes_no_filter(list, spec));
        }
        let start = spec.text.as_ptr().addr() - list.as_ptr().addr();
        match spec.text.split_once('/') {
            Some((head, rest)) => {
                let comma = if rest.starts_with('/') { "" } else { "," };
                whole.insert_str(start + head.len() + 1, &format!("{term}{comma}"));
            }
            None => whole.insert_str(start + spec.text.len(), &format!("/{term}/")),
        }
    }
    Ok(whole)
}

/// The names of the events in a list that have the term `percore`.
///
/// ```
/// let names = hwtally::command::per_core("cycles/percore,name=c/,cpu/event=1,percore=0/")?;
/// assert_eq!(names, ["c"]);
/// # Ok::<(), hwtally::Error>(())
/// ```
///
/// # Errors
/// If it is ill-formed.
pub fn per_core(list: &str) -> Result<Vec<&str>, Error> {
    let is_on = |term: &Term| term.key == "percore" && term.value != Some("0");
    let specs = parse::parse(list)?.into_iter().flat_map(|item| item.specs);
    Ok(specs.filter(|spec| spec.qualifiers.iter().any(is_on)).map(|spec| spec.label).collect())
}
