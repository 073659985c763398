//! The processor's own events, by the names in its catalogue.

use std::sync::Arc;

use hwtally_pmu::{Cpu, ErrorKind as Refusal, Family};
use hwtally_report::{Cause, Reason, Scope, Source, reason};

use super::{Encoding, Kind, Perf, x86};
use crate::error::{Error, ErrorKind, error};
use crate::machine::no_pmu;
use crate::machine::{Core, Machine, translate};

/// A native event, and the scope that its own modifiers demand.
pub(super) type Native = (Kind, Option<Scope>);

impl Machine {
    /// What `text` means on the PMU named `pmu`, or on all. `None` if it is no native name.
    pub(super) fn native_event(
        &self,
        text: &str,
        pmu: Option<&str>,
    ) -> Result<Option<Native>, Error> {
        self.encode(text, pmu, |cpu| cpu.encode(text))
    }

    /// The event that a libcpc specification puts on one counter.
    pub(super) fn libcpc_event(&self, text: &str, counter: u8) -> Result<Native, Error> {
        let encode = |cpu: Cpu| {
            let mut events = cpu.encode_all(text)?.into_iter();
            Ok(events
                .find(|event| event.counters().contains(counter))
                .expect("the parser saw its pic"))
        };
        let message = "this processor has no catalogue in which to look up libcpc's names";
        self.encode(text, None, encode)?.ok_or_else(|| error(ErrorKind::UnknownEvent, message))
    }

    fn encode(
        &self,
        text: &str,
        pmu: Option<&str>,
        encode: impl Fn(Cpu) -> Result<hwtally_pmu::Event, hwtally_pmu::Error>,
    ) -> Result<Option<Native>, Error> {
        let is_meant = |core: &&Core| {
            let names =
                [Some("cpu"), core.cpu.core_type(), core.pmu.as_ref().map(|pmu| &*pmu.name)];
            (pmu.is_none() || names.contains(&pmu)) && core.cpu.recognises(text)
        };
        let names_a_type = pmu.is_some_and(|name| name != "cpu");
        let is_of_another_type = |core: &Core| {
            !core.cpu.recognises(text) && core.model.core_types().any(|cpu| cpu.recognises(text))
        };
        let is_out_of_reach = |core: &Core| {
            core.mixes_core_types()
                && (names_a_type && core.cpu.recognises(text) || is_of_another_type(core))
        };
        if self.cores()?.iter().any(is_out_of_reach) {
            return Ok(Some((Kind::Unavailable(Source::Hardware, x86::mixes_core_types()), None)));
        }
        let (mut encodings, mut refusal, mut obstacle, mut scope) = (Vec::new(), None, None, None);
        for core in self.cores()?.iter().filter(is_meant) {
            match encode(core.cpu) {
                Ok(event) => {
                    scope = event.perf().and_then(|perf| {
                        match (perf.exclude_user, perf.exclude_kernel) {
                            (false, true) => Some(Scope::User),
                            (true, false) => Some(Scope::Kernel),
                            _ => None,
                        }
                    });
                    match core.request(event) {
                        Ok(encoding) => encodings.push(encoding),
                        Err(why) => obstacle = Some(why),
                    }
                }
                // Another core type may have what this one lacks.
                Err(lack) if matches!(lack.kind(), Refusal::BadMask | Refusal::OtherCpu) => {
                    refusal = Some(lack)
                }
                Err(fault) => return Err(translate(fault)),
            }
        }
        if encodings.is_empty() {
            return match (obstacle, refusal) {
                (Some(why), _) => Ok(Some((Kind::Unavailable(Source::Hardware, why), scope))),
                (None, refusal) => refusal.map(translate).map_or(Ok(None), Err),
            };
        }
        let partial = encodings.len() < self.core_pmus().len();
        Ok(Some((Kind::Perf(Perf { partial, ..Perf::new(encodings) }), scope)))
    }
}

impl Core {
    /// What tells it from this machine's other core types.
    pub(super) fn label(&self) -> &str {
        self.pmu.as_ref().map_or(self.cpu.name(), |pmu| &pmu.name)
    }

    /// Whether it is a hybrid that the kernel takes for a processor of one core type, so that
    /// every event goes to all.
    fn mixes_core_types(&self) -> bool {
        self.model.is_hybrid()
            && self.pmu.as_ref().is_some_and(|pmu| pmu.generic_version().is_some())
    }

    /// [`request`](Self::request) for an event of its catalogue.
    pub(super) fn request_named(&self, name: &str) -> Result<Result<Encoding, Reason>, Error> {
        Ok(self.request(self.cpu.encode(name).map_err(translate)?))
    }

    /// How to ask the kernel for the event, or why its count would be false.
    fn request(&self, event: hwtally_pmu::Event) -> Result<Encoding, Reason> {
        let unsupported = |what| {
            reason(Cause::Unsupported, what, "`hwtally list` shows what can be counted here")
        };
        if let Some(obstacle) = event.obstacle() {
            return Err(unsupported(obstacle));
        }
        let pmu = self.pmu.as_ref().ok_or_else(no_pmu)?;
        let perf = event.perf().filter(|perf| !(perf.exclude_user && perf.exclude_kernel));
        let perf = perf.ok_or_else(|| unsupported("Linux cannot be asked for this event"))?;
        if self.cpu.family() == Family::Arm
            && let Some(why) = pmu.arm_lacks(event.code().into(), event.name())
        {
            return Err(why);
        }
        // The same codes under the same name. A number stands for itself on any core.
        let is_alike = |cpu: Cpu| {
            let theirs =
                cpu.encode(event.text()).or_else(|_| cpu.encode(event.name().unwrap_or("")));
            theirs.is_ok_and(|theirs| theirs.perf() == Some(perf))
        };
        if self.mixes_core_types() && !self.model.core_types().all(is_alike) {
            return Err(x86::mixes_core_types());
        }
        Ok(Encoding {
            config: [perf.config, perf.config1, 0, 0, 0],
            native: Some(Arc::new(event)),
            ..Encoding::new(pmu.kind, 0, Some(Arc::clone(pmu)))
        })
    }
}
