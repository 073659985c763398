//! What the kernel writes to the rings. The layouts are those of perf_event_open(2), for the attributes
//! that a sampler gives.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::options::{REGISTERS, Rate, tells_period};
use crate::sys::abi;

/// Something that a thread of the target did.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Nanoseconds of the monotonic clock.
    pub time: u64,
    /// The id of the thread's process.
    pub pid: u32,
    /// Its own.
    pub tid: u32,
    /// What it did.
    pub what: What,
}

/// The kinds of [`Observation`].
#[derive(Clone, Debug)]
pub enum What {
    /// It was sampled.
    Sample(Sample),
    /// It mapped code.
    Map(Mapping),
    /// It was started by the thread with these ids of a process and a thread.
    Start(u32, u32),
    /// It began another program, and now has this name.
    Exec(String),
    /// It was given this name.
    Rename(String),
    /// It ended.
    Exit,
}

/// Where a thread was when an event's period ran out.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The index of its event in [`Sampler::events`](super::Sampler::events).
    pub event: usize,
    /// The occurrences, or nanoseconds, that it stands for.
    pub period: u64,
    /// The instruction, if it is one of user mode.
    pub address: Option<u64>,
    /// Otherwise the kernel's instruction, followed by the return addresses of its callers there.
    pub in_kernel: Vec<u64>,
    /// The general registers of user mode, in the order of Linux's `perf_regs.h`. Without stacks
    /// there are none.
    pub registers: Vec<u64>,
    /// Whether they are those of a 32-bit program.
    pub is_32_bit: bool,
    /// The stack from its pointer on, as far as it was copied.
    pub stack: Vec<u8>,
}

/// Executable memory.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// Where it is.
    pub addresses: Range<u64>,
    /// The offset in the file of its first byte.
    pub offset: u64,
    /// The number of the file.
    pub inode: u64,
    /// The file's path as its process saw it, a name in brackets, or `//anon`.
    pub path: PathBuf,
}

/// A record, as far as it can be read without knowing its writer.
pub(super) enum Parsed<'a> {
    Observation(Observation),
    Sample(u64, Unread<'a>),
    /// A writer, and how many records of its ring found no room.
    Lost(u64, u64),
    Throttled(u64),
}

/// The rest of a record.
pub(super) struct Unread<'a> {
    misc: u32,
    bytes: &'a [u8],
}

impl<'a> Unread<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_ne_bytes)
    }

    fn words(&mut self, count: u64) -> Option<Vec<u64>> {
        (0..count).map(|_| self.u64()).collect()
    }

    fn text(&self) -> &'a [u8] {
        self.bytes.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The sample of `event`, which has this `rate`.
    pub fn sample(mut self, event: usize, rate: Rate) -> Option<Observation> {
        let (address, pid, tid, time) = (self.u64()?, self.u32()?, self.u32()?, self.u64()?);
        let period = match rate {
            Rate::Period(period) if !tells_period(rate) => period,
            _ => self.u64()?,
        };
        let is_user = self.misc & abi::PERF_RECORD_MISC_CPUMODE_MASK == abi::PERF_RECORD_MISC_USER;
        let mut sample =
            Sample { event, period, address: is_user.then_some(address), ..Sample::default() };
        if let Some(depth) = self.u64() {
            sample.in_kernel = self.words(depth)?;
            sample.in_kernel.retain(|&entry| !is_user && entry < abi::PERF_CONTEXT_MAX);
            let kind = self.u64()?;
            sample.is_32_bit = kind == u64::from(abi::PERF_SAMPLE_REGS_ABI_32);
            let registers = if kind == 0 { 0 } else { REGISTERS.count_ones() };
            sample.registers = self.words(registers.into())?;
            let room = self.u64()? as usize;
            let stack = self.bytes.split_off(..room)?;
            sample.stack = stack.get(..self.u64().unwrap_or(0) as usize)?.into();
        }
        if !is_user {
            // A precise sample's address is better than the first of its chain.
            sample.in_kernel.splice(..sample.in_kernel.len().min(1), [address]);
        }
        Some(Observation { time, pid, tid, what: What::Sample(sample) })
    }
}

/// `None` for a record that does not matter.
pub(super) fn parse(record: &[u8]) -> Option<Parsed<'_>> {
    let mut rest = Unread { misc: 0, bytes: record };
    let kind = rest.u32()?;
    (rest.misc, _) = (u16::from_ne_bytes(rest.array()?).into(), rest.array::<2>()?);
    match kind {
        abi::PERF_RECORD_SAMPLE => return Some(Parsed::Sample(rest.u64()?, rest)),
        abi::PERF_RECORD_LOST => return Some(Parsed::Lost(rest.u64()?, rest.u64()?)),
        abi::PERF_RECORD_THROTTLE => return Some(Parsed::Throttled(rest.words(2)?[1])),
        _ => {}
    }
    let (pid, second) = (rest.u32()?, rest.u32()?);
    let (tid, what) = match kind {
        abi::PERF_RECORD_FORK => (rest.u32()?, What::Start(second, rest.u32()?)),
        abi::PERF_RECORD_EXIT => (rest.u32()?, What::Exit),
        abi::PERF_RECORD_COMM => {
            let name = String::from_utf8_lossy(rest.text()).into_owned();
            let is_exec = rest.misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
            (second, if is_exec { What::Exec(name) } else { What::Rename(name) })
        }
        abi::PERF_RECORD_MMAP2 => {
            let [start, length, offset, _device, inode, _, _] = rest.words(7)?[..] else {
                return None;
            };
            let (addresses, path) =
                (start..start.checked_add(length)?, OsStr::from_bytes(rest.text()));
            (second, What::Map(Mapping { addresses, offset, inode, path: path.into() }))
        }
        _ => return None,
    };
    let time = Unread { misc: 0, bytes: record.last_chunk::<16>()? }.u64()?;
    Some(Parsed::Observation(Observation { time, pid, tid, what }))
}
