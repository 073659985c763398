//! Brings a thread of another process to the engine, if it makes no system call to come by.
//!
//! A *nudge* is a signal that carries a mark. The signal's default action is wrapped like any
//! crash, so it always leads to the engine, and the guest never sees it.

use super::deferral::reinstate;
use super::{Context, Host, Process};
use crate::arch::{Frame, Thunk};
use crate::fixed::Text;
use crate::os::sys::{File, syscall};

/// Few programs have a use for it.
pub const SIGNAL: i32 = libc::SIGXCPU;
/// In place of a sender's ids.
const MARK: u64 = u64::from_ne_bytes(*b"hwtally\xff");

/// Nudges a thread that is in the engine's cache, unless it blocks or ignores the signal.
pub fn send(ids: (u32, u32)) {
    send_if(ids, || true);
}

/// The same, if it `is_needed` still at the last moment.
pub fn send_if((pid, thread): (u32, u32), is_needed: impl FnOnce() -> bool) {
    let path = Text::<48>::format(format_args!("/proc/{pid}/task/{thread}/status"));
    let file = File::open(libc::AT_FDCWD, path.c_str(), libc::O_CLOEXEC);
    let Ok(status) = file.and_then(|file| Text::<4096>::fill(|text| file.read_at(text, 0))) else {
        return;
    };
    let has_signal = |name: &[u8]| {
        let set =
            status.bytes().split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
        Some(u64::from_str_radix(str::from_utf8(set).ok()?, 16).ok()? >> (SIGNAL - 1) & 1 != 0)
    };
    if (has_signal(b"SigCgt:\t"), has_signal(b"SigBlk:\t")) == (Some(true), Some(false))
        && is_needed()
    {
        let mut info = [0_u64; 16];
        info[..3].copy_from_slice(&[SIGNAL as u64, libc::SI_QUEUE as u32 as u64, MARK]);
        // SAFETY: the kernel only reads the information.
        let _ = unsafe { syscall!(SYS_rt_tgsigqueueinfo, pid, thread, SIGNAL, info.as_ptr()) };
    }
}

impl<H: Host> Context<H> {
    /// If the signal of `frame` is a nudge, has the thread come to the engine when it next leaves a
    /// fragment.
    pub(super) fn takes_as_nudge(
        &self,
        process: &mut Process<H>,
        frame: &mut Frame,
        thunk: &Thunk,
    ) -> bool {
        // SAFETY: the kernel fills the information, as the action for this signal always asks.
        let is_nudge = thunk.signal == SIGNAL && unsafe { (*frame.info()).address } == MARK;
        if is_nudge {
            reinstate(thunk);
            frame.restart_interrupted_call(&self.state);
            process.caches.of(self).cache.park_all();
        }
        is_nudge
    }
}
