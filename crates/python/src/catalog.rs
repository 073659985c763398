//! `hwtally.catalog`.

use std::path::PathBuf;

use hwtally::Machine;
use hwtally::catalog::{Refusal, Share, Vocabulary, Wish, Written};
use hwtally::internal::{Metric, Preset};
use hwtally_pmu::{Cpu, ErrorKind, Event, EventPath};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use crate::error::{error, raise, raise_pmu};
use crate::tally::{make, strings, tuple};

/// The processor of this name, or else this machine's.
fn model(name: Option<&str>) -> PyResult<Cpu> {
    if let Some(name) = name {
        return EventPath::from_env().and_then(|path| path.named(name)).map_err(raise_pmu);
    }
    let here = Machine::new().cores().map_err(raise)?.first().map(|core| core.model);
    here.ok_or_else(|| {
        let message =
            "this machine's processor is not in the catalogue\n  help: name one with cpu=";
        error(ErrorKind::UnknownCpu, message)
    })
}

/// The processors that are known; for a hybrid, each of its core types.
#[pyfunction]
pub fn cpus(py: Python<'_>) -> PyResult<Bound<'_, PyTuple>> {
    let all = EventPath::from_env().and_then(|path| path.all()).map_err(raise_pmu)?;
    let here: Vec<_> = Machine::new().cores().map_err(raise)?.iter().map(|core| core.cpu).collect();
    tuple(py, all.iter().flat_map(|cpu| cpu.core_types()), |cpu| {
        let other_names = PyTuple::new(py, cpu.other_names().collect::<Vec<_>>())?;
        let counters = PyTuple::new(py, cpu.counters().iter().collect::<Vec<_>>())?;
        make(py, "Cpu", (cpu.name(), cpu.title(), other_names, counters, here.contains(&cpu)))
    })
}

/// The events, presets and metrics that have all these words in their name or description.
#[pyfunction]
#[pyo3(signature = (words="", *, cpu=None))]
pub fn search<'py>(
    py: Python<'py>,
    words: &str,
    cpu: Option<&str>,
) -> PyResult<Bound<'py, PyTuple>> {
    let vocabulary = Vocabulary::new(&[], &[]).map_err(raise)?;
    let presets = Preset::all().map(|preset| (preset.name, "preset", preset.description));
    let metrics = Metric::all().map(|metric| (metric.name, "metric", metric.description));
    let portable: Vec<_> = presets.chain(metrics).collect();
    let mut entries = Vec::new();
    for core in model(cpu)?.core_types() {
        let cpu = core.name();
        for event in core.events() {
            let description = event.description().unwrap_or_default();
            entries.push((event.name(), "native", cpu, description, None, false));
        }
        for &(name, kind, description) in &portable {
            if let Ok(Written { meaning, .. }) = vocabulary.write_out(name, core).map_err(raise)? {
                let formula = Some(meaning.formula.to_string());
                entries.push((name, kind, cpu, description, formula, meaning.is_approximate));
            }
        }
    }
    let words = words.to_lowercase().replace(':', ".");
    entries.retain(|(name, _, _, description, ..)| {
        let text = format!("{name} {description}").to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    });
    tuple(py, entries, |entry| make(py, "Entry", entry))
}

/// What the names of events, presets, metrics and groups of metrics come to on `cpu`.
fn wishes(names: &[String], cpu: Cpu, definitions: Option<PathBuf>) -> PyResult<Vec<Wish>> {
    let vocabulary = Vocabulary::new(definitions.as_slice(), names).map_err(raise)?;
    let mut wishes = Vec::new();
    for name in names {
        wishes.extend(vocabulary.wishes(name, &[cpu]).map_err(|refusal| match refusal {
            Refusal::List(cause) => raise(cause),
            Refusal::Catalog(cause) => raise_pmu(cause),
        })?);
    }
    Ok(wishes)
}

/// The register values that select one event, such as `L2_RQSTS:MISS:u` or `PAPI_L1_DCM`.
#[pyfunction]
#[pyo3(signature = (event, *, cpu=None))]
pub fn encode<'py>(
    py: Python<'py>,
    event: String,
    cpu: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    match &wishes(std::slice::from_ref(&event), model(cpu)?, None)?[..] {
        [wish @ Wish { events, are_inputs: false, .. }] if events.len() == 1 => {
            encoding(py, &events[0], spelling(&events[0], wish))
        }
        _ => {
            let message = format!("{event:?} is not one event\n  help: encode_all gives its parts");
            Err(error(ErrorKind::Ambiguous, message))
        }
    }
}

/// Every event that a name stands for: the inputs of a preset or metric, on each core type.
#[pyfunction]
#[pyo3(signature = (event, *, cpu=None, definitions=None))]
pub fn encode_all<'py>(
    py: Python<'py>,
    event: String,
    cpu: Option<&str>,
    definitions: Option<PathBuf>,
) -> PyResult<Bound<'py, PyTuple>> {
    let wishes = wishes(&[event], model(cpu)?, definitions)?;
    let parts = wishes.iter().flat_map(|wish| wish.events.iter().map(move |event| (event, wish)));
    tuple(py, parts, |(event, wish)| encoding(py, event, spelling(event, wish)))
}

/// The events that the registers of one counter select, in the order that `encode` gives them.
#[pyfunction]
#[pyo3(signature = (values, *, cpu=None))]
pub fn decode<'py>(
    py: Python<'py>,
    values: Vec<u64>,
    cpu: Option<&str>,
) -> PyResult<Bound<'py, PyTuple>> {
    tuple(py, model(cpu)?.decode(&values).map_err(raise_pmu)?, |event| {
        encoding(py, &event, event.text())
    })
}

/// The fewest passes that count these events, presets and metrics, with the counter that each
/// event gets. The inputs of one formula share a pass if they fit one.
#[pyfunction]
#[pyo3(signature = (events, *, cpu=None, definitions=None))]
pub fn plan<'py>(
    events: &Bound<'py, PyAny>,
    cpu: Option<&str>,
    definitions: Option<PathBuf>,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, cpu) = (events.py(), model(cpu)?);
    let wishes = wishes(&strings(events)?, cpu, definitions)?;
    let mut cores = wishes.iter().flat_map(|wish| &wish.events).map(Event::cpu);
    let core = cores.next().unwrap_or(cpu);
    if cores.any(|other| other != core) {
        let message = format!(
            "each core type of {cpu} has a plan of its own\n  help: name one, as in cpu='{core}'"
        );
        return Err(error(ErrorKind::Ambiguous, message));
    }
    let share = Share::of(core, &wishes, &[]).map_err(raise)?;
    tuple(py, share.planner().plan().map_err(raise_pmu)?.passes(), |pass| {
        let placements = tuple(py, share.placements(pass), |(index, counter)| {
            make(py, "Placement", (&share.labels[index], counter))
        });
        placements.map(Bound::into_any)
    })
}

/// An event as the user wrote it, or as the definition of its preset or metric does.
fn spelling<'a>(event: &'a Event, wish: &'a Wish) -> &'a str {
    wish.name.as_deref().filter(|_| wish.meaning.is_none()).unwrap_or(event.text())
}

fn encoding<'py>(py: Python<'py>, event: &Event, text: &str) -> PyResult<Bound<'py, PyAny>> {
    let perf = event.perf().map(|p| {
        let (user, kernel) = (p.exclude_user, p.exclude_kernel);
        make(
            py,
            "Perf",
            (p.kind, p.config, p.config1, user, kernel, p.exclude_host, p.exclude_guest),
        )
    });
    let fields = (
        text,
        event.cpu().name(),
        event.description(),
        event.code(),
        event.umask(),
        PyTuple::new(py, event.counters().iter().collect::<Vec<_>>())?,
        event.registers().into_py_dict(py)?,
        perf.transpose()?,
        event.warning(),
    );
    make(py, "Encoding", fields)
}
