//! This machine's core types, each with its catalogue.

use std::sync::Arc;

use hwtally_pmu::{Cpu, CpuId, ErrorKind as Refusal, Extras};

use super::{Machine, Pmu};
use crate::error::{Error, ErrorKind, error};
use crate::sys;

/// One of this machine's core types.
///
/// ```
/// let machine = hwtally::Machine::new();
/// let events: usize = machine.cores()?.iter().map(|core| core.cpu.events().count()).sum();
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Debug)]
pub struct Core {
    /// What its identification registers say.
    pub id: CpuId,
    /// Its model: on a hybrid, the whole of it.
    pub model: Cpu,
    /// Its catalogue.
    pub cpu: Cpu,
    /// Whether the model is known. If not, the catalogue has the architectural events only.
    pub is_known: bool,
    pub(crate) pmu: Option<Arc<Pmu>>,
}

impl Core {
    pub(super) fn find_all(pmus: &[Arc<Pmu>]) -> Result<Vec<Self>, Error> {
        let with_pmu = pmus.iter().cloned().map(Some);
        let mut cores = Vec::new();
        for pmu in with_pmu.chain(pmus.is_empty().then_some(None)) {
            let first_cpu = pmu.as_ref().and_then(|pmu| pmu.cpus.as_ref()?.first().copied());
            let Some(id) = sys::cpu_id(first_cpu.unwrap_or(0)) else { continue };
            let known = identify(&id).map_err(translate)?;
            let Some(model) = known.or_else(|| Cpu::architectural(&id)) else { continue };
            // With its small cores switched off, a hybrid has one PMU, named as on other processors.
            let is_served = |cpu: &Cpu| match (cpu.core_type(), &pmu) {
                (Some(own), Some(pmu)) => {
                    own == pmu.name || (own, &*pmu.name) == ("cpu_core", "cpu")
                }
                _ => true,
            };
            let core = |cpu| Core {
                id: id.clone(),
                model,
                cpu,
                is_known: known.is_some(),
                pmu: pmu.clone(),
            };
            cores.extend(model.core_types().filter(is_served).map(core));
        }
        Ok(cores)
    }

    /// What to tell the user if the model is not known.
    pub fn unknown_note(&self) -> String {
        format!(
            "{} is not in the catalogue, so only its architectural events are known; HWTALLY_EVENT_PATH can add the rest",
            self.id
        )
    }
}

#[cfg(not(feature = "vendor"))]
fn identify(id: &CpuId) -> Result<Option<Cpu>, hwtally_pmu::Error> {
    Ok(Cpu::identify(id))
}

/// A model that is read from vendor files stays in memory, so each is read once.
#[cfg(feature = "vendor")]
fn identify(id: &CpuId) -> Result<Option<Cpu>, hwtally_pmu::Error> {
    use std::sync::{Mutex, PoisonError};

    static LOADED: Mutex<Vec<(CpuId, Option<Cpu>)>> = Mutex::new(Vec::new());
    if std::env::var_os("HWTALLY_EVENT_PATH").is_none() || crate::sys::is_privileged() {
        return Ok(Cpu::identify(id));
    }
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, cpu)) = loaded.iter().find(|(known, _)| known == id) {
        return Ok(*cpu);
    }
    let cpu = hwtally_pmu::EventPath::from_env()?.identify(id)?;
    loaded.push((id.clone(), cpu));
    Ok(cpu)
}

#[cfg(not(feature = "vendor"))]
pub(crate) fn extras(_: Cpu, _: &Machine) -> Option<Arc<Extras>> {
    None
}

/// The uncore events and metrics that `HWTALLY_EVENT_PATH` has for `model`, and for the units that
/// `machine` has besides. They are read once.
#[cfg(feature = "vendor")]
pub(crate) fn extras(model: Cpu, machine: &Machine) -> Option<Arc<Extras>> {
    use std::sync::{Mutex, PoisonError};

    static LOADED: Mutex<Vec<(&str, Arc<Extras>)>> = Mutex::new(Vec::new());
    std::env::var_os("HWTALLY_EVENT_PATH").filter(|_| !sys::is_privileged())?;
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, extras)) = loaded.iter().find(|(name, _)| *name == model.name()) {
        return Some(Arc::clone(extras));
    }
    let unit = |pmu: &Arc<Pmu>| Some((pmu.name.clone(), pmu.file("identifier")?));
    let units: Vec<_> = machine.pmus().iter().filter_map(unit).collect();
    let extras = Arc::new(hwtally_pmu::EventPath::from_env().ok()?.extras(model, &units));
    loaded.push((model.name(), Arc::clone(&extras)));
    Some(extras)
}

pub(crate) fn translate(refusal: hwtally_pmu::Error) -> Error {
    let kind = match refusal.kind() {
        Refusal::UnknownEvent | Refusal::UnknownCpu | Refusal::OtherCpu => ErrorKind::UnknownEvent,
        Refusal::Ambiguous => ErrorKind::AmbiguousEvent,
        _ => ErrorKind::InvalidEvent,
    };
    refusal.help().into_iter().fold(error(kind, refusal.message()), Error::help)
}
