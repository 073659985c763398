//! Gates: instructions by which the library talks to the engine that is running it.
//!
//! Natively a gate only loads its number into a register. The library and the engine may come from
//! different builds, as when `hwtally stat` counts a program that uses the crate. So the number is
//! a hash of all that passes through a gate, and an engine ignores the gates of any other layout.

use std::mem::offset_of;

use crate::geometry::{Geometry, Level};
use crate::loss::Loss;
use crate::work::{Count, Counts, Totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Asks whether this thread is counted as part of a command, and has the models on there.
    Detect,
    /// The library's own work ends. Starts adding to its [`Totals`], if it has an interval open.
    Enter,
    /// That work starts.
    Leave,
    /// Holds the models of a [`Geometry`], or releases them. A refusal is a [`Loss`].
    Models,
    /// Makes a request about all threads of the process.
    Census,
    /// Names the benchmark under which calling contexts go from the next `Enter` on.
    Benchmark,
}

/// The requests of [`Gate::Census`].
#[derive(Clone, Copy)]
pub enum Census {
    /// An interval of the whole process starts, or ends.
    Open,
    Close,
    /// Writes the [`Totals`] of the process, or of that and its children.
    Read,
    ReadFamily,
}

impl Census {
    pub const ALL: [Census; 4] = [Census::Open, Census::Close, Census::Read, Census::ReadFamily];
}

/// Raise it when a gate changes its meaning or its registers, which no layout shows.
const PROTOCOL: usize = 4;

const LAYOUT: &[usize] = &[
    PROTOCOL,
    size_of::<Counts>(),
    size_of::<Totals>(),
    offset_of!(Totals, counts),
    offset_of!(Totals, losses),
    offset_of!(Totals, last_loss),
    size_of::<Geometry>(),
    offset_of!(Geometry, l1i),
    offset_of!(Geometry, l1d),
    offset_of!(Geometry, l2),
    offset_of!(Geometry, llc),
    offset_of!(Geometry, itlb),
    offset_of!(Geometry, dtlb),
    offset_of!(Geometry, counters),
    offset_of!(Geometry, core),
    offset_of!(Level, sets),
    offset_of!(Level, ways),
    offset_of!(Level, line),
];

impl Gate {
    pub const ALL: [Gate; 6] =
        [Gate::Detect, Gate::Enter, Gate::Leave, Gate::Models, Gate::Census, Gate::Benchmark];

    /// It has its top bit set, so it is never 0 and never an address.
    pub const fn number(self) -> u64 {
        const FIRST: u64 = fingerprint(LAYOUT, &[Count::NAMES, Loss::NAMES]) << 8 | 1 << 63;
        FIRST + self as u64
    }
}

/// FNV-1a. White space is left out, as compilers differ in how they print a list of names.
const fn fingerprint(mut numbers: &[usize], mut names: &[&str]) -> u64 {
    const fn mix(hash: u64, value: u64) -> u64 {
        (hash ^ value).wrapping_mul(0x100_0000_01b3)
    }
    let mut hash = 0xcbf2_9ce4_8422_2325;
    while let [number, rest @ ..] = numbers {
        (hash, numbers) = (mix(hash, *number as u64), rest);
    }
    while let [text, rest @ ..] = names {
        let mut bytes = text.as_bytes();
        while let [byte, rest @ ..] = bytes {
            if !byte.is_ascii_whitespace() {
                hash = mix(hash, *byte as u64);
            }
            bytes = rest;
        }
        names = rest;
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_of_layout_changes_the_number() {
        let names = [Count::NAMES, Loss::NAMES];
        let today = fingerprint(LAYOUT, &names) << 8;
        assert_eq!(Gate::Detect.number(), today | 1 << 63);
        for index in 0..LAYOUT.len() {
            let mut moved = LAYOUT.to_vec();
            moved[index] += 8;
            assert_ne!(fingerprint(&moved, &names) << 8, today);
        }
        for index in 0..names.len() {
            let mut words: Vec<_> = names[index].split_whitespace().collect();
            let with = |text: String| {
                let mut names = names;
                names[index] = &text;
                fingerprint(LAYOUT, &names) << 8
            };
            assert_eq!(with(words.join("\n")), today);
            words.swap(0, 1);
            assert_ne!(with(words.join(" ")), today);
        }
    }
}
