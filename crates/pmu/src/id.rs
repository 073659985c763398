//! Tells processors apart by what their identification registers say.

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
    pub(crate) fn is_among(&self, patterns: &str) -> bool {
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
fn matches(pattern: &[u8], text: &[u8]) -> bool {
    const HEX_DIGIT: &[u8] = b"[[:xdigit:]]";
    let until = |end| {
        pattern.iter().position(|&byte| byte == end).map(|at| (&pattern[1..at], &pattern[at + 1..]))
    };
    let (Some(&first), Some(&next)) = (pattern.first(), text.first()) else {
        return pattern.is_empty() && text.is_empty();
    };
    let (accepted, rest) = match first {
        b'(' => {
            return until(b')').is_some_and(|(choices, rest)| {
                choices.split(|&byte| byte == b'|').any(|choice| {
                    (1..=text.len())
                        .any(|at| matches(choice, &text[..at]) && matches(rest, &text[at..]))
                })
            });
        }
        b'[' if pattern.starts_with(HEX_DIGIT) => {
            (next.is_ascii_hexdigit(), &pattern[HEX_DIGIT.len()..])
        }
        b'[' => {
            let Some((class, rest)) = until(b']') else { return false };
            let in_range = class
                .windows(3)
                .any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&next));
            (next != b'-' && (in_range || class.contains(&next)), rest)
        }
        _ => (first == b'.' || first.eq_ignore_ascii_case(&next), &pattern[1..]),
    };
    accepted
        && match rest.strip_prefix(b"+") {
            Some(rest) => matches(rest, &text[1..]) || matches(pattern, &text[1..]),
            None => matches(rest, &text[1..]),
        }
}
