//! A thread that runs natively changes mappings unseen, so meanwhile the others of a command
//! compare all their code with its source.

use super::address_space::EVERYWHERE;
use super::{Context, Host, Process};
use crate::loss::Loss;

impl<H: Host> Context<H> {
    /// Detaches at `pc`.
    pub(super) fn go_natively(&mut self, process: &mut Process<H>, pc: u64, loss: Loss) {
        self.detach(pc, loss);
        // Where there is no code the thread faults at once, and the signal brings it back.
        if H::SEES_EVERY_THREAD && !self.is_native && process.regions.find(pc).is_some() {
            self.is_native = true;
            process.stop_if_protecting();
            process.handlers.leave_writes();
            self.disarm();
            process.regions.space.native_threads += 1;
            if process.regions.space.native_threads == 1 {
                process.forget(EVERYWHERE);
            }
        }
    }

    /// The thread had detached, but has run nothing natively.
    pub(super) fn come_back(&mut self, process: &mut Process<H>) {
        self.reattach();
        if std::mem::take(&mut self.is_native) {
            process.regions.space.native_threads -= 1;
            if process.regions.space.native_threads == 0 {
                process.forget(EVERYWHERE);
            }
        }
    }
}
