//! Opens the planned groups in every place of the target.

use std::io;

use super::advice;
use super::group::{Group, HEADER, Switch};
use super::member::Member;
use super::sites::Sites;
use super::{netburst, page};
use crate::error::Error;
use crate::layout::turns::Turn;
use crate::layout::{Layout, Site, Slot};
use crate::machine::ENDLESS;
use crate::settings::PapiSettings;
use crate::settings::Settings;
use crate::sys::{PerfEvent, Subject, abi};
use crate::target::Target;

/// How often to start again because the target made a thread meanwhile.
const ATTEMPTS: usize = 8;

#[derive(Default)]
pub(super) struct Attachment {
    pub groups: Vec<Group>,
    /// Those of them that follow a task on one core type of a hybrid.
    pub turns: Vec<Turn>,
    /// The target kept making threads, and one may have slipped through.
    pub may_miss_threads: bool,
}

pub(super) fn attach(
    members: &mut [Member],
    plan: &[Vec<usize>],
    sites: &mut Sites,
    settings: &Settings,
    layout: &mut Layout,
) -> Result<Attachment, Error> {
    if plan.is_empty() {
        return Ok(Attachment::default());
    }
    // When x86's driver restarts a counter that has interrupted too often, the offset that it
    // publishes can be wrong by 2^48.
    let reads_registers = settings.target == Target::ThisThread
        && !settings.papi.interrupts
        && page::prepare(members, &settings.machine);
    // While a child's counters are an exact copy of its parent's, the kernel may swap the two sets
    // to speed up a context switch. The child's exec then uses up the original's `enable_on_exec`,
    // and no later child is counted. One counter that the child lacks rules the swap out. It is
    // opened first: whatever refuses it then refuses the others, and they say why.
    let companion = (settings.target == Target::Children).then(dummy_counter);
    let words_before = layout.words;
    let mut attempts = 1;
    loop {
        layout.words = words_before;
        members.iter_mut().for_each(|member| member.slots.clear());
        // A thread born amid the opening inherits half a group, which makes the whole unreadable.
        let ungrouped = attempts == ATTEMPTS;
        let target = &settings.target;
        let mut opener = Opener {
            members,
            layout,
            target,
            papi: settings.papi,
            starts_at_exec: settings.starts_at_exec || *target == Target::Children,
            reads_registers,
            ungrouped,
            groups: Vec::new(),
            turns: Vec::new(),
        };
        if opener.open_everywhere(plan, sites).is_none() {
            continue;
        }
        // Whether a new thread has inherited counters depends on which thread made it, and when.
        // Only an attempt during which none appeared is sure to count each exactly once.
        let fixed = !matches!(target, Target::ThisProcess | Target::Processes(_));
        let now = if fixed { None } else { Sites::find(settings).ok() };
        let is_known = |subject: &Subject| sites.subjects.binary_search(subject).is_ok();
        match now.filter(|now| !now.subjects.iter().all(is_known)) {
            Some(now) if attempts < ATTEMPTS => *sites = now,
            now => {
                if let (Some(Ok(counter)), Some(group)) = (companion, opener.groups.first_mut()) {
                    group.keep_open(counter);
                }
                let Opener { groups, turns, .. } = opener;
                let may_miss_threads = now.is_some() || sites.may_lack_threads;
                return Ok(Attachment { groups, turns, may_miss_threads });
            }
        }
        attempts += 1;
    }
}

struct Opener<'a> {
    members: &'a mut [Member],
    layout: &'a mut Layout,
    target: &'a Target,
    papi: PapiSettings,
    starts_at_exec: bool,
    reads_registers: bool,
    ungrouped: bool,
    groups: Vec<Group>,
    turns: Vec<Turn>,
}

impl Opener<'_> {
    /// `None` if a member failed after it had opened elsewhere. A count of some sites would be
    /// a false total, so all must be opened again without it.
    fn open_everywhere(&mut self, plan: &[Vec<usize>], sites: &Sites) -> Option<()> {
        let (wide, plan): (Vec<_>, Vec<_>) =
            plan.iter().partition(|group| self.members[group[0]].is_system_wide);
        for group in wide {
            let pmu = self.members[group[0]].encoding.pmu.clone();
            for &cpu in pmu.iter().flat_map(|pmu| pmu.cpus.iter().flatten()) {
                self.open_group(group, Subject::Everything, Some(cpu))?;
            }
        }
        for &subject in &sites.subjects {
            for &cpu in &sites.cpus {
                plan.iter().try_for_each(|group| self.open_group(group, subject, cpu))?;
            }
        }
        Some(())
    }

    fn open_group(&mut self, planned: &[usize], subject: Subject, cpu: Option<u32>) -> Option<()> {
        let target = if subject == Subject::Everything { &Target::System } else { self.target };
        let mut template = template(target, self.papi);
        // The caller's own counter stays off for good; the copy that a child inherits starts when
        // the child's program does.
        template.set_enable_on_exec((self.starts_at_exec && subject != Subject::Everything).into());
        template.set_exclusive(self.is_exclusive(&self.members[planned[0]], subject).into());
        let mut open: Vec<(usize, PerfEvent)> = Vec::new();
        for &index in planned {
            let member = &mut self.members[index];
            let pmu_cpus = member.encoding.pmu.as_ref().and_then(|pmu| pmu.cpus.as_ref());
            let mut limits =
                pmu_cpus.map(Vec::as_slice).into_iter().chain(member.encoding.cpus.as_deref());
            let is_elsewhere = cpu.is_some_and(|cpu| limits.any(|cpus| !cpus.contains(&cpu)));
            if member.failure.is_some() || is_elsewhere {
                continue;
            }
            let must_join = member.group.is_some() && member.encoding.pmu.is_some()
                || member.is_top_down_metric;
            let leader =
                open.first().filter(|_| must_join || !self.ungrouped).map(|(_, leader)| leader);
            if let Some(Ok(counter)) =
                leader.map(|leader| member.open(template, subject, cpu, Some(leader)))
            {
                open.push((index, counter));
                continue;
            }
            let failure = match member.open(template, subject, cpu, None) {
                Ok(_) if must_join && leader.is_some() => advice::group_too_large(),
                Ok(counter) => {
                    self.finish(std::mem::replace(&mut open, vec![(index, counter)]), subject, cpu);
                    continue;
                }
                // The thread has ended since it was listed.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                Err(error)
                    if error.raw_os_error() == Some(libc::EOPNOTSUPP)
                        && member.has_stale_start() =>
                {
                    netburst::miscounts_without_apic()
                }
                Err(error) => advice::refusal(&error, &member.encoding, target),
            };
            member.failure = Some(failure);
            if !member.slots.is_empty() {
                return None;
            }
        }
        self.finish(open, subject, cpu);
        Some(())
    }

    /// Whether the group that `member` leads must be alone on its PMU. `layout/turns.rs` and
    /// `netburst.rs` tell why.
    fn is_exclusive(&self, member: &Member, subject: Subject) -> bool {
        let has_rivals = member.shares_its_pmu || self.ungrouped;
        let follows_task = matches!(subject, Subject::Thread(_));
        member.is_on_a_core_type && follows_task && has_rivals
            || member.is_netburst() && (has_rivals || netburst::is_always_exclusive())
    }

    /// Makes a group of counters that are open under their first.
    fn finish(&mut self, open: Vec<(usize, PerfEvent)>, subject: Subject, cpu: Option<u32>) {
        let Some(&(leader, _)) = open.first() else { return };
        let pmu = self.members[leader].encoding.pmu.clone();
        let site = match subject {
            Subject::Thread(tid) => Site::Thread(tid),
            _ => Site::Cpu(cpu.unwrap_or(0)),
        };
        let at = self.layout.reserve(HEADER + open.len());
        for (value, &(index, _)) in (at + HEADER..).zip(&open) {
            self.members[index].slots.push(Slot { site, times: at + 1, value });
        }
        if let (Some(pmu), Site::Thread(_), true) =
            (&pmu, site, self.members[leader].is_on_a_core_type)
        {
            self.turns.push(Turn { site, pmu: pmu.kind, times: at + 1 });
        }
        let switch = match pmu {
            _ if self.starts_at_exec && subject != Subject::Everything => Switch::AtExec,
            Some(_) => Switch::WithIntervals,
            None if self.papi.interrupts => Switch::WithIntervals,
            None => Switch::AlwaysOn,
        };
        let has_register =
            |(index, _): &(usize, _)| page::has_register(&self.members[*index].encoding);
        let map = self.reads_registers && open.iter().all(has_register);
        let counters = open.into_iter().map(|(_, counter)| counter).collect();
        self.groups.push(Group::new(counters, at, switch, map));
    }
}

/// The settings that every counter of a target shares.
fn template(target: &Target, papi: PapiSettings) -> abi::perf_event_attr {
    let mut attr = abi::perf_event_attr::default();
    let stands_alone = matches!(target, Target::ThisThread | Target::System | Target::Cgroup(_));
    attr.set_inherit((!stands_alone && !papi.without_descendants).into());
    if papi.interrupts {
        // Only a counter that was opened with a period can be given another.
        attr.__bindgen_anon_1.sample_period = ENDLESS;
    }
    attr.set_inherit_thread((*target == Target::ThisProcess).into());
    attr
}

/// A counter of nothing that children do not inherit.
pub(super) fn dummy_counter() -> io::Result<PerfEvent> {
    let (type_, config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    let mut attr = abi::perf_event_attr { type_, config, ..Default::default() };
    attr.set_disabled(1);
    attr.set_exclude_kernel(1);
    PerfEvent::open(attr, Subject::Thread(0), None, None)
}
