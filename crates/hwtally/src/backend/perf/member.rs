//! One event on one PMU, and how to get the kernel to accept it.

use std::io;

use hwtally_report::{Reason, Scope};

use super::advice;
use crate::event::{Encoding, Event, Flags, Kind, Modes, x86};
use crate::layout::Slot;
use crate::machine::{ENDLESS, Pmu};
use crate::settings::Settings;
use crate::sys::{PerfEvent, Subject, abi};
use crate::target::Target;

#[derive(Clone)]
pub(super) struct Member {
    /// Which of the counter's events this serves. A leader that nobody asked for has none.
    pub event: Option<usize>,
    /// Which `{group}` the user put it in.
    pub group: Option<usize>,
    pub encoding: Encoding,
    /// What is counted, which permissions may have narrowed.
    pub scope: Scope,
    pub flags: Flags,
    /// Whether it is counted for the whole machine, though the target is a command.
    pub is_system_wide: bool,
    pub failure: Option<Reason>,
    /// Whether other groups take turns with its own.
    pub shares_its_pmu: bool,
    /// Whether its PMU is that of only some of the cores.
    pub is_on_a_core_type: bool,
    /// Whether it takes no counter, and needs Intel's `slots` to lead its group.
    pub is_top_down_metric: bool,
    /// Whether it counts child processes too, as Linux before 5.13 cannot leave them out.
    pub includes_children: bool,
    /// Where it is open.
    pub slots: Vec<Slot>,
    modes: Modes,
    /// Whether user mode alone will do, if the kernel allows no more.
    may_narrow: bool,
    /// Whether that will do: its value can be labelled, and has no better source.
    may_include_children: bool,
    /// The levels that the kernel is asked for.
    levels: Scope,
}

impl Member {
    pub fn new(
        index: usize,
        event: &Event,
        modes: Modes,
        encoding: &Encoding,
        settings: &Settings,
    ) -> Self {
        let scope = event.scope.unwrap_or(Scope::All);
        let has_stand_in = scope == Scope::All
            && matches!(&event.kind, Kind::Perf(perf) if perf.stand_in.is_some());
        let is_shared_unit =
            encoding.pmu.as_ref().is_some_and(|pmu| !pmu.is_core && pmu.cpus.is_some());
        let is_system_wide =
            is_shared_unit && (settings.launch().is_some() || settings.starts_at_exec);
        let is_of_cpus = matches!(settings.target, Target::System | Target::Cgroup(_));
        let failure = match (modes, scope) {
            (Modes::Joined, Scope::User | Scope::Kernel) => Some(advice::levels_are_joined()),
            (Modes::KernelOnly, Scope::User) => Some(advice::happens_in_the_kernel()),
            _ if is_shared_unit && !is_system_wide && settings.target != Target::System => {
                Some(advice::needs_whole_cpus())
            }
            _ if encoding.cpus.is_some() && !is_system_wide && !is_of_cpus => {
                Some(advice::kept_to_cpus())
            }
            _ => false_zero(encoding).or_else(|| encoding.x86_obstacle()),
        };
        Self {
            event: Some(index),
            group: event.group,
            encoding: encoding.clone(),
            scope,
            flags: event.flags,
            is_system_wide,
            failure,
            shares_its_pmu: false,
            // Arm's PMUs list their CPUs even where there is one core type.
            is_on_a_core_type: encoding.core().is_some_and(|pmu| pmu.cpus.is_some())
                && settings.machine.is_hybrid(),
            is_top_down_metric: encoding.is_top_down_metric(),
            includes_children: false,
            slots: Vec::new(),
            modes,
            may_narrow: modes == Modes::Joined || modes == Modes::Separate && event.scope.is_none(),
            may_include_children: settings.papi.scope.is_none() && !has_stand_in,
            levels: scope,
        }
    }

    pub fn is_slots(&self) -> bool {
        self.encoding.is_slots()
    }

    pub fn is_netburst(&self) -> bool {
        self.encoding.core().is_some_and(Pmu::is_netburst)
    }

    /// Whether it needs the endless period, as `netburst.rs` tells.
    pub fn has_stale_start(&self) -> bool {
        self.encoding.core().is_some_and(Pmu::has_stale_start)
    }

    /// The leader that this top-down metric needs.
    pub fn slots_leader(&self) -> Self {
        self.sibling(self.encoding.kind, x86::SLOTS)
    }

    /// What the NMI watchdog counts on this member's core type.
    pub fn watchdog(&self) -> Self {
        let pmu = self.encoding.core().expect("it is a core's event");
        let (kind, config) =
            pmu.generic(abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_CPU_CYCLES, true);
        self.sibling(kind, config)
    }

    /// Another event of the same PMU, modes and braces, which serves none of the counter's.
    fn sibling(&self, kind: u32, config: u64) -> Self {
        let encoding = Encoding::new(kind, config, self.encoding.pmu.clone());
        Self { event: None, encoding, is_top_down_metric: false, ..self.clone() }
    }

    /// Whether the driver would leave the extra register of this native event unset. It checks
    /// the value only for the events that it knows to have one.
    pub fn loses_extra_register(&self) -> bool {
        if self.encoding.native.is_none() || self.encoding.config[1] == 0 {
            return false;
        }
        let mut absurd = self.clone();
        absurd.encoding.config[1] = u64::MAX;
        absurd.open(abi::perf_event_attr::default(), Subject::Thread(0), None, None).is_ok()
    }

    /// Lets a clock interrupt user mode only. Its value stays that of both levels.
    pub fn interrupt_user_mode_only(&mut self) {
        if self.modes == Modes::Joined {
            self.levels = Scope::User;
        }
    }

    /// Opens a counter like `template`, as the leader of a new group or under `leader`.
    pub fn open(
        &mut self,
        mut template: abi::perf_event_attr,
        subject: Subject,
        cpu: Option<u32>,
        leader: Option<&PerfEvent>,
    ) -> io::Result<PerfEvent> {
        let result = self.open_as_permitted(template, subject, cpu, leader);
        let is_invalid = result.as_ref().is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL));
        if !is_invalid || template.inherit_thread() == 0 || !self.may_include_children {
            return result;
        }
        template.set_inherit_thread(0);
        let counter = self.open_as_permitted(template, subject, cpu, leader)?;
        self.includes_children = true;
        Ok(counter)
    }

    fn open_as_permitted(
        &mut self,
        template: abi::perf_event_attr,
        subject: Subject,
        cpu: Option<u32>,
        leader: Option<&PerfEvent>,
    ) -> io::Result<PerfEvent> {
        let open = |levels| {
            let attr = self.attr(template, levels, leader.is_none());
            let counter = PerfEvent::open_or_exclude_guests(attr, subject, cpu, leader)?;
            self.encoding.filter.iter().try_for_each(|filter| counter.set_filter(filter))?;
            Ok::<_, io::Error>(counter)
        };
        let denial = match open(self.levels) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => error,
            result => return result,
        };
        if self.levels == Scope::User || !self.slots.is_empty() {
            return Err(denial);
        }
        // The kernel checks permission first. Only a second try shows whether the event exists.
        match open(Scope::User) {
            Ok(counter) if self.may_narrow => {
                self.levels = Scope::User;
                if self.modes == Modes::Separate {
                    self.scope = Scope::User;
                }
                Ok(counter)
            }
            // A PMU that cannot leave out a level calls the attempt invalid.
            Err(error) if error.raw_os_error() != Some(libc::EINVAL) || leader.is_some() => {
                Err(error)
            }
            _ => Err(denial),
        }
    }

    fn attr(
        &self,
        mut attr: abi::perf_event_attr,
        levels: Scope,
        leads: bool,
    ) -> abi::perf_event_attr {
        let [config, config1, config2, config3, config4] = self.encoding.config;
        attr.type_ = self.encoding.kind;
        attr.config = config;
        attr.__bindgen_anon_3.config1 = config1;
        attr.__bindgen_anon_4.config2 = config2;
        attr.config3 = config3;
        attr.config4 = config4;
        attr.bp_type = self.encoding.breakpoint_access;
        if attr.read_format == 0 {
            attr.read_format = PerfEvent::GROUP_FORMAT;
        }
        attr.set_exclude_user((levels == Scope::Kernel).into());
        attr.set_exclude_kernel((levels == Scope::User).into());
        if attr.sample_type & u64::from(abi::PERF_SAMPLE_CALLCHAIN) != 0 {
            // Some kernels ask for the right to count in the kernel unless this is set too.
            attr.set_exclude_callchain_kernel(attr.exclude_kernel());
        }
        attr.set_exclude_hv((levels != Scope::All && !self.flags.has(Flags::HYPERVISOR)).into());
        attr.set_exclude_idle(self.flags.has(Flags::NOT_IDLE).into());
        if let Some(perf) = self.encoding.native.as_ref().and_then(|event| event.perf()) {
            attr.set_exclude_host(perf.exclude_host.into());
            attr.set_exclude_guest(perf.exclude_guest.into());
        }
        // The kernel's own events need no counter, and all share one group.
        if self.encoding.pmu.is_some() {
            attr.set_exclude_host(attr.exclude_host() | u64::from(self.flags.is_guest_only()));
            attr.set_exclude_guest(attr.exclude_guest() | u64::from(self.flags.is_host_only()));
            attr.set_pinned(attr.pinned() | u64::from(self.flags.has(Flags::PINNED)));
            attr.set_exclusive(attr.exclusive() | u64::from(self.flags.has(Flags::EXCLUSIVE)));
        }
        if self.has_stale_start() {
            attr.__bindgen_anon_1.sample_period = ENDLESS;
        }
        // Only the leader is switched, and it starts off: members that join a running group of
        // software events miss counts until the task is next scheduled.
        attr.set_disabled(leads.into());
        if !leads {
            attr.set_enable_on_exec(0);
            attr.set_pinned(0);
            attr.set_exclusive(0);
        }
        attr
    }
}

/// Why an event that was asked for by its number would open, and count nothing.
fn false_zero(encoding: &Encoding) -> Option<Reason> {
    let is_by_number = |pmu: &&Pmu| encoding.kind == pmu.kind && encoding.native.is_none();
    let pmu = encoding.core().filter(is_by_number).filter(|pmu| pmu.is_arm())?;
    pmu.arm_lacks(encoding.config[0] & 0xffff, None)
}
