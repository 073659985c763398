//! The generic core, which estimates cycles.
//!
//! It is an interval model with two clocks. Blocks are *dispatched* in order, no faster than the
//! core can execute them and only so far ahead of retirement. Each result is ready a latency
//! after its sources, and a block *retires* when all of its own are. So whatever does not depend
//! on a slow result overlaps with it. Each tick by which the clock of retirement moves is charged
//! at once to whatever has held it up.

mod bill;
mod blocks;
mod demand;
mod graph;
mod parameters;
mod predictor;
mod prefetcher;
mod prices;

pub use bill::Bill;
pub use blocks::{Role, Timings};
pub use prices::{Discount, Mean};

use parameters::TICKS;
use predictor::Predictor;
use prefetcher::{Pattern, Prefetcher};
use prices::Schedule;

use super::caches::Outcome;
use super::code::Site;
use crate::arch::log::{Access, Place, Repetition};

/// The times of retirement are kept for each so many instructions, for so many such groups.
const GROUP: u64 = 16;
const GROUPS: usize = 64;
const RECENT: usize = 256;

/// All times are in ticks. Zeroed memory is valid.
pub struct Core {
    dispatch: u64,
    retire: u64,
    instructions: u64,
    /// One more than the number of the block that has begun, or 0; and its next micro-operation.
    running: usize,
    next_uop: usize,
    /// That one starts no earlier than this, and those before it are all done by then.
    earliest: u64,
    done: u64,
    /// When the lines that have been asked for will have passed.
    busy_until: u64,
    /// When the value in each place is there.
    ready: [u64; 1 << Place::BITS],
    retired: [u64; GROUPS],
    /// The addresses of some recent stores, and when their data is there.
    stores: [(u64, u64); RECENT],
    /// The same for lines that have been missed.
    arrivals: [(u64, u64); RECENT],
    prefetcher: Prefetcher,
    pub predictor: Predictor,
    pub schedule: Schedule,
    /// For places that have none of their own yet: of mispredictions, and of misses of data and of code.
    mispredictions: Discount,
    misses: [Discount; 2],
}

/// What it takes to get a line.
pub struct Miss {
    /// From asking for it to having it, unless it has been prefetched.
    latency: u64,
    /// From then until the next line can come.
    interval: u64,
}

impl Core {
    /// When something can start that needs these two values.
    #[inline(always)]
    fn start(&self, [first, second]: [Place; 2], earliest: u64) -> u64 {
        self.ready[usize::from(second)].max(earliest).max(self.ready[usize::from(first)])
    }

    /// Runs the micro-operations of `block` up to that one.
    #[inline(always)]
    fn run_to(&mut self, block: usize, uop: u16, timings: &Timings) {
        let first = timings.of(block).first_uop as usize;
        let (end, dispatch) = (first + usize::from(uop), self.dispatch);
        // A signal may have cut the last run short.
        if std::mem::replace(&mut self.running, block + 1) != block + 1 || self.next_uop > end {
            self.next_uop = first;
        }
        let (mut earliest, mut done) = (self.earliest.max(dispatch), self.done);
        for uop in timings.uops.get(self.next_uop..end).unwrap_or_default() {
            let ready = self.start(uop.sources, earliest) + u64::from(uop.latency);
            self.ready[usize::from(uop.result)] = ready;
            (earliest, done) = (dispatch, done.max(ready));
        }
        (self.next_uop, self.earliest, self.done) = (end, earliest, done);
    }

    /// Runs the rest of `block`, which takes so many `ticks`. Returns how long it has waited besides.
    #[inline(never)]
    pub fn end(&mut self, block: usize, ticks: u64, timings: &Timings) -> u64 {
        let timing = timings.of(block);
        self.run_to(block, timing.uops, timings);
        self.running = 0;
        self.retire += ticks;
        let chains = self.stall_until(self.done);
        let group = |instructions: u64| (instructions / GROUP) as usize % GROUPS;
        let first = self.instructions;
        self.instructions += u64::from(timing.instructions);
        let mut last = self.instructions;
        self.retired[group(last)] = self.retire;
        while last > first + GROUP {
            last -= GROUP;
            self.retired[group(last)] = self.retire;
        }
        let oldest =
            self.retired[group(self.instructions.wrapping_sub(timings.parameters.in_flight))];
        self.dispatch = (self.dispatch + ticks).max(oldest);
        chains
    }

    /// Holds retirement up, and returns for how long.
    #[inline(always)]
    fn stall_until(&mut self, time: u64) -> u64 {
        let ticks = time.saturating_sub(self.retire);
        self.retire += ticks;
        ticks
    }

    /// The ticks that are lost, as the branch that has just ended `block` was mispredicted.
    #[inline(always)]
    pub fn recover(&mut self, block: usize, is_simulated: bool, timings: &mut Timings) -> u64 {
        let (timing, full) = (&mut timings.blocks[block], timings.parameters.misprediction);
        let ticks = is_simulated.then(|| {
            self.dispatch = self.start(timing.condition, self.dispatch) + full;
            self.stall_until(self.dispatch)
        });
        prices::learn_or_quote([&mut timing.mispredictions, &mut self.mispredictions], ticks, full)
    }

    /// The ticks that a repeated instruction takes to go over a `line` of so many bytes.
    pub fn repeat(&mut self, site: &Site, line: u64, is_simulated: bool, timings: &Timings) -> u64 {
        let ticks = match (site.repetition, site.access) {
            (Some(Repetition::Compares { element }), _) => line * TICKS / u64::from(element.max(1)),
            (_, Access::Store) => line * TICKS / timings.parameters.string_bytes,
            _ => 0,
        };
        self.retire += ticks * u64::from(is_simulated);
        ticks
    }

    /// What it takes for a reference to get the `line` of so many bytes at `address`.
    #[inline(always)]
    pub fn classify(
        &mut self,
        reference: usize,
        address: u64,
        line: u64,
        access: Access,
        outcome: &Outcome,
        Timings { parameters, .. }: &Timings,
    ) -> Miss {
        let walks = u64::from(outcome.misses_tlb);
        let walk = walks * parameters.walk_latency;
        let Some(level) = outcome.depth.checked_sub(1) else {
            return Miss { latency: walk, interval: 0 };
        };
        let more = walks * parameters.walk_interval + outcome.written * parameters.write_back;
        if access == Access::Fetch {
            return Miss { latency: walk + parameters.fetch_latency[level], interval: 0 };
        }
        let (latency, interval) =
            match self.prefetcher.pattern(reference, address, line, parameters.stride) {
                Pattern::Stream => (0, parameters.stream_interval[level]),
                Pattern::Stride => (0, parameters.miss_interval[level]),
                Pattern::None => {
                    (walk + parameters.miss_latency[level], parameters.miss_interval[level])
                }
            };
        Miss { latency, interval: interval + more }
    }

    /// The ticks that are lost to a miss. If it was simulated, that is what has been `paid`.
    #[inline(always)]
    pub fn price(&mut self, site: &mut Site, miss: &Miss, paid: Option<u64>) -> u64 {
        let usual = &mut self.misses[usize::from(site.access == Access::Fetch)];
        prices::learn_or_quote([&mut site.misses, usual], paid, miss.latency + miss.interval)
    }

    /// Simulates the use of the `line` at `address`, which may be a `further` one of its operand.
    /// Returns the ticks that are lost in waiting for it.
    #[inline(always)]
    pub fn access(
        &mut self,
        site: &Site,
        address: u64,
        line: u64,
        is_further: bool,
        miss: &Miss,
        timings: &Timings,
    ) -> u64 {
        if site.access == Access::Fetch {
            self.dispatch += miss.latency;
            return self.stall_until(self.dispatch);
        }
        let (Role { block, load, overhang, store }, parameters) = (site.role, &timings.parameters);
        let slot = |address: u64| (address ^ address >> 8) as usize % RECENT;
        self.busy_until = self.busy_until.max(self.dispatch) + miss.interval;
        let mut until = self.busy_until.saturating_sub(parameters.queue);
        if let Some(uop) = load.filter(|_| !is_further || store.is_none()) {
            self.run_to(block as usize, uop, timings);
            let line = address >> line.trailing_zeros();
            if miss.latency > 0 {
                let asked = self.start(timings.uops[self.next_uop].sources, self.dispatch);
                let arrival = self.busy_until.max(asked + miss.latency);
                (self.arrivals[slot(line)], until) =
                    ((line, arrival), arrival + u64::from(overhang));
            }
            let time_of = |(key, time), wanted| if key == wanted { time } else { 0 };
            // The load's own latency is yet to come.
            let stored = time_of(self.stores[slot(address)], address) + parameters.forwarding;
            let stored = stored.saturating_sub(parameters.load_latency[0]);
            self.earliest = self.earliest.max(stored).max(time_of(self.arrivals[slot(line)], line));
        }
        if let Some((uop, data)) = store.filter(|_| !is_further) {
            self.run_to(block as usize, uop, timings);
            self.stores[slot(address)] = (address, self.ready[usize::from(data)]);
        }
        self.stall_until(until)
    }
}
