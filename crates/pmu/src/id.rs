//! Tells processors apart by what their identification registers say.

use crate::Counters;
use alloc::{format, string::String};
use core::fmt;

/// A processor's identity, written as in Linux's event data: `GenuineIntel-6-55-4`.
///
/// ```
/// use hwtally_pmu::{Cpu, CpuId};
///
/// let id = CpuId::x86("GenuineIntel", 0x50654, 0);
/// assert_eq!(Cpu::identify(&id).unwrap().name(), "skylakex");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuId(String);

impl CpuId {
    /// From the vendor string of CPUID leaf 0, and EAX and EDX of leaf 1.
    pub fn x86(vendor: &str, eax: u32, edx: u32) -> Self {
        const MMX: u32 = 1 << 23;
        let intel = vendor == "GenuineIntel";
        let (mut family, mut model, stepping) = (eax >> 8 & 0xf, eax >> 4 & 0xf, eax & 0xf);
        if family == 15 || (intel && family == 6) {
            model |= eax >> 12 & 0xf0;
        }
        if family == 15 {
            family += eax >> 20 & 0xff;
        }
        // The Pentium's events depend on this flag, not on the model.
        let mmx = if intel && family == 5 && edx & MMX != 0 { "MMX" } else { "" };
        CpuId(format!("{vendor}-{family}{mmx}-{model:X}-{stepping:X}"))
    }

    /// From MIDR_EL1. The variant and revision do not matter.
    pub fn arm(midr: u64) -> Self {
        CpuId(format!("{:#018x}", midr & 0xff0f_fff0))
    }

    /// From IA-64's CPUID register 3.
    pub fn ia64(cpuid3: u64) -> Self {
        CpuId(format!("IA64-{:X}", cpuid3 >> 24 & 0xff))
    }

    /// The name of the catalogue that holds for every processor of this architecture.
    pub(crate) fn architecture(&self) -> Option<&'static str> {
        match self.0.strip_prefix("GenuineIntel-") {
            // Core Solo, model 0xE, was the first with architectural events.
            Some(rest) => (!matches(b"(4|5|15|6-[0-9A-D])-.+", rest.as_bytes()))
                .then_some("intel-architectural"),
            None => self.0.starts_with("0x").then_some("arm-architectural"),
        }
    }

    /// Whether any of the patterns, which spaces separate, matches with or without the stepping.
    pub fn is_among(&self, patterns: &str) -> bool {
        let model = self.0.rsplit_once('-').map_or(&*self.0, |(model, _)| model);
        let fits = |pattern: &str| {
            [&*self.0, model].iter().any(|id| matches(pattern.as_bytes(), id.as_bytes()))
        };
        patterns.split_whitespace().any(fits)
    }
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Matches the whole of `text` against the regular expressions that vendors' map files use:
/// characters, `.`, classes, `+` and alternatives in parentheses that do not nest.
pub(crate) fn matches(pattern: &[u8], text: &[u8]) -> bool {
    text.len() < 64 && ends(pattern, text, 1) >> text.len() == 1
}

/// Where in `text` a match can end that starts at one of `places`. Both are sets of bits, so that
/// all ways to match are followed at once, and no pattern takes long.
fn ends(mut pattern: &[u8], text: &[u8], mut places: u64) -> u64 {
    const HEX_DIGIT: &[u8] = b"[[:xdigit:]]";
    while let Some(&first) = pattern.first().filter(|_| places != 0) {
        let through = |end| pattern.iter().position(|&byte| byte == end).map(|at| at + 1);
        let length = match first {
            b'(' => through(b')'),
            b'[' if pattern.starts_with(HEX_DIGIT) => Some(HEX_DIGIT.len()),
            b'[' => through(b']'),
            _ => Some(1),
        };
        let Some((atom, rest)) = length.map(|length| pattern.split_at(length)) else { return 0 };
        let accepts = |&next: &u8| match atom {
            HEX_DIGIT => next.is_ascii_hexdigit(),
            [b'[', class @ .., b']'] => {
                let spans =
                    |range: &[u8]| range[1] == b'-' && (range[0]..=range[2]).contains(&next);
                next != b'-' && (class.windows(3).any(spans) || class.contains(&next))
            }
            _ => first == b'.' || first.eq_ignore_ascii_case(&next),
        };
        let step = |from| match atom {
            [b'(', choices @ .., b')'] => {
                choices.split(|&byte| byte == b'|').fold(0, |all, one| all | ends(one, text, from))
            }
            _ => {
                let from = Counters(from).iter();
                from.filter(|&at| text.get(usize::from(at)).is_some_and(accepts))
                    .map(|at| 2_u64 << at)
                    .sum()
            }
        };
        places = step(places);
        pattern = rest.strip_prefix(b"+").unwrap_or(rest);
        while rest.starts_with(b"+") && step(places) & !places != 0 {
            places |= step(places);
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_matches_the_whole_text() {
        for (pattern, text, expected) in [
            ("6-(4E|5E|A[56])", "6-A6", true),
            ("6-(4E|5E|A[56])", "6-A7", false),
            ("25-([245][[:xdigit:]]|[[:xdigit:]])", "25-2f", true),
            ("6-[0-9A-D]-.+", "6-D-10", true),
            ("6-[0-9A-D]-.+", "6-D-", false),
            ("6-5", "6-55", false),
            ("6-(5", "6-5", false),
        ] {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn many_ways_to_match_take_no_longer() {
        let pattern = "(.|.|.|.|.+)".repeat(20) + "x";
        assert!(!matches(pattern.as_bytes(), b"GenuineIntel-6-55-4-and-so-on"));
    }
}
