//! Reads counters from their registers, with no system call.
//!
//! The kernel publishes a page for each counter: which register holds it now, and what to add.
//! It changes the page only while the counted thread is interrupted, and then bumps `lock`.
//! `perf_event_open(2)` gives the protocol. While `lock` stands still nothing else changes, so
//! the pages are decoded once, and a read only checks that their locks are as they were.

use hwtally_report::{Cause, Reason, reason};

use super::advice::USER_ACCESS;
use super::group::HEADER;
use super::member::Member;
use crate::backend::Moment;
use crate::event::Encoding;
use crate::machine::Machine;
use crate::sys::{Mapping, PerfEvent, abi, register};

// The bits of the page's `capabilities`.
const CAP_USER_RDPMC: u64 = 1 << 2;
const CAP_USER_TIME: u64 = 1 << 3;
const CAP_USER_TIME_SHORT: u64 = 1 << 5;

/// Reads a field of a page, which the kernel may change at any moment.
macro_rules! field {
    ($register:expr, $($field:ident).+) => {
        // SAFETY: the page stays mapped while its `Register` lives, and neither `Counter` nor
        // `Meter` reads it in a forked child.
        unsafe { (&raw const (*$register.mapping.page()).$($field).+).read_volatile() }
    };
}

/// Readies the members of a counter of the calling thread, and tells whether to map their pages.
pub(super) fn prepare(members: &mut [Member], machine: &Machine) -> bool {
    // A move to another core type between reading the page and the register would fault.
    let has_core = members.iter().any(|member| member.encoding.core().is_some());
    if !register::READABLE || !has_core || machine.is_hybrid() {
        return false;
    }
    // Arm's driver opens the registers only to events that ask, and may refuse one that has asked
    // for something else in the same word, such as 64 bits.
    for Member { encoding, .. } in members.iter_mut().filter(|own| own.encoding.config[1] == 0) {
        if let Some(field) = encoding.core().and_then(|pmu| pmu.field("rdpmc")) {
            field.set(&mut encoding.config, 1);
        }
    }
    true
}

/// Why a counter of the calling thread is read by system call, given that it is.
pub(crate) fn why_reads_are_calls(machine: &Machine) -> Reason {
    // Any event's page tells of the clock, whether or not user access is on.
    let has_clock = || {
        let counter = super::attach::dummy_counter().ok()?;
        let page = Register::of(&counter)?;
        Some(field!(page, __bindgen_anon_1.capabilities) & CAP_USER_TIME != 0)
    };
    let (what, remedy) = match has_clock() {
        _ if machine.is_hybrid() => (
            "a hybrid CPU is read by system call",
            "read less often, since a move to another core type would make a direct read fault".into(),
        ),
        None => ("a counter's page cannot be mapped", "raise kernel.perf_event_mlock_kb".into()),
        Some(false) => (
            "each read is a system call, since the kernel gives no clock with its counters",
            "use a machine whose kernel schedules by a stable timestamp counter, as few virtual ones do".into(),
        ),
        Some(true) => ("each read is a system call", format!("run `{USER_ACCESS}`")),
    };
    reason(Cause::Unsupported, what, remedy)
}

/// Whether the event's register holds a plain count.
pub(super) fn has_register(encoding: &Encoding) -> bool {
    // The kernel derives Intel's top-down metrics from fractions, and resets the slots' register.
    encoding.core().is_some() && !encoding.is_slots() && !encoding.is_top_down_metric()
}

/// A register as a signed number: the kernel starts it below zero, to interrupt when it passes.
///
/// # Safety
/// The calling thread's page must just have named the register. If the kernel takes the counter
/// away meanwhile the read is still allowed, and the page's lock tells that its value is void.
#[inline(always)]
unsafe fn signed(number: u32, spare_bits: u32) -> i64 {
    // SAFETY: the caller's promise.
    let raw = unsafe { register::counter(number) }.cast_signed();
    raw.wrapping_shl(spare_bits).wrapping_shr(spare_bits)
}

/// The registers of one group, the leader's first; or none, if they are not to be read.
#[derive(Default)]
pub(super) struct Registers {
    all: Box<[Register]>,
    /// The kernel moves a group as a whole, so the leader's times hold for all.
    times: Times,
}

/// One counter's page, and what it said when its lock was `lock`.
struct Register {
    mapping: Mapping,
    lock: u32,
    number: u32,
    /// How many of the 64 bits the register lacks.
    spare_bits: u32,
    offset: i64,
}

/// The kernel's lock is even whenever the counted thread can see it.
const NEVER_DECODED: u32 = u32::MAX;

/// A group's times at the timestamp `ticks`, and the length of a tick.
#[derive(Default)]
struct Times {
    ticks: u64,
    enabled: u64,
    running: u64,
    multiplier: u32,
    shift: u32,
}

impl Registers {
    /// `None` if user access is off, or this user may map no more pages.
    pub fn map(counters: &[PerfEvent]) -> Option<Self> {
        let register = |counter: &PerfEvent| {
            let new = Register::of(counter)?;
            (field!(new, __bindgen_anon_1.capabilities) & CAP_USER_RDPMC != 0).then_some(new)
        };
        Some(Self {
            all: counters.iter().map(register).collect::<Option<_>>()?,
            times: Times::default(),
        })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Fills `words` as a `read` of the group would. `None` if the pages must be decoded anew.
    #[inline(always)]
    pub fn read(&self, words: &mut [u64]) -> Option<()> {
        let ([_, enabled, running], values) = words.split_first_chunk_mut::<HEADER>()?;
        let values = values.get_mut(..self.all.len())?;
        self.all.first()?.is_unchanged().then_some(())?;
        // In 32 bits the product cannot overflow, and a timestamp that has wrapped is caught.
        let ticks = u32::try_from(register::timestamp().wrapping_sub(self.times.ticks)).ok()?;
        let elapsed =
            (u64::from(ticks) * u64::from(self.times.multiplier)).wrapping_shr(self.times.shift);
        *enabled = self.times.enabled.wrapping_add(elapsed);
        *running = self.times.running.wrapping_add(elapsed);
        for (counter, value) in self.all.iter().zip(values) {
            // SAFETY: the leader's lock shows that the group has not moved since its pages named
            // the registers, and `Counter` stays on the counted thread.
            let signed = unsafe { signed(counter.number, counter.spare_bits) };
            *value = counter.offset.wrapping_add(signed).cast_unsigned();
            counter.is_unchanged().then_some(())?;
        }
        Some(())
    }

    /// Whether `words` could be filled, with the pages decoded anew if need be.
    ///
    /// The edge of an interval always decodes them. What the interval counts of our own work is
    /// then the same, whether or not the kernel has touched the pages.
    #[inline(never)]
    pub fn read_or_decode(&mut self, words: &mut [u64], moment: Moment) -> bool {
        moment == Moment::Within && self.read(words).is_some()
            || self.decode().and_then(|()| self.read(words)).is_some()
    }

    /// One register as it was last decoded, if the whole group could be.
    pub fn live_register(&self, index: usize, from: u64) -> Option<LiveRegister> {
        let &Register { ref mapping, lock, number, spare_bits, offset } = self.all.get(index)?;
        let (page, offset) = (mapping.page(), offset.cast_unsigned().wrapping_sub(from));
        self.all[0].is_unchanged().then_some(LiveRegister {
            page,
            lock,
            number,
            spare_bits,
            offset,
        })
    }

    /// Takes in what the pages say now. `None` if only the kernel can read the group.
    pub fn decode(&mut self) -> Option<()> {
        let (leader, members) = self.all.split_first_mut()?;
        // The leader's lock is noted first and kept last: it vouches for everything between.
        leader.lock = NEVER_DECODED;
        let lock = leader.decode()?;
        for member in members {
            member.lock = member.decode()?;
        }
        self.times = leader.times()?;
        leader.lock = lock;
        Some(())
    }
}

/// What it takes to read one register, apart from its group.
pub(crate) struct LiveRegister {
    page: *const abi::perf_event_mmap_page,
    lock: u32,
    number: u32,
    spare_bits: u32,
    offset: u64,
}

impl LiveRegister {
    /// The count, unless the kernel has touched the page since it was decoded.
    ///
    /// # Safety
    /// The page must still be mapped, and the caller be the counted thread.
    #[inline(always)]
    pub unsafe fn read(&self) -> Option<u64> {
        // SAFETY: the caller's promise. The lock shows that the page still names the register.
        unsafe {
            let (lock, decoded) = (&raw const (*self.page).lock, self.lock);
            (lock.read_volatile() == decoded).then_some(())?;
            let signed = signed(self.number, self.spare_bits);
            (lock.read_volatile() == decoded).then(|| self.offset.wrapping_add_signed(signed))
        }
    }
}

impl Register {
    fn of(counter: &PerfEvent) -> Option<Self> {
        let mapping = counter.map().ok()?;
        Some(Self { mapping, lock: NEVER_DECODED, number: 0, spare_bits: 0, offset: 0 })
    }

    #[inline(always)]
    fn is_unchanged(&self) -> bool {
        field!(self, lock) == self.lock
    }

    /// Gives the lock under which the page was read.
    fn decode(&mut self) -> Option<u32> {
        let lock = field!(self, lock);
        // The capability is set even where user access is off. Only the index can be trusted.
        self.number = field!(self, index).checked_sub(1)?;
        self.spare_bits = u32::from(field!(self, pmc_width)).wrapping_neg();
        self.offset = field!(self, offset);
        Some(lock)
    }

    fn times(&self) -> Option<Times> {
        let capabilities = field!(self, __bindgen_anon_1.capabilities);
        // Stale times would hide multiplexing.
        if capabilities & CAP_USER_TIME == 0 {
            return None;
        }
        let ticks = register::timestamp();
        let mut unwrapped = ticks;
        if capabilities & CAP_USER_TIME_SHORT != 0 {
            let base = field!(self, time_cycles);
            unwrapped = base.wrapping_add(ticks.wrapping_sub(base) & field!(self, time_mask));
        }
        let (multiplier, shift) = (field!(self, time_mult), field!(self, time_shift).into());
        let now = (u128::from(unwrapped) * u128::from(multiplier)).wrapping_shr(shift) as u64;
        let unpublished = field!(self, time_offset).wrapping_add(now);
        let enabled = field!(self, time_enabled).wrapping_add(unpublished);
        let running = field!(self, time_running).wrapping_add(unpublished);
        Some(Times { ticks, enabled, running, multiplier, shift })
    }
}
