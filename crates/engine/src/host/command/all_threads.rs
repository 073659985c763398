//! What the library asks for all the threads of its process: the models, and the benchmark under
//! which their calling contexts go.
//!
//! The thread that asks changes at once. The others get a notice, and those that compute are
//! recalled, so that each follows before it has done more than finish its fragment. Only the models
//! wait for its next system call.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::census;
use super::hooks::{Context, Process};
use super::notices::{self, Notice};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::os::sys;
use crate::recorder::Stacks;

#[derive(Default)]
pub struct PerProcess {
    /// The key of the benchmark that all threads are in, or 0.
    benchmark: u64,
    /// The models that all threads are to have, and how many counters hold them.
    geometry: Option<Geometry>,
    holders: u32,
}

#[derive(Default)]
pub struct PerThread {
    /// The key of the benchmark that it alone is in, or 0.
    benchmark: u64,
    /// The process's models as it last saw them, and whether it holds them.
    geometry: Option<Geometry>,
    holds_models: bool,
}

/// The library has passed the gate for a benchmark.
pub fn switch(context: &mut Context, process: &mut Process) {
    match context.state.benchmark_request() {
        _ if context.host().ledger.stacks != Stacks::Benchmarks => {}
        (key, false) => context.hosted.all_threads.benchmark = key,
        (key, true) => {
            process.hosted.all_threads.benchmark = key;
            tell_others(context, process, true);
        }
    }
}

/// The library has passed the gate for the models.
pub fn switch_models(context: &mut Context, process: &mut Process) -> Result<(), Loss> {
    let (place, insists, is_for_all) = context.state.models_request();
    let of_command = context.host().ledger.geometry;
    // SAFETY: a geometry is plain numbers.
    let wanted = unsafe { sys::read::<Geometry>(place) }.ok();
    let wanted = wanted.map(|wanted| of_command.filter(|_| !insists).unwrap_or(wanted));
    match &wanted {
        Some(geometry) => {
            // SAFETY: the library has lent it for this.
            unsafe { (place as *mut Geometry).write_unaligned(*geometry) };
            context.hold_models(process, geometry)?;
        }
        None => context.release_models(process),
    }
    if is_for_all && of_command.is_none() {
        let PerProcess { geometry, holders, .. } = &mut process.hosted.all_threads;
        *holders = if wanted.is_some() { *holders + 1 } else { holders.saturating_sub(1) };
        *geometry = geometry.or(wanted).filter(|_| *holders > 0);
        follow_models(context, process);
        tell_others(context, process, false);
    }
    Ok(())
}

fn tell_others(context: &Context, process: &mut Process, recalls: bool) {
    for peer in process.peers().filter(|peer| !std::ptr::eq(peer.as_ptr(), context)) {
        // SAFETY: both are atomic, and the table is replaced only under the lock.
        let (has_notice, is_computing) =
            unsafe { (&(*peer.as_ptr()).table.has_notice, &(*peer.as_ptr()).table.is_computing) };
        has_notice.fetch_or(Notice::Benchmark as u32, SeqCst);
        if recalls && is_computing.load(Relaxed) != 0 {
            peer.recall(process);
        }
    }
}

/// The thread is between two blocks. Takes it into the benchmark that it belongs in, or out of any.
#[inline]
pub fn follow(context: &mut Context, process: &mut Process) {
    if context.host().ledger.stacks == Stacks::Benchmarks {
        let keys = [process.hosted.all_threads.benchmark, context.hosted.all_threads.benchmark];
        match context.hosted.is_aside {
            true => context.suspend_benchmark(process),
            false => context.go_to_benchmark(process, keys.into_iter().find(|&key| key != 0)),
        }
    }
}

/// Whether the thread may have something to follow, and so must come back after its system call.
#[inline]
pub fn is_behind(context: &Context, process: &Process) -> bool {
    context.host().ledger.stacks == Stacks::Benchmarks
        || context.hosted.all_threads.geometry != process.hosted.all_threads.geometry
}

/// Has the thread come back after its next system call, if it has other models than its process.
#[inline]
pub fn remind(context: &Context, process: &Process) {
    if context.hosted.all_threads.geometry != process.hosted.all_threads.geometry {
        notices::leave_own(context);
    }
}

/// Gives the thread its process's models. It must not go back to the fragment that it came from.
#[inline]
pub fn follow_models(context: &mut Context, process: &mut Process) {
    let wanted = process.hosted.all_threads.geometry;
    if context.hosted.all_threads.geometry != wanted {
        context.fold();
        // What it has done so far stays on the side of the models that it had.
        let is_aside = context.hosted.is_aside;
        census::set_aside(context, process, true);
        if context.hosted.all_threads.holds_models {
            context.release_models(process);
        }
        // If it cannot have them, the census finds that out.
        let holds_models = wanted.is_some_and(|geometry| {
            context.stop_sharing(process).is_ok() && context.hold_models(process, &geometry).is_ok()
        });
        let own = &mut context.hosted.all_threads;
        (own.geometry, own.holds_models) = (wanted, holds_models);
        census::set_aside(context, process, is_aside);
    }
}

/// A forked child is no part of its parent's benchmark.
pub fn in_forked_child(context: &mut Context, process: &mut Process) {
    (process.hosted.all_threads.benchmark, context.hosted.all_threads.benchmark) = (0, 0);
}
