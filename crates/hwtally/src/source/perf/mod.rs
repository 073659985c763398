//! Events that Linux counts, through `perf_event_open`.
//!
//! Each encoding of an event is a [`Member`]. `schedule` sorts the members into groups, `places`
//! lists the threads or CPUs of the target, and `attach` opens every group in every place.

pub(crate) mod advice;
mod attach;
mod group;
mod member;
mod page;
pub(super) mod passes;
pub(crate) mod places;
mod planned;
mod schedule;

pub(crate) use group::Group;
pub(crate) use page::Tap;

use super::blank;
use crate::Target;
use crate::counter::Builder;
use crate::error::Error;
use crate::event::{Event, Kind, Perf};
use crate::layout::{Counted, Entry, Layout, Recipe};
use crate::tally::{Caveat, Record, Scope};
use attach::Attachment;
use member::Member;
use places::Places;

/// The kernel counters of one `Counter`.
pub(super) struct Opened {
    members: Vec<Member>,
    attachment: Attachment,
    follows_tasks: bool,
}

pub(super) fn open(
    events: &[Event],
    settings: &Builder,
    layout: &mut Layout,
) -> Result<Opened, Error> {
    let mut places = Places::find(settings)?;
    let mut members = members(events, 0..events.len(), &settings.target);
    if let Some(refusal) = &settings.refusal {
        members.iter_mut().for_each(|member| member.failure = Some(refusal.clone()));
    }
    if settings.tuning.interrupts && settings.tuning.scope == Some(Scope::User) {
        // A signal raised during an exec would outlive its handler, and end the new program.
        members.iter_mut().for_each(Member::interrupt_user_mode_only);
    }
    let plan = schedule::plan(&mut members);
    layout.takes_turns =
        members.iter().any(|member| member.shares_its_pmu && member.encoding.core().is_some());
    let attachment = attach::attach(&mut members, &plan, &mut places, settings, layout)?;
    Ok(Opened { members, attachment, follows_tasks: places.are_tasks() })
}

/// One for each encoding of each of the events at `indices`.
fn members(events: &[Event], indices: impl Iterator<Item = usize>, target: &Target) -> Vec<Member> {
    let mut members = Vec::new();
    for index in indices {
        if let event @ Event { kind: Kind::Perf(perf), .. } = &events[index] {
            let member = |encoding| Member::new(index, event, perf.modes, encoding, target);
            members.extend(perf.encodings.iter().map(member));
        }
    }
    members
}

impl Opened {
    /// How to get the value of `event`, which is the one at `index`.
    pub fn entry(&self, index: usize, event: &Event, perf: &Perf) -> Entry {
        let blank = Record { unit: perf.unit.clone(), ..blank(event, perf.source()) };
        let members = self.members.iter().filter(|member| member.event == index);
        let (counted, failed): (Vec<_>, Vec<_>) =
            members.partition(|member| !member.slots.is_empty());
        let refusal = failed.iter().find_map(|member| member.failure.clone());
        let Some(first) = counted.first() else {
            return Entry::missing(blank, refusal.unwrap_or_else(advice::not_on_these_cpus));
        };

        let mut blank = Record { scope: first.scope, ..blank };
        let some_pmus_only = perf.partial || refusal.is_some();
        if some_pmus_only || self.attachment.may_miss_threads {
            blank.caveat(Caveat::Partial);
        }
        // A task's time on other core types is not time lost to multiplexing. Where there may
        // be some of each, the two cannot be told apart.
        let extrapolate = !(some_pmus_only && self.follows_tasks);
        if perf.approximate || !extrapolate && counted.iter().any(|member| member.shares_its_pmu) {
            blank.caveat(Caveat::Approximate);
        }
        let mut slots: Vec<_> = counted.iter().flat_map(|member| &member.slots).copied().collect();
        slots.sort_by_key(|slot| slot.site);
        Entry { blank, recipe: Recipe::Counted(Counted { slots, extrapolate, scale: perf.scale }) }
    }

    pub fn into_groups(self) -> impl Iterator<Item = Group> {
        self.attachment.groups.into_iter()
    }
}
