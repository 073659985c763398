//! What the runtime must know of a fragment: how it is entered, and how it is left.

use super::Gate;
use super::stacks::Need;

/// How a fragment is reached. An address may have a fragment of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Direct,
    /// By a conditional jump that was not taken, which the first block counts.
    FallThrough,
    /// Through the jump table, so it starts by checking that it is the one meant.
    Indirect,
}

/// How far the source of a fragment can be trusted to stay as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Cannot change without a system call that the engine sees.
    Fixed,
    /// May change unseen, so a fragment compares its source each time it runs.
    Watched,
    /// Watched, and any store may change the very next instruction.
    Writable,
    /// Writable, and the fragment counts down to a sample, which may make it fixed.
    Sampled,
}

/// Why no trace starts at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The instruction goes on past the bytes given.
    Truncated,
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitKind {
    /// To the fragment for `pc`; the only kind that gets linked.
    To(Entry),
    /// Before a system call, after which the guest goes on at `pc`.
    Syscall,
    /// After a system call, for the host to read a notice.
    Notice,
    /// The fragment's source has changed, or the countdown has run out.
    Stale,
    /// The guest is about to turn single-stepping on.
    SingleStepping,
    /// The models' logs must be replayed. The fragment goes on after the jump.
    Drain,
    /// A fragment that counts by calling context needs help, and goes on after the jump.
    Stacks(Need),
    /// A gate was met, and `pc` is the instruction after it.
    Gate(Gate),
}

#[derive(Clone, Copy)]
pub struct Exit {
    pub kind: ExitKind,
    pub pc: u64,
    /// The end of the jump that takes this exit.
    pub jump_end: u64,
}

/// A field of a fragment that changes when its source or its cache is at another address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixup {
    /// From the copy to something of the guest's.
    Distance,
    Address,
    Negated,
    /// From the copy to the entry of the jump table for an address of the guest's.
    Slot,
}
