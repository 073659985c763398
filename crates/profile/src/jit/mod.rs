//! Names for generated code, from the files that JITs write for `perf`.
//!
//! Either file is a log of records, each of which names a range of addresses. An address may have
//! several, as a JIT frees code and uses the memory again. A record holds from when it was written
//! until a later one covers it; [`JitLog::replay`] corrects that for JITs that write them late.

mod jitdump;
mod names;
mod perf_map;
mod replay;

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use crate::SourceLine;
pub use names::JitFunction;

/// When code ran, by the clocks of both kinds of file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct When {
    /// By the monotonic clock.
    pub nanoseconds: u64,
    /// The length that the perf map had, since it has no times.
    pub map_length: u64,
}

/// The records of one perf map or jitdump file.
///
/// ```
/// use hwtally_profile::{JitLog, When};
///
/// let map = b"1000 40 JS:~parse /srv/app.js:3:15\n1000 80 JS:*sum /srv/app.js:9:13\n";
/// let log = JitLog::from_perf_map(map, 0);
/// let name = |map_length| log.find(0x1010, When { nanoseconds: 0, map_length }).unwrap().name;
/// assert_eq!([&*name(40), &*name(80)], ["parse", "sum"]);
/// ```
#[derive(Default)]
pub struct JitLog {
    /// In the order of the file.
    records: Vec<Record>,
    /// The start and the index of each record, sorted, by the number of bits in its size. Those that
    /// cover an address then start in a short stretch of each list.
    by_size: Vec<Vec<(u64, usize)>>,
    damage: Option<String>,
}

#[derive(Clone, Default)]
struct Record {
    code: Range<u64>,
    /// As the JIT wrote it.
    name: Arc<str>,
    function: OnceCell<JitFunction>,
    /// The distance into the code at which each line starts, in order.
    lines: Arc<[(u64, SourceLine)]>,
    /// The code as it was generated, if the file has it.
    bytes: Arc<[u8]>,
    written: When,
    /// When its code first ran, if that was before it was written.
    ran_early: Option<u64>,
    /// What ran at its addresses before this time was other code, which has no record.
    not_before: u64,
}

impl Record {
    fn is_written(&self, when: When) -> bool {
        self.written.nanoseconds <= when.nanoseconds && self.written.map_length <= when.map_length
    }

    fn holds(&self, when: When) -> bool {
        self.is_written(when) || self.ran_early.is_some_and(|time| time <= when.nanoseconds)
    }
}

impl JitLog {
    fn new(mut records: Vec<Record>, damage: Option<String>) -> Self {
        records.retain(|record| !record.code.is_empty());
        let mut by_size = Vec::<Vec<_>>::new();
        for (index, Record { code, .. }) in records.iter().enumerate() {
            let bits = (code.end - code.start).ilog2() as usize;
            by_size.resize_with(by_size.len().max(bits + 1), Vec::new);
            by_size[bits].push((code.start, index));
        }
        by_size.iter_mut().for_each(|list| list.sort_unstable());
        Self { records, by_size, damage }
    }

    /// The function that was at `address` then, at the line of that address if the file tells it.
    pub fn find(&self, address: u64, when: When) -> Option<JitFunction> {
        let (current, next) = self.around(address, when);
        let record = &self.records[current.or(next)?];
        if when.nanoseconds < record.not_before {
            return None;
        }
        let mut function = record.function.get_or_init(|| JitFunction::named(&record.name)).clone();
        let after = record.lines.partition_point(|&(at, _)| at <= address - record.code.start);
        if let Some((_, line)) = record.lines[..after].last() {
            function.line = Some(line.clone());
        }
        Some(function)
    }

    /// Whether the record that [`JitLog::find`] goes by had been written by then.
    pub fn had_named(&self, address: u64, when: When) -> bool {
        self.around(address, when).0.is_some_and(|index| self.records[index].is_written(when))
    }

    /// The last record of `address` that holds then, and the first after it.
    fn around(&self, address: u64, when: When) -> (Option<usize>, Option<usize>) {
        let mut covering = Vec::new();
        for (bits, list) in self.by_size.iter().enumerate() {
            let before = list[..list.partition_point(|&(start, _)| start <= address)].iter().rev();
            let near = before.take_while(|&&(start, _)| (address - start) >> bits < 2);
            let indexes = near.map(|&(_, index)| index);
            covering.extend(indexes.filter(|&index| address < self.records[index].code.end));
        }
        let current =
            covering.iter().copied().filter(|&index| self.records[index].holds(when)).max();
        (current, covering.into_iter().filter(|&index| Some(index) > current).min())
    }

    /// Whether it names no code.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// What could not be read, as a clause: "line 7 is damaged". The rest of the file is used.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }
}
