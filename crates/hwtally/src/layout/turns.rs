//! How long a task stayed on each core type of a hybrid.
//!
//! A group's time enabled runs on every core type, so it cannot tell multiplexing from a stay
//! elsewhere. But the groups of one core type are opened to take strict turns, and so their times
//! running add up to the stay.

use super::{Site, Span, UNKNOWN};

/// The groups on the core types' PMUs.
#[derive(Debug)]
pub(crate) struct Turns {
    /// In order of site and PMU.
    pub groups: Vec<Turn>,
    /// Whether every core type has a group. If not, time in which none ran was spent elsewhere.
    pub is_complete: bool,
}

/// A group's share of the time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub site: Site,
    pub pmu: u32,
    /// The word of its time enabled. Its time running is the next.
    pub times: usize,
}

/// A task's time on one core type, in nanoseconds.
pub(super) struct Stay {
    /// While one of our groups ran.
    pub seen: u64,
    /// This type's likely share of the time in which none ran on any, as when another program
    /// held the counters.
    pub unseen: u64,
}

impl Turns {
    /// The same groups, with no time unseen.
    #[cfg(feature = "report")]
    pub(super) fn seen_only(&self) -> Self {
        Self { groups: self.groups.clone(), is_complete: false }
    }

    fn at(&self, site: Site) -> impl Iterator<Item = &Turn> + Clone {
        let from = &self.groups[self.groups.partition_point(|group| group.site < site)..];
        from.iter().take_while(move |group| group.site == site)
    }

    /// The groups are read one after the other, so the shortest time is the one that all saw.
    pub(super) fn whole_time(&self, span: Span, site: Site) -> u64 {
        self.at(site).map(|group| span.time_growth(group.times)).min().unwrap_or(0)
    }

    /// `None` if a group could not be read.
    pub(super) fn stay(&self, span: Span, site: Site, pmu: u32) -> Option<Stay> {
        let (mut seen, mut anywhere) = (0_u64, 0_u64);
        for group in self.at(site) {
            (span.start[group.times] != UNKNOWN && span.end[group.times] != UNKNOWN)
                .then_some(())?;
            let running = span.time_growth(group.times + 1);
            anywhere = anywhere.saturating_add(running);
            seen = seen.saturating_add(if group.pmu == pmu { running } else { 0 });
        }
        let lost = self.whole_time(span, site).saturating_sub(anywhere);
        let unseen = match anywhere {
            _ if !self.is_complete => 0,
            0 => lost.div_ceil(self.core_types(site)),
            _ => (u128::from(lost) * u128::from(seen)).div_ceil(anywhere.into()) as u64,
        };
        Some(Stay { seen, unseen })
    }

    fn core_types(&self, site: Site) -> u64 {
        let changes = self.at(site).zip(self.at(site).skip(1)).filter(|(a, b)| a.pmu != b.pmu);
        1 + changes.count() as u64
    }
}
