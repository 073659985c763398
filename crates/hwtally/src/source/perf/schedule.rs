//! Sorts members into groups. A group is read in one step and is on the PMU whole or not at all.

use std::collections::BTreeMap;

use super::advice;
use super::group::HEADER;
use super::member::Member;
use super::planned::Rules;
use crate::sys::{PerfEvent, Subject, abi};

/// The groups, as indices of `members`. A member that cannot be placed gets its failure.
pub(super) fn plan(members: &mut [Member]) -> Vec<Vec<usize>> {
    // The kernel's own events need no counter, so they all run together, all the time, whatever
    // braces they stand in.
    let mut classes = BTreeMap::<_, Vec<_>>::new();
    for (index, member) in members.iter().enumerate().filter(|(_, member)| member.failure.is_none())
    {
        let class = member.encoding.pmu.as_ref().map(|pmu| (pmu.kind, member.group));
        classes.entry(class).or_default().push(index);
    }
    let mut plan = Vec::new();
    for class in classes.into_values() {
        match members[class[0]].encoding.pmu.as_deref() {
            Some(pmu) if pmu.is_core => plan.extend(pack(members, class)),
            // Other units cannot be tried on this thread, and alone an event always fits.
            Some(_) if members[class[0]].group.is_none() => {
                plan.extend(class.chunks(1).map(Vec::from))
            }
            _ => plan.push(class),
        }
    }
    let pmu_of =
        |members: &[Member], group: &[usize]| members[group[0]].encoding.core().map(|pmu| pmu.kind);
    for group in &plan {
        let pmu = pmu_of(members, group);
        let shared = plan.iter().filter(|other| pmu_of(members, other) == pmu).count() > 1;
        group.iter().for_each(|&index| members[index].shares_its_pmu = shared);
    }
    plan
}

/// Packs events of one core PMU into few groups, each of which is seen to run.
fn pack(members: &mut [Member], class: Vec<usize>) -> Vec<Vec<usize>> {
    if class.len() == 1 {
        return vec![class];
    }
    let rules = Rules::of(members, &class);
    let class = match &rules {
        Some(rules) if members[class[0]].group.is_none() => rules.order(members, class),
        _ => class,
    };
    let mut trials: Vec<Trial> = Vec::new();
    let mut refused = Vec::new();
    for index in class {
        let mut conflict = None;
        let joins = |trial: &mut Trial| {
            conflict =
                rules.as_ref().and_then(|rules| rules.conflict(members, &trial.members, index));
            conflict.is_none() && trial.admit(index, &mut members[index])
        };
        if trials.iter_mut().any(joins) {
            continue;
        }
        let member = &mut members[index];
        let mut trial = Trial::default();
        if !trial.admit(index, member) {
            // It will be refused again when it is opened for the target, and say why then.
            refused.push(vec![index]);
        } else if member.group.is_some() && !trials.is_empty() {
            member.failure = Some(
                conflict.as_ref().map_or_else(advice::group_too_large, advice::group_conflicts),
            );
        } else {
            trials.push(trial);
        }
    }
    trials.into_iter().map(|trial| trial.members).chain(refused).collect()
}

/// A group that is open on the calling thread, only to learn what fits in it.
#[derive(Default)]
struct Trial {
    members: Vec<usize>,
    counters: Vec<PerfEvent>,
}

impl Trial {
    /// Adds `member` if the group still runs with it.
    ///
    /// That the kernel opens it proves too little. Its check ignores the counter that the NMI
    /// watchdog holds and, on Arm, a disabled leader; such a group then never runs.
    fn admit(&mut self, index: usize, member: &mut Member) -> bool {
        // A pinned group goes ahead of those that other counters have running, and becomes
        // unreadable if even so it does not fit.
        let mut template = abi::perf_event_attr::default();
        template.set_pinned(1);
        let Ok(counter) = member.open(template, Subject::Thread(0), None, self.counters.first())
        else {
            return false;
        };
        if let Some(leader) = self.counters.first() {
            let mut words = vec![0; HEADER + self.counters.len() + 1];
            let read = leader.set_enabled(true).and_then(|()| leader.read(&mut words));
            if leader.set_enabled(false).is_err() || read.ok() != Some(words.len()) {
                return false;
            }
        }
        self.members.push(index);
        self.counters.push(counter);
        true
    }
}
