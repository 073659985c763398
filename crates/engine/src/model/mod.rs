//! The models of caches, TLBs, branches and time. `docs/reference/models.md` and `estimate.md` say
//! what they stand for.
//!
//! Most references end in the [`FirstLevel`](crate::arch::FirstLevel), which the fragments work
//! themselves, and which logs the rest. When a log is full, and whenever someone may want the
//! counts, the thread *drains* the logs through the models here.
//!
//! Invariants: each thread has models of its own, but for the [`LastLevel`]. Every number in a
//! log is that of a reference or block that was [added](Models::add_code).

mod account;
mod branches;
mod caches;
mod code;
mod last_level;
mod replay;
mod sets;
mod timing;

pub use account::Charge;
pub use last_level::LastLevel;

use account::{Account, Itemize};
use branches::Gshare;
use caches::Caches;
use code::Code;
use timing::{Bill, Core};

use crate::arch::abi::PageAligned;
use crate::arch::log::{Described, Stretch};
use crate::arch::tlbs;
use crate::geometry::{Geometry, Level};
use crate::loss::Loss;
use crate::os::memory::{Mapping, Owned};
use crate::os::sys::{self, syscall};
use crate::work::Counts;

impl Geometry {
    /// Common caches, and this processor's largest TLBs for small pages.
    pub fn with_own_tlbs() -> Self {
        tlbs::describe().and_then(|text| Self::COMMON.with(&text).ok()).unwrap_or(Self::COMMON)
    }
}

impl Level {
    /// Whether `tlb` is so large that the hits of this cache may be taken to hit there too.
    pub fn shields(&self, tlb: &Level) -> bool {
        2 * tlb.entries() >= self.entries()
    }
}

pub struct Models {
    /// At the start of the mapping, where the tags of its sets follow it.
    tables: Owned<Tables>,
    mapping: Mapping,
    last_level: LastLevel,
}

/// Zeroed memory is valid, once the caches have been set up.
#[repr(C)]
pub struct Tables {
    geometry: Geometry,
    code: Code,
    /// Last, so that it and the tags can be emptied at one stroke.
    state: State,
}

/// All that a thread's run leaves behind.
#[repr(C)]
struct State {
    _own_pages: PageAligned,
    /// How many levels the latest operand has missed.
    depth: usize,
    account: Account,
    bill: Bill,
    core: Core,
    /// In use only without the core, which has a predictor of its own.
    gshare: Gshare,
    caches: Caches,
}

impl Models {
    pub fn new(geometry: &Geometry, last_level: LastLevel) -> Result<Self, Loss> {
        let mapping = Mapping::data(size_of::<Tables>() as u64 + Caches::tag_bytes(geometry))?;
        sys::prefer_small_pages(&(mapping.start()..mapping.end()));
        // SAFETY: the mapping is new, and has room for them.
        let mut tables = unsafe { Owned::new(mapping.start() as *mut Tables) };
        tables.geometry = *geometry;
        if geometry.has_core() {
            tables.code.timings.set_up();
        }
        let mut models = Self { tables, mapping, last_level };
        models.set_up_caches();
        Ok(models)
    }

    fn set_up_caches(&mut self) {
        let tags = (self.mapping.start() + size_of::<Tables>() as u64) as *mut u32;
        let Tables { geometry, state, .. } = &mut *self.tables;
        // SAFETY: the tags follow the tables, and both they and the last level live as long.
        unsafe { state.caches.set_up(geometry, tags, self.last_level.sets()) };
    }

    pub fn geometry(&self) -> &Geometry {
        &self.tables.geometry
    }

    /// Whether another fragment might find no room.
    pub fn is_full(&self) -> bool {
        self.tables.code.is_full()
    }

    pub fn next_reference(&self) -> u32 {
        self.tables.code.sites.len() as u32
    }

    pub fn next_block(&self) -> u32 {
        self.tables.code.blocks.len() as u32
    }

    /// Gives the next numbers to the references and blocks of a new fragment.
    pub fn add_code(&mut self, described: &Described) {
        for (last, instructions, references) in described.each_block() {
            self.tables.code.add(last, instructions, references);
        }
    }

    /// For when the fragments are gone.
    pub fn forget_code(&mut self) {
        self.tables.code.clear();
    }

    /// Empties all the models that are the thread's own.
    pub fn forget_thread(&mut self) {
        let start = &raw mut self.tables.state as u64;
        let length = sys::page_up(self.mapping.end()) - start;
        // SAFETY: this gives zeroes, which are valid there.
        let _ = unsafe { syscall!(SYS_madvise, start, length, libc::MADV_DONTNEED) };
        self.set_up_caches();
    }

    /// What comes next may be counted on its own, as a thread or an interval is. The logs must be empty.
    pub fn begin_run(&mut self) -> Stretch {
        self.tables.state.core.schedule = Default::default();
        self.tables.next_stretch()
    }

    /// # Safety
    /// The models must not be used or dropped while the result is.
    pub unsafe fn lend(&self) -> Owned<Tables> {
        // SAFETY: the caller's promise.
        unsafe { Owned::new(self.tables.as_ptr()) }
    }
}

impl Tables {
    /// Whether the following replays are to tell of each charge.
    pub fn set_itemized(&mut self, is_itemized: bool) {
        self.state.account.is_itemized = is_itemized;
    }

    fn next_stretch(&mut self) -> Stretch {
        match self.geometry.has_core() {
            true => self.state.core.schedule.next(),
            false => Stretch { blocks: usize::MAX, has_hits: false },
        }
    }

    /// Ends a drain. Returns all that its replays have found, and what to log next.
    pub fn settle(&mut self, itemize: &mut Itemize) -> (Counts, Stretch) {
        let State { account, bill, .. } = &mut self.state;
        if self.geometry.has_core() {
            bill.settle(&self.code.timings, account, itemize);
        }
        (std::mem::take(&mut account.totals), self.next_stretch())
    }
}
