//! The processor's counter registers, read from user mode.

use super::scripted;

/// Whether this architecture has the instructions that the functions below use.
pub(crate) const READABLE: bool =
    cfg!(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"));

/// The time-stamp counter on x86, the virtual counter on arm64.
#[inline(always)]
pub fn timestamp() -> u64 {
    scripted!(|kernel| kernel.timestamp);
    arch::timestamp()
}

/// Reads performance counter `number`.
///
/// # Safety
/// A counter page of the calling thread must name this counter; otherwise the processor faults.
#[inline(always)]
pub(crate) unsafe fn counter(number: u32) -> u64 {
    scripted!(|kernel| kernel.read_register(number));
    // SAFETY: the caller's promise.
    unsafe { arch::counter(number) }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod arch {
    use std::arch::asm;

    #[inline(always)]
    pub fn timestamp() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: rdtsc writes only these two registers.
        unsafe {
            asm!("rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags))
        };
        u64::from(high) << 32 | u64::from(low)
    }

    #[inline(always)]
    pub unsafe fn counter(number: u32) -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: rdpmc writes only these two registers, and the caller vouches for the number.
        unsafe {
            asm!("rdpmc", in("ecx") number, out("eax") low, out("edx") high, options(nostack, preserves_flags));
        }
        u64::from(high) << 32 | u64::from(low)
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    #[inline(always)]
    pub fn timestamp() -> u64 {
        let ticks;
        // SAFETY: user mode may always read the virtual counter.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
        ticks
    }

    /// Counters 0-30 are the general ones, 31 counts cycles and 32 instructions.
    #[inline(always)]
    pub unsafe fn counter(number: u32) -> u64 {
        let value;
        // A register's name is part of the instruction, so this jumps into a table of them.
        // SAFETY: the caller vouches for a counter that exists, and each has an entry.
        unsafe {
            asm!(
                "adr {value}, 2f",
                "add {value}, {value}, {number:w}, uxtw #3",
                "br {value}",
                "2:",
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
                "mrs {value}, pmevcntr\\n\\()_el0",
                "b 3f",
                ".endr",
                "mrs {value}, pmccntr_el0",
                "b 3f",
                "mrs {value}, s3_3_c9_c4_0", // pmicntr_el0, by number for older assemblers
                "3:",
                value = out(reg) value,
                number = in(reg) number,
                options(nostack, preserves_flags),
            );
        }
        value
    }
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub fn timestamp() -> u64 {
        unreachable!("guarded by READABLE")
    }

    pub unsafe fn counter(_: u32) -> u64 {
        unreachable!("guarded by READABLE")
    }
}
