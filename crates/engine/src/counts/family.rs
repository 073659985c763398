//! Makes the counts of a process lost, for those who wanted its children's too.

use crate::loss::Loss;
use crate::os::sys::syscall;
use crate::reach::Reach;
use crate::work::Totals;

#[derive(Default)]
pub struct Children {
    /// Grows whenever one is born, or is found to be there.
    sightings: u64,
    /// That and the process's own losses at the last reading, and the reason given then.
    last: Option<(u64, u64, Loss)>,
}

impl Children {
    pub fn note_birth(&mut self) {
        self.sightings += 1;
    }

    /// The totals of the process, as an interval of this `reach` has them.
    pub fn charge(&mut self, mut totals: Totals, reach: Reach) -> Totals {
        if reach != Reach::Family {
            return totals;
        }
        // One that is there at this reading spoils the interval that starts with it too.
        let is_parent = has_children();
        self.sightings += u64::from(is_parent);
        let reason = match self.last {
            Some((sightings, losses, reason)) if sightings == self.sightings => {
                if losses == totals.losses { reason } else { totals.last_loss }
            }
            _ => Loss::ChildProcess,
        };
        self.last = Some((self.sightings, totals.losses, reason));
        (totals.losses, totals.last_loss) = (totals.losses + self.sightings, reason);
        self.sightings += u64::from(is_parent);
        totals
    }
}

fn has_children() -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: it writes nothing, and reaps no child.
    unsafe { syscall!(SYS_waitid, libc::P_ALL, 0, 0, options, 0) }.is_ok()
}
