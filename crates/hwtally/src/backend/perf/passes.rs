//! Shares a core PMU's events out among passes, so that a formula's inputs are counted together.
//!
//! Each pass becomes a group. The groups take turns, unless one of them is chosen.

use hwtally_report::{Cause, Source, reason};

use super::{members, schedule};
use crate::event::{Event, Kind};
use crate::settings::Settings;

/// Gives each such event its group, and tells how many there are.
///
/// An input that formulas in several passes need is copied, so that each pass counts it once.
pub(in crate::backend) fn arrange(
    events: &mut Vec<Event>,
    chosen: Option<usize>,
    settings: &Settings,
) -> usize {
    let mut formulas: Vec<_> =
        (0..events.len()).map(|index| (index, inputs_on_core(events, index))).collect();
    formulas.retain(|(_, inputs)| inputs.len() > 1);
    if formulas.is_empty() && chosen.is_none() {
        return 1;
    }
    formulas.sort_by_key(|(_, inputs)| std::cmp::Reverse(inputs.len()));

    let on_core: Vec<_> = (0..events.len()).filter(|&index| is_on_core(&events[index])).collect();
    let mut passes = Passes { events, settings, all: Vec::new() };
    let homes = passes.fill(&on_core, &formulas);
    let passes = passes.all;

    let mut is_placed = vec![false; events.len()];
    for (number, pass) in passes.iter().enumerate() {
        for &original in pass {
            let mut index = original;
            if std::mem::replace(&mut is_placed[original], true) {
                index = events.len();
                events.push(Event { is_hidden: true, ..events[original].clone() });
            }
            events[index].group = Some(number);
            for &(formula, _) in homes.iter().filter(|(_, home)| *home == number) {
                let Kind::Formula(compound) = &mut events[formula].kind else { continue };
                let uses = compound.derived.inputs.iter_mut().filter(|input| **input == original);
                uses.for_each(|input| *input = index);
            }
        }
    }
    if chosen.is_some() {
        let why = reason(Cause::NotCounted, "its pass did not run", "let every run finish");
        for event in events.iter_mut().filter(|e| is_on_core(e) && e.group != chosen) {
            event.kind = Kind::Unavailable(Source::Hardware, why.clone());
        }
    }
    passes.len().max(1)
}

fn is_on_core(event: &Event) -> bool {
    matches!(&event.kind, Kind::Perf(perf) if perf.encodings.iter().any(|own| own.core().is_some()))
}

fn inputs_on_core(events: &[Event], index: usize) -> Vec<usize> {
    let Kind::Formula(compound) = &events[index].kind else { return Vec::new() };
    let mut inputs = union(&[], &compound.derived.inputs);
    inputs.retain(|&input| is_on_core(&events[input]));
    inputs
}

fn union(first: &[usize], second: &[usize]) -> Vec<usize> {
    let mut all = [first, second].concat();
    all.sort_unstable();
    all.dedup();
    all
}

struct Passes<'a> {
    events: &'a [Event],
    settings: &'a Settings,
    /// The events of each pass.
    all: Vec<Vec<usize>>,
}

impl Passes<'_> {
    /// Places every event, and tells the pass of each formula whose inputs fit one.
    fn fill(&mut self, events: &[usize], formulas: &[(usize, Vec<usize>)]) -> Vec<(usize, usize)> {
        if !events.is_empty() && self.fits(events) {
            self.all.push(events.into());
            return Vec::new();
        }
        let (mut grouped, loose): (Vec<usize>, Vec<_>) =
            events.iter().partition(|&&index| self.events[index].group.is_some());
        grouped.sort_by_key(|&index| self.events[index].group);
        for group in grouped.chunk_by(|&a, &b| self.events[a].group == self.events[b].group) {
            // One that is too large stays as it is, and says so when it is opened.
            if self.place(group).is_none() {
                self.all.push(group.into());
            }
        }
        let homes = formulas.iter().filter_map(|(index, set)| Some((*index, self.place(set)?)));
        let homes = homes.collect();
        // In the order of their own plan, which knows the catalogue's rules.
        let mut members = members(self.events, loose.iter().copied(), self.settings);
        let planned = schedule::plan(&mut members, &self.settings.machine).into_iter().flatten();
        for index in planned.filter_map(|member| members[member].event).chain(loose) {
            self.place(&[index]);
        }
        homes
    }

    /// Adds `set` to the pass that has most of it already and has room, or else to a new one.
    fn place(&mut self, set: &[usize]) -> Option<usize> {
        let mut choices: Vec<_> =
            self.all.iter().map(|pass| union(pass, set)).enumerate().collect();
        let growth = |(number, joined): &(usize, Vec<_>)| joined.len() - self.all[*number].len();
        choices.sort_by_key(growth);
        match choices.into_iter().find(|choice| growth(choice) == 0 || self.fits(&choice.1)) {
            Some((number, joined)) => {
                self.all[number] = joined;
                Some(number)
            }
            None => self.fits(set).then(|| {
                self.all.push(set.into());
                self.all.len() - 1
            }),
        }
    }

    /// Whether they run as one group on each core type, leaving aside any that cannot run alone.
    fn fits(&self, set: &[usize]) -> bool {
        let mut members = members(self.events, set.iter().copied(), self.settings);
        members.retain(|member| member.failure.is_none());
        members.iter_mut().for_each(|member| member.group = Some(0));
        schedule::plan(&mut members, &self.settings.machine);
        members.iter().all(|member| member.failure.is_none())
    }
}
