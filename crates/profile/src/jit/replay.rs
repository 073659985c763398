//! Pairs code with records that were written after it ran.
//!
//! A JIT may buffer its log, write it on another thread, or write it all at exit. Then only the
//! order of the records tells anything, and the code itself: when the bytes at an address change,
//! the next record of that address takes over. But a JIT also patches code that stays the same
//! function, so a slight change counts only where a record suggests so.

use std::collections::{BTreeMap, HashMap};

use super::{JitLog, When};

/// So many changed bytes, if they are most of those compared, are more than any patch.
const MORE_THAN_A_PATCH: usize = 24;

/// The code that has run under one record, by its address, and when each piece first did.
#[derive(Default)]
struct Seen<'a>(BTreeMap<u64, (&'a [u8], u64)>);

#[derive(Default)]
struct Change {
    compared: usize,
    changed: usize,
    /// When the newest of the code that was changed had first run.
    old_time: u64,
}

impl Seen<'_> {
    fn compare(&self, address: u64, code: &[u8]) -> Change {
        let mut change = Change::default();
        let before = self.0.range(..address).next_back();
        let within = self.0.range(address..address.saturating_add(code.len() as u64));
        // The pieces may overlap, and no byte is to count twice.
        let mut done = 0;
        for (&start, &(old, time)) in before.into_iter().chain(within) {
            done = done.max(start.saturating_sub(address) as usize);
            let old = old.get((address + done as u64 - start) as usize..).unwrap_or_default();
            for (old, new) in old.iter().zip(&code[done..]) {
                done += 1;
                change.compared += 1;
                if old != new {
                    change.changed += 1;
                    change.old_time = change.old_time.max(time);
                }
            }
        }
        change
    }
}

impl JitLog {
    /// Learns from the code that has run. Each piece lies in one function, and comes with the time
    /// at which it first ran and its address.
    pub fn replay<'a>(&mut self, pieces: impl IntoIterator<Item = (When, u64, &'a [u8])>) {
        let mut pieces = Vec::from_iter(pieces);
        pieces.sort_by_key(|&(when, ..)| when);
        let mut seen = HashMap::<usize, Seen>::new();
        for (when, address, code) in pieces {
            let (current, next) = self.around(address, when);
            let change = current.and_then(|index| seen.get(&index));
            let change = change.map_or_else(Change::default, |seen| seen.compare(address, code));
            let is_replaced =
                change.changed >= MORE_THAN_A_PATCH && change.changed * 4 >= change.compared * 3;
            let takes_over = |&next: &usize| {
                current.is_none_or(|current| {
                    is_replaced || change.changed > 0 && self.succeeds(next, current, address, code)
                })
            };
            let index = match (next.filter(takes_over), current) {
                (Some(next), _) => {
                    self.records[next].ran_early = Some(when.nanoseconds);
                    next
                }
                (None, Some(current)) => {
                    // A log that is written at exit has only the code that was left by then.
                    if is_replaced && !self.was_written_in_time(current) {
                        self.records[current].not_before = change.old_time + 1;
                        seen.remove(&current);
                    }
                    current
                }
                (None, None) => continue,
            };
            seen.entry(index).or_default().0.insert(address, (code, when.nanoseconds));
        }
    }

    /// Whether `code` at `address`, slightly changed from that of record `current`, is that of `next`.
    fn succeeds(&self, next: usize, current: usize, address: u64, code: &[u8]) -> bool {
        let next = &self.records[next];
        match next.bytes.get((address - next.code.start) as usize..) {
            Some(bytes @ [_, ..]) => bytes.iter().zip(code).all(|(its, ran)| its == ran),
            _ => {
                !self.was_written_in_time(current)
                    && next.code.start == self.records[current].code.start
            }
        }
    }

    fn was_written_in_time(&self, record: usize) -> bool {
        self.records[record].ran_early.is_none()
    }
}
