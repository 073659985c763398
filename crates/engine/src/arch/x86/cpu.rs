//! Asks the processor what it is and what time it is, and opens its protection keys.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, _rdtsc};
use std::ffi::c_long;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::loss::Loss;

/// Whether the engine can run on this processor.
pub fn check() -> Result<(), Loss> {
    const OSXSAVE: u32 = 1 << 27;
    if __cpuid(1).ecx & OSXSAVE == 0 { Err(Loss::OldProcessor) } else { Ok(()) }
}

pub(super) fn is_amd() -> bool {
    matches!(&__cpuid(0).ebx.to_le_bytes(), b"Auth" | b"Hygo")
}

/// A clock that needs no system call, and ticks about once a cycle.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: only reads the clock.
    unsafe { _rdtsc() }
}

/// Some thread of the process may fault if it reads that clock.
static IS_CLOCK_CLOSED: AtomicBool = AtomicBool::new(false);

/// The same clock, which stands still once the guest may have closed it.
#[inline]
pub fn ticks_if_open() -> u64 {
    if IS_CLOCK_CLOSED.load(Relaxed) { 0 } else { ticks() }
}

/// The guest is about to make a system call. Strict seccomp closes the clock too.
pub fn note_call(number: c_long, [first, second, ..]: [u64; 6]) {
    let closes = match (number, first as i32) {
        (libc::SYS_prctl, libc::PR_SET_TSC) => second as i32 == libc::PR_TSC_SIGSEGV,
        (libc::SYS_prctl, libc::PR_SET_SECCOMP) => second as u32 == libc::SECCOMP_MODE_STRICT,
        (libc::SYS_seccomp, operation) => operation as u32 == libc::SECCOMP_SET_MODE_STRICT,
        _ => false,
    };
    if closes {
        IS_CLOCK_CLOSED.store(true, Relaxed);
    }
}

/// For a new program, which inherits a closed clock. `prctl` makes that call, with two arguments.
pub fn ask_about_clock(prctl: impl FnOnce(i32, *mut i32)) {
    let mut mode = libc::PR_TSC_ENABLE;
    prctl(libc::PR_GET_TSC, &raw mut mode);
    note_call(libc::SYS_prctl, [libc::PR_SET_TSC as u64, mode as u64, 0, 0, 0, 0]);
}

/// While this lives, no protection key hides anything from this thread.
pub struct AllKeys(Option<u32>);

impl AllKeys {
    pub fn open() -> Self {
        const OSPKE: u32 = 1 << 4;
        /// 1 without keys and 2 with them. In a virtual machine it is slow to ask.
        static KEYS: AtomicU8 = AtomicU8::new(0);
        if KEYS.load(Relaxed) == 0 {
            let has_keys = __cpuid(0).eax >= 7 && __cpuid(7).ecx & OSPKE != 0;
            KEYS.store(1 + u8::from(has_keys), Relaxed);
        }
        if KEYS.load(Relaxed) == 1 {
            return Self(None);
        }
        let rights;
        // SAFETY: only reads the rights.
        unsafe { asm!("rdpkru", out("eax") rights, in("ecx") 0, out("edx") _, options(nostack)) };
        Self::set(0);
        Self(Some(rights))
    }

    fn set(rights: u32) {
        // SAFETY: the engine's own memory stays open under any rights that it ran with before.
        unsafe { asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack)) };
    }
}

impl Drop for AllKeys {
    fn drop(&mut self) {
        self.0.inspect(|&rights| Self::set(rights));
    }
}
