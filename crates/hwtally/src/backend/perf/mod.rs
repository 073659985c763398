//! Events that Linux counts, through `perf_event_open`.
//!
//! Each encoding of an event is a [`Member`]. `schedule` sorts the members into groups, `sites`
//! lists the threads or CPUs of the target, and `attach` opens every group in every place.

pub(crate) mod advice;
mod attach;
mod group;
mod member;
mod netburst;
mod page;
pub(super) mod passes;
mod planned;
#[cfg(target_os = "linux")]
pub(crate) mod sampled;
mod schedule;
mod sites;
mod trial;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use group::Group;
pub(crate) use page::LiveRegister;
pub(crate) use page::why_reads_are_calls;

use super::blank;
use crate::error::Error;
use crate::event::{Event, Kind, Perf, x86};
use crate::layout::turns::Turns;
use crate::layout::{Counted, Entry, Layout, Part, Recipe};
use crate::machine::{Health, Machine};
use crate::settings::Settings;
use crate::sys;
use attach::Attachment;
use hwtally_report::{Caveat, Reason, Record, Scope};
use member::Member;
use sites::Sites;

/// The kernel counters of one `Counter`.
pub(super) struct Opened {
    members: Vec<Member>,
    attachment: Attachment,
    turns: Option<Arc<Turns>>,
    /// Whether an event of the cores may stay at 0 because something filters it out.
    may_be_filtered: bool,
}

pub(super) fn open(
    events: &[Event],
    settings: &Settings,
    layout: &mut Layout,
) -> Result<Opened, Error> {
    let mut sites = Sites::find(settings)?;
    let mut members = members(events, 0..events.len(), settings);
    let is_on_core = |member: &Member| member.encoding.core().is_some() && member.failure.is_none();
    let health = members.iter().any(is_on_core).then(|| settings.machine.health());
    let refusal = settings.launch.as_ref().and_then(|launch| launch.refusal.as_ref());
    for member in &mut members {
        let obstacle = is_on_core(member).then(|| obstacle(member, settings, health)).flatten();
        member.failure = refusal.cloned().or(member.failure.take()).or(obstacle);
    }
    if settings.papi.interrupts && settings.papi.scope == Some(Scope::User) {
        // A signal raised during an exec would outlive its handler, and end the new program.
        members.iter_mut().for_each(Member::interrupt_user_mode_only);
    }
    let plan = schedule::plan(&mut members, &settings.machine);
    layout.takes_turns = members.iter().any(|member| member.shares_its_pmu);
    netburst::prime(&mut members, &plan);
    let mut attachment = attach::attach(&mut members, &plan, &mut sites, settings, layout)?;
    Ok(Opened {
        turns: turns(&members, &mut attachment, &settings.machine).map(Arc::new),
        may_be_filtered: health.is_some_and(may_be_filtered),
        members,
        attachment,
    })
}

/// Why this event of a core would open and give a false count, as only a trial can show.
fn obstacle(member: &Member, settings: &Settings, health: Option<Health>) -> Option<Reason> {
    if health == Some(Health::Dead) {
        Some(advice::counts_nothing())
    } else if member.has_stale_start() && settings.papi.interrupts {
        Some(netburst::miscounts_with_interrupts())
    } else {
        member.loses_extra_register().then(x86::ignores_extra_register)
    }
}

fn may_be_filtered(health: Health) -> bool {
    let is_trusted = || std::env::var_os("HWTALLY_TRUST_ZEROS").is_some_and(|value| value == "1");
    health == Health::Filtered || sys::has_hypervisor() && !is_trusted()
}

/// The groups that follow tasks over the core types, if this is a hybrid.
fn turns(members: &[Member], attachment: &mut Attachment, machine: &Machine) -> Option<Turns> {
    let mut groups = Some(std::mem::take(&mut attachment.turns)).filter(|all| !all.is_empty())?;
    groups.sort_by_key(|group| (group.site, group.pmu));
    let counted = members.iter().filter(|member| member.failure.is_none());
    let core_types: BTreeSet<_> =
        counted.filter_map(|own| Some(own.encoding.core()?.kind)).collect();
    Some(Turns { groups, is_complete: core_types.len() == machine.core_pmus().len() })
}

/// One for each encoding of each of the events at `indices`.
fn members(
    events: &[Event],
    indices: impl Iterator<Item = usize>,
    settings: &Settings,
) -> Vec<Member> {
    let mut members = Vec::new();
    for index in indices {
        if let event @ Event { kind: Kind::Perf(perf), .. } = &events[index] {
            let member = |encoding| Member::new(index, event, perf.modes, encoding, settings);
            members.extend(perf.encodings.iter().map(member));
        }
    }
    members
}

impl Opened {
    /// How to get the value of `event`, which is the one at `index`.
    pub fn entry(&self, index: usize, event: &Event, perf: &Perf) -> Entry {
        let blank = Record { unit: perf.unit.clone(), ..blank(event, perf.source()) };
        let members = self.members.iter().filter(|member| member.event == Some(index));
        let (counted, failed): (Vec<_>, Vec<_>) =
            members.partition(|member| !member.slots.is_empty());
        let refusal = failed.iter().find_map(|member| member.failure.clone());
        let Some(first) = counted.first() else {
            return Entry::missing(blank, refusal.unwrap_or_else(advice::not_on_these_cpus));
        };

        let cpus = first.is_system_wide.then(|| "all CPUs".into());
        let mut blank = Record { scope: first.scope, cpus, ..blank };
        let some_pmus_only = perf.partial || refusal.is_some();
        if some_pmus_only || self.attachment.may_miss_threads {
            blank.caveat(Caveat::Partial);
        }
        if perf.approximate || first.includes_children {
            blank.caveat(Caveat::Approximate);
        }
        let part = |member: &&Member| {
            let pmu = member.encoding.pmu.as_ref().map_or(0, |pmu| pmu.kind);
            Part { pmu, slots: member.slots.clone(), entry: None }
        };
        let turns = self.turns.clone().filter(|_| first.is_on_a_core_type);
        let may_be_filtered = self.may_be_filtered && first.encoding.core().is_some();
        let counted = Counted {
            parts: counted.iter().map(part).collect(),
            is_partial: some_pmus_only && !perf.is_share && turns.is_some(),
            turns,
            evidence: may_be_filtered.then(|| first.encoding.evidence()),
            scale: perf.scale,
        };
        Entry::new(blank, Recipe::Counted(counted))
    }

    pub fn into_groups(self) -> impl Iterator<Item = Group> {
        self.attachment.groups.into_iter()
    }
}
