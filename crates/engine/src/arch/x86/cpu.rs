//! Asks the processor what it is and what time it is, and opens its protection keys.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, _rdtsc};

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

/// While this lives, no protection key hides anything from this thread.
pub struct AllKeys(u32);

impl AllKeys {
    /// Only where a key has been seen at work, since the instructions need not exist.
    pub fn open() -> Self {
        let rights;
        // SAFETY: only reads the rights.
        unsafe { asm!("rdpkru", out("eax") rights, in("ecx") 0, out("edx") _, options(nostack)) };
        Self::set(0);
        Self(rights)
    }

    fn set(rights: u32) {
        // SAFETY: the engine's own memory stays open under any rights that it ran with before.
        unsafe { asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack)) };
    }
}

impl Drop for AllKeys {
    fn drop(&mut self) {
        Self::set(self.0);
    }
}
