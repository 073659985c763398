//! Surveys the signal actions of a process that is not ours: wraps or unwraps their handlers, and
//! finds those that the program has set since the last time.
//!
//! An action may have been set and set back. To tell that too, a survey *stamps* it: it puts a
//! restorer of its own in place of the C library's, which does the same. The library writes its own
//! into every action that it sets.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::hooks::Process;
use super::watch::bit;
use crate::arch::faults::{self, RestorerCode};
use crate::arch::{Action, Thunk};
use crate::os::signal::{self, SIG_DFL, SIG_IGN};
use crate::os::sys;
use crate::runtime::handlers;

/// The C library's own signals, for cancelling threads and changing their user. It lets no program
/// see their actions, so those stay wrapped.
const LIBC_SIGNALS: [i32; 2] = [32, 33];
const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// A bit for each signal that has a handler of the program's own.
pub static EXPECTED: AtomicU64 = AtomicU64::new(0);
/// How many actions were found to have been set unseen.
pub static CHANGES: AtomicU64 = AtomicU64::new(0);
/// Rust's handler for stack overflows, which every Rust program has. It ends the process or removes
/// itself, so an interval need not wait for it to be wrapped.
static RUNTIME_HANDLER: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Actions {
    /// A bit for each signal whose handler is wrapped for now.
    pub wrapped: u64,
    /// A bit for each signal whose action a thread in the engine is setting.
    pub being_set: u64,
    /// The C library's restorer.
    restorer: u64,
}

/// Looks for Rust's handler for stack overflows.
///
/// It is known by its flags, by serving both kinds of memory fault, and by lying in `own_code`.
pub fn find_runtime_handler(own_code: Range<u64>) {
    let [fault, bus] =
        [libc::SIGSEGV, libc::SIGBUS].map(|s| signal::swap_action(s, None).unwrap_or_default());
    let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK) as u64 | Action::HAS_RESTORER;
    if fault == bus && (fault.flags, fault.mask) == (flags, 0) && own_code.contains(&fault.handler)
    {
        RUNTIME_HANDLER.store(fault.handler, Relaxed);
    }
}

/// A signal has reached `handler`, which therefore is not there just in case.
pub fn note_delivery(handler: u64) {
    let _ = RUNTIME_HANDLER.compare_exchange(handler, 0, Relaxed, Relaxed);
}

/// Whether `signal` has a handler that must be wrapped, and is not.
#[inline]
pub fn is_bare_now(signal: i32) -> bool {
    signal::swap_action(signal, None).is_ok_and(|action| is_bare(&action))
}

pub fn is_bare(&Action { handler, .. }: &Action) -> bool {
    handler > SIG_IGN && handler != RUNTIME_HANDLER.load(Relaxed) && Thunk::at(handler).is_none()
}

impl Actions {
    /// Whether a stamp is due.
    fn lacks_stamp(&mut self, signal: i32, action: &Action, blocked: u64) -> bool {
        // To set such an action discards the signal, if it is pending.
        let is_ignored = action.handler == SIG_IGN
            || action.handler == SIG_DFL && IGNORED_BY_DEFAULT.contains(&signal);
        let (restorer, own) = (action.restorer, faults::own_restorer());
        if [0, own].contains(&restorer) || is_ignored && blocked & bit(signal) != 0 {
            return false;
        }
        // SAFETY: plain bytes.
        let code = |address| unsafe { sys::read::<RestorerCode>(address) };
        if restorer != self.restorer && code(restorer) == code(own) {
            self.restorer = restorer;
        }
        restorer == self.restorer
    }
}

/// Wraps or unwraps the handlers of `signals`, for a thread whose program has `blocked` some.
pub fn survey(process: &mut Process, signals: u64, wrap: bool, blocked: impl Fn() -> u64) {
    let (mut wrapped, mut expected) = (0, 0);
    for signal in (1..=64).filter(|&signal| signals & bit(signal) != 0) {
        let is_libc_signal = LIBC_SIGNALS.contains(&signal);
        let is_own = |handler| !is_libc_signal && handler != RUNTIME_HANDLER.load(Relaxed);
        let mut is_changed = false;
        let found = signal::rewrite_action(signal, |mut action| {
            let actions = &mut process.hosted.actions;
            let handler = handlers::unwrap(action).handler;
            let is_unstamped = actions.lacks_stamp(signal, &action, 0)
                && (handler > SIG_IGN || actions.lacks_stamp(signal, &action, blocked()));
            is_changed |= is_unstamped || is_bare(&action);
            if is_unstamped {
                action.restorer = faults::own_restorer();
            }
            if wrap || is_libc_signal {
                return process.handlers.wrap(signal, action).unwrap_or(action);
            }
            if handler > SIG_IGN && is_own(handler) && action.restorer == faults::own_restorer() {
                action.restorer = actions.restorer;
            }
            handlers::unwrap(action)
        });
        if is_changed && process.hosted.actions.being_set & bit(signal) == 0 {
            CHANGES.fetch_add(1, Relaxed);
        }
        let handler = found.map_or(SIG_DFL, |action| handlers::unwrap(action).handler);
        if handler > SIG_IGN && wrap && !is_libc_signal {
            wrapped |= bit(signal);
        }
        if handler > SIG_IGN && is_own(handler) {
            expected |= bit(signal);
            process.note_handler(signal);
        }
    }
    process.hosted.actions.wrapped = process.hosted.actions.wrapped & !signals | wrapped;
    EXPECTED.store(EXPECTED.load(Relaxed) & !signals | expected, Relaxed);
}
