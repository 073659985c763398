//! What happens when a fragment takes an exit that is not linked.
//!
//! Invariant: every way through here sets `state.next`, where the stubs resume the thread.

use super::{Context, Host, Process, syscall};
use crate::arch::{Entry, Exit, ExitKind, State, Thunk};
use crate::loss::Loss;
use crate::os::invariant::invariant;
use crate::work::Count;

/// Called by the `leave` stub, on the engine's stack. Returns the stub by which the guest resumes.
pub extern "C" fn dispatch<H: Host>(context: &mut Context<H>) -> u64 {
    take_exit(context);
    context.stubs.resume
}

#[inline(always)]
fn take_exit<H: Host>(context: &mut Context<H>) {
    let link = context.state.exit as usize;
    if context.has_models() {
        context.state.save_all_vectors();
        context.state.unspill_for_models();
        let after_drain = context.after_drain.get(link).copied().filter(|&next| next != 0);
        if let Some(next) = after_drain.or(context.draining_routine()) {
            context.state.next = next;
            return context.drain();
        }
    }
    let mut process = context.lock();
    H::on_entry(context, &mut process);
    if context.state.exit == State::MISSED {
        return context.missed(&mut process);
    }
    let exit = process.caches.of(context).cache.exit(link);
    if !matches!(exit.kind, ExitKind::To(_) | ExitKind::Stacks(_)) {
        context.state.save_all_vectors();
    }
    match exit.kind {
        ExitKind::To(entry) => context.go_by(&mut process, Some(link), exit.pc, entry),
        ExitKind::Syscall => syscall::intercept(context, process, &exit),
        ExitKind::Notice => {
            context.state.finish_syscall(exit.pc);
            H::on_notice(context, &mut process);
            context.go(&mut process, exit.pc);
        }
        ExitKind::Drain => invariant!(context.after_drain[link] != 0),
        ExitKind::Stacks(need) => context.provide(&mut process, need, &exit),
        ExitKind::Stale => context.stale(&mut process, &exit),
        ExitKind::SingleStepping => {
            context.go_natively(&mut process, exit.pc, Loss::SingleStepping)
        }
        ExitKind::Gate(gate) => {
            if let Err(loss) = context.stop_sharing(&mut process) {
                context.state.ignore_gate(gate);
                return context.go_natively(&mut process, exit.pc, loss);
            }
            let next = H::on_gate(context, &mut process, gate, exit.pc);
            context.go(&mut process, next);
        }
    }
}

impl<H: Host> Context<H> {
    /// Arranges to resume the guest at `pc`: in the cache if it can, and natively otherwise.
    pub fn go(&mut self, process: &mut Process<H>, pc: u64) {
        self.go_by(process, None, pc, Entry::Direct);
    }

    /// The same, for a thread that has taken the exit `link` or an indirect branch.
    fn go_by(&mut self, process: &mut Process<H>, link: Option<usize>, pc: u64, entry: Entry) {
        if !H::keeps(self, process, pc) {
            self.state.next = pc;
            return;
        }
        // That a jump was not taken is counted only by the fragment after it.
        if entry != Entry::FallThrough {
            H::between_blocks(self, process);
        }
        if entry == Entry::Indirect {
            self.land(process, pc);
        }
        match self.open_way(process, link, pc, entry) {
            Ok(fragment) => {
                self.state.next = process.caches.of(self).cache.entry_address(fragment);
                if entry == Entry::Indirect {
                    self.state.branch_indirectly(pc);
                }
            }
            // Usually the instruction faults, as it would have natively, and the signal brings the
            // thread back.
            Err(loss) => {
                if entry == Entry::FallThrough {
                    self.add_one(pc - 1, Count::NotTaken);
                }
                self.go_natively(process, pc, loss);
            }
        }
    }

    /// Finds or makes the fragment for `pc`, and has that exit or the jump table lead straight there.
    pub(super) fn open_way(
        &mut self,
        process: &mut Process<H>,
        link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) -> Result<usize, Loss> {
        let Process { caches, trace, decoding, .. } = process;
        let cache = &mut caches.of(self).cache;
        let found = cache.find(pc, entry).filter(|&found| cache.unpark(found, trace, decoding));
        if let Some((link, found)) = link.zip(found) {
            cache.link_once(link, found);
        }
        let fragment = found.map_or_else(|| self.translate(process, link, pc, entry), Ok)?;
        if entry == Entry::Indirect {
            process.caches.of(self).cache.publish(fragment);
        }
        if found.is_none() || link.is_some() || entry == Entry::Indirect {
            self.write_lesson(&mut process.lessons, link, pc, entry);
        }
        Ok(fragment)
    }

    /// The jump table had no fragment for the target of an indirect branch.
    fn missed(&mut self, process: &mut Process<H>) {
        let pc = self.state.missed;
        match Thunk::at(pc) {
            Some(thunk) => {
                self.land(process, thunk.action.handler);
                self.go(process, thunk.action.handler);
            }
            None => self.go_by(process, None, pc, Entry::Indirect),
        }
    }

    /// A fragment has found that its source has changed, or gives a sample, before it ran or counted
    /// any of it.
    fn stale(&mut self, process: &mut Process<H>, exit: &Exit) {
        let cache = &mut process.caches.of(self).cache;
        self.state.undo_verification(exit.pc, cache.is_near(exit.pc));
        // The new fragment is of the same kind, or the next visit would need yet another.
        let mut entry = Entry::Direct;
        if let Some(index) = cache.fragment_at(exit.jump_end - 1) {
            entry = cache.fragment(index).entry;
            if !self.take_sample(process, exit.pc) {
                process.caches.of(self).cache.remove(index);
                if self.records_origins && process.lineage.names_its_code() {
                    // It may be another function now, in which some blocks are as they were.
                    let around = exit.pc.saturating_sub(256)..exit.pc.saturating_add(1024);
                    process.caches.of(self).cache.forget(&around);
                }
            }
        }
        self.go_by(process, None, exit.pc, entry);
    }
}
