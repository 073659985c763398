//! The last-level cache, which the threads of a process share.
//!
//! They use it with no lock, which a fork or a kill could leave held. Two that change one set at the
//! same moment may lose one of the two changes, which is too rare to show.

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::sets::Sets;
use crate::geometry::Level;
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::sys;

/// A counted reference to one. The last frees it.
pub struct LastLevel(*const Shared);

/// At the start of its own mapping, where its tags follow it.
#[repr(C, align(64))]
struct Shared {
    mapping: ManuallyDrop<Mapping>,
    level: Level,
    references: AtomicUsize,
}

impl LastLevel {
    /// The process's `latest`, if that is of this shape and in use; or else an empty one, which
    /// becomes the latest.
    pub fn share(latest: &mut Option<Self>, level: &Level) -> Result<Self, Loss> {
        let fits =
            |it: &Self| it.shared().level == *level && it.shared().references.load(Acquire) > 1;
        let kept = latest.take().filter(fits).map_or_else(|| Self::new(level), Ok)?;
        kept.shared().references.fetch_add(1, Relaxed);
        Ok(Self(latest.insert(kept).0))
    }

    fn new(level: &Level) -> Result<Self, Loss> {
        let mapping = Mapping::data(size_of::<Shared>() as u64 + Sets::bytes(level))?;
        sys::prefer_small_pages(&(mapping.start()..mapping.end()));
        let (place, mapping) = (mapping.start() as *mut Shared, ManuallyDrop::new(mapping));
        // SAFETY: the mapping is new, and has room.
        unsafe { place.write(Shared { mapping, level: *level, references: 1.into() }) };
        Ok(Self(place))
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it stays mapped while there is a reference.
        unsafe { &*self.0 }
    }

    /// # Safety
    /// They must not be used once this is gone.
    pub(super) unsafe fn sets(&self) -> Sets {
        // SAFETY: the tags follow, and the caller's promise.
        unsafe { Sets::new(&self.shared().level, self.0.add(1).cast_mut().cast()) }
    }
}

impl Drop for LastLevel {
    fn drop(&mut self) {
        if self.shared().references.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: that was the last reference.
            drop(ManuallyDrop::into_inner(unsafe { (&raw const (*self.0).mapping).read() }));
        }
    }
}
