//! The core's parameters, as its data file has them.
//!
//! Nothing here uses floating point, as the engine runs with the guest's rounding mode and traps.

use crate::arch::{CORE, OPCODES, mnemonic};

/// Times are kept in ticks, of which a cycle has so many.
pub const TICKS: u64 = 60;

/// Nothing runs beside the first.
pub const UNITS: [&str; 11] = [
    "all", "none", "integer", "shift", "multiply", "divide", "vector", "shuffle", "sum", "product",
    "root",
];

/// What an instruction takes.
#[derive(Clone, Copy, Default)]
pub struct Class {
    pub unit: u8,
    pub latency: u16,
    pub busy: u16,
    is_known: bool,
}

/// The data file says what each is. Those in pairs are for general and for vector registers, and
/// those in threes for the levels that a line may come from.
pub struct Parameters {
    pub issue: u64,
    pub load: [u64; 2],
    pub store: [u64; 2],
    pub taken_branch: u64,
    pub indirect_branch: u64,
    pub in_flight: u64,
    pub misprediction: u64,
    pub load_latency: [u64; 2],
    pub forwarding: u64,
    pub miss_latency: [u64; 3],
    pub miss_interval: [u64; 3],
    pub stream_interval: [u64; 3],
    pub fetch_latency: [u64; 3],
    pub walk_latency: u64,
    pub walk_interval: u64,
    pub write_back: u64,
    pub queue: u64,
    pub stride: u64,
    pub string_bytes: u64,
}

/// The classes of the opcodes that have been met. Zeroed memory is valid.
pub struct Classes([Class; OPCODES]);

/// What follows `name` in each line that starts with it.
fn rows(name: &str) -> impl Iterator<Item = impl Iterator<Item = &'static str>> {
    CORE.lines().filter_map(move |line| {
        Some(line.strip_prefix(name)?.strip_prefix(' ')?.split_ascii_whitespace())
    })
}

/// Reads `3` or `1/4`.
fn ticks(cycles: &str) -> Option<u64> {
    let (above, below) = cycles.split_once('/').unwrap_or((cycles, "1"));
    (TICKS * above.parse::<u64>().ok()?).checked_div(below.parse().ok()?)
}

fn times<const N: usize>(name: &str) -> [u64; N] {
    let mut words = rows(name).flatten();
    let times = [(); N].map(|()| words.next().and_then(ticks));
    debug_assert!(!times.contains(&None), "{name}");
    times.map(Option::unwrap_or_default)
}

impl Parameters {
    pub fn read() -> Self {
        let time = |name| times::<1>(name)[0];
        let number = |name| time(name) / TICKS;
        Self {
            issue: time("issue"),
            load: ["load", "vector-load"].map(time),
            store: ["store", "vector-store"].map(time),
            taken_branch: time("taken-branch"),
            indirect_branch: time("indirect-branch"),
            in_flight: number("in-flight"),
            misprediction: time("misprediction"),
            load_latency: ["load-latency", "vector-load-latency"].map(time),
            forwarding: time("forwarding"),
            miss_latency: times("miss-latency"),
            miss_interval: times("miss-interval"),
            stream_interval: times("stream-interval"),
            fetch_latency: times("fetch-latency"),
            walk_latency: time("walk-latency"),
            walk_interval: time("walk-interval"),
            write_back: time("write-back"),
            queue: time("queue"),
            stride: number("stride"),
            string_bytes: number("string-bytes"),
        }
    }
}

impl Classes {
    pub fn of(&mut self, opcode: u16) -> Class {
        let class = &mut self.0[usize::from(opcode) % OPCODES];
        if !class.is_known {
            *class = Class::named(mnemonic(opcode).bytes()).unwrap_or_default();
        }
        *class
    }
}

impl Class {
    fn named(name: &[u8]) -> Option<Self> {
        rows("unit").find_map(|mut row| {
            let [unit, latency, busy, _source] = [(); 4].map(|()| row.next().unwrap_or_default());
            row.find(|pattern| matches(pattern.as_bytes(), name))?;
            Some(Self {
                unit: UNITS.iter().position(|&known| known == unit)? as u8,
                latency: ticks(latency)? as u16,
                busy: ticks(busy)? as u16,
                is_known: true,
            })
        })
    }
}

/// In a pattern, `?` stands for any letter and `*` for any number of them.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| matches(rest, &name[skipped..])),
        ([wanted, rest @ ..], [letter, more @ ..]) => {
            [*letter, b'?'].contains(wanted) && matches(rest, more)
        }
        _ => pattern.is_empty() && name.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::Geometry;

    #[test]
    fn the_data_file_is_whole() {
        assert_eq!(rows("models").flatten().collect::<String>(), Geometry::GENERIC.to_string());
        assert_eq!(Parameters::read().load_latency, [4 * TICKS, 8 * TICKS]);
        for row in rows("unit") {
            let row: Vec<_> = row.collect();
            assert!(UNITS.contains(&row[0]) && row[1..3].iter().all(|time| ticks(time).is_some()));
        }
    }

    /// Some names fit several patterns.
    #[test]
    fn names_find_their_units() {
        for (unit, names) in [
            ("integer", "add lea popcnt movsxd andn"),
            ("none", "mov pop prefetcht0 movdqa"),
            ("shift", "shl sar jne cmovge setb"),
            ("multiply", "mul pext"),
            ("all", "lock pause mfence pgatherdd"),
            ("root", "divsd sqrtps fsin"),
            ("product", "mulsd fmadd231pd pmulld sha256rnds2"),
            ("sum", "addsd cvtsi2sd"),
            ("shuffle", "pshufb shufps pmovmskb"),
            ("vector", "pxor paddd andps maxsd"),
        ] {
            for name in names.split(' ') {
                let class = Class::named(name.as_bytes()).unwrap();
                assert_eq!(UNITS[usize::from(class.unit)], unit, "{name}");
            }
        }
    }
}
