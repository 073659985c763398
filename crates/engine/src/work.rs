//! The kinds of work that the engine counts, and sums of them.

use std::ops::{AddAssign, Index, IndexMut, SubAssign};

use crate::loss::Loss;

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// One kind of work. Every event is a sum or a difference of these.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Count {
            $($(#[$doc])* $name,)*
        }

        impl Count {
            /// Their names, in the order of their numbers.
            #[allow(dead_code, reason = "only an engine has a gate to derive from them")]
            pub(crate) const NAMES: &str = stringify!($($name)*);
        }
    };
}

counts! {
    /// Instructions completed.
    Instructions,
    /// Jumps, calls and returns.
    Branches,
    /// Conditional jumps.
    Conditional,
    /// Conditional jumps that fell through.
    NotTaken,
    /// Calls.
    Calls,
    /// Returns.
    Returns,
    /// Jumps and calls through a register or memory.
    Indirect,
    /// Memory operands read.
    Loads,
    /// Memory operands written.
    Stores,
    /// Floating-point operations by instructions with one lane.
    ScalarFlops,
    /// Floating-point operations by instructions with several lanes.
    VectorFlops,
    /// Floating-point operations on 32-bit lanes.
    SingleFlops,
    /// Floating-point operations on 64-bit lanes.
    DoubleFlops,
    /// Instructions that work on several lanes.
    Vector,
    /// Instructions that multiply.
    Multiplies,
    /// Instructions that divide.
    Divides,
    /// Instructions that do floating-point operations.
    FloatInstructions,
    /// Those of them that work on several 32-bit lanes.
    VectorSingle,
    /// Those of them that work on several 64-bit lanes.
    VectorDouble,
    /// Those of them that multiply and add in one step.
    FusedMultiplyAdds,
    /// System calls.
    Syscalls,
    /// Bytes in the memory operands read.
    BytesLoaded,
    /// Bytes in the memory operands written.
    BytesStored,
    /// Loads that missed the first-level cache.
    L1LoadMisses,
    /// Stores that missed the first-level cache.
    L1StoreMisses,
    /// Fetches of code that missed the first-level cache.
    L1FetchMisses,
    /// Loads that missed the second-level cache.
    L2LoadMisses,
    /// Stores that missed the second-level cache.
    L2StoreMisses,
    /// Fetches of code that missed the second-level cache.
    L2FetchMisses,
    /// Loads that missed the last-level cache.
    LlcLoadMisses,
    /// Stores that missed the last-level cache.
    LlcStoreMisses,
    /// Fetches of code that missed the last-level cache.
    LlcFetchMisses,
    /// Loads that missed the TLB.
    TlbLoadMisses,
    /// Stores that missed the TLB.
    TlbStoreMisses,
    /// Fetches of code that missed the TLB.
    TlbFetchMisses,
    /// Conditional jumps that were mispredicted.
    ConditionalMisses,
    /// Indirect jumps and calls that were mispredicted.
    IndirectMisses,
    /// Changed lines that the first-level cache gave up.
    L1WriteBacks,
    /// Changed lines that the second-level cache gave up.
    L2WriteBacks,
    /// Changed lines that the last-level cache gave up.
    LlcWriteBacks,
    /// Cycles that the modelled core takes if nothing makes it wait.
    ExecutionCycles,
    /// Cycles that it waits for results which depend on each other.
    ChainCycles,
    /// Cycles that it loses to mispredicted branches.
    SpeculationCycles,
    /// Cycles that it waits for code.
    FetchCycles,
    /// Cycles that it waits for data which is not in the first-level cache.
    MemoryCycles,
    /// Threads of a command that were killed, or left running, outside of a system call. The block
    /// that each was in is counted whole or not at all.
    CutShort,
    /// Not 0 for a command, or one of its threads, that had not ended when its count did.
    LeftRunning,
}

pub(crate) const KINDS: usize = Count::LeftRunning as usize + 1;
/// The number of kinds that follow from the code alone. The misses come from the models.
pub(crate) const EXACT_KINDS: usize = Count::BytesStored as usize + 1;

impl Count {
    /// Whether it is counted only while the models are on.
    pub fn needs_models(self) -> bool {
        (EXACT_KINDS..Count::CutShort as usize).contains(&(self as usize))
    }

    /// Whether it is counted only while the models [have a core](crate::Geometry::has_core).
    pub fn needs_core(self) -> bool {
        (Count::ExecutionCycles as usize..Count::CutShort as usize).contains(&(self as usize))
    }
}

/// A number for each [`Count`]. Arithmetic wraps, so a correction may be negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Counts(pub(crate) [u64; KINDS]);

impl Counts {
    /// Nothing counted.
    pub const ZERO: Self = Self([0; KINDS]);
    /// How many numbers it holds.
    pub const KINDS: usize = KINDS;

    /// The numbers, in the order of [`Count`].
    #[inline]
    pub fn as_array(&self) -> &[u64; KINDS] {
        &self.0
    }

    /// Adds `other`, so many `times`.
    pub fn add_times(&mut self, other: &Counts, times: u64) {
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            *mine = mine.wrapping_add(theirs.wrapping_mul(times));
        }
    }
}

impl Default for Counts {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Index<Count> for Counts {
    type Output = u64;

    #[inline]
    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Counts {
    #[inline]
    fn index_mut(&mut self, count: Count) -> &mut u64 {
        &mut self.0[count as usize]
    }
}

impl AddAssign<&Counts> for Counts {
    #[inline]
    fn add_assign(&mut self, other: &Counts) {
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            *mine = mine.wrapping_add(*theirs);
        }
    }
}

impl SubAssign<&Counts> for Counts {
    #[inline]
    fn sub_assign(&mut self, other: &Counts) {
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            *mine = mine.wrapping_sub(*theirs);
        }
    }
}

/// What the calling thread has done in the engine so far.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Totals {
    /// The work counted.
    pub counts: Counts,
    /// How often control was lost. A difference of counts is whole only if this stayed the same.
    pub losses: u64,
    /// Why control was last lost.
    pub last_loss: Loss,
}

impl Default for Totals {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Totals {
    /// Nothing counted and nothing lost.
    pub const ZERO: Self = Self { counts: Counts::ZERO, losses: 0, last_loss: Loss::LeftByHandler };

    /// Makes the open intervals missing.
    pub fn lose(&mut self, loss: Loss) {
        (self.losses, self.last_loss) = (self.losses + 1, loss);
    }

    /// Writes the counts, then the number of losses and that of the last.
    #[inline]
    pub fn write(&self, words: &mut [u64]) {
        words[..KINDS].copy_from_slice(&self.counts.0);
        words[KINDS..][..2].copy_from_slice(&[self.losses, self.last_loss as u64]);
    }
}

/// What one thread of a command has done.
#[derive(Clone, Debug, Default)]
pub struct ThreadCounts {
    /// Its process.
    pub pid: u32,
    /// Its id.
    pub tid: u32,
    /// Its name, as the kernel last had it.
    pub name: String,
    /// Its work.
    pub counts: Counts,
}
