//! A `Counter` under PAPI's rules: every value is a plain integer, or else the call fails.

use std::ffi::{c_int, c_longlong};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hwtally::internal::embed::{self, Shortcut, Tuning};
use hwtally::{Counter, Reading, Scope, Source, Status, Tally, Target};

use crate::abi::*;
use crate::bare;
use crate::failure::{Failure, Result};

/// Whose events are counted, and how.
#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    pub domain: c_int,
    pub granularity: c_int,
    pub attached: Option<u32>,
    pub cpu: Option<u32>,
    pub inherits: bool,
    pub is_multiplexed: bool,
    pub overflows: bool,
}

impl Setup {
    pub const DEFAULT: Self = Self {
        domain: PAPI_DOM_USER,
        granularity: PAPI_GRN_THR,
        attached: None,
        cpu: None,
        inherits: false,
        is_multiplexed: false,
        overflows: false,
    };

    /// Whether it counts something else than the thread that starts it.
    pub fn looks_elsewhere(&self) -> bool {
        self.attached.is_some() || self.cpu.is_some() || self.granularity != PAPI_GRN_THR
    }

    /// What a counter that this thread opens now must watch, and on which CPU.
    fn place(&self) -> (Target, Option<u32>) {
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

    fn tuning(&self) -> Tuning {
        let scope = match self.domain & (PAPI_DOM_USER | PAPI_DOM_KERNEL) {
            PAPI_DOM_USER => Scope::User,
            PAPI_DOM_KERNEL => Scope::Kernel,
            _ => Scope::All,
        };
        Tuning {
            scope: Some(scope),
            without_descendants: !self.inherits && self.granularity == PAPI_GRN_THR,
            interrupts: self.overflows,
        }
    }
}

pub struct Meter {
    pub counter: Counter,
    /// As of the latest `refresh` or `stop`.
    pub reading: Reading,
    /// The number of values.
    pub length: usize,
    shortcut: Shortcut,
    place: (Target, Option<u32>),
    is_multiplexed: bool,
    is_emulated: bool,
    is_modelled: bool,
}

impl Meter {
    /// Opens the events, which have hwtally's names, if each of them can be counted.
    pub fn open(names: &[impl AsRef<str>], setup: &Setup) -> Result<Self> {
        Ok(Self::try_out(names, setup)?.0)
    }

    /// Like `open`, with the values of an empty interval, which show how each is obtained.
    pub fn try_out(names: &[impl AsRef<str>], setup: &Setup) -> Result<(Self, Tally)> {
        let place = setup.place();
        let builder = setup.tuning().apply(Counter::builder()).target(place.0.clone());
        let builder = place.1.into_iter().fold(builder, |builder, cpu| builder.cpus([cpu]));
        let mut counter = builder.build(names)?;
        let ((), trial) = counter.measure(|| ())?;
        bare::vet(&trial, names.len())?;
        bare::vet_coverage(&counter, &trial, &place)?;
        if embed::takes_turns(&counter) && !setup.is_multiplexed {
            let what = "the events need more counters than there are; call PAPI_set_multiplex, or count them in several runs";
            return Err(Failure::because(PAPI_ECNFLCT, what));
        }
        let meter = Self {
            reading: counter.reading(),
            counter,
            length: names.len(),
            shortcut: Shortcut::with_room(names.len()),
            place,
            is_multiplexed: setup.is_multiplexed,
            is_emulated: trial.iter().any(|value| value.source() == Source::Emulated),
            is_modelled: trial.iter().any(|value| value.status() == Status::Modelled),
        };
        Ok((meter, trial))
    }

    /// Whether it still watches what `setup` means, which a fork or a move may have changed.
    pub fn is_in_place(&self, setup: &Setup) -> bool {
        self.place == setup.place()
    }

    pub fn start(&mut self) -> Result {
        static EMULATED: Notice = Notice::new(
            "hwtally: counting by emulation, not with a PMU: the counts are exact, and times include the emulation\n",
        );
        static MODELLED: Notice = Notice::new(
            "hwtally: cache, TLB and branch-miss events come from models, not from this processor\n",
        );
        EMULATED.give_if(self.is_emulated);
        MODELLED.give_if(self.is_modelled);
        Ok(self.counter.begin()?)
    }

    /// Reads with no system call, if the registers allow it.
    #[inline(always)]
    pub fn read_quickly(&self, values: &mut [c_longlong]) -> Option<()> {
        self.shortcut.read(&self.counter, values)
    }

    /// Brings `reading` up to date.
    #[inline]
    pub fn refresh(&mut self) -> Result {
        Ok(self.counter.read_into(&mut self.reading)?)
    }

    pub fn read(&mut self, values: &mut [c_longlong]) -> Result {
        self.refresh()?;
        self.shortcut.renew(&mut self.counter, &self.reading, self.length);
        self.deliver(values, Merge::Replace)
    }

    /// Counts on from the latest reading.
    pub fn restart(&mut self) {
        embed::restart(&mut self.counter, &self.reading);
    }

    #[inline]
    pub fn stop(&mut self) -> Result {
        Ok(self.counter.end_into(&mut self.reading)?)
    }

    pub fn mind_scaling(&self, reading: &Reading) {
        mind_scaling(reading, self.is_multiplexed, self.length);
    }

    pub fn deliver(&self, values: &mut [c_longlong], merge: Merge) -> Result {
        deliver(&self.reading, self.is_multiplexed, values, merge)
    }
}

/// What becomes of the numbers that an array holds.
#[derive(Clone, Copy)]
pub enum Merge {
    /// They are never read, and so need not be initialised.
    Replace,
    Add,
}

/// Merges a reading into `values`. A missing one becomes the error code, and spares the others.
pub fn deliver(
    reading: &Reading,
    is_multiplexed: bool,
    values: &mut [c_longlong],
    merge: Merge,
) -> Result {
    mind_scaling(reading, is_multiplexed, values.len());
    let mut result = Ok(());
    for (index, value) in values.iter_mut().enumerate() {
        *value = match (bare::count(reading, index), merge) {
            (Ok(count), Merge::Replace) => count.cast_signed(),
            (Ok(count), Merge::Add) => value.wrapping_add_unsigned(count),
            (Err(failure), _) => {
                result = Err(failure);
                PAPI_ECLOST.into()
            }
        };
    }
    result
}

/// Warns of estimates that the program has not asked for.
fn mind_scaling(reading: &Reading, is_multiplexed: bool, length: usize) {
    static SCALED: Notice =
        Notice::new("hwtally: events had to share their counters, so their values are estimates\n");
    SCALED.give_if(
        !is_multiplexed && (0..length).any(|index| reading.status(index) == Status::Scaled),
    );
}

/// A line that stderr gets once. It may be given in a signal handler.
struct Notice(AtomicBool, &'static str);

impl Notice {
    const fn new(line: &'static str) -> Self {
        Self(AtomicBool::new(false), line)
    }

    fn give_if(&self, applies: bool) {
        if applies && !self.0.load(Relaxed) && !self.0.swap(true, Relaxed) {
            // SAFETY: the line is as long as stated.
            unsafe { libc::write(libc::STDERR_FILENO, self.1.as_ptr().cast(), self.1.len()) };
        }
    }
}
