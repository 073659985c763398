//! Finds the fewest events that do not fit together, and says why.

use super::fit::{Demand, fits};
use crate::error::listing;
use crate::layout::{Claim, Way};
use crate::{Counters, Cpu, Event};
use alloc::{format, string::String, vec::Vec};
use core::fmt;

/// A smallest set of events that cannot be counted together. It prints as a sentence and its reason.
#[derive(Clone, Debug)]
pub struct Conflict {
    cpu: Cpu,
    events: Vec<usize>,
    names: String,
    reason: String,
}

impl Conflict {
    /// The events, as ascending indices into those that the planner was given.
    pub fn events(&self) -> &[usize] {
        &self.events
    }

    /// What they compete for.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub(super) fn smallest(events: &[Event], demands: &[Demand]) -> Option<Self> {
        // Events with equal demands are interchangeable, so it only matters how many of each are taken.
        let mut order: Vec<_> = (0..demands.len()).collect();
        order.sort_by_key(|&event| &demands[event]);
        let kinds: Vec<_> = order.chunk_by(|&a, &b| demands[a] == demands[b]).collect();
        let largest =
            demands.iter().fold(0, |all, demand| all | demand.counters).count_ones() as usize + 1;
        if fits(demands, &order) {
            return None;
        }
        let mut set = Vec::new();
        (1..=largest).find(|&size| {
            rival_groups(demands, &kinds).iter().any(|kinds| find(demands, kinds, size, &mut set))
        })?;
        set.sort_unstable();
        Some(Conflict {
            cpu: events[0].cpu,
            names: listing(set.iter().map(|&event| events[event].text()), "and"),
            reason: reason(demands, &set),
            events: set,
        })
    }
}

/// Splits kinds of events into groups that do not compete. A smallest conflict lies within one.
fn rival_groups<'a>(demands: &[Demand], kinds: &[&'a [usize]]) -> Vec<Vec<&'a [usize]>> {
    let mut groups: Vec<(u128, Vec<_>)> = Vec::new();
    for &kind in kinds {
        let own = demands[kind[0]].reach;
        let (mut reach, mut members) = (own, Vec::new());
        for (other, rivals) in groups.extract_if(.., |(other, _)| *other & own != 0) {
            reach |= other;
            members.extend(rivals);
        }
        members.push(kind);
        groups.push((reach, members));
    }
    groups.into_iter().map(|(_, members)| members).collect()
}

/// Extends `set` to `size` events that do not fit, if it can.
fn find(demands: &[Demand], kinds: &[&[usize]], size: usize, set: &mut Vec<usize>) -> bool {
    let before = set.len();
    if before == size {
        return !fits(demands, set);
    }
    (0..kinds.len()).any(|first| {
        let found = kinds[first].iter().take(size - before).any(|&event| {
            set.push(event);
            find(demands, &kinds[first + 1..], size, set)
        });
        if !found {
            set.truncate(before);
        }
        found
    })
}

fn reason(demands: &[Demand], set: &[usize]) -> String {
    let members = || set.iter().map(|&event| &demands[event]);
    // A rule is to blame if the events would fit without it.
    let fits_without = |is_waived: &dyn Fn(&Claim) -> bool| {
        let relax = |way: &Way| {
            let kept = way.claims().filter(|claim| !is_waived(claim));
            kept.fold(Way { partner: way.partner, ..Way::on(way.counters) }, |way, &claim| {
                way.with(claim)
            })
        };
        let relaxed: Vec<_> = members()
            .map(|demand| Demand::new(demand.ways.iter().map(relax).collect(), 0))
            .collect();
        fits(&relaxed, &(0..set.len()).collect::<Vec<_>>())
    };
    let counters = Counters(members().fold(0, |all, demand| all | demand.counters)).in_words();
    if set.len() == 1 {
        return "the counters that it needs are reserved".into();
    }
    if members().any(|demand| demand.size > 1) {
        return format!(
            "they have only {counters}, and counting floating-point operations takes an even one and the next"
        );
    }
    if !fits_without(&|_| true) {
        let all = if set.len() == 2 { "both".into() } else { format!("all {}", set.len()) };
        return format!("{all} can only use {counters}");
    }
    if fits_without(&|_| false) {
        return "an L1D event must be on PMC5 and an L2 event on PMC4, and those are not free for them".into();
    }
    let claims = || members().flat_map(|demand| &demand.ways).flat_map(Way::claims);
    let culprit = claims().find(|claim| fits_without(&|other| other.why == claim.why));
    let is_contested = |claim: &&Claim| {
        claims().any(|other| !core::ptr::eq(*claim, other) && claim.clashes(other))
    };
    let culprit = culprit.or_else(|| claims().find(is_contested));
    culprit.map_or("they compete for several registers", |claim| claim.why).into()
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let together = if self.events.len() > 1 { " together" } else { "" };
        write!(f, "{} cannot be counted{together} on {}\n  {}", self.names, self.cpu, self.reason)
    }
}
