//! Sums the counts of all threads, for a program that counts its whole process with the library.
//!
//! Invariant: while such an interval is open, the process's counts are the settled ones plus the
//! tables of the threads that are not *aside*. A thread is aside during the library's own work,
//! after its end, and if it is a child process.

use super::hooks::{Command, Context, Process};
use crate::arch::Census;
use crate::counts::family::Children;
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::reach::Reach;
use crate::runtime::Peer;
use crate::work::{Counts, Totals};

#[derive(Default)]
pub struct Sums {
    open: u32,
    settled: Totals,
    pub children: Children,
    /// The models of the last reading, and what the tables of the threads that lack them hold, unless
    /// one of those has worked since.
    geometry: Option<Geometry>,
    unmodelled: Counts,
}

/// Leaves out what the thread does from now on, or takes it in again.
pub fn set_aside(context: &mut Context, process: &mut Process, is_aside: bool) {
    let has_changed = std::mem::replace(&mut context.hosted.is_aside, is_aside) != is_aside;
    if has_changed && process.hosted.sums.open > 0 {
        // SAFETY: it is a context of the pool.
        let total = total(unsafe { Peer::new(context) }, process);
        let sums = &mut process.hosted.sums;
        let unmodelled = if sums.lacks_models(context) { total } else { Counts::ZERO };
        if is_aside {
            sums.settled.counts += &total;
            sums.unmodelled -= &unmodelled;
        } else {
            sums.settled.counts -= &total;
            sums.unmodelled += &unmodelled;
        }
    }
}

impl Sums {
    fn lacks_models(&self, context: &Context) -> bool {
        self.geometry.is_some() && self.geometry != context.geometry()
    }
}

fn total(peer: Peer<Command>, process: &mut Process) -> Counts {
    // SAFETY: the slot and the weights change only under the lock.
    let (ledger, slot, table) = unsafe {
        let context = peer.as_ptr();
        ((*context).host().ledger, (*context).hosted.slot, &mut (*context).table)
    };
    if let Some(Err(loss)) = slot.map(|slot| ledger.copy_inherited(slot, table)) {
        process.hosted.sums.settled.lose(loss);
    }
    peer.total(process)
}

/// The library has passed the gate for a census.
pub fn obey(context: &mut Context, process: &mut Process) {
    let (request, place) = context.state.census_request();
    let reach = match request {
        Some(Census::Read) => Reach::Process,
        Some(Census::ReadFamily) => Reach::Family,
        Some(Census::Open) => return process.hosted.sums.open += 1,
        _ => return process.hosted.sums.open = process.hosted.sums.open.saturating_sub(1),
    };
    let totals = sum(context.geometry(), process);
    // SAFETY: the library has lent the totals for this.
    unsafe { place.write(process.hosted.sums.children.charge(totals, reach)) };
}

fn sum(geometry: Option<Geometry>, process: &mut Process) -> Totals {
    let (mut counts, mut unmodelled) = (Counts::ZERO, Counts::ZERO);
    for peer in process.peers() {
        // SAFETY: the two change only under the lock.
        let (is_aside, its_geometry) =
            unsafe { ((*peer.as_ptr()).hosted.is_aside, (*peer.as_ptr()).geometry()) };
        if !is_aside {
            let total = total(peer, process);
            counts += &total;
            if geometry.is_some() && its_geometry != geometry {
                unmodelled += &total;
            }
        }
        peer.detached().inspect(|&loss| process.hosted.sums.settled.lose(loss));
    }
    let sums = &mut process.hosted.sums;
    sums.geometry = geometry.or(sums.geometry);
    if geometry.is_some() && std::mem::replace(&mut sums.unmodelled, unmodelled) != unmodelled {
        sums.settled.lose(Loss::UnmodelledThreads);
    }
    counts += &sums.settled.counts;
    Totals { counts, ..sums.settled }
}
