//! Keeps the models on for the calling thread.

use std::arch::asm;
use std::marker::PhantomData;

use super::{LOCAL, Local, Paused, pause};
use crate::arch::x86::Gate;
use crate::runtime::process::Guard;
use crate::{Geometry, Loss};

/// The thread's intervals go through the models while one of these lives. They start empty, and
/// keep their contents from one interval to the next.
pub struct Models {
    /// What they are.
    pub geometry: Geometry,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Paused {
    /// Turns the models on, after [`Paused::attach`]. Unless `insist`, those of a `hwtally stat`
    /// will do whatever their geometry.
    pub fn models(&self, mut geometry: Geometry, insist: bool) -> Result<Models, Loss> {
        match LOCAL.with(Local::context) {
            Some(context) => {
                let _lock = Guard::lock();
                context.hold_models(&geometry)?;
            }
            None => ask_outer_engine(Some(&mut geometry), insist)?,
        }
        Ok(Models { geometry, _stays_on_its_thread: PhantomData })
    }
}

impl Models {
    /// For after [`Paused::open`], which gives a thread that is ending a new context.
    #[inline]
    pub fn keep_on(&self, _: &Paused) {
        if let Some(context) = LOCAL.with(Local::context).filter(|context| context.models.is_none())
        {
            let _lock = Guard::lock();
            if let Err(loss) = context.hold_models(&self.geometry) {
                // The thread stays outside the engine, and so its counts are lost.
                LOCAL.with(|local| local.entry.set(0));
                context.detach(0, loss);
            }
        }
    }
}

impl Drop for Models {
    fn drop(&mut self) {
        let _paused = pause();
        match LOCAL.with(Local::context) {
            Some(context) => {
                let _lock = Guard::lock();
                context.release_models();
            }
            None => _ = ask_outer_engine(None, false),
        }
    }
}

fn ask_outer_engine(geometry: Option<&mut Geometry>, insist: bool) -> Result<(), Loss> {
    let mut refusal = usize::MAX;
    // SAFETY: natively this sets R11; an engine may also change the geometry and RCX.
    unsafe {
        asm!("movabs r11, {}", const Gate::Models.value(), out("r11") _, inout("rcx") refusal,
            in("rdi") geometry.map_or(std::ptr::null_mut(), std::ptr::from_mut), in("rsi") u64::from(insist),
            options(nostack, preserves_flags));
    }
    Loss::ALL.get(refusal).map_or(Ok(()), |&loss| Err(loss))
}
