//! Turns a thread's models on and off, and drains their logs.
//!
//! Invariant: either all of a thread's live fragments work the models or none does, so a switch
//! forgets them all. It is made while the thread is outside its cache.

use super::{Context, Host, Process};
use crate::arch::{FirstLevel, Instruments, Modelling, State};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::model::{Charge, LastLevel, Models};

impl<H: Host> Context<H> {
    #[inline]
    pub fn has_models(&self) -> bool {
        self.models.is_some()
    }

    pub fn geometry(&self) -> Option<Geometry> {
        self.models.as_ref().map(|models| *models.geometry())
    }

    /// What the next fragment gets.
    pub(super) fn instruments(&self) -> Instruments<'_> {
        let models = self.models.as_ref().map(|models| Modelling {
            first_level: &self.first_level,
            first_reference: models.next_reference(),
            first_block: models.next_block(),
            has_core: models.geometry().has_core(),
            drains_at_syscalls: H::IS_READ_FROM_OUTSIDE,
        });
        Instruments { counters: self.counters(), models, stacks: self.stacking() }
    }

    fn reset_first_level(&mut self, geometry: &Geometry) {
        self.first_level.reset(geometry, &raw const self.state.exit as u64, self.stubs.leave);
        if let Some(models) = &mut self.models {
            self.first_level.begin(models.begin_run());
        }
    }

    /// Gets the models ready for a new thread, which keeps those of `geometry` on for good.
    pub(super) fn start_models(
        &mut self,
        process: &mut Process<H>,
        geometry: Option<&Geometry>,
    ) -> Result<(), Loss> {
        self.model_users = 0;
        match (&mut self.models, geometry) {
            (Some(models), Some(geometry)) if models.geometry() == geometry => {
                models.forget_thread();
                self.reset_first_level(geometry);
            }
            _ => self.release_models(process),
        }
        geometry.map_or(Ok(()), |geometry| self.hold_models(process, geometry))
    }

    /// Has the models on until a matching [`Context::release_models`].
    pub fn hold_models(
        &mut self,
        process: &mut Process<H>,
        geometry: &Geometry,
    ) -> Result<(), Loss> {
        match &self.models {
            Some(models) if models.geometry() != geometry => return Err(Loss::OtherGeometry),
            Some(_) => {}
            None => {
                let last_level = LastLevel::share(&mut process.last_level, &geometry.llc)?;
                self.models = Some(Models::new(geometry, last_level)?);
                process.caches.of(self).cache.forget_all();
                self.reset_first_level(geometry);
            }
        }
        self.model_users += 1;
        Ok(())
    }

    pub fn release_models(&mut self, process: &mut Process<H>) {
        self.model_users = self.model_users.saturating_sub(1);
        if self.model_users == 0 && self.models.take().is_some() {
            process.caches.of(self).cache.forget_all();
        }
    }

    /// The first level, if the models are on.
    pub(super) fn first_level(&self) -> Option<&FirstLevel> {
        self.has_models().then_some(&self.first_level)
    }

    /// If the thread has left one of the first level's routines for a drain, where it goes on.
    pub(super) fn draining_routine(&self) -> Option<u64> {
        let is_draining = self.state.exit == State::DRAINING;
        self.first_level().filter(|_| is_draining).map(|first_level| first_level.after_drain)
    }

    /// Runs the logs through the models and counts what they find. It needs no lock.
    #[inline]
    pub(super) fn drain(&mut self) {
        if self.has_models() {
            self.drain_logs();
        }
    }

    #[inline(never)]
    fn drain_logs(&mut self) {
        let Some(models) = &self.models else { return };
        // SAFETY: placing a charge touches neither the models nor the first level.
        let (mut tables, first_level) = unsafe { (models.lend(), &*self.first_level.as_ptr()) };
        let mut logs = first_level.logs();
        tables.set_itemized(self.records_origins);
        for index in 0..self.take_marks() {
            let Some((node, mark)) = self.mark(index) else { break };
            tables.replay(logs.take_until(&mark), node, &mut |charge| self.place(charge));
        }
        tables.replay(logs, self.node(), &mut |charge| self.place(charge));
        let (counts, next) = tables.settle(&mut |charge| self.place(charge));
        self.first_level.begin(next);
        self.add_counts(&counts);
    }

    fn place(&mut self, Charge { node, pc, count, amount }: Charge) {
        self.table.origins.charge(node, pc, count as usize, amount);
        self.limit_charges();
    }
}
