//! perf's modifiers, other than those that choose between user and kernel mode.

use hwtally_report::modifiers::{scope_of, without_modifiers};
use hwtally_report::{Cause, Scope, reason};

use super::{Event, Kind};

/// A set of modifiers, each a bit by its place in [`LETTERS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Flags(u16);

/// `S` concerns samples, `b` how perf shares its counters, and `X` how it sorts a group. None of
/// these changes a count.
const LETTERS: &str = "hHGIDeWRSbX";

impl Flags {
    pub const HYPERVISOR: Self = Self(1);
    pub const HOST: Self = Self(1 << 1);
    pub const GUEST: Self = Self(1 << 2);
    pub const NOT_IDLE: Self = Self(1 << 3);
    pub const PINNED: Self = Self(1 << 4);
    pub const EXCLUSIVE: Self = Self(1 << 5);
    pub const WEAK: Self = Self(1 << 6);
    pub const RETIREMENT_LATENCY: Self = Self(1 << 7);

    /// What `letters` demand, or `None` if they are not modifiers.
    pub fn parse(letters: &str) -> Option<(Option<Scope>, Self)> {
        let bits = letters.chars().filter_map(|letter| LETTERS.find(letter));
        let modes = letters.replace(|letter| LETTERS.contains(letter), "");
        Some((scope_of(&modes)?, Self(bits.fold(0, |all, bit| all | 1 << bit))))
    }

    /// Splits the modifiers off a name. Flags stand only after the last colon, since earlier
    /// letters may be masks, as in `L2_LD:S:u`.
    pub fn split(text: &str) -> (&str, Option<Scope>, Self) {
        let last = text.rsplit_once(':').and_then(|(head, own)| Some((head, Self::parse(own)?)));
        let Some((head, (last, flags))) = last.filter(|(_, own)| own.1 != Self::default()) else {
            let (name, scope) = without_modifiers(text);
            return (name, scope, Self::default());
        };
        let (name, earlier) = without_modifiers(head);
        let differ = earlier.zip(last).is_some_and(|(earlier, last)| earlier != last);
        (name, if differ { Some(Scope::All) } else { earlier.or(last) }, flags)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn is_guest_only(self) -> bool {
        self.has(Self::GUEST) && !self.has(Self::HOST)
    }

    pub fn is_host_only(self) -> bool {
        self.has(Self::HOST) && !self.has(Self::GUEST)
    }
}

impl Event {
    /// Adds `flags`. Where they would give a false number, the value becomes missing.
    pub(super) fn flagged(mut self, flags: Flags) -> Self {
        self.flags = self.flags.and(flags);
        let (source, is_of_cores) = match &self.kind {
            Kind::Perf(perf) => (perf.source(), perf.encodings.iter().any(|e| e.core().is_some())),
            Kind::Unavailable(source, _) if self.emulation.is_some() => (*source, false),
            _ => return self,
        };
        let (what, remedy) = if flags.has(Flags::HYPERVISOR) && self.scope.is_none() {
            ("the hypervisor's mode is not counted alone", "write :uh or :kh, or :G for guests")
        } else if flags.has(Flags::RETIREMENT_LATENCY) {
            ("a retirement latency comes from samples", "use perf stat --record-tpebs")
        } else if flags.is_guest_only() && !is_of_cores {
            ("only a core's PMU tells guests from their host", "drop the :G")
        } else {
            self.emulation = self.emulation.filter(|_| !flags.is_guest_only());
            return self;
        };
        let kind = Kind::Unavailable(source, reason(Cause::Unsupported, what, remedy));
        Self { kind, emulation: None, ..self }
    }
}
