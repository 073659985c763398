//! The totals of one path on one thread: kept by that thread, and readable by any without a lock.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::time::{Duration, Instant};

use hwtally_report::{Cause, Reason, Record, Region, Spread, reason};

use crate::layout::scale::Sample;
use crate::layout::{Entry, Layout};

/// A word that one thread writes. Its loads and stores cost what plain ones do.
#[derive(Default)]
struct Word(AtomicU64);

impl Word {
    #[inline]
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    fn add(&self, more: u64) {
        self.0.store(self.get().wrapping_add(more), Relaxed);
    }

    #[inline]
    fn real(&self) -> f64 {
        f64::from_bits(self.get())
    }

    #[inline]
    fn set_real(&self, real: f64) {
        self.0.store(real.to_bits(), Relaxed);
    }
}

/// A sum of samples.
#[derive(Default)]
pub(super) struct Sum([Word; 3]);

impl Sum {
    #[inline]
    pub fn add(&self, Sample { value, enabled, running }: Sample) {
        self.0.iter().zip([value, enabled, running]).for_each(|(word, more)| word.add(more));
    }

    fn get(&self) -> Sample {
        let [value, enabled, running] = self.0.each_ref().map(Word::get);
        Sample { value, enabled, running }
    }
}

/// What the calls of a region have added up to, for one value.
#[derive(Default)]
pub(super) struct Accumulator {
    pub inclusive: Sum,
    /// What the regions within it have counted.
    pub children: Sum,
    /// The number of calls whose value is known by itself.
    known: Word,
    min: Word,
    max: Word,
    /// The sums are of differences from the first call, so that the variance keeps its digits.
    first: Word,
    gaps: Word,
    squares: Word,
    /// Why a call had no value. The sum of the others would be short, so it has none either.
    pub loss: OnceLock<Reason>,
}

impl Accumulator {
    /// `value` is NaN if it is not known.
    #[inline]
    pub fn note_call(&self, value: f64) {
        if value.is_nan() {
            return;
        }
        if self.known.get() == 0 {
            [&self.min, &self.max, &self.first].into_iter().for_each(|word| word.set_real(value));
        }
        self.known.add(1);
        if value < self.min.real() {
            self.min.set_real(value);
        } else if value > self.max.real() {
            self.max.set_real(value);
        }
        let gap = value - self.first.real();
        self.gaps.set_real(self.gaps.real() + gap);
        self.squares.set_real(self.squares.real() + gap * gap);
    }

    fn clear(&self) {
        let sums = self.inclusive.0.iter().chain(&self.children.0);
        sums.chain([&self.known, &self.gaps, &self.squares])
            .for_each(|word| word.0.store(0, Relaxed));
    }

    fn spread(&self) -> Option<Spread> {
        let count = Some(self.known.get()).filter(|&count| count > 0)?;
        let [min, max, first, gaps, squares] =
            [&self.min, &self.max, &self.first, &self.gaps, &self.squares].map(Word::real);
        Some(Spread::from_shifted_sums(count, min..=max, first, gaps, squares))
    }
}

/// An accumulator at one moment.
struct Totals {
    inclusive: Sample,
    exclusive: Sample,
    per_call: Option<Spread>,
}

/// One thread's accumulators for one path, behind a sequence lock.
pub(super) struct PathTotals {
    pub path: usize,
    pub is_open: AtomicBool,
    /// Its only call began before a fork, in the parent.
    pub is_inherited: AtomicBool,
    /// A call ran in the engine because another counter had started it, which perturbs its values.
    pub met_engine: AtomicBool,
    /// Twice the number of calls, and odd during a write. A reset counts as one.
    sequence: AtomicU64,
    /// The number up to the last reset.
    forgotten: Word,
    pub accumulators: Box<[Accumulator]>,
}

impl PathTotals {
    pub fn new(path: usize, entries: usize) -> Self {
        Self {
            path,
            is_open: AtomicBool::new(false),
            is_inherited: AtomicBool::new(false),
            met_engine: AtomicBool::new(false),
            sequence: AtomicU64::new(0),
            forgotten: Word::default(),
            accumulators: (0..entries).map(|_| Accumulator::default()).collect(),
        }
    }

    /// Lets `update` change the accumulators, which then cover `calls` calls. Only the owning thread
    /// may write.
    #[inline(always)]
    pub fn write(&self, calls: u64, update: impl FnOnce(&[Accumulator])) {
        self.sequence.store(2 * calls - 1, Relaxed);
        fence(Release);
        update(&self.accumulators);
        self.sequence.store(2 * calls, Release);
    }

    /// Forgets so many `calls`, the last of which is this reset.
    pub fn reset(&self, calls: u64) {
        self.write(calls, |accumulators| {
            accumulators.iter().for_each(Accumulator::clear);
            self.forgotten.0.store(calls, Relaxed);
        });
    }

    /// `None` if the writer has stopped halfway, as when its own signal handler exits.
    fn read(&self) -> Option<(u64, Vec<Totals>)> {
        let start = Instant::now();
        let mut copies = Vec::with_capacity(self.accumulators.len());
        while start.elapsed() < Duration::from_secs(5) {
            let before = self.sequence.load(Acquire);
            copies.extend(self.accumulators.iter().map(|accumulator| Totals {
                inclusive: accumulator.inclusive.get(),
                exclusive: accumulator.inclusive.get().less(accumulator.children.get()),
                per_call: accumulator.spread(),
            }));
            let forgotten = self.forgotten.get();
            fence(Acquire);
            if before.is_multiple_of(2) && self.sequence.load(Relaxed) == before {
                return Some((before / 2 - forgotten, copies));
            }
            copies.clear();
            std::thread::yield_now();
        }
        None
    }

    /// The values so far, as a region with no name or children.
    pub fn region(&self, layout: &Layout) -> Region {
        let (calls, totals) = self.read().unwrap_or_default();
        let records = |sample: fn(&Totals) -> Sample| {
            let record = |(index, entry): (usize, &Entry)| -> Record {
                match self.accumulators[index].loss.get() {
                    _ if calls == 0 => entry.without_number(self.why_no_calls()),
                    Some(loss) => entry.without_number(loss.clone()),
                    None => layout
                        .record_of(index, |entry| sample(&totals[entry]))
                        .perturbed_if(self.met_engine.load(Relaxed)),
                }
            };
            layout.derive(layout.entries.iter().enumerate().map(record).collect())
        };
        let mut events = records(|totals| totals.inclusive);
        for (record, totals) in events.iter_mut().zip(&totals) {
            record.per_call = totals.per_call.filter(|_| record.value.is_some());
        }
        Region { calls, events, exclusive: records(|totals| totals.exclusive), ..Region::default() }
    }

    fn why_no_calls(&self) -> Reason {
        let (what, remedy) = match self.is_inherited.load(Relaxed) {
            true => {
                ("the region began in the parent of this forked process", "begin one in the child")
            }
            false => ("no call of the region has ended", "end it before the report is made"),
        };
        reason(Cause::NotCounted, what, remedy)
    }
}
