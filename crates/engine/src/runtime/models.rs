//! Turns a thread's models on and off, and drains their logs.
//!
//! Invariant: either all of a thread's live fragments work the models or none does, so a switch
//! forgets them all. It is made while the thread is outside its cache.

use super::{Context, Host, Process};
use crate::arch::log::Logs;
use crate::arch::{FirstLevel, Instruments, Modelling, State};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::model::Models;
use crate::work::Counts;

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
        let models = self.models.as_ref().map(Models::next_numbers);
        let models = models.map(|(first_reference, first_branch)| Modelling {
            first_level: &self.first_level,
            first_reference,
            first_branch,
            drains_at_syscalls: H::IS_READ_FROM_OUTSIDE,
        });
        Instruments { counters: self.counters(), models, stacks: self.stacking() }
    }

    fn reset_first_level(&mut self, geometry: &Geometry) {
        self.first_level.reset(geometry, &raw const self.state.exit as u64, self.stubs.leave);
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
                self.models = Some(Models::new(geometry)?);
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

    /// Runs the logs through the models and counts their misses. It needs no lock.
    #[inline]
    pub(super) fn drain(&mut self) {
        if self.has_models() {
            self.drain_logs();
        }
    }

    #[inline(never)]
    fn drain_logs(&mut self) {
        let node = self.node();
        let Some(models) = &mut self.models else { return };
        let mut origins = self.records_origins.then_some(&mut self.table.origins);
        let (mut misses, mut logs) = (Counts::ZERO, self.first_level.take_logs());
        let mut replay = |logs: Logs, node: u32| {
            models.drain(logs, |pc, count| {
                misses[count] += 1;
                if let Some(origins) = &mut origins {
                    origins.charge(node, pc, count as usize, 1);
                }
            });
        };
        for (node, mark) in Self::take_marks(&self.stacks, &mut self.cursor.marks_end) {
            replay(logs.take_until(&mark), node);
        }
        replay(logs, node);
        self.add_counts(&misses);
    }
}
