//! Wraps the guest's signal handlers.
//!
//! The kernel keeps each signal's flags and mask as the guest gave them, with a [`Thunk`] in place
//! of the handler.
//!
//! Invariant: a thunk stands for one handler of one signal for good. So the engine needs no table
//! of what is installed, which `vfork` and `SA_RESETHAND` would get wrong, and a thunk that leaks
//! to native code is as good as its handler.

use super::signal::arrive;
use super::{Host, nudge};
use crate::arch::{Action, Thunk, Thunks};
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::signal::{self, DUMPING, SIG_DFL, SIG_IGN};

pub struct Handlers {
    thunks: Thunks,
    /// The default action of a crash is wrapped too, so that it counts just what was done, and its
    /// core file shows the guest.
    wraps_crashes: bool,
    /// SIGSEGV comes on the alternate stack and with all signals blocked, whatever the guest asks.
    catches_writes: bool,
}

/// The action as the guest gave it.
pub fn unwrap(action: Action) -> Action {
    match Thunk::at(action.handler) {
        Some(thunk) if thunk.action.handler == SIG_DFL || thunk.catches_writes() => thunk.action,
        Some(Thunk { action: Action { handler, mask: added_flags, .. }, .. }) => {
            Action { handler: *handler, flags: action.flags & !added_flags, ..action }
        }
        None => action,
    }
}

/// Whether a thunk that [catches writes](Thunk::catches_writes) can stand for `action`.
pub(super) fn can_catch_writes(action: &Action) -> bool {
    action.handler == SIG_DFL || action.handler != SIG_IGN && action.flags != 0
}

impl Thunk {
    /// Whether it stands for a handler with its flags and mask, which the kernel does not know.
    pub(super) fn catches_writes(&self) -> bool {
        self.action.handler != SIG_DFL && self.action.flags != 0
    }
}

impl Handlers {
    /// # Safety
    /// It may succeed only once in a process.
    pub(super) unsafe fn new<H: Host>() -> Result<Self, Loss> {
        let mapping = Mapping::data(Thunks::BYTES)?;
        mapping.make_tail_executable(Thunks::BYTES)?;
        // SAFETY: the memory is new and stays mapped; and the caller's promise.
        let thunks = unsafe { Thunks::new(mapping.leak(), arrive::<H>) };
        Ok(Self { thunks, wraps_crashes: H::IS_READ_FROM_OUTSIDE, catches_writes: false })
    }

    /// What to give the kernel for the guest's `action`.
    pub fn wrap(&mut self, signal: i32, action: Action) -> Result<Action, Loss> {
        let action = unwrap(action);
        Ok(match action.handler {
            SIG_DFL if self.wraps_crashes && DUMPING.contains(&signal) => {
                self.wrap_default(signal, action)?
            }
            SIG_DFL | SIG_IGN => action,
            _ if signal == libc::SIGSEGV && self.catches_writes && can_catch_writes(&action) => {
                const UNBLOCKABLE: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
                let whole = Action { mask: action.mask & !UNBLOCKABLE, ..action };
                let kept = action.flags & (libc::SA_RESTART as u64 | Action::HAS_RESTORER);
                Action {
                    handler: self.thunks.find_or_add(signal, whole)?,
                    flags: (libc::SA_SIGINFO | libc::SA_ONSTACK) as u64 | kept,
                    mask: u64::MAX,
                    ..action
                }
            }
            handler => {
                // Only its information tells a nudge. A bare action keeps what was added as its mask.
                let is_nudged = self.wraps_crashes && signal == nudge::SIGNAL;
                let added = if is_nudged { libc::SA_SIGINFO as u64 & !action.flags } else { 0 };
                let bare = Action { handler, mask: added, ..Action::default() };
                let handler = self.thunks.find_or_add(signal, bare)?;
                Action { handler, flags: action.flags | added, ..action }
            }
        })
    }

    /// What leads to the engine in place of any `action` but that of ignoring the signal.
    pub fn stand_in(&mut self, signal: i32, action: Action) -> Option<Action> {
        match unwrap(action) {
            Action { handler: SIG_IGN, .. } => None,
            action @ Action { handler: SIG_DFL, .. } => self.wrap_default(signal, action).ok(),
            action => self.wrap(signal, action).ok(),
        }
    }

    /// What leads to [`crash`](super::crash) in place of a default `action`.
    pub(super) fn wrap_default(&mut self, signal: i32, action: Action) -> Result<Action, Loss> {
        let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        Ok(Action {
            handler: self.thunks.find_or_add(signal, action)?,
            flags: flags as u64 | Action::HAS_RESTORER,
            // It never runs, but with a shadow stack the kernel insists on one.
            restorer: self.thunks.unused_address(),
            mask: u64::MAX,
        })
    }

    /// Has the fault of a write to a protected page reach the engine, if it can.
    pub(super) fn catch_writes(&mut self) -> Option<()> {
        self.catches_writes = true;
        let action = unwrap(self.wrap_installed(libc::SIGSEGV)?);
        (can_catch_writes(&action) && self.wrap(libc::SIGSEGV, action).is_ok()).then_some(())
    }

    /// Gives the kernel the guest's own flags and mask for SIGSEGV again.
    pub(super) fn leave_writes(&mut self) {
        if std::mem::take(&mut self.catches_writes) {
            self.wrap_installed(libc::SIGSEGV);
        }
    }

    /// Leaves crashes to the kernel from now on.
    pub(super) fn leave_crashes(&mut self) {
        if std::mem::take(&mut self.wraps_crashes) {
            DUMPING.into_iter().for_each(|signal| _ = self.wrap_installed(signal));
        }
    }

    /// Wraps whatever action `signal` has now, and returns that.
    pub fn wrap_installed(&mut self, signal: i32) -> Option<Action> {
        signal::rewrite_action(signal, |action| self.wrap(signal, action).unwrap_or(action))
    }
}
