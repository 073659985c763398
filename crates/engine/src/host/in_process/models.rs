//! Keeps the models on for the calling thread.

use std::marker::PhantomData;

use super::{Paused, pause, whole, with_local};
use crate::arch::gates;
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::reach::Reach;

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
        .unwrap_or_else(|| gates::models(Some(&mut geometry), insist))?;
        Ok(Models { geometry, reach, _stays_on_its_thread: PhantomData })
    }
}

impl Models {
    /// For after [`Paused::open`], which gives a thread that is ending a new context.
    #[inline]
    pub fn keep_on(&self, _: &Paused) {
        with_local(|local| {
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
        .unwrap_or_else(|| _ = gates::models(None, false));
    }
}
