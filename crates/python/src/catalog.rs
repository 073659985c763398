//! `hwtally.catalog`.

use hwtally::internal::{Metric, Pmus, Preset, Vocabulary, Written, cores};
use hwtally_pmu::{Cpu, ErrorKind, Event, EventPath, Planner};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use crate::error::{error, raise, raise_pmu};
use crate::tally::{make, strings, tuple};

/// The processor of this name, or else this machine's.
fn model(name: Option<&str>) -> PyResult<Cpu> {
    if let Some(name) = name {
        return EventPath::from_env().and_then(|path| path.named(name)).map_err(raise_pmu);
    }
    let here = cores(&Pmus::default()).map_err(raise)?.first().map(|core| core.model);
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
    let here: Vec<_> =
        cores(&Pmus::default()).map_err(raise)?.iter().map(|core| core.cpu).collect();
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
        entries.extend(core.events().map(|event| {
            (
                event.name(),
                "native",
                core.name(),
                event.description().unwrap_or_default(),
                None,
                false,
            )
        }));
        for &(name, kind, description) in &portable {
            if let Ok(Written { meaning, .. }) = vocabulary.write_out(name, core).map_err(raise)? {
                let formula = Some(meaning.formula.to_string());
                entries.push((
                    name,
                    kind,
                    core.name(),
                    description,
                    formula,
                    meaning.is_approximate,
                ));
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

/// The register values that select a native event, such as `L2_RQSTS:MISS:u`.
#[pyfunction]
#[pyo3(signature = (event, *, cpu=None))]
pub fn encode<'py>(py: Python<'py>, event: &str, cpu: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
    encoding(py, &model(cpu)?.encode(event).map_err(raise_pmu)?)
}

/// The events that the registers of one counter select, in the order that `encode` gives them.
#[pyfunction]
#[pyo3(signature = (values, *, cpu=None))]
pub fn decode<'py>(
    py: Python<'py>,
    values: Vec<u64>,
    cpu: Option<&str>,
) -> PyResult<Bound<'py, PyTuple>> {
    tuple(py, model(cpu)?.decode(&values).map_err(raise_pmu)?, |event| encoding(py, &event))
}

/// The fewest passes that count these native events, with the counter that each gets.
#[pyfunction]
#[pyo3(signature = (events, *, cpu=None))]
pub fn plan<'py>(events: &Bound<'py, PyAny>, cpu: Option<&str>) -> PyResult<Bound<'py, PyTuple>> {
    let (py, cpu, names) = (events.py(), model(cpu)?, strings(events)?);
    let events: Result<Vec<_>, _> = names.iter().map(|name| cpu.encode(name)).collect();
    let plan = events.and_then(|events| Planner::new(&events).plan()).map_err(raise_pmu)?;
    tuple(py, plan.passes(), |pass| {
        let placements = tuple(py, pass.placements(), |placement| {
            make(py, "Placement", (&names[placement.event()], placement.counter()))
        });
        placements.map(Bound::into_any)
    })
}

fn encoding<'py>(py: Python<'py>, event: &Event) -> PyResult<Bound<'py, PyAny>> {
    let perf = event.perf().map(|p| {
        let (user, kernel) = (p.exclude_user, p.exclude_kernel);
        make(
            py,
            "Perf",
            (p.kind, p.config, p.config1, user, kernel, p.exclude_host, p.exclude_guest),
        )
    });
    let fields = (
        event.text(),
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
