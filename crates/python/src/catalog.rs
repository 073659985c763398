//! `hwtally.catalog`.

use std::path::PathBuf;

use hwtally::Machine;
use hwtally::catalog::{Catalog, Encoded, Plan, Search};
use hwtally_pmu::{Cpu, ErrorKind, Event, EventPath};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use crate::error::{error, raise, raise_catalog, raise_pmu};
use crate::tally::{make, strings, tuple};

/// The processor of this name, or else this machine's, of which there is at least one.
fn models(name: Option<&str>) -> PyResult<Vec<Cpu>> {
    if let Some(name) = name {
        return Ok(vec![
            EventPath::from_env().and_then(|path| path.named(name)).map_err(raise_pmu)?,
        ]);
    }
    let mut here: Vec<_> =
        Machine::new().cores().map_err(raise)?.iter().map(|core| core.model).collect();
    here.dedup();
    if here.is_empty() {
        let message =
            "this machine's processor is not in the catalogue\n  help: name one with cpu=";
        return Err(error(ErrorKind::UnknownCpu, message));
    }
    Ok(here)
}

fn model(name: Option<&str>) -> PyResult<Cpu> {
    Ok(models(name)?[0])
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
    let catalog = Catalog::new(&[]).map_err(raise)?;
    let entries = catalog.search(&Search::new(words), &models(cpu)?).map_err(raise_catalog)?;
    tuple(py, entries, |entry| {
        let definition = entry.expansion.as_ref().map(|it| it.formula.to_string());
        let is_approximate = entry.expansion.as_ref().is_some_and(|it| it.is_approximate);
        let (kind, cpu) = (entry.kind.name(), entry.platform_name());
        make(py, "Entry", (entry.name, kind, cpu, entry.description, definition, is_approximate))
    })
}

/// The events of `cpu` that each member of these lists stands for.
fn encode_lists(
    lists: &[String],
    cpu: Cpu,
    definitions: Option<PathBuf>,
) -> PyResult<Vec<Encoded>> {
    let mut catalog = Catalog::new(definitions.as_slice()).map_err(raise)?;
    lists.iter().try_for_each(|list| catalog.define(list)).map_err(raise)?;
    let mut encoded = Vec::new();
    for list in lists {
        encoded.extend(catalog.encode(list, &[cpu]).map_err(raise_catalog)?);
    }
    Ok(encoded)
}

/// The register values that select one event, such as `L2_RQSTS:MISS:u` or `PAPI_L1_DCM`.
#[pyfunction]
#[pyo3(signature = (event, *, cpu=None))]
pub fn encode<'py>(
    py: Python<'py>,
    event: String,
    cpu: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    match &encode_lists(std::slice::from_ref(&event), model(cpu)?, None)?[..] {
        [member @ Encoded { events, .. }] if !member.is_computed() && events.len() == 1 => {
            encoding(py, &events[0], spelling(&events[0], member))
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
    let encoded = encode_lists(&[event], model(cpu)?, definitions)?;
    let parts =
        encoded.iter().flat_map(|member| member.events.iter().map(move |event| (event, member)));
    tuple(py, parts, |(event, member)| encoding(py, event, spelling(event, member)))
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
    let encoded = encode_lists(&strings(events)?, cpu, definitions)?;
    let mut cores = encoded.iter().flat_map(|member| &member.events).map(Event::cpu);
    let core = cores.next().unwrap_or(cpu);
    if cores.any(|other| other != core) {
        let message = format!(
            "each core type of {cpu} has a plan of its own\n  help: name one, as in cpu='{core}'"
        );
        return Err(error(ErrorKind::Ambiguous, message));
    }
    tuple(py, Plan::new(core, &encoded, &[]).map_err(raise_catalog)?.passes(), |pass| {
        let placements = tuple(py, &pass.placements, |placed| {
            make(py, "Placement", (&placed.label, placed.counter))
        });
        placements.map(Bound::into_any)
    })
}

/// An event as the user wrote it, or as the definition of its preset or metric does.
fn spelling<'a>(event: &'a Event, member: &'a Encoded) -> &'a str {
    member.name.as_deref().filter(|_| member.expansion.is_none()).unwrap_or(event.text())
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
