//! The events that the engine counts.

use hwtally_engine::Count::{self, *};

/// An event, as a sum of the engine's counts less another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sum {
    plus: &'static [Count],
    minus: &'static [Count],
}

const fn of(plus: &'static [Count]) -> Sum {
    Sum { plus, minus: &[] }
}

const NAMES: &[(&str, Sum)] = &[
    ("instructions", of(&[Instructions])),
    ("branches", of(&[Branches])),
    ("branch-instructions", of(&[Branches])),
    ("conditional-branches", of(&[Conditional])),
    ("taken-branches", Sum { plus: &[Conditional], minus: &[NotTaken] }),
    ("not-taken-branches", of(&[NotTaken])),
    ("calls", of(&[Calls])),
    ("returns", of(&[Returns])),
    ("indirect-branches", of(&[Indirect])),
    ("loads", of(&[Loads])),
    ("stores", of(&[Stores])),
    ("flops", of(&[ScalarFlops, VectorFlops])),
    ("flops-single", of(&[SingleFlops])),
    ("flops-double", of(&[DoubleFlops])),
    ("flops-scalar", of(&[ScalarFlops])),
    ("flops-vector", of(&[VectorFlops])),
    ("vector-instructions", of(&[Vector])),
    ("multiplies", of(&[Multiplies])),
    ("divides", of(&[Divides])),
    ("syscalls", of(&[Syscalls])),
];

/// Looks a name up, ignoring case.
pub(crate) fn find(name: &str) -> Option<Sum> {
    NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|row| row.1)
}

/// The names of the events that the engine counts.
pub fn all() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(|row| row.0)
}

impl Sum {
    /// Its value, given that of each count.
    ///
    /// A command that is read as it runs may be inside a block, whose count is ahead of its work,
    /// so a short interval can come out below zero. It then reads zero.
    #[inline]
    pub fn value(&self, count: impl Fn(Count) -> u64) -> u64 {
        if let ([only], []) = (self.plus, self.minus) {
            return count(*only).cast_signed().max(0).cast_unsigned();
        }
        let total = |counts: &[Count]| counts.iter().map(|&c| count(c)).fold(0, u64::wrapping_add);
        total(self.plus).wrapping_sub(total(self.minus)).cast_signed().max(0).cast_unsigned()
    }
}
