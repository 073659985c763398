//! The signals of a process that [protects](super::protection) pages. The fault of a write to one
//! is the engine's. Any other signal is made to look as it would if the thread were not
//! [armed](super::arming).
//!
//! Invariant: what cannot be made to look so is sent again, to a thread that is disarmed for good.

use libc::*;

use super::arming::{Belief, SIGSEGV_BIT};
use super::deferral::send_again;
use super::signal::Arrival;
use super::{Context, Host, Process};
use crate::arch::{Action, AlternateStack, Frame, Thunk};
use crate::os::signal::{self, FAULTS, SIG_DFL};
use crate::os::sys::{self, syscall};

/// What is left to do about a signal.
pub(super) enum Verdict {
    Deliver(Arrival),
    /// The guest need not know of it, and goes on when this frame is restored.
    Resume(*mut Frame),
}

impl<H: Host> Context<H> {
    /// # Safety
    /// The kernel must just have built the frames for this thread.
    pub(super) unsafe fn screen(&mut self, process: &mut Process<H>, arrival: Arrival) -> Verdict {
        let Arrival { frame, thunk, mask } = arrival;
        // SAFETY: the caller's promise.
        unsafe {
            if thunk.signal == SIGSEGV && self.takes_as_write(process, &mut *frame)
                || self.takes_as_nudge(process, &mut *frame, thunk)
            {
                return Verdict::Resume(frame);
            } else if !self.arming.is_armed && !thunk.catches_writes() {
                return Verdict::Deliver(arrival);
            }
            let belief = match self.arming.is_armed {
                true => self.arming.belief,
                false => Belief { blocks_faults: false, stack: (*frame).alternate_stack },
            };
            let is_blocked = thunk.signal == SIGSEGV && belief.blocks_faults;
            if thunk.action.handler == SIG_DFL && !is_blocked {
                return Verdict::Deliver(arrival);
            }
            let moved = (!is_blocked).then(|| self.put_in_place(frame, thunk, &belief.stack));
            let Some(Some(frame)) = moved else {
                return Verdict::Resume(self.send_all_again(process, arrival, belief, !is_blocked));
            };
            for (frame, _) in chain(frame, thunk) {
                ((*frame).mask, (*frame).alternate_stack) =
                    (belief.mask((*frame).mask), belief.stack);
            }
            let mut mask = belief.mask(mask);
            if thunk.catches_writes() {
                mask = (*frame).mask | act_for_kernel(process, thunk.action);
            }
            if self.arming.is_armed {
                mask = self.arming.open_faults(mask);
            }
            Verdict::Deliver(Arrival { frame, thunk, mask })
        }
    }

    /// If a protected page may have caused this fault, releases it and has `frame` try again.
    fn takes_as_write(&mut self, process: &mut Process<H>, frame: &mut Frame) -> bool {
        let Some(address) = frame.refused_write().filter(|_| frame.below().is_none()) else {
            return false;
        };
        process.release_for_writing(&(address..address + 1));
        // Another thread may have released the page since the fault.
        let releases = process.regions.protection.releases;
        if std::mem::replace(&mut self.arming.releases, releases) == releases {
            return false;
        }
        process.note_stack(frame.stack_pointer());
        self.retry(process, frame);
        true
    }

    /// Moves `frame` and those below it to where the kernel would have put them. Returns its new
    /// address, or `None` if there is no room.
    unsafe fn put_in_place(
        &self,
        frame: *mut Frame,
        thunk: &Thunk,
        stack: &AlternateStack,
    ) -> Option<*mut Frame> {
        // SAFETY: the frames are the kernel's, and each is moved where the kernel could write.
        unsafe {
            let is_misplaced = self.arming.is_armed || thunk.catches_writes();
            if !is_misplaced || !(*frame).is_on_alternate_stack() {
                return Some(frame);
            }
            if let Some((below, thunk)) = (*frame).below() {
                (*frame).put_above(self.put_in_place(below, thunk, stack)?);
            }
            let action = match thunk.catches_writes() {
                true => thunk.action,
                false => signal::swap_action(thunk.signal, None).ok()?,
            };
            let place = (*frame).place(stack, action.flags as i32 & SA_ONSTACK != 0)?;
            let is_there = place.contains(&(frame as u64));
            (is_there || sys::clobber(&place)).then(|| Frame::move_to(frame, &place))
        }
    }

    /// Leaves the signals to the kernel. Returns the frame that was built first.
    unsafe fn send_all_again(
        &mut self,
        process: &mut Process<H>,
        Arrival { frame, thunk, .. }: Arrival,
        belief: Belief,
        lacks_room: bool,
    ) -> *mut Frame {
        process.stop_protecting();
        self.disarm();
        if lacks_room {
            process.handlers.leave_writes();
        }
        let mut first = frame;
        // SAFETY: the frames are the kernel's, which only reads the information.
        unsafe {
            for (frame, thunk) in chain(frame, thunk) {
                first = frame;
                let (info, signal) = ((*frame).info(), thunk.signal);
                if signal == SIGSEGV && matches!((*info).code, SI_USER | SI_QUEUE) {
                    // It was sent to the process, and another thread may take it.
                    let _ = syscall!(SYS_rt_sigqueueinfo, sys::pid(), signal, info)
                        .or_else(|_| syscall!(SYS_kill, sys::pid(), signal));
                } else if signal == SIGTRAP || !FAULTS.contains(&signal) || (*info).code <= 0 {
                    send_again(&*frame, thunk);
                }
            }
            ((*first).mask, (*first).alternate_stack) = (belief.mask((*first).mask), belief.stack);
        }
        first
    }
}

/// `frame`, and those below it.
///
/// # Safety
/// They must be frames of the kernel's.
unsafe fn chain(
    frame: *mut Frame,
    thunk: &'static Thunk,
) -> impl Iterator<Item = (*mut Frame, &'static Thunk)> {
    // SAFETY: the caller's promise.
    std::iter::successors(Some((frame, thunk)), |&(frame, _)| unsafe { (*frame).below() })
}

/// Does what the kernel would have for the guest's own `action` on SIGSEGV, and returns the signals
/// that it would have blocked.
fn act_for_kernel<H: Host>(process: &mut Process<H>, action: Action) -> u64 {
    if action.flags as i32 & SA_RESETHAND != 0
        && let Ok(reset) = process.handlers.wrap(SIGSEGV, Action { handler: SIG_DFL, ..action })
    {
        let _ = signal::swap_action(SIGSEGV, Some(&reset));
    }
    action.mask | if action.flags as i32 & SA_NODEFER == 0 { SIGSEGV_BIT } else { 0 }
}
