//! The cache, TLB and branch models. `docs/reference/models.md` says what they stand for.
//!
//! Most references end in the [`FirstLevel`](crate::arch::FirstLevel), which the fragments work
//! themselves, and which logs the rest. When a log is full, and whenever someone may want the
//! counts, the thread *drains* the logs through the models here.
//!
//! Invariants: each thread has models of its own, so they need no lock. Every number in a log is
//! that of a reference or branch that was [added](Models::add_code).

mod branches;
mod sets;

use branches::Predictor;
use sets::Sets;

use crate::arch::log::{Access, Kind, Logs, REFERENCES, Record, Reference, SIZE_BITS};
use crate::arch::simd::{self, Wide};
use crate::arch::{MAX_REFERENCES, tlbs};
use crate::fixed::List;
use crate::geometry::{Geometry, Level};
use crate::loss::Loss;
use crate::os::memory::{Mapping, Owned};
use crate::os::sys::{self, syscall};
use crate::work::Count;

/// The misses of each level, by [`Access`].
const MISSES: [[Count; 3]; 3] = [
    [Count::L1LoadMisses, Count::L1StoreMisses, Count::L1FetchMisses],
    [Count::L2LoadMisses, Count::L2StoreMisses, Count::L2FetchMisses],
    [Count::LlcLoadMisses, Count::LlcStoreMisses, Count::LlcFetchMisses],
];
const TLB_MISSES: [Count; 3] = [Count::TlbLoadMisses, Count::TlbStoreMisses, Count::TlbFetchMisses];

impl Geometry {
    /// Common caches, and this processor's largest TLBs for small pages.
    pub fn with_own_tlbs() -> Self {
        tlbs::describe().and_then(|text| Self::COMMON.with(&text).ok()).unwrap_or(Self::COMMON)
    }
}

pub struct Models {
    /// At the start of the mapping, where the tags of its sets follow it.
    tables: Owned<Tables>,
    mapping: Mapping,
}

/// Zeroed memory is valid for all but the sets.
#[repr(C)]
struct Tables {
    geometry: Geometry,
    /// For data and for code.
    tlbs: [Sets; 2],
    l2: Sets,
    llc: Sets,
    /// How many levels the latest operand has missed.
    depth: usize,
    references: List<Reference, REFERENCES>,
    /// The address of each branch that a fragment logs.
    branches: List<u64, REFERENCES>,
    /// Last, so that it and the tags can be emptied at one stroke.
    predictor: Predictor,
}

impl Models {
    pub fn new(geometry: &Geometry) -> Result<Self, Loss> {
        let levels = [geometry.dtlb, geometry.itlb, geometry.l2, geometry.llc];
        let mapping = Mapping::data(
            size_of::<Tables>() as u64 + levels.iter().map(Sets::bytes).sum::<u64>(),
        )?;
        let tables = mapping.start() as *mut Tables;
        // SAFETY: the mapping has room for the tables and for each level's tags.
        unsafe {
            let _ = syscall!(SYS_madvise, tables, mapping.length(), libc::MADV_NOHUGEPAGE);
            let mut tags = tables.add(1).cast::<u32>();
            let [dtlb, itlb, l2, llc] = levels.map(|level: Level| {
                let next = tags.byte_add(Sets::bytes(&level) as usize);
                Sets::new(&level, std::mem::replace(&mut tags, next))
            });
            (&raw mut (*tables).tlbs).write([dtlb, itlb]);
            (&raw mut (*tables).l2).write(l2);
            (&raw mut (*tables).llc).write(llc);
            (*tables).geometry = *geometry;
            Ok(Self { tables: Owned::new(tables), mapping })
        }
    }

    pub fn geometry(&self) -> &Geometry {
        &self.tables.geometry
    }

    /// Whether another fragment might find no numbers.
    pub fn is_full(&self) -> bool {
        self.tables.references.room().min(self.tables.branches.room()) < MAX_REFERENCES
    }

    /// The first free numbers for a reference and for a branch.
    pub fn next_numbers(&self) -> (u32, u32) {
        (self.tables.references.len() as u32, self.tables.branches.len() as u32)
    }

    /// Gives the next numbers to those of a new fragment.
    pub fn add_code(&mut self, references: &[Reference], branches: &[u64]) {
        self.tables.references.extend(references);
        self.tables.branches.extend(branches);
    }

    /// For when the fragments are gone.
    pub fn forget_code(&mut self) {
        self.tables.references.clear();
        self.tables.branches.clear();
    }

    /// Empties the caches and the predictor.
    pub fn forget_thread(&mut self) {
        let start = &raw mut self.tables.predictor as u64;
        let length = sys::page_up(self.mapping.end()) - start;
        // SAFETY: this gives zeroes, which are valid there.
        let _ = unsafe { syscall!(SYS_madvise, start, length, libc::MADV_DONTNEED) };
    }

    /// Tells `missed` of each miss, with the address of its instruction.
    pub fn drain(&mut self, logs: Logs, missed: impl FnMut(u64, Count)) {
        simd::with_widest(
            &mut *self.tables,
            logs,
            missed,
            #[inline(always)]
            |tables, logs, missed, wide| tables.replay(logs, wide, missed),
        );
    }
}

impl Tables {
    #[inline(always)]
    fn replay(&mut self, logs: Logs, wide: Option<Wide>, mut missed: impl FnMut(u64, Count)) {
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
                    let depth = if self.l2.touch(address, wide) {
                        1
                    } else {
                        3 - usize::from(self.llc.touch(address, wide))
                    };
                    // An operand that lies in two lines misses each level at most once.
                    let counted = if kind == Kind::MissAgain { self.depth } else { 0 };
                    self.depth = depth.max(counted);
                    MISSES[counted..self.depth]
                        .iter()
                        .for_each(|level| missed(pc, level[access as usize]));
                }
                Kind::Page
                    if !self.tlbs[usize::from(access == Access::Fetch)].touch(address, wide) =>
                {
                    missed(pc, TLB_MISSES[access as usize]);
                }
                Kind::Page => {}
            }
        }
    }
}
