//! How threads that share a code cache each reach their own data: through GS, which Linux programs
//! leave unused, at a base of 0. A thread that does use it must have a cache of its own.

use std::arch::asm;
use std::ffi::c_long;
use std::mem::offset_of;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::abi;
use super::state::State;

const ARCH_SET_GS: u64 = 0x1001;
const ARCH_GET_GS: u64 = 0x1004;

static HAS_INSTRUCTION: AtomicBool = AtomicBool::new(false);

/// Addresses that stand for the same place in the data of whichever thread is running.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Segment {
    start: u64,
    length: u64,
}

impl Segment {
    pub const NONE: Self = Self { start: 0, length: 0 };

    /// The `length` bytes that start with `state`.
    pub fn new(state: &State, length: usize) -> Self {
        Self { start: state.address, length: length as u64 }
    }

    #[inline(always)]
    pub(super) fn offset(self, address: u64) -> Option<u32> {
        let offset = address.wrapping_sub(self.start);
        (offset < self.length).then_some(offset as u32)
    }
}

/// Has the calling thread's segment start with `state`, or gives it back to the guest.
pub fn set(state: Option<&State>) {
    let base = state.map_or(0, |state| state.address);
    // SAFETY: Rust code does not use the segment.
    unsafe {
        match call_to_set() {
            Some((number, request)) => _ = abi::syscall(number as u64, &[request, base]),
            None => asm!("wrgsbase {}", in(reg) base, options(nostack, preserves_flags)),
        }
    }
}

/// The system call that [`set`] makes, and its first argument. Since Linux 5.9 it needs none.
pub fn call_to_set() -> Option<(c_long, u64)> {
    (!HAS_INSTRUCTION.load(Relaxed)).then_some((libc::SYS_arch_prctl, ARCH_SET_GS))
}

/// Finds out whether it does. Unlike the rest, this needs the C library.
pub fn ask_kernel() {
    const HWCAP2_FSGSBASE: u64 = 2;
    // SAFETY: only reads.
    let features = unsafe { libc::getauxval(libc::AT_HWCAP2) };
    HAS_INSTRUCTION.store(features & HWCAP2_FSGSBASE != 0, Relaxed);
}

/// The state that the calling thread's segment starts with.
///
/// # Safety
/// It must have been [`set`].
pub unsafe fn state() -> u64 {
    let address;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("mov {}, gs:[{}]", out(reg) address, const offset_of!(State, address),
            options(nostack, readonly, preserves_flags));
    }
    address
}

/// Whether a system call, with this `first` argument, reads or sets the segment.
pub fn is_used_by(number: c_long, first: u64) -> bool {
    number == libc::SYS_arch_prctl && [ARCH_SET_GS, ARCH_GET_GS].contains(&(first as u32).into())
}
