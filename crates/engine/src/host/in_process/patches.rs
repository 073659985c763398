//! Makes the counts lost if code was patched unseen while they ran, even if that was undone.
//!
//! The [pages tell](crate::runtime::pristine), but to ask them takes long. So that is done only if
//! there is a sign: the first write to a page is a fault of the thread that makes it, and a
//! debugger puts the thread to sleep.

use std::mem::replace;
use std::sync::atomic::Ordering::Relaxed;

use super::hooks::{Context, InProcess, Process};
use super::{threads, watch};
use crate::arch::cpu;
use crate::loss::Loss;
use crate::os::task::Usage;
use crate::runtime::Host;
use crate::runtime::pristine::WRITTEN;

/// A debugger needs longer than so many system calls do.
const CALLS_FOR_A_STOP: u64 = 32;

/// A thread's part.
#[derive(Default)]
pub struct Lookout {
    /// The process's usage at the last look for signs; and the other threads' faults and this one's
    /// sleeps then.
    usage: Option<Usage>,
    signs: Option<[u64; 2]>,
    /// The process's faults when the thread last asked the pages.
    faults_when_asked: Option<u64>,
    /// [`WRITTEN`], as far as it has been accounted for.
    written: u64,
    /// When the thread last began or read.
    since: u64,
}

impl Lookout {
    /// Whether anybody else can have written to a page since the last time.
    fn has_sign(&mut self) -> bool {
        let Some(all) = Usage::of(libc::RUSAGE_SELF) else { return true };
        if self.usage.replace(all) == Some(all) {
            return false;
        }
        let own = if threads::is_alone() { Some(all) } else { Usage::of(libc::RUSAGE_THREAD) };
        let signs = own.map(|own| [all.faults.wrapping_sub(own.faults), own.sleeps]);
        replace(&mut self.signs, signs) != signs || signs.is_none()
    }

    fn has_unexplained_faults(&self) -> bool {
        self.usage.is_none_or(|usage| Some(usage.faults) != self.faults_when_asked)
    }

    /// Says whether a page has been found written since the last time, by any thread.
    fn ask_pages(&mut self, process: &mut Process) -> bool {
        self.faults_when_asked = self.usage.map(|usage| usage.faults);
        process.forget_written_pages();
        let written = WRITTEN.load(Relaxed);
        replace(&mut self.written, written) != written
    }
}

/// The thread's outermost interval has begun. Unless it `looks`, a page that has just been written
/// may be held against it.
#[inline]
pub fn begin(context: &mut Context, looks: bool) {
    if looks {
        let mut process = context.lock();
        let lookout = &mut context.hosted.lookout;
        lookout.has_sign();
        if lookout.has_unexplained_faults() {
            lookout.ask_pages(&mut process);
        }
    }
    let lookout = &mut context.hosted.lookout;
    (lookout.written, lookout.since) = (WRITTEN.load(Relaxed), cpu::ticks());
}

/// Looks in the middle of an interval, and also finds the pages that the thread itself has written.
pub fn look(context: &mut Context, process: &mut Process) {
    let lookout = &mut context.hosted.lookout;
    let has_sign = lookout.has_sign();
    let is_written = (has_sign || lookout.has_unexplained_faults()) && lookout.ask_pages(process);
    if is_written && has_sign {
        context.lose(Loss::UnseenChange);
    }
}

/// The totals are about to be read.
///
/// A patch that comes and goes in less time than a system call takes is not looked for. A processor
/// need not see that either, as nothing has made it fetch its code anew.
#[inline]
pub fn before_reading(context: &mut Context) {
    let now = cpu::ticks();
    let elapsed = now.wrapping_sub(replace(&mut context.hosted.lookout.since, now));
    let calls = if InProcess::sees_every_thread() { CALLS_FOR_A_STOP } else { 1 };
    if !watch::is_too_short_for_a_call(elapsed / calls) {
        look_if_there_is_a_sign(context);
    }
}

#[cold]
fn look_if_there_is_a_sign(context: &mut Context) {
    if context.hosted.lookout.has_sign() {
        let mut process = context.lock();
        if context.hosted.lookout.ask_pages(&mut process) {
            context.lose(Loss::UnseenChange);
        }
    }
    context.hosted.lookout.since = cpu::ticks();
}

/// A counted thread has written to code, so what has changed is no loss.
pub fn accept_write(process: &mut Process) {
    let before = WRITTEN.load(Relaxed);
    process.forget_written_pages();
    process.passes_audit();
    WRITTEN.store(before, Relaxed);
}
