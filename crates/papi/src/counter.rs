//! A `Counter` under PAPI's rules: every value is a plain integer, or else the call fails.

use std::ffi::c_longlong;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hwtally::embed::{self, DirectReader};
use hwtally::{Counter, Reading, Source, Status, Tally, Target};

use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::integers;
use crate::options::Options;

pub struct IntegerCounter {
    pub inner: Counter,
    /// The values at the latest `refresh` or `stop`.
    pub reading: Reading,
    /// The number of values.
    pub length: usize,
    /// What `PAPI_write` gave, from which the counts go on. Empty if they count from zero.
    pub written: Vec<c_longlong>,
    /// The counts from the start to the latest restart. Empty unless `keep_totals` was called.
    before_restart: Vec<u64>,
    shortcut: DirectReader,
    target: (Target, Option<u32>),
    is_multiplexed: bool,
    is_emulated: bool,
    is_modelled: bool,
}

impl IntegerCounter {
    /// Opens the events, given by hwtally's names. Fails unless each gives a plain integer.
    pub fn open(names: &[impl AsRef<str>], options: &Options) -> Result<Self> {
        Ok(Self::open_with_trial(names, options)?.0)
    }

    /// Like `open`, and also returns a trial: the values of an empty interval, which show how each
    /// is obtained.
    pub fn open_with_trial(names: &[impl AsRef<str>], options: &Options) -> Result<(Self, Tally)> {
        let target = options.target();
        let builder = options.tuning().apply(Counter::builder()).target(target.0.clone());
        let builder = target.1.into_iter().fold(builder, |builder, cpu| builder.cpus([cpu]));
        let mut counter = builder.build(names)?;
        let ((), trial) = counter.measure(|| ())?;
        integers::check_values(&counter, &trial, names.len())?;
        integers::check_coverage(&counter, &trial, &target)?;
        if embed::takes_turns(&counter) && !options.is_multiplexed {
            let what = "the events need more counters than there are; call PAPI_set_multiplex, or count them in several runs";
            return Err(Failure::because(PAPI_ECNFLCT, what));
        }
        let opened = Self {
            reading: counter.reading(),
            inner: counter,
            length: names.len(),
            written: Vec::with_capacity(names.len()),
            before_restart: Vec::new(),
            shortcut: DirectReader::with_room(names.len()),
            target,
            is_multiplexed: options.is_multiplexed,
            is_emulated: trial.iter().any(|value| value.source() == Source::Emulated),
            is_modelled: trial.iter().any(|value| value.status() == Status::Modelled),
        };
        Ok((opened, trial))
    }

    /// Whether it counts the target that `options` mean now. A fork, or a move to another CPU, may
    /// have changed that.
    pub fn has_target_of(&self, options: &Options) -> bool {
        self.target == options.target()
    }

    pub fn start(&mut self) -> Result {
        static EMULATED: OneTimeWarning = OneTimeWarning::new(
            "hwtally: counting by emulation, not with a PMU: the counts are exact, and times include the emulation\n",
        );
        static MODELLED: OneTimeWarning = OneTimeWarning::new(
            "hwtally: cycles and misses come from models, not from this processor; those slow the program, so hwtally gives no times, and the program's own are too long\n",
        );
        EMULATED.print_if(self.is_emulated);
        MODELLED.print_if(self.is_modelled);
        self.written.clear();
        Ok(self.inner.begin()?)
    }

    /// Reads with no system call, if the registers allow it.
    #[inline(always)]
    pub fn read_fast(&self, values: &mut [c_longlong]) -> Option<()> {
        self.shortcut.read(&self.inner, values)
    }

    /// Brings `reading` up to date.
    #[inline]
    pub fn refresh(&mut self) -> Result {
        Ok(self.inner.read_into(&mut self.reading)?)
    }

    pub fn read(&mut self, values: &mut [c_longlong]) -> Result {
        self.refresh()?;
        if self.written.is_empty() {
            self.shortcut.renew(&mut self.inner, &self.reading, self.length);
        }
        self.merge_into(values, Merge::Replace)
    }

    /// Makes the latest reading the new zero.
    pub fn restart(&mut self) {
        self.written.clear();
        for (index, total) in self.before_restart.iter_mut().enumerate() {
            *total += self.reading.count(index).unwrap_or(0);
        }
        embed::restart(&mut self.inner, &self.reading);
    }

    /// Prepares `total` for the next start.
    pub fn keep_totals(&mut self) {
        self.before_restart = vec![0; self.length];
    }

    /// A count from the start to the latest reading, whatever restarts lay between.
    pub fn total(&self, index: usize) -> Option<u64> {
        Some(self.before_restart.get(index)? + self.reading.count(index)?)
    }

    #[inline]
    pub fn stop(&mut self) -> Result {
        Ok(self.inner.end_into(&mut self.reading)?)
    }

    pub fn warn_if_scaled(&self, reading: &Reading) {
        warn_if_scaled(reading, self.is_multiplexed, self.length);
    }

    pub fn merge_into(&self, values: &mut [c_longlong], merge: Merge) -> Result {
        merge_into(&self.reading, &self.written, self.is_multiplexed, values, merge)
    }
}

/// How counts are combined with the numbers in the caller's array.
#[derive(Clone, Copy)]
pub enum Merge {
    /// The old numbers are never read, and so need not be initialised.
    Replace,
    Add,
}

/// Merges a reading, on top of what was `written`, into `values`. A missing count is stored as
/// `PAPI_ECLOST` and fails the call; the others are still stored.
pub fn merge_into(
    reading: &Reading,
    written: &[c_longlong],
    is_multiplexed: bool,
    values: &mut [c_longlong],
    merge: Merge,
) -> Result {
    warn_if_scaled(reading, is_multiplexed, values.len());
    let mut result = Ok(());
    for (index, value) in values.iter_mut().enumerate() {
        let start = written.get(index).copied().unwrap_or(0);
        let count = integers::count(reading, index).map(|count| start.wrapping_add_unsigned(count));
        *value = match (count, merge) {
            (Ok(count), Merge::Replace) => count,
            (Ok(count), Merge::Add) => value.wrapping_add(count),
            (Err(failure), _) => {
                result = Err(failure);
                PAPI_ECLOST.into()
            }
        };
    }
    result
}

/// Warns of estimates that the program has not asked for.
fn warn_if_scaled(reading: &Reading, is_multiplexed: bool, length: usize) {
    static SCALED: OneTimeWarning = OneTimeWarning::new(
        "hwtally: events had to share their counters, so their values are estimates\n",
    );
    SCALED.print_if(
        !is_multiplexed && (0..length).any(|index| reading.status(index) == Status::Scaled),
    );
}

/// A line that is printed to stderr at most once. Printing it is safe in a signal handler.
struct OneTimeWarning(AtomicBool, &'static str);

impl OneTimeWarning {
    const fn new(line: &'static str) -> Self {
        Self(AtomicBool::new(false), line)
    }

    fn print_if(&self, applies: bool) {
        if applies && !self.0.load(Relaxed) && !self.0.swap(true, Relaxed) {
            // SAFETY: the line is as long as stated.
            unsafe { libc::write(libc::STDERR_FILENO, self.1.as_ptr().cast(), self.1.len()) };
        }
    }
}
