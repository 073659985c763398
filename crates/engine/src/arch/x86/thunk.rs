//! Thunks: what the kernel calls in place of the guest's signal handlers.
//!
//! Each is a few bytes that put its own address in R8 and jump to code that all share. A thunk
//! never changes once it is written, so any thread may read one without a lock.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

use super::abi::PAGE;
use super::arrival;
use super::asm::{Asm, JMP, JNE, R8, R9, R10, RAX, RDX, RSI, RSP};
use super::frame::{Action, Frame};
use crate::loss::Loss;

const THUNKS: u64 = 4096;

/// The start of a page of shared code, which the thunks follow.
static BASE: AtomicU64 = AtomicU64::new(0);
/// In that page: from `CHECKED` on a signal is known to be the kernel's doing, and from `BLOCKED`
/// on no other can follow it.
static CHECKED: AtomicU64 = AtomicU64::new(0);
static BLOCKED: AtomicU64 = AtomicU64::new(0);

#[repr(C, align(64))]
pub struct Thunk {
    code: [u8; 16],
    /// The handler; or all of an action, if the kernel has other flags for it.
    pub action: Action,
    pub signal: i32,
}

impl Thunk {
    /// The thunk that holds `address`.
    pub fn at(address: u64) -> Option<&'static Thunk> {
        let first = BASE.load(Ordering::Relaxed) + PAGE;
        let is_thunk = address.wrapping_sub(first) < THUNKS * size_of::<Thunk>() as u64;
        // SAFETY: thunks stay mapped, and do not change once anyone knows their address.
        is_thunk.then(|| unsafe { &*((address & !63) as *const Thunk) })
    }

    /// The thunk that the kernel had just entered, when a second signal found the thread with
    /// these registers. The first signal's frame is then at the stack pointer.
    pub(super) fn entered(rip: u64, rsp: u64, rdx: u64, r8: u64) -> Option<&'static Thunk> {
        let [base, checked, blocked] =
            [&BASE, &CHECKED, &BLOCKED].map(|a| a.load(Ordering::Relaxed));
        let thunk = Thunk::at(if (base..blocked).contains(&rip) { r8 } else { rip })?;
        ((checked..blocked).contains(&rip) || rdx == rsp.wrapping_add(8)).then_some(thunk)
    }
}

// The shared code has this offset in its bytes.
const _: () = assert!(offset_of!(Thunk, action) == 0x10);

/// The right to add thunks. A process has only one.
pub struct Thunks {
    used: u64,
}

impl Thunks {
    pub const BYTES: u64 = PAGE + THUNKS * size_of::<Thunk>() as u64 + arrival::BYTES;

    /// Writes the shared code, which blocks signals and calls `arrive` with the mask that was in
    /// force. If that returns, the handler runs natively with that mask.
    ///
    /// # Safety
    /// `base` must be [`Thunks::BYTES`] of zeroed, writable and executable memory that stays
    /// mapped, and the process must have no thunks yet.
    pub unsafe fn new(
        base: u64,
        arrive: unsafe extern "C" fn(*mut Frame, &'static Thunk, u64),
    ) -> Self {
        static ALL_SIGNALS: u64 = u64::MAX;
        let mut asm = Asm::<128>::new(base);
        // Only the kernel passes a context that lies just above the return address.
        asm.bytes(&[0x48, 0x8d, 0x44, 0x24, 0x08, 0x48, 0x39, 0xd0]); // lea rax, [rsp+8]; cmp rax, rdx
        asm.jump(JNE, 0);
        let checked = asm.here();
        asm.sum(RDX, Some(RSP), None, 8 + Frame::HANDLER_MASK as u32);
        asm.set(RSI, &raw const ALL_SIGNALS as u64);
        asm.set_signal_mask();
        let blocked = asm.here();
        asm.set(R9, arrive as *const () as u64);
        asm.set(R10, base + Self::BYTES - arrival::BYTES);
        asm.set(RAX, arrival::arrive as *const () as u64);
        asm.bytes(&[0xff, 0xe0]); // jmp rax
        asm.aim(checked, asm.here());
        asm.bytes(&[0x31, 0xc0, 0x41, 0xff, 0x60, 0x10]); // xor eax, eax; jmp [r8 + handler]
        // SAFETY: the page is new.
        unsafe { asm.install() };
        for (place, address) in [(&BASE, asm.origin), (&CHECKED, checked), (&BLOCKED, blocked)] {
            place.store(address, Ordering::Relaxed);
        }
        Self { used: 0 }
    }

    /// Executable memory, for where the kernel insists on an address that is never run.
    pub fn unused_address(&self) -> u64 {
        BASE.load(Ordering::Relaxed)
    }

    /// The address of the thunk that stands for `action` on `signal`.
    pub fn find_or_add(&mut self, signal: i32, action: Action) -> Result<u64, Loss> {
        let base = BASE.load(Ordering::Relaxed);
        let address = |index: u64| base + PAGE + index * size_of::<Thunk>() as u64;
        let same = |thunk: &Thunk| thunk.signal == signal && thunk.action == action;
        if let Some(known) = (0..self.used).map(address).find(|&a| Thunk::at(a).is_some_and(same)) {
            return Ok(known);
        }
        if self.used == THUNKS {
            return Err(Loss::TooManyHandlers);
        }
        let mut asm = Asm::<16>::new(address(self.used));
        self.used += 1;
        asm.address(R8, asm.origin);
        asm.jump(JMP, base);
        // SAFETY: this thunk is not in use yet.
        unsafe {
            (asm.origin as *mut Thunk).write(Thunk { code: [0xcc; 16], action, signal });
            asm.install();
        }
        Ok(asm.origin)
    }
}
