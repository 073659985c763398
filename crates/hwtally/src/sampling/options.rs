//! How often samples are taken, what they hold, and how much room they get.

use std::io;

use crate::backend::perf::sampled::common_attr;
use crate::error::{Error, ErrorKind, error};
use crate::event::Perf;
use crate::sys::ring::Ring;
use crate::sys::{self, abi};

/// Near 1 kHz, and in step with no timer.
const FREQUENCY: u64 = 997;
/// For the likes of page faults, of which a program may have most in a few milliseconds.
const FREQUENCY_IN_BURSTS: u64 = 9973;
const SECOND: u64 = 1_000_000_000;
/// Linux waits at least so many nanoseconds between two samples of a clock, whatever it is told.
const LEAST_TIME: u64 = 10_000;

/// The bytes of a stack that a sample copies: nearly all that a record can hold. One takes so much of
/// its ring however little there is to copy.
const LONG_COPY: usize = 60 << 10;
/// The same where samples come thick and fast, or rings are small.
const SHORT_COPY: usize = 16 << 10;
/// From so many samples a second on, they count as coming thick and fast.
const THICK: u64 = 4000;
/// A ring is to hold at least so many samples, as its reader may have to wait for a CPU.
const SAMPLES_IN_A_RING: usize = 64;
const SMALLEST_RING: usize = 64 << 10;
/// The bytes of all rings together.
const ALL_RINGS: usize = 256 << 20;

/// The registers that unwinding may need, as bits of `sample_regs_user`: the general ones, the stack
/// pointer and the program counter.
pub(super) const REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0xff_01ff
} else if cfg!(target_arch = "x86") {
    0x1ff
} else if cfg!(target_arch = "aarch64") {
    (1 << 33) - 1
} else {
    0
};

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// So many times in each second that a thread runs. The kernel adjusts the period to suit.
    Frequency(u64),
    /// Once in so many occurrences, or nanoseconds.
    Period(u64),
}

/// What a [`Sampler`](super::Sampler) is asked for, besides its events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The default is about 1 kHz for a clock or a PMU's event, each hit of a tracepoint, and about 10 kHz
    /// for the kernel's other events.
    pub rate: Option<Rate>,
    /// Whether samples hold what it takes to find their callers.
    pub with_stacks: bool,
}

/// Whether it is a clock's or a PMU's, and so may occur in each nanosecond.
fn is_steady(perf: &Perf) -> bool {
    perf.is_clock() || perf.encodings.iter().any(|own| own.pmu.is_some())
}

impl Options {
    /// The rate of an event. That of a clock is always a period.
    pub(super) fn rate_of(&self, perf: &Perf) -> Result<Rate, Error> {
        let most = sys::read_text("/proc/sys/kernel/perf_event_max_sample_rate");
        let most = most.ok().and_then(|text| text.parse().ok()).unwrap_or(u64::MAX);
        let is = |kind| perf.encodings.iter().any(|own| own.kind == kind);
        let usual = match is_steady(perf) {
            _ if is(abi::PERF_TYPE_TRACEPOINT) => Rate::Period(1),
            true => Rate::Frequency(FREQUENCY.min(most)),
            false => Rate::Frequency(FREQUENCY_IN_BURSTS.min(most)),
        };
        let refuse = |what: String, help| Err(error(ErrorKind::InvalidSetting, what).help(help));
        match self.rate.unwrap_or(usual) {
            Rate::Frequency(0) | Rate::Period(0 | 0x8000_0000_0000_0000..) => {
                refuse("no sample would ever be taken".into(), "give a number from 1 to 2^63")
            }
            Rate::Frequency(frequency) if frequency > most => refuse(
                format!("Linux allows at most {most} samples a second here"),
                "ask for fewer, or raise kernel.perf_event_max_sample_rate",
            ),
            Rate::Frequency(frequency) if perf.is_clock() => {
                Ok(Rate::Period((SECOND / frequency).max(LEAST_TIME)))
            }
            Rate::Period(..LEAST_TIME) if perf.is_clock() => refuse(
                format!("a clock's period is in nanoseconds, and at least {LEAST_TIME}"),
                "give a longer one, or a frequency",
            ),
            rate => Ok(rate),
        }
    }

    /// The bytes of each of so many rings, if they can be had, and of a stack's copy.
    pub(super) fn sizes(&self, is_thick: bool, rings: usize) -> (usize, usize) {
        let (ring, copy) = match (self.with_stacks && REGISTERS != 0, is_thick) {
            (true, true) => (32 << 20, SHORT_COPY),
            (true, false) => (8 << 20, LONG_COPY),
            (false, true) => (2 << 20, 0),
            (false, false) => (512 << 10, 0),
        };
        (ring.min(1 << (ALL_RINGS / rings.max(1)).max(SMALLEST_RING).ilog2()), copy)
    }
}

/// Whether an event's samples may come thick and fast.
pub(super) fn is_thick(perf: &Perf, rate: Rate) -> bool {
    let in_a_second = if is_steady(perf) { SECOND } else { SECOND / 1000 };
    match rate {
        Rate::Frequency(frequency) => frequency > THICK,
        Rate::Period(period) => in_a_second / period > THICK,
    }
}

/// A ring for each of `cpus`, and what is left of the size of a stack's `copy`. A plain user may lock
/// only so much memory, so the rings are halved until they fit.
pub(super) fn open_rings(
    cpus: &[u32],
    (mut size, copy): (usize, usize),
) -> io::Result<(Vec<(u32, Ring)>, usize)> {
    loop {
        match cpus.iter().map(|&cpu| Ok((cpu, Ring::open(common_attr(), cpu, size)?))).collect() {
            Ok(rings) => return Ok((rings, copy.min((size / SAMPLES_IN_A_RING).max(SHORT_COPY)))),
            Err(error) if size <= SMALLEST_RING => return Err(error),
            Err(_) => size /= 2,
        }
    }
}

/// Whether each sample tells its period. Asked to, the kernel's own events would ignore a fixed one.
pub(super) fn tells_period(rate: Rate) -> bool {
    !matches!(rate, Rate::Period(2..))
}

/// For an event at this rate, whose samples `copy` so many bytes of the stack.
pub(super) fn attr(rate: Rate, copy: usize) -> abi::perf_event_attr {
    let mut attr = common_attr();
    let (Rate::Frequency(number) | Rate::Period(number)) = rate;
    attr.__bindgen_anon_1.sample_period = number;
    attr.set_freq(matches!(rate, Rate::Frequency(_)).into());
    let period = if tells_period(rate) { abi::PERF_SAMPLE_PERIOD } else { 0 };
    attr.sample_type |= u64::from(abi::PERF_SAMPLE_IP | period);
    if copy > 0 {
        let stacks =
            abi::PERF_SAMPLE_CALLCHAIN | abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER;
        attr.sample_type |= u64::from(stacks);
        (attr.sample_regs_user, attr.sample_stack_user) = (REGISTERS, copy as u32);
        // The kernel could only follow frame pointers.
        attr.set_exclude_callchain_user(1);
    }
    attr
}
