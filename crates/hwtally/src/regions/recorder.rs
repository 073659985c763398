//! One thread's open regions.
//!
//! A name that is open already is a recursion, and goes back to the same node. Inclusive totals
//! are taken at the outermost call only, so nothing is counted twice and the tree stays finite.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hwtally_engine::Reach;
use hwtally_engine::thread::Paused;
use hwtally_report::benchmark_key;
use hwtally_report::combine::ROOT;
use rustc_hash::FxHashMap;

use super::call_counts::{CallCounts, ChildCounts};
use super::registry::{self, Registry};
use super::settings;
use super::totals::PathTotals;
use crate::backend::meter::Meter;
use crate::layout::Span;

/// Names in one path. Recursion adds none.
const LONGEST_PATH: usize = 200;
/// Calls open at once on a thread. Only a loop of begins without ends gets here.
const MOST_OPEN: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Call {
    /// The serial number of its frame.
    Counted(u64),
    /// It counts as part of the region around it.
    TooDeep,
    /// The thread could not take it.
    Dropped,
}

pub(super) struct Recorder {
    registry: &'static Registry,
    /// This thread's number in the registry.
    thread: u64,
    meter: Meter,
    /// The root first.
    nodes: Vec<Node>,
    /// The node of the call that began last.
    latest: usize,
    frames: Vec<Frame>,
    /// For each frame, the snapshot at its start.
    starts: Vec<u64>,
    end: Vec<u64>,
    counts: CallCounts,
    serial: u64,
    /// The frames at the bottom that began before a fork. They give a path, and count nothing.
    inherited: usize,
    too_deep: usize,
    is_suite: bool,
}

struct Node {
    name: Box<str>,
    parent: usize,
    /// Where each name leads: to a child, or back up.
    next: FxHashMap<Box<str>, usize>,
    /// The parent and the node of the call that followed this one last time: the guess for next time.
    successor: (usize, usize),
    open: u32,
    calls: u64,
    children: ChildCounts,
    totals: Arc<PathTotals>,
}

#[derive(Clone, Copy)]
struct Frame {
    node: usize,
    serial: u64,
}

impl Recorder {
    pub fn new(paused: &Paused) -> Option<Self> {
        let (settings, registry) = (settings::get(), registry::current());
        let mut meter = Meter::open(&settings.events, &settings.builder.settings, paused)
            .map(Meter::for_sums)
            .map_err(|why| registry.problem(why.in_one_line()))
            .ok()?;
        if settings.is_default {
            settings::point_to_the_engine(&mut meter);
        }
        Some(Self {
            thread: registry.add_thread(Arc::clone(&meter.layout)),
            registry,
            end: vec![0; meter.layout.words],
            counts: CallCounts::new(&meter.layout),
            meter,
            nodes: vec![Node::new("", 0, Arc::new(PathTotals::new(ROOT, 0)))],
            latest: 0,
            frames: Vec::new(),
            starts: Vec::new(),
            serial: 0,
            inherited: 0,
            too_deep: 0,
            is_suite: settings.is_suite,
        })
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.meter.is_inherited()
    }

    /// A recorder for the forked child, in the same open regions.
    #[cold]
    pub fn for_child(self, paused: &Paused) -> Option<Self> {
        let Self { meter, nodes, frames, serial, too_deep, .. } = self;
        drop(meter);
        let mut child = Self { serial, too_deep, ..Self::new(paused)? };
        for frame in frames {
            let node = child.node_for(&nodes[frame.node].name)?;
            child.nodes[node].totals.is_inherited.store(true, Relaxed);
            child.push(Frame { node, ..frame });
        }
        child.inherited = child.frames.len();
        Some(child)
    }

    #[inline(always)]
    pub fn begin(&mut self, name: &str, paused: &Paused) -> Call {
        let has_room = self.too_deep == 0 && self.frames.len() < MOST_OPEN;
        let Some(node) = has_room.then(|| self.node_for(name)).flatten() else {
            return self.pass_over(name);
        };
        (self.serial, self.latest) = (self.serial + 1, node);
        let depth = self.push(Frame { node, serial: self.serial });
        let node = &mut self.nodes[node];
        node.open += 1;
        node.totals.is_open.store(true, Relaxed);
        let start = &mut self.starts[depth * self.end.len()..][..self.end.len()];
        match depth == self.inherited {
            true => {
                if self.is_suite {
                    paused.enter_benchmark(benchmark_key(name, 1), Reach::Thread);
                }
                self.meter.start(start, paused)
            }
            false => self.meter.read(start, paused),
        }
        Call::Counted(self.serial)
    }

    #[inline(always)]
    fn push(&mut self, frame: Frame) -> usize {
        let depth = self.frames.len();
        if depth == self.frames.capacity() {
            self.grow();
        }
        self.frames.push(frame);
        depth
    }

    #[cold]
    fn grow(&mut self) {
        self.frames.reserve(1);
        self.starts.resize(self.frames.capacity() * self.end.len(), 0);
    }

    #[cold]
    fn pass_over(&mut self, name: &str) -> Call {
        if self.too_deep == 0 {
            self.registry.problem(format!(
                "`{name}` is nested too deeply, and counts as part of the region around it; a path \
                 takes {LONGEST_PATH} names and a thread {MOST_OPEN} open calls"
            ));
        }
        self.too_deep += 1;
        Call::TooDeep
    }

    #[inline(always)]
    fn node_for(&mut self, name: &str) -> Option<usize> {
        let from = self.frames.last().map_or(0, |frame| frame.node);
        // Programs repeat themselves, and comparing a name costs less than looking it up.
        let (after, guess) = self.nodes[self.latest].successor;
        if after == from && *self.nodes[guess].name == *name {
            return Some(guess);
        }
        self.look_up(from, name)
    }

    #[inline(never)]
    fn look_up(&mut self, from: usize, name: &str) -> Option<usize> {
        let node =
            self.nodes[from].next.get(name).copied().or_else(|| self.first_call(from, name))?;
        self.nodes[self.latest].successor = (from, node);
        Some(node)
    }

    #[cold]
    fn first_call(&mut self, from: usize, name: &str) -> Option<usize> {
        let above = std::iter::successors(Some(from), |&node| Some(self.nodes[node].parent));
        let path: Vec<_> = above.take_while(|&node| node != 0).collect();
        let node = match path.iter().find(|&&node| *self.nodes[node].name == *name) {
            Some(&recursion) => recursion,
            None if path.len() == LONGEST_PATH => return None,
            None => {
                let totals =
                    self.registry.add_path(self.thread, self.nodes[from].totals.path, name);
                self.nodes.push(Node::new(name, from, totals));
                self.nodes.len() - 1
            }
        };
        self.nodes[from].next.insert(name.into(), node);
        Some(node)
    }

    #[inline(always)]
    pub fn end_call(&mut self, call: Call, paused: &Paused) {
        match call {
            Call::Counted(serial) => {
                let innermost = self.frames.last().filter(|frame| frame.serial == serial);
                let search =
                    || self.frames.binary_search_by_key(&serial, |frame| frame.serial).ok();
                // If it is gone, it was ended with an outer one, and that has been reported.
                if let Some(depth) = innermost.map(|_| self.frames.len() - 1).or_else(search) {
                    self.end_at(depth, paused);
                }
            }
            Call::TooDeep => self.too_deep = self.too_deep.saturating_sub(1),
            Call::Dropped => {}
        }
    }

    #[inline]
    pub fn end(&mut self, name: &str, paused: &Paused) {
        if self.too_deep > 0 {
            return self.end_call(Call::TooDeep, paused);
        }
        match self.frames.iter().rposition(|frame| *self.nodes[frame.node].name == *name) {
            Some(depth) => self.end_at(depth, paused),
            None => self.registry.problem(format!(
                "`{name}` was ended while it was not open; begin and end a region on one thread"
            )),
        }
    }

    #[inline(always)]
    fn end_at(&mut self, depth: usize, paused: &Paused) {
        self.read_end(depth, paused);
        if depth + 1 < self.frames.len() {
            self.end_within(depth);
        }
        self.pop();
    }

    #[cold]
    fn end_within(&mut self, depth: usize) {
        let outer = self.nodes[self.frames[depth].node].name.clone();
        self.cut_short(depth + 1, &format!("`{outer}` ended"));
    }

    /// Takes the snapshot that ends every frame from `depth` on.
    #[inline(always)]
    fn read_end(&mut self, depth: usize, paused: &Paused) {
        self.too_deep = 0;
        match depth <= self.inherited {
            true => {
                self.meter.stop(&mut self.end, paused);
                if self.is_suite {
                    paused.enter_benchmark(0, Reach::Thread);
                }
            }
            false => self.meter.read(&mut self.end, paused),
        }
    }

    #[cold]
    fn cut_short(&mut self, depth: usize, when: &str) {
        while self.frames.len() > depth {
            if self.frames.len() > self.inherited {
                let name = &self.nodes[self.frames[self.frames.len() - 1].node].name;
                self.registry
                    .problem(format!("`{name}` was still open when {when}, and ends there"));
            }
            self.pop();
        }
    }

    /// Ends the innermost frame at the snapshot `self.end`.
    #[inline(always)]
    fn pop(&mut self) {
        let Some(frame) = self.frames.pop() else { return };
        let depth = self.frames.len();
        if depth < self.inherited {
            self.inherited = depth;
            return;
        }
        let (layout, words) = (&*self.meter.layout, self.end.len());
        let span = Span { start: &self.starts[depth * words..][..words], end: &self.end };
        let node = &mut self.nodes[frame.node];
        (node.calls, node.open) = (node.calls + 1, node.open - 1);
        if layout.met_engine(span) {
            node.totals.met_engine.store(true, Relaxed);
        }
        self.counts.measure(layout, span, &node.totals.accumulators);
        if node.open == 0 {
            node.totals.write(node.calls, |accumulators| {
                self.counts.record(accumulators, &mut node.children)
            });
            node.totals.is_open.store(false, Relaxed);
        } else {
            self.counts.take_from(&mut node.children);
        }
        if depth > self.inherited {
            self.counts.add_to(&mut self.nodes[self.frames[depth - 1].node].children);
        }
    }

    /// Forgets the calls of `name` on every path, if it can.
    pub fn reset(&mut self, name: &str) -> bool {
        let is_open = self.frames.iter().any(|frame| *self.nodes[frame.node].name == *name);
        if is_open || self.is_suite {
            let why = if is_open { "it was open" } else { "a suite counts every call" };
            self.registry.problem(format!("`{name}` was not reset, since {why}"));
            return false;
        }
        for node in self.nodes[1..].iter_mut().filter(|node| *node.name == *name) {
            node.calls += 1;
            node.totals.reset(node.calls);
        }
        true
    }

    /// Ends what is open, and hands the totals over for good.
    pub fn finish(mut self, paused: &Paused) {
        self.read_end(0, paused);
        self.cut_short(0, "its thread or the program ended");
        self.registry.retire(self.thread);
    }
}

impl Node {
    fn new(name: &str, parent: usize, totals: Arc<PathTotals>) -> Self {
        Self {
            name: name.into(),
            parent,
            next: FxHashMap::default(),
            successor: (usize::MAX, 0),
            open: 0,
            calls: 0,
            children: ChildCounts::new(totals.accumulators.len()),
            totals,
        }
    }
}
