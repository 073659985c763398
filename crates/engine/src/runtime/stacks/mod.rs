//! Counts by calling context: what a process and each of its threads keep for them.
//!
//! Each block is counted in its counter as ever, and once more in the [`Annex`], for the node of the
//! [tree](tree) that its thread is in.
//!
//! Invariant: a command counts so from its first instruction to its last, or not at all.

mod activations;
mod benchmarks;
mod calls;
mod outlines;
mod tree;

use activations::{Activations, Stack, Suspensions};
use benchmarks::Benchmark;
use outlines::Outlines;
use tree::Tree;

use super::{Context, Host, Process};
use crate::arch::Stacking;
use crate::arch::stacks::{Mark, Site};
use crate::counts::annex::{Annex, Definition, ROOT, Spot};
use crate::counts::table::COUNTERS;
use crate::loss::Loss;
use crate::os::memory::{Mapping, Owned};
use crate::os::sys;
use crate::recorder::{self, Way};

const MARKS: usize = 4096;

/// A process's part. Zeroed memory is valid.
pub struct Shared {
    tree: Tree,
    suspensions: Suspensions,
    outlines: Outlines,
}

/// A thread's part.
pub struct Stacks {
    own: Owned<Own>,
    /// The host maps the annex of each of the thread's tables here.
    pub annex: Owned<Annex>,
    _mappings: [Mapping; 2],
}

/// Zeroed memory is valid.
struct Own {
    /// The latest branch that missed the jump table has entered a function.
    has_entered: bool,
    benchmark: Benchmark,
    marks: [Mark; MARKS],
    /// By their numbers.
    sites: [Site; COUNTERS],
    activations: Activations,
}

impl Stacks {
    fn new() -> Result<Self, Loss> {
        let own = Mapping::data(size_of::<Own>() as u64)?;
        let annex = Mapping::data(size_of::<Annex>() as u64)?;
        sys::prefer_small_pages(&(own.start()..own.end()));
        // SAFETY: each is zeroed, and lasts as long as this.
        let parts = unsafe { (Owned::new(own.start() as _), Owned::new(annex.start() as _)) };
        Ok(Self { own: parts.0, annex: parts.1, _mappings: [own, annex] })
    }

    fn site(&self, number: u64) -> Site {
        self.own.sites[number as usize % COUNTERS]
    }

    /// Gives the sites of a new fragment their numbers.
    pub fn add_sites(&mut self, sites: &[(u32, Site)]) {
        sites.iter().for_each(|&(number, site)| self.own.sites[number as usize % COUNTERS] = site);
    }
}

impl<H: Host> Context<H> {
    /// Has a new thread count by calling context, and keep those that are `wanted`.
    pub fn start_stacks(
        &mut self,
        process: &mut Process<H>,
        wanted: recorder::Stacks,
    ) -> Result<(), Loss> {
        if process.stacks.is_none() {
            let memory = Mapping::data(size_of::<Shared>() as u64)?;
            sys::prefer_small_pages(&(memory.start()..memory.end()));
            // SAFETY: it is zeroed, and stays mapped.
            let shared = unsafe { Owned::<Shared>::new(memory.leak() as _) };
            process.stacks.insert(shared).tree.start(wanted != recorder::Stacks::Wanted);
        }
        let mut stacks = self.stacks.take().map_or_else(Stacks::new, Ok)?;
        stacks.own.benchmark = Benchmark::default();
        (self.cursor.site, self.cursor.marks_end) = (0, stacks.own.marks.as_ptr() as u64);
        self.stacks = Some(stacks);
        self.with_stack(process, |stack| stack.begin(ROOT, 0));
        Ok(())
    }

    /// The process's program has been loaded, and has this `address`.
    pub fn note_program(&mut self, process: &mut Process<H>, address: u64) {
        process.stacks.iter_mut().for_each(|shared| shared.tree.note_program(address));
    }

    /// The thread is to go on in the calls of the one that starts it, as after `vfork`.
    pub fn inherit_stack(&mut self, process: &mut Process<H>, parent: &Self) {
        if let Some(Stacks { own, annex, .. }) = &parent.stacks {
            self.with_stack(process, |stack| stack.copy(&own.activations, &parent.cursor, annex));
        }
    }

    pub(super) fn stacking(&self) -> Option<Stacking> {
        self.stacks.as_ref().map(|Stacks { own, .. }| Stacking {
            cursor: &raw const self.cursor as u64,
            last_activation: own.activations.last_address(),
            marks_full: own.marks.as_ptr_range().end as u64,
            miss: self.stubs.miss,
        })
    }

    /// The node that the thread is in.
    #[inline]
    pub(super) fn node(&self) -> u32 {
        self.stacks.as_ref().map_or(ROOT, |stacks| stacks.annex.node(self.cursor.row))
    }

    fn with_stack<T>(
        &mut self,
        process: &mut Process<H>,
        work: impl FnOnce(&mut Stack) -> T,
    ) -> Option<T> {
        let (Stacks { own, annex, .. }, shared) =
            (self.stacks.as_mut()?, &mut **process.stacks.as_mut()?);
        let (cursor, Shared { tree, suspensions, .. }) = (&mut self.cursor, shared);
        Some(work(&mut Stack {
            activations: &mut own.activations,
            cursor,
            annex,
            tree,
            suspensions,
        }))
    }

    /// Has the annex define `node`.
    #[inline]
    fn define(&mut self, process: &mut Process<H>, node: u32) {
        if self.stacks.as_ref().is_some_and(|stacks| !stacks.annex.knows(node)) {
            self.define_anew(process, node);
        }
    }

    fn define_anew(&mut self, process: &mut Process<H>, node: u32) {
        let Some(mut stacks) = self.stacks.take() else { return };
        stacks.annex.define(node, |node| {
            if let Some(parent) = tree::unfolded(node) {
                return Some(Definition::folded(node, parent));
            }
            let tree::Node { edge, parent, moment, .. } = *process.stacks.as_ref()?.tree.node(node);
            let [site, target] = [edge.site, edge.target].map(|address| match edge.way {
                Way::Benchmark => Spot { address, mapping: 0 },
                _ => Spot { address, mapping: self.mapping_of(process, address) },
            });
            let (way, is_recursive) = (edge.way as u8, edge.is_recursive.into());
            Some(Definition { node, parent, site, target, moment, way, is_recursive })
        });
        self.stacks = Some(stacks);
    }

    /// Takes the marks that divide the models' logs, and returns how many they are.
    pub(super) fn take_marks(&mut self) -> usize {
        let Some(Stacks { own, .. }) = &self.stacks else { return 0 };
        let start = own.marks.as_ptr() as u64;
        (std::mem::replace(&mut self.cursor.marks_end, start) - start) as usize / size_of::<Mark>()
    }

    /// One of those marks, with its node.
    pub(super) fn mark(&self, index: usize) -> Option<(u32, Mark)> {
        let Stacks { own, annex, .. } = self.stacks.as_ref()?;
        own.marks.get(index).map(|&mark| (annex.node(mark.row.into()), mark))
    }
}
