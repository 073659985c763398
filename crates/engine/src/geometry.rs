//! The sizes of the modelled caches, TLBs and branch predictor.

use std::fmt;

const K: u64 = 1 << 10;
/// The page of a modelled TLB unless it says otherwise, whatever this machine's is.
const PAGE: u32 = 4096;
/// Each line or entry takes four bytes for each thread.
const MOST_ENTRIES: u64 = 1 << 26;
const MOST_WAYS: u64 = 512;
pub(crate) const LARGEST_FIRST_LEVEL: u64 = K * K;

/// A cache, or a TLB, whose lines are pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Level {
    pub sets: u32,
    pub ways: u32,
    pub line: u32,
}

/// All that the models depend on. It is written as `--cache` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Geometry {
    pub(crate) l1i: Level,
    pub(crate) l1d: Level,
    pub(crate) l2: Level,
    pub(crate) llc: Level,
    pub(crate) itlb: Level,
    pub(crate) dtlb: Level,
    /// The branch predictor's counters.
    pub(crate) counters: u32,
    /// The version of the generic core whose cycles are estimated, or 0 if none are.
    pub(crate) core: u32,
}

impl Level {
    const fn new(entries: u64, ways: u32, line: u32) -> Self {
        Self { sets: (entries / ways as u64) as u32, ways, line }
    }

    pub fn entries(&self) -> u64 {
        u64::from(self.sets) * u64::from(self.ways)
    }

    fn checked(entries: u64, ways: u64, line: u64) -> Result<Self, String> {
        if !(1..=MOST_WAYS).contains(&ways) {
            Err(format!("the ways must number from 1 to {MOST_WAYS}"))
        } else if entries == 0 || !entries.is_multiple_of(ways) {
            Err(format!("{entries} entries do not make whole sets of {ways} ways"))
        } else if entries > MOST_ENTRIES {
            Err(format!("the model holds at most {} entries", Size(MOST_ENTRIES)))
        } else {
            Ok(Self::new(entries, ways as u32, line as u32))
        }
    }

    fn cache(numbers: &[u64], is_first: bool) -> Result<Self, String> {
        let &[size, ways, line] = numbers else { return Err("write SIZE/WAYS/LINE".into()) };
        if !line.is_power_of_two() || !(16..=PAGE.into()).contains(&line) {
            return Err(format!("the line must be a power of two from 16 to {PAGE} bytes"));
        }
        if size == 0 || !size.is_multiple_of(line.saturating_mul(ways.max(1))) {
            return Err("the size must be a multiple of the ways times the line".into());
        }
        let level = Self::checked(size / line, ways, line)?;
        if is_first && !level.sets.is_power_of_two() {
            Err(format!("a first-level cache has a power of two of sets, not {}", level.sets))
        } else if is_first && size > LARGEST_FIRST_LEVEL {
            Err(format!("a first-level cache holds at most {}", Size(LARGEST_FIRST_LEVEL)))
        } else {
            Ok(level)
        }
    }

    fn tlb(numbers: &[u64]) -> Result<Self, String> {
        match *numbers {
            [entries, ways] => Self::checked(entries, ways, PAGE.into()),
            [entries, ways, page]
                if page.is_power_of_two() && (4 * K..=K * K * K).contains(&page) =>
            {
                Self::checked(entries, ways, page)
            }
            [_, _, _] => Err("the page must be a power of two from 4K to 1G".into()),
            _ => Err("write ENTRIES/WAYS or ENTRIES/WAYS/PAGE".into()),
        }
    }
}

impl Geometry {
    /// For whatever a machine does not tell.
    pub(crate) const COMMON: Self = Self {
        l1i: Level::new(32 * K / 64, 8, 64),
        l1d: Level::new(32 * K / 64, 8, 64),
        l2: Level::new(K * K / 64, 16, 64),
        llc: Level::new(32 * K * K / 64, 16, 64),
        itlb: Level::new(1536, 12, PAGE),
        dtlb: Level::new(1536, 12, PAGE),
        counters: 1 << 16,
        core: 0,
    };

    /// The generic core, with its own caches and TLBs. It is the same on every machine.
    pub const GENERIC: Self = Self {
        l2: Level::new(512 * K / 64, 8, 64),
        llc: Level::new(16 * K * K / 64, 16, 64),
        core: 1,
        ..Self::COMMON
    };

    /// Whether cycles are estimated.
    pub fn has_core(&self) -> bool {
        self.core != 0
    }

    /// The bytes in a line of the first-level data cache, and in one of the last-level cache.
    pub fn data_lines(&self) -> [u32; 2] {
        [self.l1d.line, self.llc.line]
    }

    /// The bytes in a line of the second-level cache.
    pub fn second_line(&self) -> u32 {
        self.l2.line
    }

    /// This geometry with the changes in `text`, such as `l1d=32K/8/64,llc=8M/16/64`.
    ///
    /// # Errors
    /// What is wrong with the first item that no hardware could have.
    pub fn with(mut self, text: &str) -> Result<Self, String> {
        let mut seen = Vec::new();
        for item in text.split(',').map(str::trim) {
            let wrong = |what: String| format!("impossible geometry `{item}`: {what}");
            let (name, numbers) = item.split_once('=').unwrap_or((item, ""));
            let name = name.trim().to_ascii_lowercase();
            if seen.contains(&name) {
                return Err(wrong(format!("{name} is given twice")));
            }
            self.set(&name, numbers).map_err(wrong)?;
            seen.push(name);
        }
        Ok(self)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let numbers = || value.split_terminator('/').map(number).collect::<Result<Vec<_>, _>>();
        match name {
            "core" if value.trim() == CoreName(Self::GENERIC.core).to_string() => {
                self.core = Self::GENERIC.core
            }
            "core" => {
                return Err(format!("this version has only {}", CoreName(Self::GENERIC.core)));
            }
            "l1i" => self.l1i = Level::cache(&numbers()?, true)?,
            "l1d" => self.l1d = Level::cache(&numbers()?, true)?,
            "l2" => self.l2 = Level::cache(&numbers()?, false)?,
            "llc" => self.llc = Level::cache(&numbers()?, false)?,
            "itlb" => self.itlb = Level::tlb(&numbers()?)?,
            "dtlb" => self.dtlb = Level::tlb(&numbers()?)?,
            "branch" => match numbers()?[..] {
                [counters @ ..=0x1_0000] if counters.is_power_of_two() => {
                    self.counters = counters as u32
                }
                _ => return Err("the counters must be a power of two up to 64K".into()),
            },
            _ => return Err("the parts are l1i, l1d, l2, llc, itlb, dtlb, branch and core".into()),
        }
        Ok(())
    }
}

/// Reads `32768`, `32K`, `32KB` or `32KiB`, and likewise with `M` and `G`.
fn number(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match &*unit.to_ascii_lowercase() {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(K),
        "m" | "mb" | "mib" => Some(K * K),
        "g" | "gb" | "gib" => Some(K * K * K),
        _ => None,
    };
    let number = factor.and_then(|factor| digits.parse::<u64>().ok()?.checked_mul(factor));
    number.ok_or_else(|| format!("`{text}` is not a whole number, with or without K, M or G"))
}

/// A number with the largest suffix that divides it.
struct Size(u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = (self.0.trailing_zeros() / 10).min(3);
        write!(f, "{}{}", self.0 >> (10 * steps), ["", "K", "M", "G"][steps as usize])
    }
}

struct CoreName(u32);

impl fmt::Display for CoreName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "generic-{}", self.0)
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { l1i, l1d, l2, llc, itlb, dtlb, counters, core } = self;
        for (name, cache) in [("l1i", l1i), ("l1d", l1d), ("l2", l2), ("llc", llc)] {
            let size = Size(cache.entries() * u64::from(cache.line));
            write!(f, "{name}={size}/{}/{},", cache.ways, cache.line)?;
        }
        for (name, tlb) in [("itlb", itlb), ("dtlb", dtlb)] {
            write!(f, "{name}={}/{}/{},", tlb.entries(), tlb.ways, Size(tlb.line.into()))?;
        }
        write!(f, "branch={}", Size((*counters).into()))?;
        if self.has_core() { write!(f, ",core={}", CoreName(*core)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let text = "l1i=64K/4/128,l1d=48K/12/64,l2=1280K/10/64,llc=36608K/11/64,\
            itlb=128/8/4K,dtlb=32/32/2M,branch=4K";
        assert_eq!(Geometry::COMMON.with(text).unwrap().to_string(), text);
        assert_eq!(Geometry::COMMON.with(&Geometry::GENERIC.to_string()), Ok(Geometry::GENERIC));
        let machine = Geometry::with_own_tlbs();
        assert_eq!(Geometry::COMMON.with(&machine.to_string()), Ok(machine));
        assert_eq!(Geometry::COMMON.with(" L1D = 32KiB/8/64, dtlb=1536/12"), Ok(Geometry::COMMON));
    }

    #[test]
    fn impossible_geometries_say_what_is_wrong() {
        for (text, complaint) in [
            ("", "the parts are"),
            ("l3=8M/16/64", "the parts are"),
            ("l1d", "SIZE/WAYS/LINE"),
            ("l1d=32K/8", "SIZE/WAYS/LINE"),
            ("l1d=32K/8/48", "power of two from 16"),
            ("l1d=32K/7/64", "multiple of the ways"),
            ("l1d=0/8/64", "multiple of the ways"),
            ("l1d=32K/0/64", "ways must number"),
            ("l1d=48K/8/64", "sets, not 96"),
            ("l2=1.5M/8/64", "`1.5M` is not a whole number"),
            ("llc=99999999999G/8/64", "not a whole number"),
            ("llc=64G/8/64", "at most 64M entries"),
            ("dtlb=100/8", "whole sets"),
            ("dtlb=64/4/1K", "the page must"),
            ("l1i=2M/8/64", "at most 1M"),
            ("branch=3000", "the counters must"),
            ("core=generic-0", "has only generic-"),
            ("l2=1M/8/64,l2=2M/8/64", "given twice"),
        ] {
            let error = Geometry::COMMON.with(text).unwrap_err();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
