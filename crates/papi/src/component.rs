//! The one component. It has the name of PAPI's own, since programs look that up.

use std::ffi::{CString, c_int};
use std::ptr;

use hwtally::{Machine, embed};

use crate::abi::*;
use crate::counter::IntegerCounter;
use crate::events::Events;
use crate::failure::Result;
use crate::options::Options;
use crate::pointers::copy_text;
use crate::sets::MAX_EVENTS;
use crate::{hardware, release, signal};

pub const NAME: &str = "perf_event";
pub const DOMAINS: c_int = PAPI_DOM_USER | PAPI_DOM_KERNEL;
pub const GRANULARITIES: [c_int; 3] = [PAPI_GRN_THR, PAPI_GRN_PROC, PAPI_GRN_SYS];

/// The bit fields that end `PAPI_component_info_t`, by position.
enum Feature {
    HardwareInterrupts = 0,
    KernelMultiplexing = 4,
    FastCounterRead = 5,
    FastRealTimer = 6,
    Attach = 8,
    AttachMustPtrace = 9,
    Cpu = 11,
    Inherit = 12,
}

pub struct Component {
    pub is_disabled: bool,
    /// Made when first asked for. The program keeps pointers into it.
    info: *mut PAPI_component_info_t,
    /// Whether `info` is in the layout of PAPI 7.2.
    is_of_7_2: bool,
}

// SAFETY: the information is never freed, and is written only under the library's lock.
unsafe impl Send for Component {}

impl Component {
    pub const NEW: Self = Self { is_disabled: false, info: ptr::null_mut(), is_of_7_2: false };

    pub fn info(&mut self, events: &mut Events) -> Result<*mut PAPI_component_info_t> {
        // The program may have asked before it said which release it was compiled for.
        if self.info.is_null() || self.is_of_7_2 != release::is_7_2() {
            let info = describe(events)?;
            self.is_of_7_2 = release::is_7_2();
            self.info = match self.is_of_7_2 {
                true => release::component_info_of_7_2(&info),
                false => Box::into_raw(Box::new(info)),
            };
            self.update_info();
        }
        Ok(self.info)
    }

    pub fn disable(&mut self) {
        self.is_disabled = true;
        self.update_info();
    }

    fn update_info(&mut self) {
        // SAFETY: it is null or from `Box::into_raw`, and the lock is held.
        if let Some(info) = unsafe { self.info.as_mut() }.filter(|_| self.is_disabled) {
            info.disabled = 1;
            copy_text(&mut info.disabled_reason, "the program called PAPI_disable_component");
        }
    }
}

pub fn check_component(index: c_int) -> Result {
    (index == 0).then_some(()).ok_or(PAPI_ENOCMP.into())
}

/// How many events are sure to be counted at once.
pub fn num_counters() -> Result<c_int> {
    let machine = Machine::new();
    if hwtally::Counter::builder().machine(&machine).chooses_engine()? {
        // The engine, where it works, counts all its events at once.
        let works = IntegerCounter::open(&["instructions"], &Options::DEFAULT).is_ok();
        return Ok(if works { embed::engine_events().count() as c_int } else { 0 });
    }
    let cores = machine.cores()?;
    let fewest = cores.iter().map(|core| core.cpu.counters().general().iter().count()).min();
    Ok(fewest.filter(|_| !machine.core_pmus().is_empty()).unwrap_or(0) as c_int)
}

fn reads_registers() -> Result<bool> {
    let mut counter = IntegerCounter::open(&["cycles"], &Options::DEFAULT)?;
    counter.inner.begin()?;
    Ok(counter.inner.reads_registers().is_ok())
}

fn describe(events: &mut Events) -> Result<PAPI_component_info_t> {
    let mut info = PAPI_component_info_t::zeroed();
    copy_text(&mut info.name, NAME);
    copy_text(&mut info.short_name, "perf");
    copy_text(
        &mut info.description,
        "hwtally: the PMU, the kernel's events and the counting engine",
    );
    copy_text(&mut info.version, env!("CARGO_PKG_VERSION"));
    copy_text(&mut info.kernel_version, &hardware::text("/proc/sys/kernel/osrelease"));
    info.initialized = 1;
    info.num_cntrs = num_counters()?;
    info.num_mpx_cntrs = MAX_EVENTS as c_int;
    info.num_preset_events = events.defined_presets().len() as c_int;
    info.num_native_events = events.natives()?.listed as c_int;
    (info.default_domain, info.available_domains) = (Options::DEFAULT.domain, DOMAINS);
    info.default_granularity = Options::DEFAULT.granularity;
    info.available_granularities = GRANULARITIES.iter().sum();
    info.hardware_intr_sig = signal::number();
    let machine = Machine::new();
    let names = machine.core_pmus().iter().map(|pmu| &*pmu.name).chain(["perf"]);
    for (place, name) in info.pmu_names.iter_mut().zip(names) {
        *place = CString::new(name).unwrap_or_default().into_raw();
    }

    use Feature::*;
    // PAPI reports that attaching needs ptrace, and programs stop their targets only if it does.
    let always = [
        HardwareInterrupts,
        KernelMultiplexing,
        FastRealTimer,
        Attach,
        AttachMustPtrace,
        Cpu,
        Inherit,
    ];
    let features =
        always.into_iter().chain(reads_registers().unwrap_or(false).then_some(FastCounterRead));
    let bits: u32 = features.map(|feature| 1 << feature as u32).sum();
    info.feature_bits = if cfg!(target_endian = "big") { bits.reverse_bits() } else { bits };
    Ok(info)
}
