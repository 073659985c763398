//! The options of an event set, and what they mean to a `Counter`.

use std::ffi::c_int;

use hwtally::embed::PapiSettings;
use hwtally::{Scope, Target};

use crate::abi::*;

/// Whose events are counted, and how.
#[derive(Clone, Copy, PartialEq)]
pub struct Options {
    pub domain: c_int,
    pub granularity: c_int,
    pub attached: Option<u32>,
    pub cpu: Option<u32>,
    pub inherits: bool,
    pub is_multiplexed: bool,
    pub overflows: bool,
}

impl Options {
    pub const DEFAULT: Self = Self {
        domain: PAPI_DOM_USER,
        granularity: PAPI_GRN_THR,
        attached: None,
        cpu: None,
        inherits: false,
        is_multiplexed: false,
        overflows: false,
    };

    /// Whether it counts something other than the thread that starts it.
    pub fn has_other_target(&self) -> bool {
        self.attached.is_some() || self.cpu.is_some() || self.granularity != PAPI_GRN_THR
    }

    /// The target and CPU for a counter that this thread opens now.
    pub fn target(&self) -> (Target, Option<u32>) {
        // SAFETY: neither call takes an argument.
        let (tid, cpu) = (|| unsafe { libc::gettid() } as u32, || unsafe { libc::sched_getcpu() });
        match (self.attached, self.cpu, self.granularity) {
            (Some(pid), _, PAPI_GRN_PROC) => (Target::Processes(vec![pid]), None),
            (Some(tid), ..) => (Target::Threads(vec![tid]), None),
            (_, Some(_), _) => (Target::System, self.cpu),
            (.., PAPI_GRN_SYS) => (Target::System, Some(cpu() as u32)),
            (.., PAPI_GRN_PROC) if self.inherits => {
                (Target::Processes(vec![std::process::id()]), None)
            }
            (.., PAPI_GRN_PROC) => (Target::ThisProcess, None),
            _ if self.inherits => (Target::Threads(vec![tid()]), None),
            _ => (Target::ThisThread, None),
        }
    }

    pub fn tuning(&self) -> PapiSettings {
        let scope = match self.domain & (PAPI_DOM_USER | PAPI_DOM_KERNEL) {
            PAPI_DOM_USER => Scope::User,
            PAPI_DOM_KERNEL => Scope::Kernel,
            _ => Scope::All,
        };
        PapiSettings {
            scope: Some(scope),
            without_descendants: !self.inherits && self.granularity == PAPI_GRN_THR,
            inherits: self.inherits && self.attached.is_none(),
            interrupts: self.overflows,
        }
    }
}

/// The options that a set takes when it is assigned to the component.
pub struct Defaults {
    pub domain: c_int,
    pub granularity: c_int,
    /// Only stored to be read back: the kernel multiplexes and interrupts, so no timer is used.
    pub timer: PAPI_itimer_option_t,
}

impl Default for Defaults {
    fn default() -> Self {
        let (itimer_num, itimer_sig) = (libc::ITIMER_PROF, libc::SIGPROF);
        let timer = PAPI_itimer_option_t { itimer_num, itimer_sig, ns: 10_000_000, flags: 0 };
        Self { domain: Options::DEFAULT.domain, granularity: Options::DEFAULT.granularity, timer }
    }
}
