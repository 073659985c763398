//! Wraps the guest's signal handlers.
//!
//! The kernel keeps each signal's flags and mask as the guest gave them, with a *thunk* in place of
//! the handler. A thunk stands for one handler of one signal for good. So the engine needs no table
//! of what is installed, which `vfork` and `SA_RESETHAND` would get wrong, and a thunk that leaks
//! to native code is as good as its handler.

use std::sync::atomic::{AtomicU64, Ordering};

use super::signal::arrive;
use crate::Loss;
use crate::arch::x86::asm::{Asm, JMP, JNE, R8};
use crate::host::in_process::watch::Adoption;
use crate::os::memory::Mapping;
use crate::os::sys::{Errno, PAGE, SIGSET, syscall};

const THUNKS: u64 = 4096;
pub const SA_RESTORER: u64 = 0x0400_0000;
pub const SIG_DFL: u64 = 0;
pub const SIG_IGN: u64 = 1;
/// The signals that an instruction raises.
pub const FAULTS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

/// The start of a page of shared code, which the thunks follow.
static BASE: AtomicU64 = AtomicU64::new(0);
/// In that page: from `CHECKED` on a signal is known to be the kernel's doing, and from `BLOCKED`
/// on no other can follow it.
static CHECKED: AtomicU64 = AtomicU64::new(0);
static BLOCKED: AtomicU64 = AtomicU64::new(0);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    /// Sets the action for `signal`, if there is a `new` one, and returns the old.
    pub fn swap(signal: i32, new: Option<&Action>) -> Result<Action, Errno> {
        let (new, mut old) = (new.map_or(std::ptr::null(), std::ptr::from_ref), Action::default());
        // SAFETY: both are locals.
        unsafe { syscall!(SYS_rt_sigaction, signal, new, &raw mut old, SIGSET) }.map(|_| old)
    }

    /// The action as the guest gave it.
    pub fn unwrapped(self) -> Action {
        match Thunk::at(self.handler) {
            Some(thunk) if thunk.action.handler == SIG_DFL => thunk.action,
            Some(thunk) => Action { handler: thunk.action.handler, ..self },
            None => self,
        }
    }
}

#[repr(C, align(64))]
pub struct Thunk {
    code: [u8; 16],
    /// The handler; or all of a default action, which the engine wraps to count a crash exactly.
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
    pub fn entered(rip: u64, rsp: u64, rdx: u64, r8: u64) -> Option<&'static Thunk> {
        let [base, checked, blocked] =
            [&BASE, &CHECKED, &BLOCKED].map(|a| a.load(Ordering::Relaxed));
        let thunk = Thunk::at(if (base..blocked).contains(&rip) { r8 } else { rip })?;
        ((checked..blocked).contains(&rip) || rdx == rsp.wrapping_add(8)).then_some(thunk)
    }
}

pub struct Handlers {
    thunks: u64,
    /// In the user's own process, who needs the handlers wrapped.
    pub adoption: Adoption,
}

impl Handlers {
    /// Generates the code that every thunk jumps to, with its own address in R8.
    pub fn init(&mut self, asm: &mut Asm) -> Result<(), Loss> {
        static ALL_SIGNALS: u64 = u64::MAX;
        let mapping = Mapping::data(PAGE + THUNKS * size_of::<Thunk>() as u64)?;
        mapping.make_tail_executable(mapping.length)?;
        asm.origin = mapping.leak();
        // Only the kernel passes a context that lies just above the return address.
        asm.bytes(&[0x48, 0x8d, 0x44, 0x24, 0x08, 0x48, 0x39, 0xd0]); // lea rax, [rsp+8]; cmp rax, rdx
        asm.jump(JNE, 0);
        let checked = asm.here();
        asm.bytes(&[0x48, 0x8d, 0x54, 0x24, 0xf8]); // lea rdx, [rsp - 8]
        asm.set(crate::arch::x86::asm::RSI, &raw const ALL_SIGNALS as u64);
        asm.set_signal_mask();
        let blocked = asm.here();
        asm.bytes(&[0x48, 0x8d, 0x7c, 0x24, 0x08]); // lea rdi, [rsp + 8]
        asm.bytes(&[0x4c, 0x89, 0xc6, 0x48, 0x8b, 0x12]); // mov rsi, r8; mov rdx, [rdx]
        asm.bytes(&[0x41, 0x50]); // push r8
        asm.bytes(&[0x6a, 0x02, 0x9d]); // push 2; popf: no alignment checks
        asm.call(arrive as *const ());
        // The signal did not interrupt the engine's guest, so its handler runs natively.
        asm.bytes(&[0x41, 0x58, 0x41, 0x8b, 0x78, 0x30]); // pop r8; mov edi, [r8 + signal]
        asm.bytes(&[0x48, 0x8d, 0x54, 0x24, 0x08]); // lea rdx, [rsp + 8]
        asm.bytes(&[0x48, 0x8d, 0xb2, 0x30, 0x01, 0, 0]); // lea rsi, [rdx + info]
        asm.aim(checked, asm.here());
        asm.bytes(&[0x31, 0xc0, 0x41, 0xff, 0x60, 0x10]); // xor eax, eax; jmp [r8 + handler]
        // SAFETY: the page is new.
        unsafe { asm.install() };
        for (place, address) in [(&BASE, asm.origin), (&CHECKED, checked), (&BLOCKED, blocked)] {
            place.store(address, Ordering::Relaxed);
        }
        Ok(())
    }

    /// What to give the kernel for the guest's `action`. `crashes` wraps the default for faults.
    pub fn wrap(&mut self, signal: i32, action: Action, crashes: bool) -> Result<Action, Loss> {
        let action = action.unwrapped();
        Ok(match action.handler {
            SIG_DFL if crashes && FAULTS.contains(&signal) => Action {
                handler: self.thunk(signal, action)?,
                flags: (libc::SA_SIGINFO | libc::SA_ONSTACK) as u64 | SA_RESTORER,
                // It never runs, but with a shadow stack the kernel insists on one.
                restorer: BASE.load(Ordering::Relaxed),
                mask: u64::MAX,
            },
            SIG_DFL | SIG_IGN => action,
            handler => {
                let handler = self.thunk(signal, Action { handler, ..Action::default() })?;
                Action { handler, ..action }
            }
        })
    }

    fn thunk(&mut self, signal: i32, action: Action) -> Result<u64, Loss> {
        let base = BASE.load(Ordering::Relaxed);
        let address = |index: u64| base + PAGE + index * size_of::<Thunk>() as u64;
        let same = |thunk: &Thunk| thunk.signal == signal && thunk.action == action;
        if let Some(known) = (0..self.thunks).map(address).find(|&a| Thunk::at(a).is_some_and(same))
        {
            return Ok(known);
        }
        if self.thunks == THUNKS {
            return Err(Loss::TooManyHandlers);
        }
        let mut asm = Asm::<16>::new(address(self.thunks));
        self.thunks += 1;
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

/// Replaces the action for `signal` by what `change` makes of it. If another thread installs one
/// meanwhile, that one is changed instead. Returns the last action found.
pub fn rewrite(signal: i32, mut change: impl FnMut(Action) -> Action) -> Option<Action> {
    let mut found = Action::swap(signal, None).ok()?;
    let mut installed = found;
    loop {
        let wanted = change(found);
        if wanted == installed {
            return Some(found);
        }
        let displaced = Action::swap(signal, Some(&wanted)).ok()?;
        if displaced == installed {
            return Some(found);
        }
        (found, installed) = (displaced, wanted);
    }
}
