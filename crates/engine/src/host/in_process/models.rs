//! Keeps the models on for the calling thread.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Paused, pause, whole, with_local};
use crate::arch::gates;
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::reach::Reach;

/// How many intervals have begun that take every thread through the models.
static PROCESS_INTERVALS: AtomicU64 = AtomicU64::new(0);

/// A number that grows from one call to the next if the thread ran under the models in between.
/// Only for a thread that is paused.
#[inline]
pub fn modelled_visits() -> u64 {
    let is_on = gates::detect_models() == Some(true);
    let own = with_local(|local| {
        local.modelled_visits.replace(local.modelled_visits.get() + u64::from(is_on))
    });
    own + PROCESS_INTERVALS.load(Relaxed)
}

/// The thread's intervals go through the models while one of these lives. They start empty, and
/// keep their contents from one interval to the next.
pub struct Models {
    /// What they are.
    pub geometry: Geometry,
    reach: Reach,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Paused {
    /// Turns the models on, after [`Paused::attach`]. Unless `insist`, those of a `hwtally stat`
    /// will do whatever their geometry.
    pub fn models(
        &self,
        reach: Reach,
        mut geometry: Geometry,
        insist: bool,
    ) -> Result<Models, Loss> {
        with_local(|local| {
            local.with_context(|context| {
                let mut process = context.lock();
                context.hold_models(&mut process, &geometry)?;
                if reach == Reach::Thread {
                    return Ok(());
                }
                let shared = process.hosted.whole.hold_models(&geometry);
                shared.inspect_err(|_| context.release_models(&mut process))
            })
        })
        .unwrap_or_else(|| gates::models(Some(&mut geometry), insist, reach))?;
        Ok(Models { geometry, reach, _stays_on_its_thread: PhantomData })
    }
}

impl Models {
    /// For after [`Paused::open`], which gives a thread that is ending a new context.
    #[inline]
    pub fn keep_on(&self, _: &Paused) {
        if self.reach != Reach::Thread {
            PROCESS_INTERVALS.fetch_add(1, Relaxed);
        }
        with_local(|local| {
            local.modelled_visits.update(|visits| visits + 1);
            local.with_context(|context| {
                if !context.has_models()
                    && let Err(loss) = context.hold_models(&mut context.lock(), &self.geometry)
                {
                    // The thread stays outside the engine, and so its counts are lost.
                    local.entry.set(0);
                    context.detach(0, loss);
                }
            })
        });
    }
}

impl Drop for Models {
    fn drop(&mut self) {
        let _paused = pause();
        with_local(|local| {
            local.with_context(|context| {
                let mut process = context.lock();
                context.release_models(&mut process);
                if self.reach != Reach::Thread {
                    process.hosted.whole.release_models();
                    whole::match_models(context, &mut process);
                }
            })
        })
        .unwrap_or_else(|| _ = gates::models(None, false, self.reach));
    }
}
