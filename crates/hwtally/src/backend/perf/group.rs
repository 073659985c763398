//! An open group of kernel counters, and its snapshots.

use std::io;

use super::page::{LiveRegister, Registers};
use crate::backend::Moment;
use crate::layout::UNKNOWN;
use crate::sys::PerfEvent;

/// The words before the values in a group's reading: their number, the time enabled and the
/// time running.
pub(super) const HEADER: usize = 3;

/// A group is unreadable for the moment in which a thread that inherits it is born or dies.
const READ_ATTEMPTS: usize = 10_000;

/// When a group counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Switch {
    /// It uses no hardware counter, so intervals need not pay for switching it.
    AlwaysOn,
    /// Between intervals it leaves the PMU to others.
    WithIntervals,
    /// The kernel starts it in each child.
    AtExec,
}

pub(crate) struct Group {
    /// The leader first.
    counters: Vec<PerfEvent>,
    registers: Registers,
    /// Where its words start in a snapshot.
    at: usize,
    switch: Switch,
    /// A group that would not start reads a false zero.
    failed_to_start: bool,
    _companion: Option<PerfEvent>,
}

impl Group {
    pub(super) fn new(counters: Vec<PerfEvent>, at: usize, switch: Switch, map: bool) -> Self {
        let registers = map.then(|| Registers::map(&counters)).flatten().unwrap_or_default();
        let failed_to_start = switch == Switch::AlwaysOn && counters[0].set_enabled(true).is_err();
        Self { counters, registers, at, switch, failed_to_start, _companion: None }
    }

    /// Keeps `counter` open for as long as the group.
    pub(super) fn keep_open(&mut self, counter: PerfEvent) {
        self._companion = Some(counter);
    }

    pub fn is_hardware(&self) -> bool {
        self.switch == Switch::WithIntervals
    }

    pub fn start(&mut self) {
        if self.is_hardware() {
            self.failed_to_start = self.counters[0].set_enabled(true).is_err();
        }
    }

    pub fn stop(&mut self) {
        if self.is_hardware() {
            // A group that stays on costs others their turn, but gives no wrong value.
            let _ = self.counters[0].set_enabled(false);
        }
    }

    pub fn reads_registers(&mut self) -> bool {
        self.registers.decode().is_some()
    }

    /// The descriptor of the counter whose value is this word of a snapshot.
    #[cfg(target_os = "linux")]
    pub fn descriptor(&self, word: usize) -> Option<std::os::fd::RawFd> {
        Some(self.counters.get(word.checked_sub(self.at + HEADER)?)?.descriptor())
    }

    /// The register behind this word of a snapshot, counting from the total `from`.
    pub fn live_register(&self, word: usize, from: u64) -> Option<LiveRegister> {
        self.registers.live_register(word.checked_sub(self.at + HEADER)?, from)
    }

    /// The quickest way to a snapshot, which works while the kernel leaves the group alone.
    #[inline(always)]
    pub fn read_registers(&self, words: &mut [u64]) -> Option<()> {
        self.registers.read(words.get_mut(self.at..)?)
    }

    #[inline]
    pub fn snapshot(&mut self, words: &mut [u64], moment: Moment) {
        let words = &mut words[self.at..][..HEADER + self.counters.len()];
        if !self.registers.is_empty() && self.registers.read_or_decode(words, moment) {
            return;
        }
        match self.counters[0].read(words) {
            Ok(filled) if filled == words.len() && !self.failed_to_start => {}
            result => self.read_again(result, words),
        }
    }

    #[cold]
    fn read_again(&self, mut result: io::Result<usize>, words: &mut [u64]) {
        for _ in 0..READ_ATTEMPTS {
            if !result
                .as_ref()
                .is_err_and(|e| matches!(e.raw_os_error(), Some(libc::ECHILD | libc::EINTR)))
            {
                break;
            }
            std::thread::yield_now();
            result = self.counters[0].read(words);
        }
        if result.ok() != Some(words.len()) || self.failed_to_start {
            words.fill(UNKNOWN);
        }
    }
}
