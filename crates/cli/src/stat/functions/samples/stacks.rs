//! Unwinds each sample, and adds it to the sums of its thread and its stack.

use hwtally::sampling::{Observation, Sample, What};
use hwtally_profile::{Architecture, Ending, Registers, Walk, unwind};
use hwtally_report::profile::Thread;
use rustc_hash::FxHashMap;

use super::super::contexts::Numbered;
use super::processes::Processes;
use super::sites::Sites;
use crate::stat::switches::Switches;

/// A stack: its parent, and the site that it ends in. A stack that was cut begins with no site.
pub type Node = (Option<u32>, Option<u32>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row {
    pub thread: u32,
    pub node: u32,
    pub event: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub samples: u64,
    /// Of their periods, and of the squares of those.
    pub count: u64,
    pub squares: f64,
}

impl Sum {
    pub fn and(self, other: Self) -> Self {
        let (samples, count) =
            (self.samples + other.samples, self.count.saturating_add(other.count));
        Self { samples, count, squares: self.squares + other.squares }
    }
}

/// All samples of a run.
#[derive(Default)]
pub struct Stacks {
    pub threads: Vec<Thread>,
    /// Each after its parent.
    pub nodes: Vec<Node>,
    pub rows: FxHashMap<Row, Sum>,
    /// The samples whose stacks went on past their copies, led nowhere, or were partly guessed.
    pub too_deep: u64,
    pub astray: u64,
    pub guessed: u64,
}

pub struct Collector {
    processes: Processes,
    sites: Sites,
    switches: Switches,
    wants_callers: bool,
    nodes: Numbered<Node>,
    stacks: Stacks,
}

impl Collector {
    pub fn new(sites: Sites, switches: Switches, wants_callers: bool) -> Self {
        let (processes, nodes) = (Processes::new(), Numbered::new());
        Self { processes, sites, switches, wants_callers, nodes, stacks: Stacks::default() }
    }

    /// Learns of a process or thread that runs already.
    pub fn attach(&mut self, id: u32) {
        self.processes.attach(id);
    }

    pub fn observe(&mut self, Observation { time, pid, tid, what }: Observation) {
        let task = (pid, tid);
        for dump in self.processes.dumps.drain(..) {
            self.sites.object(&dump, None);
        }
        match what {
            What::Sample(sample) if self.switches.was_enabled(time) => {
                self.add(task, time, &sample)
            }
            What::Sample(_) => {}
            What::Map(mapping) => self.processes.map(task, &mapping, time),
            What::Start(parent, maker) => self.processes.start(task, (parent, maker), time),
            What::Exec(name) => self.processes.exec(pid, name, time),
            What::Rename(name) => self.processes.rename(task, name),
            What::Exit => self.processes.exit(task),
        }
    }

    fn add(&mut self, task: (u32, u32), time: u64, sample: &Sample) {
        let Self { processes, sites, wants_callers, nodes, stacks, .. } = self;
        let thread = processes.number(task);
        let space = &mut processes.get(task.0).space;
        let registers =
            architecture(sample).and_then(|own| Registers::from_perf(own, &sample.registers));
        let walk =
            registers.map(|own| unwind(own, &sample.stack, |address| sites.code(space, address)));
        let Walk { mut frames, mut cut, is_guessed } =
            walk.unwrap_or(Walk { cut: Some(Ending::NoWayOn), ..Walk::default() });
        // The registers may be from a little after a precise sample.
        if let Some(address) = sample.address {
            frames.splice(..frames.len().min(1), [address]);
        }
        // Amid an exec a thread has no callers in user mode.
        cut = cut.filter(|_| *wants_callers && !frames.is_empty());
        stacks.too_deep += u64::from(cut == Some(Ending::PastCopy) && !sample.stack.is_empty());
        stacks.astray += u64::from(cut == Some(Ending::NoWayOn));
        stacks.guessed += u64::from(is_guessed && cut.is_none());

        let mut node = cut.map(|_| nodes.number((None, None)));
        for &address in frames.iter().rev() {
            node = Some(nodes.number((node, Some(sites.in_process(space, address, time)))));
        }
        for (depth, &address) in sample.in_kernel.iter().enumerate().rev() {
            let site = sites.in_kernel(address.wrapping_sub((depth > 0).into()));
            node = Some(nodes.number((node, Some(site))));
        }
        let row = Row { thread, node: node.expect("a sample is in one mode"), event: sample.event };
        let own = Sum { samples: 1, count: sample.period, squares: (sample.period as f64).powi(2) };
        stacks.rows.entry(row).and_modify(|sum| *sum = sum.and(own)).or_insert(own);
    }

    pub fn finish(self) -> Stacks {
        Stacks { threads: self.processes.sampled, nodes: self.nodes.all, ..self.stacks }
    }
}

fn architecture(sample: &Sample) -> Option<Architecture> {
    match (std::env::consts::ARCH, sample.is_32_bit) {
        ("x86" | "x86_64", true) => Some(Architecture::X86),
        ("x86_64", false) => Some(Architecture::X86_64),
        ("aarch64", false) => {
            // SAFETY: it has no preconditions.
            let near_the_top = unsafe { libc::getauxval(libc::AT_RANDOM) };
            Some(Architecture::Arm64(near_the_top.ilog2() + 1))
        }
        _ => None,
    }
}
