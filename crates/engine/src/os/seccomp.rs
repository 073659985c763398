//! Keeps the engine's own system calls within the guest's seccomp filters.
//!
//! The kernel gets each filter just as the guest gave it. The engine keeps a copy and runs that first,
//! so a call that the filter would fail, trap or kill for is *refused* here and never made.
//!
//! Invariant: a refusal that the engine cannot take in its stride costs the command its count.

use std::ffi::c_long;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use libc::*;

use super::bpf::{self, Word};

/// A filter with all that were installed before it. 0 is none, and a later one is greater.
pub type Chain = u32;

const WORDS: usize = 32 << 10;

/// The filters of the whole command, each once. Zeroed memory is empty.
///
/// A filter is a word with its length and the chain before it, and then its program. Its own chain is
/// the index of that program.
#[repr(C)]
pub struct Filters {
    has_spoilt_count: AtomicBool,
    used: AtomicU32,
    words: [AtomicU64; WORDS],
}

/// What becomes of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    /// It fails, traps or kills.
    Denied,
    /// A tracer or a supervisor decides.
    Unknown,
}

/// Null while this process has no filter.
static FILTERS: AtomicPtr<Filters> = AtomicPtr::new(std::ptr::null_mut());
/// The chains of its threads. The engine does not ask which thread it is on, and keeps within all.
static CHAINS: [AtomicU32; 32] = [const { AtomicU32::new(0) }; _];

impl Filters {
    /// The length of the last program of `chain`, and the chain before it.
    fn header(&self, chain: Chain) -> Option<(u32, Chain)> {
        let header = self.words.get(chain.checked_sub(1)? as usize)?.load(Acquire);
        Some(((header >> 32) as u32, header as u32))
            .filter(|&(length, before)| length > 0 && before < chain)
    }

    fn program(&self, chain: Chain, length: u32) -> &[AtomicU64] {
        self.words.get(chain as usize..chain as usize + length as usize).unwrap_or_default()
    }

    /// The chain of `program` after `before`. `None` if there is no room.
    pub fn add(
        &self,
        before: Chain,
        program: impl ExactSizeIterator<Item = Word> + Clone,
    ) -> Option<Chain> {
        let length = program.len() as u32;
        let mut chain = 1;
        while let Some(header) = self.header(chain) {
            let known = self.program(chain, length).iter().map(|word| word.load(Relaxed));
            if header == (length, before) && known.eq(program.clone()) {
                return Some(chain);
            }
            chain = chain.checked_add(header.0)?.checked_add(1)?;
        }
        let fits = |used: u32| used.checked_add(1 + length).filter(|&end| end as usize <= WORDS);
        let chain = self.used.fetch_update(AcqRel, Relaxed, fits).ok()? + 1;
        self.program(chain, length)
            .iter()
            .zip(program)
            .for_each(|(place, word)| place.store(word, Relaxed));
        self.words[chain as usize - 1].store(u64::from(length) << 32 | u64::from(before), Release);
        Some(chain)
    }

    pub fn verdict(&self, mut chain: Chain, number: c_long, arguments: &[u64]) -> Verdict {
        // The action with the least signed number wins.
        let mut least = SECCOMP_RET_ALLOW.cast_signed();
        while let Some((length, before)) = self.header(chain) {
            let program = self.program(chain, length);
            let fetch = |index| program.get(index).map(|word: &AtomicU64| word.load(Relaxed));
            let answer = bpf::run(fetch, number as u64, arguments).unwrap_or(SECCOMP_RET_TRACE);
            (least, chain) = (least.min((answer & SECCOMP_RET_ACTION_FULL).cast_signed()), before);
        }
        match least.cast_unsigned() {
            SECCOMP_RET_ALLOW | SECCOMP_RET_LOG => Verdict::Allowed,
            _ if least <= SECCOMP_RET_ERRNO.cast_signed() => Verdict::Denied,
            _ => Verdict::Unknown,
        }
    }

    /// Whether the engine, in any process, has had to do without a call that it needed.
    pub fn has_spoilt_count(&self) -> bool {
        self.has_spoilt_count.load(Acquire)
    }

    /// From now on the engine keeps within `chain`, in place of the one `before` it. Returns what takes
    /// that back, or `None` if there is no room. Only one thread at a time may call either.
    pub fn obey(&'static self, before: Chain, chain: Chain) -> Option<impl FnOnce() + use<>> {
        let holding = |wanted| CHAINS.iter().find(|place| place.load(Relaxed) == wanted);
        let place = holding(chain).or_else(|| holding(before)).or_else(|| holding(0))?;
        FILTERS.store(std::ptr::from_ref(self).cast_mut(), Release);
        let old = place.swap(chain, AcqRel);
        Some(move || place.store(old, Release))
    }
}

#[inline]
fn filters() -> Option<&'static Filters> {
    // SAFETY: it was a static reference.
    unsafe { FILTERS.load(Acquire).as_ref() }
}

#[inline]
pub fn is_in_force() -> bool {
    filters().is_some()
}

/// Whether every thread of this process may make the call.
#[inline]
pub fn allows(number: c_long, arguments: &[u64]) -> bool {
    filters().is_none_or(|filters| all_allow(filters, number, arguments))
}

#[cold]
fn all_allow(filters: &Filters, number: c_long, arguments: &[u64]) -> bool {
    let allows = |chain: &AtomicU32| {
        filters.verdict(chain.load(Acquire), number, arguments) == Verdict::Allowed
    };
    CHAINS.iter().all(allows)
}

/// Whether the engine may block signals and open them again.
#[inline]
pub fn allows_masks() -> bool {
    allows(SYS_rt_sigprocmask, &[SIG_SETMASK as u64, 1, 1, super::sys::SIGSET as u64])
}

/// For a file that the engine can do without.
pub fn allows_reading_files() -> bool {
    allows(SYS_openat, &[AT_FDCWD as u64, 1, O_CLOEXEC as u64])
        && [SYS_pread64, SYS_close].into_iter().all(|number| allows(number, &[3, 1, 1]))
}

/// The engine has not made a call that it wanted to.
#[cold]
#[allow(non_upper_case_globals)]
pub fn note_refusal(number: c_long, arguments: &[u64]) {
    let is_spared = match number {
        SYS_madvise => arguments.get(2) != Some(&(MADV_DONTNEED as u64)),
        // It spins, or keeps the memory, or does without a name or a limit.
        SYS_futex | SYS_munmap | SYS_prctl | SYS_prlimit64 => true,
        // It does without a lease, or looks for patches however briefly the program has run.
        SYS_fcntl | SYS_fstatfs | SYS_getrusage => true,
        // It asks `/proc` instead.
        SYS_getppid => true,
        // Under a filter, a file's capabilities give a user nothing, and root has them all.
        SYS_fgetxattr => true,
        _ => false,
    };
    if !is_spared {
        filters().inspect(|filters| filters.has_spoilt_count.store(true, Release));
    }
}
