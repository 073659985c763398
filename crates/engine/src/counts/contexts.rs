//! The launcher's side of an [annex](super::annex).
//!
//! Its thread may be running, and a stray pointer of the command may have written anything there.
//! So no reference to the annex is ever made.

use super::annex::{Annex, Definition, Entry, MAX_BOUNDARIES, ROOT, ROWS, Spot, is_in_benchmark};
use crate::fixed::{List, Volatile};
use crate::locator::{Boundary, Moment};
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::sys::File;
use crate::recorder::{Call, Recorder, Way};
use crate::work::{Counts, ThreadCounts};

pub struct AnnexView(Mapping);

impl AnnexView {
    /// Maps the annex at `offset` in the ledger's `file`.
    pub fn new(file: &File, offset: u64) -> Result<Self, Loss> {
        Mapping::shared(file.0, offset, size_of::<Annex>() as u64).map(Self)
    }

    fn annex(&self) -> *mut Annex {
        self.0.start() as *mut Annex
    }

    /// For a thread that is waiting for it. If it does not fit, the list says so.
    pub fn put_outline(&self, boundaries: &[Boundary]) {
        // SAFETY: the annex is mapped, and the list is valid once it has been cleared.
        let outline: &mut List<_, MAX_BOUNDARIES> = unsafe { &mut (*self.annex()).outline };
        outline.clear();
        outline.extend(boundaries);
    }

    /// A copy of all that it holds, or `None` if it has been overwritten. What its thread moves
    /// meanwhile is left out.
    pub fn copy(&self) -> Option<Contents> {
        let annex = self.annex();
        // SAFETY: the annex is mapped while `self` lives, and all these hold plain numbers.
        unsafe {
            let mut entries: Vec<_> = Volatile::of_list(&raw const (*annex).log)?.iter().collect();
            let cells = &raw const (*annex).cells;
            let cells = Volatile::new(cells.cast(), Annex::CELLS);
            let first_tag = (&raw const (*annex).first_tag).read_volatile();
            let entry =
                |index: u32| Entry::of_cell(cells.get(index as usize)?, index as usize, first_tag);
            entries.extend(Volatile::of_list(&raw const (*annex).filled)?.iter().filter_map(entry));
            let definitions = Volatile::of_list(&raw const (*annex).definitions)?.iter().collect();
            Some(Contents { entries, definitions })
        }
    }
}

pub struct Contents {
    entries: Vec<Entry>,
    definitions: Vec<Definition>,
}

impl Contents {
    /// Drops what was counted outside the benchmarks, and leaves the rest in the table's `counters`.
    pub fn keep_benchmarks(&mut self, counters: &mut [u64]) {
        self.entries.retain(|entry| is_in_benchmark(entry.node));
        counters.fill(0);
        for entry in &self.entries {
            if let Some(counter) = counters.get_mut(entry.counter as usize) {
                *counter = counter.wrapping_add(entry.times);
            }
        }
    }

    pub fn has_benchmarks(&self) -> bool {
        self.definitions.iter().any(|definition| definition.way == Way::Benchmark as u8)
    }
}

/// Tells the places of one table.
pub trait Places {
    fn of_spot(&mut self, spot: Spot, moment: Moment) -> usize;

    /// Where the site or landing with this number leads.
    fn of_target(&mut self, number: u32) -> usize;
}

/// What the recorder knows a node as.
#[derive(Clone, Copy, Default)]
struct Context {
    number: u32,
    is_recursive: bool,
    target: u32,
}

/// The context of each node of one annex. It is large and sparse, so it serves one after another.
#[derive(Default)]
pub struct Nodes {
    contexts: Vec<Context>,
    defined: Vec<u32>,
}

impl Nodes {
    fn clear(&mut self) {
        self.contexts.resize(ROWS, Context::default());
        self.defined
            .drain(..)
            .for_each(|node| self.contexts[node as usize % ROWS] = Context::default());
    }

    fn define(&mut self, node: u32, context: Context) {
        self.contexts[node as usize % ROWS] = context;
        self.defined.push(node);
    }

    fn get(&self, node: u32) -> Context {
        self.contexts[node as usize % ROWS]
    }
}

/// Hands the counts of one annex to a recorder.
pub struct Contexts<'a> {
    recorder: &'a mut dyn Recorder,
    nodes: &'a Nodes,
    /// The contexts in which blocks have run, and how often, in the order of their counters.
    runs: Vec<(u32, u64)>,
    /// Where those of each counter start.
    starts: Vec<usize>,
    /// All that the recorder has been given.
    pub total: Counts,
}

impl<'a> Contexts<'a> {
    /// Tells `recorder` of the thread, its contexts and their calls. The table has so many `counters`.
    pub fn new(
        recorder: &'a mut dyn Recorder,
        nodes: &'a mut Nodes,
        thread: &ThreadCounts,
        Contents { entries, definitions }: &Contents,
        counters: usize,
        places: &mut impl Places,
    ) -> Self {
        let root = definitions.first().filter(|first| first.node == ROOT);
        let program = root.map(|root| places.of_spot(root.target, root.moment));
        recorder.thread(thread.pid, thread.tid, &thread.name, program);
        nodes.clear();
        for definition in definitions.iter().filter(|definition| definition.node != ROOT) {
            let Definition { node, parent, site, target, moment, .. } = *definition;
            if definition.way == Way::Benchmark as u8 {
                let number = recorder.benchmark(target.address);
                nodes.define(node, Context { number, ..Context::default() });
                continue;
            }
            let is_recursive = definition.is_recursive != 0;
            let call = Way::ALL.get(usize::from(definition.way)).map(|&way| Call {
                way,
                site: places.of_spot(site, moment),
                target: places.of_spot(target, moment),
                is_recursive,
            });
            let target = call.map_or(0, |call| call.target as u32);
            let number = recorder.context(nodes.get(parent).number, call);
            nodes.define(node, Context { number, is_recursive, target });
        }

        let (mut starts, mut callees) = (vec![0; counters + 1], vec![None; counters]);
        for &Entry { node, counter, times } in entries {
            let context = nodes.get(node);
            if counter == Entry::CALLS || counter == Entry::LOOPS && context.is_recursive {
                recorder.add_calls(context.number, context.target as usize, times);
            } else if ((counter ^ Entry::FOLDED_CALLS) as usize) < counters {
                let number = counter ^ Entry::FOLDED_CALLS;
                let target =
                    callees[number as usize].get_or_insert_with(|| places.of_target(number));
                recorder.add_calls(context.number, *target, times);
            } else if (counter as usize) < counters {
                starts[counter as usize] += 1;
            }
        }
        (1..=counters).for_each(|counter| starts[counter] += starts[counter - 1]);
        let mut runs = vec![(0, 0); starts[counters]];
        for entry in entries.iter().filter(|entry| (entry.counter as usize) < counters) {
            let start = &mut starts[entry.counter as usize];
            *start -= 1;
            runs[*start] = (nodes.get(entry.node).number, entry.times);
        }
        Self { recorder, nodes, runs, starts, total: Counts::ZERO }
    }

    /// Each execution of the block with this `counter` has counted `each` at `place`.
    pub fn add_block(&mut self, counter: usize, place: usize, each: &Counts) {
        let runs = &self.runs[self.starts[counter]..self.starts[counter + 1]];
        self.recorder.add(place, each, runs);
        let times = runs.iter().fold(0, |sum, &(_, times)| times.wrapping_add(sum));
        self.total.add_times(each, times);
    }

    pub fn add_calls(&mut self, node: u32, target: usize, times: u64) {
        self.recorder.add_calls(self.nodes.get(node).number, target, times);
    }

    pub fn add(&mut self, node: u32, place: usize, counts: &Counts) {
        self.recorder.add(place, counts, &[(self.nodes.get(node).number, 1)]);
        self.total += counts;
    }
}
