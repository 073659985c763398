//! `mlockall`, as it would be with no engine in the process.
//!
//! The kernel's would lock the engine's memory too, and hold all its addresses against the limit.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT, MLOCK_ONFAULT};

use super::apart;
use super::memory::Mapping;
use super::sys::{self, Errno, syscall};
use crate::arch::abi::PAGE;

static MAY_LOCK_NEW_MEMORY: AtomicBool = AtomicBool::new(true);

pub fn may_lock_new_memory() -> bool {
    MAY_LOCK_NEW_MEMORY.load(Relaxed)
}

/// The process is new, and all its calls will come to [`lock_all`].
pub fn note_nothing_is_locked() {
    MAY_LOCK_NEW_MEMORY.store(false, Relaxed);
}

/// The guest's `mlockall`. No other thread may map memory for the engine meanwhile.
pub fn lock_all(flags: i32) -> Result<u64, Errno> {
    // SAFETY: locking changes no contents.
    let by_the_kernel = |flags: i32| unsafe { syscall!(SYS_mlockall, flags) };
    let had_future = MAY_LOCK_NEW_MEMORY.fetch_or(flags & MCL_FUTURE != 0, Relaxed);
    if flags & !(MCL_FUTURE | MCL_ONFAULT) != MCL_CURRENT {
        return by_the_kernel(flags);
    }
    apart::mark_image();
    let mut size = 0;
    // The kernel's page for old system calls is listed, but is no part of the process.
    let length =
        |area: &Range<u64>| if area.start.cast_signed() < 0 { 0 } else { area.end - area.start };
    if apart::each_of_the_guest(|area| size += length(&area)).is_err() {
        // With no way to tell them apart, at least the engine's unused addresses stay unused.
        return by_the_kernel(flags | MCL_ONFAULT);
    }
    check_limit(size)?;
    if flags & MCL_FUTURE != 0 {
        by_the_kernel(flags & !MCL_CURRENT)?;
    } else if had_future {
        // SAFETY: as above. Nothing else takes back `MCL_FUTURE`.
        unsafe { syscall!(SYS_munlockall) }?;
    }
    apart::each_of_the_guest(|area| {
        // SAFETY: as above. Like the kernel, this passes over what cannot be brought in.
        let _ = unsafe {
            match flags & MCL_ONFAULT {
                0 => syscall!(SYS_mlock, area.start, length(&area)),
                _ => syscall!(SYS_mlock2, area.start, length(&area), MLOCK_ONFAULT),
            }
        };
    })
    .map(|()| 0)
}

/// Fails as the kernel would, unless the process may lock `size` bytes.
fn check_limit(size: u64) -> Result<(), Errno> {
    let limit = sys::limit(libc::RLIMIT_MEMLOCK as _)?;
    if size <= limit {
        return Ok(());
    }
    // Only a trial tells whether a privilege counts, which it does not in a user namespace.
    let trial = Mapping::data(limit + PAGE).map_err(|_| libc::ENOMEM)?;
    // SAFETY: the memory is ours.
    unsafe { syscall!(SYS_mlock2, trial.start(), trial.length(), MLOCK_ONFAULT) }.map(drop)
}
