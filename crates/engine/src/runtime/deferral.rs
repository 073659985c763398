//! Signals that come while the engine itself is running.
//!
//! To block signals and open them again takes longer than to translate a block. So the engine runs
//! with them open where it can. One that comes then is *deferred*: sent to the thread again, to
//! stay blocked until the guest resumes.
//!
//! Invariant: where the guest could tell that a signal was sent again, the engine blocks them all
//! each time that it is entered.

use std::sync::atomic::Ordering::Relaxed;

use super::{Context, Host, Runtime};
use crate::arch::{Action, Frame, Passage, Thunk};
use crate::os::seccomp;
use crate::os::signal::{self, SIG_DFL};
use crate::os::sys::{self, syscall};

/// What [`State::masking`](crate::arch::State::masking) holds once a signal has been deferred.
const DEFERRED: u64 = 2;
/// Real-time signals queue up in order. The two before this are the C library's, which has at most
/// one on its way.
const FIRST_QUEUED: i32 = 34;
/// Sending one of these discards the others.
const JOB_CONTROL: [i32; 4] = [libc::SIGCONT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

impl<H: Host> Runtime<H> {
    /// The guest is about to get a handler for `signal`.
    pub(super) fn expect(&self, signal: i32) {
        if !can_be_sent_again(signal) {
            self.always_blocks.store(1, Relaxed);
        }
    }

    /// The handler for `frame` is about to run. On an alternate stack, a signal that found the
    /// thread on the engine's would be put over that frame.
    pub(super) fn note_delivery(&self, frame: &Frame) {
        if frame.is_on_alternate_stack() {
            self.always_blocks.store(1, Relaxed);
        }
    }

    /// Defers the signal of `frame` and those below it, down to `first`, if that has interrupted
    /// the engine. Otherwise returns.
    ///
    /// A fault of the engine's own comes again while it is blocked, and so ends the process.
    ///
    /// # Safety
    /// The kernel must just have built the frames for this thread, and signals must be blocked.
    pub(super) unsafe fn defer(&self, first: *mut Frame, frame: *mut Frame, thunk: &'static Thunk) {
        // SAFETY: the caller's promise. Only `block_signals` looks at the two words meanwhile.
        unsafe {
            let Some(context) = self.engine_of(&*first) else { return };
            let state = &raw mut (*context).state;
            if (&raw const (*state).masking).read_volatile() != 0 {
                return;
            }
            let mut next = Some((frame, thunk));
            while let Some((frame, thunk)) = next {
                send_again(&*frame, thunk);
                next = (*frame).below();
            }
            (&raw mut (*state).mask).write_volatile((*first).mask);
            (&raw mut (*state).masking).write_volatile(DEFERRED);
            (*first).mask = u64::MAX;
            (*first).restore()
        }
    }

    /// The context whose engine `frame` shows at work.
    fn engine_of(&self, frame: &Frame) -> Option<*mut Context<H>> {
        let in_stubs = |context: &*mut Context<H>| {
            // SAFETY: the stubs' addresses change only while signals are blocked.
            unsafe { &(**context).stubs }.passage(frame.pc) == Some(Passage::Engine)
        };
        let by_code = || Some(self.pool.holding(frame.pc)?.of_running_thread().context.get());
        let by_stack = self.pool.holding(frame.stack_pointer()).map(|arena| arena.context.get());
        by_stack.or_else(|| by_code().filter(in_stubs))
    }
}

/// Whether the guest could not tell if `signal` were.
pub fn can_be_sent_again(signal: i32) -> bool {
    signal < FIRST_QUEUED && !JOB_CONTROL.contains(&signal)
}

/// Undoes what SA_RESETHAND has done as the signal of `thunk` came, and returns its action.
pub(super) fn reinstate(thunk: &Thunk) -> Action {
    let action = signal::swap_action(thunk.signal, None).unwrap_or_default();
    if action.flags as i32 & libc::SA_RESETHAND != 0 && action.handler == SIG_DFL {
        let handler = std::ptr::from_ref(thunk) as u64;
        let _ = signal::swap_action(thunk.signal, Some(&Action { handler, ..action }));
    }
    action
}

/// Sends the signal of `frame` to this thread again, as it first came.
pub fn send_again(frame: &Frame, thunk: &Thunk) {
    let (action, pid, tid) = (reinstate(thunk), sys::pid(), sys::tid());
    // SAFETY: the kernel only reads the information, which it wrote if the action asks for it.
    let _ = unsafe {
        match action.flags as i32 & libc::SA_SIGINFO {
            0 => syscall!(SYS_tgkill, pid, tid, thunk.signal),
            _ => syscall!(SYS_rt_tgsigqueueinfo, pid, tid, thunk.signal, frame.info()),
        }
    };
}

impl<H: Host> Context<H> {
    /// Blocks signals until the guest resumes. Its own mask is then in the state.
    pub fn block_signals(&mut self) {
        // Where that is not allowed, no signal leads to the engine.
        if self.masking() == 0 && seccomp::allows_masks() {
            let mask = signal::swap_mask(u64::MAX);
            if self.masking() == 0 {
                (self.state.mask, self.state.masking) = (mask, 1);
            }
        }
    }

    /// The same, and says whether a signal is waiting for the guest to resume.
    pub(super) fn has_deferred(&mut self) -> bool {
        self.block_signals();
        self.masking() == DEFERRED
    }

    fn masking(&self) -> u64 {
        // SAFETY: it is our own word, which a signal may set until they are blocked.
        unsafe { (&raw const self.state.masking).read_volatile() }
    }
}
