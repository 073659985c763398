//! Reads counters from their registers, with no system call.
//!
//! The kernel publishes a page for each counter: which register holds it now, and what to add.
//! It changes the page only while the counted thread is interrupted, and then bumps `lock`.
//! `perf_event_open(2)` gives the protocol.

use super::group::HEADER;
use super::member::Member;
use crate::event::Encoding;
use crate::event::sysfs::Pmus;
use crate::sys::{Mapping, PerfEvent, register};

// The bits of the page's `capabilities`.
const CAP_USER_RDPMC: u64 = 1 << 2;
const CAP_USER_TIME: u64 = 1 << 3;
const CAP_USER_TIME_SHORT: u64 = 1 << 5;

/// Readies the members of a counter of the calling thread, and tells whether to map their pages.
pub(super) fn prepare(members: &mut [Member]) -> bool {
    // A move to another core type between reading the page and the register would fault.
    let has_core = members.iter().any(|member| member.encoding.core().is_some());
    if !register::READABLE || !has_core || Pmus::default().cores().len() != 1 {
        return false;
    }
    for Member { encoding, .. } in members {
        // Arm's driver opens the registers only to events that ask.
        if let Some(field) = encoding.core().and_then(|pmu| pmu.field("rdpmc")) {
            field.set(&mut encoding.config, 1);
        }
    }
    true
}

/// Whether the event's register holds a plain count.
pub(super) fn has_register(encoding: &Encoding) -> bool {
    // Intel's top-down slots and metrics have event code 0 and a unit mask from 4 up. The
    // kernel derives them from fractions, and resets their register.
    let [code, umask, ..] = encoding.config[0].to_le_bytes();
    encoding.core().is_some_and(|pmu| {
        let is_topdown = pmu.name == "cpu" && encoding.kind == pmu.kind && code == 0 && umask >= 4;
        !is_topdown
    })
}

pub(super) struct Page {
    mapping: Mapping,
}

/// Reads a field of a page, which the kernel may change at any moment.
macro_rules! field {
    ($page:expr, $($field:ident).+) => {
        // SAFETY: the page stays mapped while `Page` lives, and `Counter` never reads it in a
        // forked child.
        unsafe { (&raw const (*$page.mapping.page()).$($field).+).read_volatile() }
    };
}

/// Fills `words` as a `read` of the group would. `None` if only the kernel can tell.
#[inline(always)]
pub(super) fn read(pages: &[Page], words: &mut [u64]) -> Option<()> {
    let (leader, members) = pages.split_first()?;
    let ([_, enabled, running, first], values) = words.split_first_chunk_mut::<{ HEADER + 1 }>()?;
    // The kernel moves a group as a whole, so the leader's lock and times hold for all.
    let lock = field!(leader, lock);
    *first = leader.count()?;
    for (member, value) in members.iter().zip(values) {
        let lock = field!(member, lock);
        *value = member.count()?;
        (field!(member, lock) == lock).then_some(())?;
    }
    let unpublished = leader.time_since_update()?;
    *enabled = field!(leader, time_enabled).wrapping_add(unpublished);
    *running = field!(leader, time_running).wrapping_add(unpublished);
    (field!(leader, lock) == lock).then_some(())
}

impl Page {
    pub fn map(counter: &PerfEvent) -> Option<Self> {
        let page = Self { mapping: counter.map().ok()? };
        (field!(page, __bindgen_anon_1.capabilities) & CAP_USER_RDPMC != 0).then_some(page)
    }

    #[inline(always)]
    fn count(&self) -> Option<u64> {
        // The capability is set even where user access is off. Only the index can be trusted.
        let number = field!(self, index).checked_sub(1)?;
        // SAFETY: the page names this counter, and `Counter` stays on the counted thread.
        let register = unsafe { register::counter(number) };
        let spare_bits = u32::from(field!(self, pmc_width)).wrapping_neg();
        let signed = register.cast_signed().wrapping_shl(spare_bits).wrapping_shr(spare_bits);
        Some(field!(self, offset).wrapping_add(signed).cast_unsigned())
    }

    /// Nanoseconds since the kernel wrote the page's times.
    #[inline(always)]
    fn time_since_update(&self) -> Option<u64> {
        let capabilities = field!(self, __bindgen_anon_1.capabilities);
        // Stale times would hide multiplexing.
        if capabilities & CAP_USER_TIME == 0 {
            return None;
        }
        let mut ticks = register::timestamp();
        if capabilities & CAP_USER_TIME_SHORT != 0 {
            let base = field!(self, time_cycles);
            ticks = base.wrapping_add(ticks.wrapping_sub(base) & field!(self, time_mask));
        }
        let product = u128::from(ticks) * u128::from(field!(self, time_mult));
        let nanoseconds = (product >> (field!(self, time_shift) & 63)) as u64;
        Some(field!(self, time_offset).wrapping_add(nanoseconds))
    }
}
