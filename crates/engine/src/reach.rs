//! Whose work an interval counts.

/// The threads that an interval counts, inside a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The calling one.
    Thread,
    /// All those of its process.
    Process,
    /// Those, and its child processes. The engine cannot count these, so with one the counts are
    /// lost.
    Family,
}
