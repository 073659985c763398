//! Signals. The kernel delivers them as it would natively; the engine then rewrites the frame so
//! that it shows the guest, corrects the counts, and runs the handler in the cache.
//!
//! Invariant: wherever a signal finds the guest, its state can be told. One that finds the engine
//! at work is [deferred](super::deferral).

use super::crash::crash;
use super::write_faults::Verdict;
use super::{Context, Guard, Host, Process, Runtime};
use crate::arch::{Frame, Passage, Point, State, Thunk, emit};
use crate::loss::Loss;
use crate::os::invariant::invariant;
use crate::os::memory::Owned;
use crate::os::signal::{FAULTS, RAISED, SIG_DFL};
use crate::os::sys;
use crate::work::Counts;

#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub frame: *mut Frame,
    pub thunk: &'static Thunk,
    /// The mask for the handler.
    pub mask: u64,
}

/// Called by every thunk, on the handler's stack and with signals blocked. Returns if the handler
/// is to run natively.
///
/// # Safety
/// The kernel must just have built `frame` for this thread.
pub unsafe extern "C" fn arrive<H: Host>(frame: *mut Frame, thunk: &'static Thunk, mask: u64) {
    let runtime = H::runtime();
    // SAFETY: the caller's promise, which holds for the frames below too. The handler's stack holds
    // nothing of ours.
    unsafe {
        H::on_arrival(frame, thunk);
        let mut first = (frame, thunk);
        while let Some(below) = (*first.0).below() {
            first = below;
        }
        if let Some(mut context) =
            runtime.and_then(|runtime| interrupted(runtime, &*first.0, first.1.signal))
        {
            context.run(deliver, Arrival { frame, thunk, mask })
        }
        runtime.inspect(|runtime| runtime.defer(first.0, frame, thunk));
        if thunk.action.handler == SIG_DFL {
            crash::<H>(&mut *frame, thunk.signal, None);
        }
        H::on_native_signal(frame, thunk);
    }
    runtime.inspect(|runtime| runtime.host.on_loss(Loss::LeftByHandler));
}

/// The context whose guest `frame` shows.
///
/// # Safety
/// The frame must show what the calling thread was doing.
unsafe fn interrupted<H: Host>(
    runtime: &Runtime<H>,
    frame: &Frame,
    signal: i32,
) -> Option<Owned<Context<H>>> {
    if let Some(arena) = runtime.pool.holding(frame.pc) {
        // SAFETY: only its owner runs an arena's code, and borrows nothing while it does.
        let context = unsafe { arena.of_running_thread().context() };
        return (context.stubs.passage(frame.pc) != Some(Passage::Engine)).then_some(context);
    }
    // The very instruction at which the thread detached may have faulted.
    let arena = FAULTS.contains(&signal).then(|| runtime.pool.detached_at(frame.pc))??;
    // SAFETY: it is this thread's, which was running the guest's own code.
    Some(unsafe { arena.context() }).filter(|context| frame.shows(&context.state))
}

extern "C" fn deliver<H: Host>(context: &mut Context<H>, arrival: &Arrival) {
    let mut process = context.lock();
    // SAFETY: the kernel has just built the frames, and the engine's stack holds nothing else.
    let Arrival { frame, thunk, mask } = unsafe {
        match context.screen(&mut process, *arrival) {
            Verdict::Deliver(arrival) => arrival,
            Verdict::Resume(frame) => {
                drop(process);
                (*frame).restore()
            }
        }
    };
    let (mut first, mut first_thunk) = (frame, thunk);
    let mut fatal = (thunk.action.handler == SIG_DFL).then_some((frame, thunk.signal));
    // SAFETY: the kernel has just built these frames, apart from each other.
    let frame = unsafe {
        // Each frame but the first shows the start of the handler below it, as it would natively.
        while let Some((below, thunk)) = (*first).below() {
            context.runtime.note_delivery(&*below);
            (*first).show_handler(&*below, thunk);
            if thunk.action.handler == SIG_DFL {
                fatal = Some((below, thunk.signal));
            }
            (first, first_thunk) = (below, thunk);
        }
        context.show_guest(&mut process, &mut *first, first_thunk.signal);
        H::on_interruption(context, &mut *first, first_thunk.signal);
        context.table.set_computing(fatal.is_none());
        if let Some((frame, signal)) = fatal {
            H::on_crash(context, &mut process);
            drop(process);
            crash(&mut *frame, signal, Some(context));
        }
        &*frame
    };
    context.state.start_handler(frame, thunk.signal);
    context.runtime.note_delivery(frame);
    (context.state.mask, context.state.masking) = (mask, 1);
    context.enter_handler(&mut process, frame, thunk.action.handler);
    H::on_signal(context, &mut process, thunk);
    context.go(&mut process, thunk.action.handler);
}

/// The guest's `rt_sigreturn`. Returns if the frame cannot be read, which the kernel will punish.
pub fn sigreturn<H: Host>(context: &mut Context<H>, mut process: Guard<H>) {
    // SAFETY: a frame is plain data.
    let Ok(mut frame) = (unsafe { sys::read::<Frame>(context.state.returning_frame()) }) else {
        return;
    };
    context.block_signals();
    context.cursor.site = 0;
    if let Err(loss) = frame.lead_into_cache(&mut context.state, &context.stubs) {
        context.go_natively(&mut process, frame.pc, loss);
    }
    context.return_armed(&mut process, &mut frame);
    drop(process);
    // SAFETY: the engine's stack starts afresh at each exit.
    unsafe { frame.restore() }
}

impl<H: Host> Context<H> {
    /// Makes restoring `frame` run the instruction that faulted again, in a fragment that is alive.
    pub(super) fn retry(&mut self, process: &mut Process<H>, frame: &mut Frame) {
        self.show_guest(process, frame, libc::SIGSEGV);
        let led = frame.lead_into_cache(&mut self.state, &self.stubs);
        invariant!(led.is_ok());
    }

    /// Makes `frame` show the guest, and the counts agree with it.
    pub fn show_guest(&mut self, process: &mut Process<H>, frame: &mut Frame, signal: i32) {
        let address = self.settle(process, frame);
        let mut point = self.point_at(process, address);
        let pc = point.recover(address, frame, &self.state);
        self.rewind_stacks(process, &point.stacks);
        self.add_counts(&point.pending);
        if self.records_origins && point.pending != Counts::ZERO {
            self.table.origins.charge_interruption(self.node(), &process.trace, pc, &point.pending);
        }
        self.finish_stacks(process, &point.stacks, pc, frame);
        self.drain();

        // SAFETY: the frame has room for the information even where the kernel leaves it out.
        let info = unsafe { &mut *frame.info() };
        let is_fault = RAISED.contains(&signal) && info.signal == signal && info.code > 0;
        if is_fault && info.address == frame.pc {
            info.address = pc;
        }
        frame.pc = pc;
    }

    /// Makes `frame` show the guest, for a thread that will go on from where it was.
    pub(super) fn peek(&mut self, process: &mut Process<H>, frame: &mut Frame) {
        let address = self.settle(process, frame);
        frame.pc = self.point_at(process, address).recover(address, frame, &self.state);
    }

    /// If `frame` was taken in a stub or a routine, rolls it forward into the fragment or back to
    /// the jump that left it. Returns the address that its registers are then for.
    fn settle(&self, process: &mut Process<H>, frame: &mut Frame) -> u64 {
        let (cache, state) = (&process.caches.of(self).cache, &self.state);
        self.stubs.unwind(frame, state);
        let address = match self.stubs.passage(frame.pc) {
            Some(Passage::Resuming) => state.next,
            Some(Passage::Leaving) if state.exit != State::MISSED => self
                .draining_routine()
                .unwrap_or_else(|| cache.exit(state.exit as usize).jump_end - 1),
            _ => cache.exit_at(frame.pc).map_or(frame.pc, |exit| exit.jump_end - 1),
        };
        self.first_level()
            .and_then(|first_level| first_level.unwind(address, frame))
            .unwrap_or(address)
    }

    /// How the machine differs from the guest at `address`. For a fragment, this emits it again.
    fn point_at(&mut self, process: &mut Process<H>, address: u64) -> Point {
        let Process { caches, trace, decoding, output, .. } = process;
        let cache = &caches.of(self).cache;
        if let Some(index) = cache.fragment_at(address) {
            let (fragment, mut placement, mut instruments) =
                (cache.fragment(index), self.placement, self.instruments());
            fragment.start(trace);
            trace.restore(cache.recall(index, &mut placement, &mut instruments.counters), decoding);
            let emitted = emit(trace, &placement, &instruments, address, decoding, output);
            invariant!(emitted.is_ok() && address < output.end());
            output.point
        } else if self.stubs.passage(address) == Some(Passage::Lookup) {
            Point::in_lookup()
        } else if self.home.holds(address) {
            Point::after_miss(self.state.missed)
        } else {
            // The thread had detached, but has run nothing natively yet.
            self.come_back(process);
            Point::at(address)
        }
    }
}
