//! Keeps only the calling contexts within benchmarks.
//!
//! Each benchmark has a node, in which all the calls that are open at its start go on. So its
//! stacks begin with the function that runs then. Outside, a thread stays in one folded node.
//!
//! Invariant: once a thread has a root, its node is that or lies below it.

use crate::counts::annex::{OUTSIDE, ROOT};
use crate::loss::Loss;
use crate::runtime::{Context, Host, Process};

/// A thread's place among the benchmarks. Zeroed memory is valid.
#[derive(Clone, Copy, Default)]
pub struct Benchmark {
    /// That of its benchmark, or 0.
    key: u64,
    /// The node of that, or [`OUTSIDE`]; or [`ROOT`] if the thread has never been given either.
    root: u32,
    /// While it does the library's own work, the node that it was in; or else [`ROOT`].
    suspended: u32,
}

impl<H: Host> Context<H> {
    fn benchmark(&self) -> Benchmark {
        self.stacks.as_ref().map(|stacks| stacks.own.benchmark).unwrap_or_default()
    }

    fn set_benchmark(&mut self, benchmark: Benchmark) {
        self.stacks.iter_mut().for_each(|stacks| stacks.own.benchmark = benchmark);
    }

    /// Has the thread go on in the benchmark with this `key`, or outside any.
    #[inline]
    pub fn go_to_benchmark(&mut self, process: &mut Process<H>, key: Option<u64>) {
        let now = self.benchmark();
        if now.key != key.unwrap_or(0) || now.root == ROOT {
            let tree = process.stacks.as_mut().map(|shared| &mut shared.tree);
            let root = key.zip(tree).map_or(Some(OUTSIDE), |(key, tree)| tree.benchmark(key));
            if root.is_none() {
                self.host().on_loss(Loss::TooManyContexts);
            }
            let (key, root) = (key.unwrap_or(0), root.unwrap_or(OUTSIDE));
            self.set_benchmark(Benchmark { key, root, suspended: ROOT });
            self.change_node(process, |calls| calls.set_all(root));
        } else if now.suspended != ROOT {
            self.set_benchmark(Benchmark { suspended: ROOT, ..now });
            // The library's work may end in a function that it has called.
            self.change_node(process, |calls| calls.replace_latest(OUTSIDE, now.suspended));
        }
    }

    /// Has what the thread does next count for no benchmark, until it goes to one again.
    pub fn suspend_benchmark(&mut self, process: &mut Process<H>) {
        let now = self.benchmark();
        if now.root == ROOT {
            self.go_to_benchmark(process, None);
        } else if now.suspended == ROOT && now.root != OUTSIDE {
            self.set_benchmark(Benchmark { suspended: self.node(), ..now });
            self.change_node(process, |calls| calls.set_node(OUTSIDE));
        }
    }

    /// Restores the invariant, after the thread has gone to another stack.
    pub(super) fn stay_in_benchmark(&mut self, process: &mut Process<H>) {
        let root = match self.benchmark() {
            Benchmark { root: ROOT, .. } => return,
            Benchmark { root, suspended: ROOT, .. } => root,
            _ => OUTSIDE,
        };
        self.with_stack(process, |calls| {
            if calls.tree.top_of(calls.node()) != root {
                calls.set_all(root);
            }
        });
    }

    /// Whether the thread is in the node that is never to have children.
    pub(super) fn is_outside(&self) -> bool {
        self.node() == OUTSIDE && self.benchmark().root != ROOT
    }
}
