//! The events that the engine counts.

use hwtally_engine::Count::{self, *};
use hwtally_report::{Cause, Caveat, Record, Source, Status, reason};

use super::{Kind, usual_spelling};

/// An event, as a sum of the engine's counts less another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sum {
    plus: &'static [Count],
    minus: &'static [Count],
    /// It stands for something that only hardware has.
    is_modelled: bool,
}

const fn of(plus: &'static [Count]) -> Sum {
    Sum { plus, minus: &[], is_modelled: false }
}

const fn model(plus: &'static [Count]) -> Sum {
    Sum { is_modelled: true, ..of(plus) }
}

const NAMES: &[(&str, Sum)] = &[
    ("instructions", of(&[Instructions])),
    ("branches", of(&[Branches])),
    ("branch-instructions", of(&[Branches])),
    ("conditional-branches", of(&[Conditional])),
    ("taken-branches", Sum { minus: &[NotTaken], ..of(&[Conditional]) }),
    ("not-taken-branches", of(&[NotTaken])),
    ("calls", of(&[Calls])),
    ("returns", of(&[Returns])),
    ("indirect-branches", of(&[Indirect])),
    ("loads", of(&[Loads])),
    ("stores", of(&[Stores])),
    ("bytes-loaded", of(&[BytesLoaded])),
    ("bytes-stored", of(&[BytesStored])),
    ("flops", of(&[ScalarFlops, VectorFlops])),
    ("flops-single", of(&[SingleFlops])),
    ("flops-double", of(&[DoubleFlops])),
    ("flops-scalar", of(&[ScalarFlops])),
    ("flops-vector", of(&[VectorFlops])),
    ("vector-instructions", of(&[Vector])),
    ("float-instructions", of(&[FloatInstructions])),
    ("vector-single-instructions", of(&[VectorSingle])),
    ("vector-double-instructions", of(&[VectorDouble])),
    ("fma-instructions", of(&[FusedMultiplyAdds])),
    ("multiplies", of(&[Multiplies])),
    ("divides", of(&[Divides])),
    ("syscalls", of(&[Syscalls])),
    ("L1-dcache-loads", model(&[Loads])),
    ("L1-dcache-load-misses", model(&[L1LoadMisses])),
    ("L1-dcache-stores", model(&[Stores])),
    ("L1-dcache-store-misses", model(&[L1StoreMisses])),
    ("L1-icache-loads", model(&[Instructions])),
    ("L1-icache-load-misses", model(&[L1FetchMisses])),
    ("L2-loads", model(&[L1LoadMisses])),
    ("L2-load-misses", model(&[L2LoadMisses])),
    ("L2-stores", model(&[L1StoreMisses])),
    ("L2-store-misses", model(&[L2StoreMisses])),
    ("L2-fetches", model(&[L1FetchMisses])),
    ("L2-fetch-misses", model(&[L2FetchMisses])),
    ("LLC-loads", model(&[L2LoadMisses])),
    ("LLC-load-misses", model(&[LlcLoadMisses])),
    ("LLC-stores", model(&[L2StoreMisses])),
    ("LLC-store-misses", model(&[LlcStoreMisses])),
    ("LLC-fetches", model(&[L2FetchMisses])),
    ("LLC-fetch-misses", model(&[LlcFetchMisses])),
    ("cache-references", model(&[L2LoadMisses, L2StoreMisses, L2FetchMisses])),
    ("cache-misses", model(&[LlcLoadMisses, LlcStoreMisses, LlcFetchMisses])),
    ("L1-dcache-writebacks", model(&[L1WriteBacks])),
    ("L2-writebacks", model(&[L2WriteBacks])),
    ("LLC-writebacks", model(&[LlcWriteBacks])),
    ("dTLB-loads", model(&[Loads])),
    ("dTLB-load-misses", model(&[TlbLoadMisses])),
    ("dTLB-stores", model(&[Stores])),
    ("dTLB-store-misses", model(&[TlbStoreMisses])),
    ("iTLB-loads", model(&[Instructions])),
    ("iTLB-load-misses", model(&[TlbFetchMisses])),
    ("branch-misses", model(&[ConditionalMisses, IndirectMisses])),
    ("branch-loads", model(&[Branches])),
    ("branch-load-misses", model(&[ConditionalMisses, IndirectMisses])),
    ("conditional-branch-misses", model(&[ConditionalMisses])),
    ("indirect-branch-misses", model(&[IndirectMisses])),
    (
        ESTIMATE,
        model(&[ExecutionCycles, ChainCycles, SpeculationCycles, FetchCycles, MemoryCycles]),
    ),
    ("estimated-execution-cycles", model(&[ExecutionCycles])),
    ("estimated-chain-cycles", model(&[ChainCycles])),
    ("estimated-speculation-cycles", model(&[SpeculationCycles])),
    ("estimated-fetch-cycles", model(&[FetchCycles])),
    ("estimated-memory-cycles", model(&[MemoryCycles])),
];

/// It is counted as the preset of this name, a formula, so that its parts are saved with it.
pub(crate) const ESTIMATE: &str = "estimated-cycles";

/// Looks a name up, ignoring case, and with perf's other spellings of cache events.
pub(crate) fn find(name: &str) -> Option<Sum> {
    let row = |name: &str| NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    row(name).or_else(|| row(&usual_spelling(name)?)).map(|row| row.1)
}

/// The names of the events that the engine counts.
pub fn all() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(|row| row.0)
}

impl Sum {
    pub fn status(&self) -> Status {
        if self.is_modelled { Status::Modelled } else { Status::Exact }
    }

    /// `blank` with the value of this event, given that of each count.
    pub fn record(&self, mut blank: Record, count: impl Fn(Count) -> u64) -> Record {
        let value = self.value(&count);
        if count(LeftRunning) != 0 {
            blank.caveat(Caveat::Partial);
        }
        if count(CutShort) != 0 {
            blank.caveat(Caveat::Approximate);
        }
        Record { status: self.status(), ..blank.exact(value) }
    }

    /// Accesses to the first level are known without the models.
    pub fn needs_models(&self) -> bool {
        self.plus.iter().any(|count| count.needs_models())
    }

    /// Whether it is the estimate of cycles, or a part of that.
    pub fn is_estimate(&self) -> bool {
        self.plus.iter().any(|count| count.needs_core())
    }

    /// The counts that its value depends on.
    pub fn counts(&self) -> impl Iterator<Item = Count> {
        self.plus.iter().chain(self.minus).copied()
    }

    /// The one count that is always its value, if there is one.
    pub fn only(&self) -> Option<Count> {
        (self.plus.len() == 1 && self.minus.is_empty()).then(|| self.plus[0])
    }

    /// Its value, given that of each count.
    ///
    /// A command that is read as it runs may be inside a block, whose count is ahead of its work,
    /// so a short interval can come out below zero. It then reads zero.
    #[inline]
    pub fn value(&self, count: impl Fn(Count) -> u64) -> u64 {
        let total = |counts: &[Count]| counts.iter().map(|&c| count(c)).fold(0, u64::wrapping_add);
        total(self.plus).wrapping_sub(total(self.minus)).cast_signed().max(0).cast_unsigned()
    }
}

/// For an event that only the engine has, where the engine is not in use.
pub(crate) fn not_in_use() -> Kind {
    let what = "only the counting engine has this event, and a PMU is in use or was asked for";
    let remedy = "choose the source `emulated`, with --source or HWTALLY_SOURCE";
    Kind::Unavailable(Source::Emulated, reason(Cause::Unsupported, what, remedy))
}
