//! Sorts members into groups. A group is read in one step and is on the PMU whole or not at all.

use std::collections::BTreeMap;

use super::advice;
use super::member::Member;
use super::planned::Rules;
use super::trial::Trial;
use crate::event::Flags;
use crate::machine::Machine;

/// The groups, as indices of `members`, to which the leaders of top-down metrics may be added.
/// A member that cannot be placed gets its failure.
pub(super) fn plan(members: &mut Vec<Member>, machine: &Machine) -> Vec<Vec<usize>> {
    // The kernel's own events need no counter, so they all run together, all the time, whatever
    // braces they stand in.
    let mut classes = BTreeMap::<_, Vec<_>>::new();
    for (index, member) in members.iter().enumerate().filter(|(_, member)| member.failure.is_none())
    {
        // Being pinned or exclusive is a matter of the whole group.
        let claims = [Flags::PINNED, Flags::EXCLUSIVE].map(|flag| member.flags.has(flag));
        let class = member.encoding.pmu.as_ref().map(|pmu| (pmu.kind, claims));
        classes.entry(class).or_default().push(index);
    }
    let mut plan = Vec::new();
    let pmus: Vec<_> = classes.keys().flatten().map(|class| class.0).collect();
    for class in classes.into_values() {
        match members[class[0]].encoding.pmu.as_deref() {
            Some(pmu) if pmu.is_core => plan.extend(pack(members, class, machine)),
            // Other units cannot be tried on this thread, and alone an event always fits.
            Some(_) => plan.extend(braces(members, class)),
            None => plan.push(class),
        }
    }
    for member in members {
        let own = member.encoding.core().map(|pmu| pmu.kind);
        member.shares_its_pmu |= pmus.iter().filter(|&&pmu| Some(pmu) == own).count() > 1;
    }
    plan
}

/// The sets that must stay together: those in braces, and then each other member alone.
fn braces(members: &[Member], mut class: Vec<usize>) -> Vec<Vec<usize>> {
    let group = |index: &usize| members[*index].group;
    class.sort_by_key(|index| (group(index).is_none(), group(index)));
    class.chunk_by(|a, b| group(a).is_some() && group(a) == group(b)).map(Vec::from).collect()
}

/// Packs the events of one core PMU into few groups, each of which is seen to run.
fn pack(members: &mut Vec<Member>, class: Vec<usize>, machine: &Machine) -> Vec<Vec<usize>> {
    if class.len() == 1 && !members[class[0]].is_top_down_metric {
        return vec![class];
    }
    let rules = Rules::of(members, &class, machine.has_watchdog());
    let mut sets = braces(members, rules.order(members, class));
    // Only a group that `slots` leads takes top-down metrics, so those groups are begun first.
    let rank = |member: &Member| (!member.is_slots(), !member.is_top_down_metric);
    sets.iter_mut().for_each(|set| set.sort_by_key(|&index| rank(&members[index])));
    sets.sort_by_key(|set| (rank(&members[set[0]]), members[set[0]].group.is_none()));

    let mut trials: Vec<Trial> = Vec::new();
    let mut refused = Vec::new();
    for set in sets {
        let joins = |trial: &mut Trial| {
            rules.conflict(members, &trial.members, &set).is_none() && trial.admit(members, &set)
        };
        if !trials.iter_mut().any(joins) {
            let trial =
                fill(Trial::new(machine.has_watchdog()), members, &set, &rules, &mut refused);
            trials.extend(Some(trial).filter(|trial| !trial.members.is_empty()));
        }
    }
    let groups: Vec<_> = trials.into_iter().map(|trial| trial.members).collect();
    groups.iter().flatten().for_each(|&index| members[index].shares_its_pmu = groups.len() > 1);
    [groups, refused].concat()
}

/// Gives an empty group as many of `set` as fit.
fn fill(
    mut trial: Trial,
    members: &mut Vec<Member>,
    set: &[usize],
    rules: &Rules,
    refused: &mut Vec<Vec<usize>>,
) -> Trial {
    for &index in set {
        let mut joining = vec![index];
        if trial.members.is_empty() && members[index].is_top_down_metric {
            joining.insert(0, members.len());
            members.push(members[index].slots_leader());
        }
        let conflict = rules.conflict(members, &trial.members, &joining);
        if conflict.is_none() && trial.admit(members, &joining) {
            continue;
        }
        let member = &members[index];
        if trial.members.is_empty()
            || !member.is_top_down_metric && !Trial::default().admit(members, &joining)
        {
            // It will be refused again when it is opened for the target, and say why then.
            refused.push(joining);
        } else {
            let why =
                conflict.as_ref().map_or_else(advice::group_too_large, advice::group_conflicts);
            members[index].failure = Some(why);
        }
    }
    trial
}
