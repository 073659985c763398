//! The totals of one path on one thread: kept by that thread, and readable by any without a lock.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::time::{Duration, Instant};

use crate::layout::{Entry, Layout};
use crate::report::Region;
use crate::scale::Sample;
use crate::tally::{Cause, Reason, Record, Spread, reason};

/// What the calls of a region have added up to, for one value.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    pub inclusive: Sample,
    pub exclusive: Sample,
    /// Of the calls whose value is known by itself, by Welford's method.
    known: u64,
    min: f64,
    max: f64,
    mean: f64,
    squares: f64,
}

impl Account {
    #[inline]
    pub fn note_call(&mut self, value: f64) {
        self.known += 1;
        if value < self.min || self.known == 1 {
            self.min = value;
        }
        if value > self.max || self.known == 1 {
            self.max = value;
        }
        let gap = value - self.mean;
        self.mean += gap / self.known.cast_signed() as f64;
        self.squares += gap * (value - self.mean);
    }

    fn spread(&self) -> Option<Spread> {
        let &Self { known: count, min, max, mean, squares, .. } = self;
        let stddev = (squares / count as f64).sqrt();
        (count > 0).then_some(Spread { count, min, max, mean, stddev })
    }

    #[inline]
    fn to_words(self) -> [u64; WORDS] {
        let Self { inclusive: a, exclusive: b, known, .. } = self;
        let [min, max, mean, squares] =
            [self.min, self.max, self.mean, self.squares].map(f64::to_bits);
        [
            a.value, a.enabled, a.running, b.value, b.enabled, b.running, known, min, max, mean,
            squares,
        ]
    }

    fn from_words(words: [u64; WORDS]) -> Self {
        let sample =
            |at| Sample { value: words[at], enabled: words[at + 1], running: words[at + 2] };
        let [.., min, max, mean, squares] = words.map(f64::from_bits);
        Self {
            inclusive: sample(0),
            exclusive: sample(3),
            known: words[6],
            min,
            max,
            mean,
            squares,
        }
    }
}

const WORDS: usize = 11;

/// A copy of a thread's accounts, behind a sequence lock.
pub(super) struct Log {
    pub path: usize,
    pub is_open: AtomicBool,
    /// Its only call began before a fork, in the parent.
    pub is_inherited: AtomicBool,
    /// Twice the number of calls, and odd during a write.
    sequence: AtomicU64,
    accounts: Box<[[AtomicU64; WORDS]]>,
    /// Why a call had no value. The sum of the others would be short, so it has none either.
    pub losses: Box<[OnceLock<Reason>]>,
}

impl Log {
    pub fn new(path: usize, entries: usize) -> Self {
        Self {
            path,
            is_open: AtomicBool::new(false),
            is_inherited: AtomicBool::new(false),
            sequence: AtomicU64::new(0),
            accounts: (0..entries).map(|_| Default::default()).collect(),
            losses: (0..entries).map(|_| OnceLock::new()).collect(),
        }
    }

    /// For the owning thread alone.
    #[inline]
    pub fn write(&self, calls: u64, accounts: &[Account]) {
        self.sequence.store(2 * calls - 1, Relaxed);
        fence(Release);
        for (cells, account) in self.accounts.iter().zip(accounts) {
            cells.iter().zip(account.to_words()).for_each(|(cell, word)| cell.store(word, Relaxed));
        }
        self.sequence.store(2 * calls, Release);
    }

    /// `None` if the writer has stopped halfway, as when its own signal handler exits.
    fn read(&self) -> Option<(u64, Vec<Account>)> {
        let start = Instant::now();
        let mut accounts = Vec::with_capacity(self.accounts.len());
        while start.elapsed() < Duration::from_secs(5) {
            let before = self.sequence.load(Acquire);
            let words = self.accounts.iter().map(|cells| cells.each_ref().map(|c| c.load(Relaxed)));
            accounts.extend(words.map(Account::from_words));
            fence(Acquire);
            if before.is_multiple_of(2) && self.sequence.load(Relaxed) == before {
                return Some((before / 2, accounts));
            }
            accounts.clear();
            std::thread::yield_now();
        }
        None
    }

    /// The values so far, as a region with no name or children.
    pub fn region(&self, layout: &Layout) -> Region {
        let (calls, accounts) = self.read().unwrap_or_default();
        let records = |sample: fn(&Account) -> Sample| {
            let record = |(index, entry): (usize, &Entry)| -> Record {
                match self.losses[index].get() {
                    _ if calls == 0 => entry.without_number(self.why_no_calls()),
                    Some(loss) => entry.without_number(loss.clone()),
                    None => layout.record_of(entry, sample(&accounts[index])),
                }
            };
            layout.derive(layout.entries.iter().enumerate().map(record).collect())
        };
        let mut events = records(|account| account.inclusive);
        for (record, account) in events.iter_mut().zip(&accounts) {
            record.per_call = account.spread().filter(|_| record.value.is_some());
        }
        Region {
            calls,
            events,
            exclusive: records(|account| account.exclusive),
            ..Region::default()
        }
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
