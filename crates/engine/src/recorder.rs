//! How a launcher receives a command's counts by calling context.

use std::sync::{Arc, Mutex};

use crate::work::Counts;

/// How a calling context is reached from its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    /// By a call.
    Call,
    /// By a direct jump to another function.
    TailCall,
    /// By an indirect jump of a function that has nothing on the stack. In code that has no
    /// outline, it may lead to the same function.
    Jump,
    /// By a signal, which has interrupted the site.
    Signal,
    /// By the start of a benchmark. No [`Call`] is of this kind.
    Benchmark,
}

impl Way {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] =
        [Self::Call, Self::TailCall, Self::Jump, Self::Signal, Self::Benchmark];

    /// Whether the callee returns for its caller too.
    pub fn is_tail(self) -> bool {
        matches!(self, Self::TailCall | Self::Jump)
    }
}

/// The last step to a calling context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// How it was made.
    pub way: Way,
    /// The place from which it was made.
    pub site: usize,
    /// The place that it led to.
    pub target: usize,
    /// The same call is further up the stack. Any others between that are too have been left out.
    pub is_recursive: bool,
}

/// Which calling contexts the engine keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stacks {
    /// None.
    #[default]
    None,
    /// All, up to a limit.
    All,
    /// The same, but no call into code that the outlines say is wanted is ever folded.
    Wanted,
    /// Only those within the benchmarks that the program names. Each starts at the function that
    /// runs as its benchmark begins, and has the limit to itself.
    Benchmarks,
}

/// Takes the counts of one thread after another, and gives contexts their numbers. A thread may come
/// several times. Each begins in context 0, and places are the [locator's](crate::Locator).
pub trait Recorder {
    /// What follows is this thread's. `program` is a place in its process's program.
    fn thread(&mut self, pid: u32, tid: u32, name: &str, program: Option<usize>);

    /// The context to which `call` leads from `parent`. With no call, that of all the deeper ones
    /// for which there was no room.
    fn context(&mut self, parent: u32, call: Option<Call>) -> u32;

    /// The context in which the benchmark with this `key` starts.
    fn benchmark(&mut self, _key: u64) -> u32 {
        0
    }

    /// The place `target` was called so many `times`, to run in `context`.
    fn add_calls(&mut self, context: u32, target: usize, times: u64);

    /// `place` has counted `each`, so many times in each of some contexts. Arithmetic wraps, so a
    /// correction may be negative.
    fn add(&mut self, place: usize, each: &Counts, runs: &[(u32, u64)]);
}

/// A recorder is asked in the background too, as the command runs.
pub type SharedRecorder = Arc<Mutex<dyn Recorder + Send>>;
