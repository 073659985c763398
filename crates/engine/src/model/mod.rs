//! The cache, TLB and branch models. `docs/reference/models.md` says what they stand for.
//!
//! What most accesses meet is the first level, which the fragments work themselves. It
//! logs the rest. When a log is full, and whenever someone may want the counts, the thread
//! *drains* both through the models here.

pub mod branches;
pub mod sets;

use std::ptr::NonNull;

use crate::arch::x86::MAX_REFERENCES;
use crate::arch::x86::instrument::first_level::{
    FirstLevel, Kind, Logs, REFERENCES, Record, SIZE_BITS,
};
use crate::geometry::Level;
use crate::os::memory::{List, Mapping};
use crate::os::sys::{self, syscall};
use crate::runtime::context::{Context, State};
use crate::{Count, Counts, Geometry, Loss};
use branches::Predictor;
use sets::Sets;

/// The misses of each level, by [`Access`].
const MISSES: [[Count; 3]; 3] = [
    [Count::L1LoadMisses, Count::L1StoreMisses, Count::L1FetchMisses],
    [Count::L2LoadMisses, Count::L2StoreMisses, Count::L2FetchMisses],
    [Count::LlcLoadMisses, Count::LlcStoreMisses, Count::LlcFetchMisses],
];
const TLB_MISSES: [Count; 3] = [Count::TlbLoadMisses, Count::TlbStoreMisses, Count::TlbFetchMisses];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
    Fetch,
}

/// A place in a fragment that works the models.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Reference {
    pub pc: u64,
    pub access: Access,
}

/// Zeroed memory is valid for all but the sets, whose tags follow it.
#[repr(C, align(4096))]
pub struct Models {
    mapping: Mapping,
    geometry: Geometry,
    has_avx2: bool,
    /// For data and for code.
    tlbs: [Sets; 2],
    l2: Sets,
    llc: Sets,
    /// How many levels the latest operand has missed.
    depth: usize,
    pub references: List<Reference, REFERENCES>,
    /// The address of each branch that a fragment logs.
    pub branches: List<u64, REFERENCES>,
    predictor: Predictor,
}

impl Models {
    fn new(geometry: &Geometry) -> Result<NonNull<Self>, Loss> {
        let levels = [geometry.dtlb, geometry.itlb, geometry.l2, geometry.llc];
        let mapping =
            Mapping::data(size_of::<Self>() as u64 + levels.iter().map(Sets::bytes).sum::<u64>())?;
        let this = mapping.start as *mut Self;
        // SAFETY: the mapping has room for the models and for each level's tags.
        unsafe {
            let _ = syscall!(SYS_madvise, mapping.start, mapping.length, libc::MADV_NOHUGEPAGE);
            let mut tags = this.add(1).cast::<u32>();
            let [dtlb, itlb, l2, llc] = levels.map(|level: Level| {
                let next = tags.byte_add(Sets::bytes(&level) as usize);
                Sets::new(&level, std::mem::replace(&mut tags, next))
            });
            (&raw mut (*this).tlbs).write([dtlb, itlb]);
            (&raw mut (*this).l2).write(l2);
            (&raw mut (*this).llc).write(llc);
            (&raw mut (*this).mapping).write(mapping);
            (*this).geometry = *geometry;
            (*this).has_avx2 = is_x86_feature_detected!("avx2");
            Ok(NonNull::new_unchecked(this))
        }
    }

    pub fn is_full(&self) -> bool {
        self.references.room().min(self.branches.room()) < MAX_REFERENCES
    }

    /// For when the fragments are gone.
    pub fn forget_code(&mut self) {
        self.references.truncate(0);
        self.branches.truncate(0);
    }

    /// Empties the caches and the predictor.
    fn forget_thread(&mut self) {
        let start = &raw mut self.predictor as u64;
        let length = sys::page_up(self.mapping.start + self.mapping.length) - start;
        // SAFETY: this gives zeroes, which are valid there.
        let _ = unsafe { syscall!(SYS_madvise, start, length, libc::MADV_DONTNEED) };
    }

    /// Tells `missed` of each miss, with the address of its instruction.
    fn drain(&mut self, logs: Logs, missed: impl FnMut(u64, Count)) {
        #[target_feature(enable = "avx2")]
        fn with_avx2(models: &mut Models, logs: Logs, missed: impl FnMut(u64, Count)) {
            // SAFETY: this function requires AVX2.
            unsafe { models.replay::<true>(logs, missed) }
        }
        // SAFETY: AVX2 is used only where it exists.
        unsafe {
            match self.has_avx2 {
                true => with_avx2(self, logs, missed),
                false => self.replay::<false>(logs, missed),
            }
        }
    }

    /// # Safety
    /// With `AVX2`, the processor must have it.
    #[inline(always)]
    unsafe fn replay<const AVX2: bool>(&mut self, logs: Logs, mut missed: impl FnMut(u64, Count)) {
        // SAFETY: the caller's promise.
        let hits = |sets: &mut Sets, address| unsafe { sets.touch::<AVX2>(address) };
        self.predictor.replay(logs.branches, &self.branches, self.geometry.counters, &mut missed);
        for (index, &Record { address, tag, kind }) in logs.records.iter().enumerate() {
            // The tags of a set are mostly not in the real first-level cache.
            if let Some(later) = logs.records.get(index + 8) {
                self.l2.prefetch(later.address);
                self.llc.prefetch(later.address);
            }
            let Reference { pc, access } = self.references[(tag >> SIZE_BITS) as usize];
            match kind {
                Kind::Miss | Kind::MissAgain => {
                    let depth = if hits(&mut self.l2, address) {
                        1
                    } else {
                        3 - usize::from(hits(&mut self.llc, address))
                    };
                    // An operand that lies in two lines misses each level at most once.
                    let counted = if kind == Kind::MissAgain { self.depth } else { 0 };
                    self.depth = depth.max(counted);
                    MISSES[counted..self.depth]
                        .iter()
                        .for_each(|level| missed(pc, level[access as usize]));
                }
                Kind::Page
                    if !hits(&mut self.tlbs[usize::from(access == Access::Fetch)], address) =>
                {
                    missed(pc, TLB_MISSES[access as usize]);
                }
                Kind::Page => {}
            }
        }
    }
}

impl Context {
    #[inline]
    pub fn models(&mut self) -> Option<&'static mut Models> {
        // SAFETY: they are this context's, and stay mapped until it drops them.
        self.models.map(|mut models| unsafe { models.as_mut() })
    }

    fn reset_first_level(&mut self, geometry: &Geometry) {
        // SAFETY: the first level is this context's, and no fragment is running.
        let first_level = unsafe { &mut *self.room_for_first_level };
        first_level.reset(geometry, &raw const self.state.exit as u64, self.stubs.leave);
        self.placement.first_level = NonNull::new(first_level);
    }

    /// Gets the models ready for a new thread, which keeps those of `geometry` on for good.
    pub fn start_models(&mut self, geometry: Option<&Geometry>) -> Result<(), Loss> {
        self.model_users = 0;
        match (self.models(), geometry) {
            (Some(models), Some(geometry)) if models.geometry == *geometry => {
                models.forget_thread();
                self.reset_first_level(geometry);
            }
            _ => self.release_models(),
        }
        geometry.map_or(Ok(()), |geometry| self.hold_models(geometry))
    }

    /// Has the models on until a matching [`Context::release_models`]. Both need the lock, and the
    /// thread outside the cache.
    pub fn hold_models(&mut self, geometry: &Geometry) -> Result<(), Loss> {
        match self.models() {
            Some(models) if models.geometry != *geometry => return Err(Loss::OtherGeometry),
            Some(_) => {}
            None => {
                self.models = Some(Models::new(geometry)?);
                self.cache.forget(&(0..u64::MAX));
                self.reset_first_level(geometry);
            }
        }
        self.model_users += 1;
        Ok(())
    }

    pub fn release_models(&mut self) {
        self.model_users = self.model_users.saturating_sub(1);
        if self.model_users == 0 && self.placement.first_level.take().is_some() {
            self.cache.forget(&(0..u64::MAX));
            self.unmap_models();
        }
    }

    pub fn unmap_models(&mut self) {
        if let Some(models) = self.models.take() {
            // SAFETY: nothing refers to them any more.
            drop(unsafe { (&raw const (*models.as_ptr()).mapping).read() });
        }
    }

    pub fn first_level(&self) -> Option<&'static FirstLevel> {
        // SAFETY: it is this context's, and no fragment is running.
        self.placement.first_level.map(|first_level| unsafe { first_level.as_ref() })
    }

    /// If the thread has left one of the first level's routines for a drain, where it goes on.
    pub fn draining_routine(&self) -> Option<u64> {
        self.first_level()
            .filter(|_| self.state.exit == State::DRAINING)
            .map(|first_level| first_level.after_drain)
    }

    /// Runs the log through the models and counts their misses. It needs no lock.
    #[inline]
    pub fn drain(&mut self) {
        if let Some(models) = self.models() {
            self.drain_through(models);
        }
    }

    #[inline(never)]
    fn drain_through(&mut self, models: &mut Models) {
        // SAFETY: the first level is this context's, and no fragment is running.
        let logs = unsafe { (*self.room_for_first_level).take_logs() };
        let mut misses = Counts::ZERO;
        models.drain(logs, |pc, count| {
            misses[count] += 1;
            self.note_one(pc, count);
        });
        self.add_counts(&misses);
    }
}
