//! The flags of `hwtally stat`, and what they ask to be counted.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, ArgGroup, value_parser};
use hwtally::{Builder, Counter, Machine, Scope, SourceChoice, Target};

use super::functions::By;
use super::method::{Method, Rate};
use super::order::Order;
use super::per_core::PerCore;
use super::perf_flags::PerfFlags;
use super::topology::{Aggregation, CpuSet};
use super::{phases, profile};
use crate::cpu_list::{CpuList, cpu_list};
use crate::failure::Failure;
use crate::launch::Conditions;
use crate::metrics::Metrics;
use crate::output::Format;
use crate::show::View;

const EVENTS_HELP: &str = "\
Events:
  cycles, instructions, branch-misses, L1-dcache-load-misses, ...   perf's hardware names
  loads, stores, calls, flops, syscalls, ...                        the counting engine's
  estimated-cycles                                                  follows time, and needs no PMU
  task-clock, page-faults, context-switches, cpu-migrations, ...    the kernel's own
  wall-time, user-time, system-time, tsc                            clocks
  l2_rqsts.miss, L2_RQSTS:MISS:c=2, ...                             this processor's: hwtally list
  PAPI_L1_DCM, BR_MSP, ipc, l2_mpki, ...                            presets and metrics: hwtally list
  r1c0, cpu/event=0xc0,umask=1,name=mine/, msr/tsc/                 codes, terms and sysfs names
  sched:sched_switch, syscalls:sys_enter_*                          tracepoints
  mem:0x601040/8:w                                                  accesses to an address
  EVENT:u, EVENT:k                                                  user or kernel mode only
  {cycles,instructions}                                             always counted together";

#[derive(clap::Args, Default)]
#[command(after_help = EVENTS_HELP, infer_long_args = true)]
#[command(group = ArgGroup::new("layout").args(["format", "field_separator", "json_output"]))]
#[command(group = ArgGroup::new("tasks").args(["pid", "tid"]).conflicts_with_all(["all_cpus", "cpu", "cgroup"]))]
#[command(group = ArgGroup::new("attribution").args(["by", "callgrind", "only"]).multiple(true).conflicts_with_all(["all_cpus", "cpu", "cgroup"]))]
#[command(mut_group("conditions", |group| group.requires("command")))]
#[command(mut_arg("per_thread", |flag| flag.conflicts_with_all(["repeat", "cpu", "cgroup"])))]
pub struct Args {
    // First, since each later field takes its values away.
    #[command(flatten)]
    pub order: Order,
    /// Events to count, with commas between
    #[arg(short, long, value_name = "EVENTS", alias = "pfm-events")]
    pub event: Vec<String>,
    #[command(flatten)]
    pub metrics: Metrics,
    /// Run the command again for what one run cannot count: natively for times beside the engine, or in passes of the PMU
    #[arg(long, requires = "command", conflicts_with_all = ["interval_print", "per_thread"])]
    pub rerun: bool,
    /// Add data cache events; -dd adds the instruction cache and TLBs, -ddd prefetches
    #[arg(short, long, action = ArgAction::Count)]
    pub detailed: u8,
    /// Run the command N times, and give the mean and the spread; with 0, report each run until Ctrl-C
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    #[arg(requires = "command")]
    pub repeat: u32,
    /// Give the counts of every MS milliseconds too
    #[arg(short = 'I', long, value_name = "MS", value_parser = value_parser!(u32).range(1..))]
    pub interval_print: Option<u32>,
    #[command(flatten)]
    pub view: View,
    /// Give the counts of each function, or of each source line too: the engine's exactly, others by sampling
    #[arg(long, value_enum, value_name = "PLACE", conflicts_with_all = ["field_separator", "json_output"])]
    pub by: Option<By>,
    /// Write the counts by function, line and call to FILE, for KCachegrind or callgrind_annotate
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    pub callgrind: Option<PathBuf>,

    /// Who counts: the PMU (hardware), hwtally's engine (emulated), or the PMU where it works (auto)
    #[arg(long, value_name = "SOURCE", value_parser = source_parser())]
    pub source: Option<SourceChoice>,
    /// Change the modelled caches: l1d=32K/8/64,llc=8M/16/64 (size, ways, line); also l1i, l2, itlb, dtlb, branch
    #[arg(long, value_name = "GEOMETRY")]
    pub cache: Option<String>,
    #[command(flatten)]
    pub conditions: Conditions,

    /// Count only inside this function, and in what it calls
    #[arg(
        long,
        value_name = "FUNCTION",
        help_heading = "Only a phase",
        conflicts_with_all = ["interval_print", "rerun"]
    )]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub only: Vec<String>,
    #[command(flatten)]
    pub phases: phases::Args,

    /// Count running processes
    #[arg(short, long, value_delimiter = ',', help_heading = "Targets")]
    pub pid: Vec<u32>,
    /// Count running threads
    #[arg(short, long, value_delimiter = ',', help_heading = "Targets")]
    pub tid: Vec<u32>,
    /// Count everything on every CPU
    #[arg(short, long, help_heading = "Targets")]
    pub all_cpus: bool,
    /// Count everything on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = cpu_list, help_heading = "Targets")]
    pub cpu: Option<CpuList>,
    /// Count a cgroup; or, with several names, one for each event in turn
    #[arg(short = 'G', long, value_name = "NAME", value_delimiter = ',', help_heading = "Targets")]
    pub cgroup: Vec<String>,

    /// Write the report to FILE, not to stderr
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
    /// Add to the end of FILE
    #[arg(long, help_heading = "Output")]
    pub append: bool,
    /// The form of the output [default: json or csv for a FILE that ends so, else table]
    #[arg(long, value_enum, help_heading = "Output")]
    pub format: Option<Format>,
    /// Write perf's separated values
    #[arg(
        short = 'x',
        long,
        value_name = "SEP",
        allow_hyphen_values = true,
        help_heading = "Output"
    )]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub field_separator: Option<String>,
    /// Write perf's lines of JSON
    #[arg(short, long, help_heading = "Output")]
    pub json_output: bool,

    /// The command to count; with another target, to count for as long as it runs
    #[arg(trailing_var_arg = true, required_unless_present_any = ["pid", "tid", "all_cpus", "cpu", "cgroup", "for_each_cgroup", "interval_print", "timeout"])]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub aggregation: Aggregation,
    #[command(flatten)]
    pub perf: PerfFlags,

    /// The sets of CPUs that are counted apart, if any are.
    #[arg(skip)]
    pub cpu_sets: Vec<CpuSet>,
    /// The events whose counts are summed for each core.
    #[arg(skip)]
    pub summed_by_core: PerCore,
    /// The files of `hwtally profile`, if that is what runs.
    #[arg(skip)]
    pub profile: Option<profile::Paths>,
    /// How often that samples.
    #[arg(skip)]
    pub rate: Rate,
    /// How counts are divided among functions, once that is chosen.
    #[arg(skip)]
    pub method: OnceCell<Method>,
    /// What the flags are taken to mean on, for all runs.
    #[arg(skip)]
    pub machine: Machine,
}

pub fn source_parser() -> impl TypedValueParser<Value = SourceChoice> {
    PossibleValuesParser::new(["auto", "hardware", "emulated"]).try_map(|text| text.parse())
}

/// Those that are counted by default where the engine counts.
const ENGINE_EVENTS: &str = "instructions,branches,loads,stores";

/// What each `-d` adds.
const DETAIL: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

impl Args {
    /// What is counted, cgroups apart.
    pub fn target(&self) -> Target {
        if !self.pid.is_empty() {
            Target::Processes(self.pid.clone())
        } else if !self.tid.is_empty() {
            Target::Threads(self.tid.clone())
        } else if self.all_cpus || self.cpu.is_some() || !self.cgroup.is_empty() {
            Target::System
        } else {
            Target::Children
        }
    }

    /// The target in words, unless it is the command.
    pub fn target_in_words(&self) -> Option<String> {
        let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        match (self.target(), &self.cpu) {
            (Target::Children, _) => self.perf.no_inherit.then(|| "the first thread".into()),
            (Target::Processes(pids), _) => Some(format!("process {}", list(&pids))),
            (Target::Threads(tids), _) => Some(format!("thread {}", list(&tids))),
            (_, Some(CpuList(cpus))) => Some(format!("CPU {}", list(cpus))),
            _ => Some("all CPUs".into()),
        }
    }

    /// Whether the totals are wanted by thread. A profile has those anyway.
    pub fn per_thread(&self) -> bool {
        self.view.per_thread && self.profile.is_none()
    }

    /// Whether counts are wanted by function.
    pub fn attributes(&self) -> bool {
        self.by.is_some() || self.wants_stacks()
    }

    /// Whether counts are wanted by call stack.
    pub fn wants_stacks(&self) -> bool {
        self.profile.is_some()
            || self.callgrind.is_some()
            || self.view.needs_stacks()
            || !self.only.is_empty()
    }

    /// Call it before anything is opened.
    pub fn choose_method(&self) -> Result<(), Failure> {
        if self.attributes() {
            let method = Method::of(self)?;
            self.method.get_or_init(|| method);
        }
        Ok(())
    }

    pub fn is_sampled(&self) -> bool {
        matches!(self.method.get(), Some(Method::Samples(_)))
    }

    /// Who is to count, if the flags say.
    pub fn source(&self) -> Option<SourceChoice> {
        match self.method.get() {
            Some(Method::Engine) => Some(SourceChoice::Emulated),
            Some(_) if self.source != Some(SourceChoice::Emulated) => Some(SourceChoice::Hardware),
            _ if self.perf.cputype.is_some() => Some(SourceChoice::Hardware),
            _ => self.source,
        }
    }

    /// The mode of the events that name none.
    pub fn scope(&self) -> Option<Scope> {
        self.perf.all_user.then_some(Scope::User).or(self.perf.all_kernel.then_some(Scope::Kernel))
    }

    /// The settings that all the counters share.
    pub fn builder(&self) -> Builder {
        let mut builder =
            Counter::builder().machine(&self.machine).unlabelled(self.is_unlabelled());
        builder = self.metrics.define(builder);
        builder = self.source().into_iter().fold(builder, Builder::source);
        builder = self.cache.iter().fold(builder, Builder::cache);
        builder = self.scope().into_iter().fold(builder, Builder::scope);
        builder = self.perf.cputype.iter().fold(builder, Builder::pmu);
        self.cpu.iter().fold(builder, |builder, cpus| builder.cpus(cpus.0.iter().copied()))
    }

    /// Whether only values that need no label may be given: `-x` has no field for one, and the
    /// user has not named the source.
    pub fn is_unlabelled(&self) -> bool {
        let source = self.source.or_else(|| SourceChoice::from_environment().ok());
        let is_named =
            source.unwrap_or_default() != SourceChoice::Auto || self.perf.cputype.is_some();
        self.field_separator.is_some() && !is_named
    }

    /// Whether vendors' thresholds are worth their events: only the totals show them, and `-x` does not.
    pub fn has_thresholds(&self) -> bool {
        let has_room = self.field_separator.is_none() && !self.attributes() && !self.per_thread();
        has_room && !self.perf.metric_no_threshold
    }

    /// Whether the command is counted without what it starts.
    pub fn counts_first_thread(&self) -> bool {
        self.perf.no_inherit && self.target() == Target::Children
    }

    pub fn format(&self) -> Format {
        let extension = self.output.as_ref().and_then(|file| file.extension()?.to_str());
        self.format.unwrap_or(match extension.filter(|_| !self.uses_perf_layout()) {
            Some("json") => Format::Json,
            Some("csv") => Format::Csv,
            _ => Format::Table,
        })
    }

    pub fn uses_perf_layout(&self) -> bool {
        self.field_separator.is_some() || self.json_output
    }

    /// The lists of events: those asked for or the defaults, and then those of `-d`.
    pub fn events(&self) -> Result<Vec<&str>, hwtally::Error> {
        let mut lists: Vec<_> = self.event.iter().map(String::as_str).collect();
        let is_default = lists.is_empty() && self.metrics.lists.is_empty();
        match self.method.get().filter(|_| is_default) {
            Some(Method::Samples(event)) => return Ok(vec![event]),
            Some(Method::Engine) if self.profile.is_some() => return Ok(vec!["instructions"]),
            _ => {}
        }
        if is_default && !self.only.is_empty() {
            lists.push(ENGINE_EVENTS);
        } else if is_default && !self.perf.null {
            let whole_cpus = self.target() == Target::System && !self.per_thread();
            lists.push(if whole_cpus { "cpu-clock" } else { "task-clock" });
            lists.push("context-switches,cpu-migrations,page-faults");
            let is_emulated = hwtally_engine::PRESENT
                && self.target() == Target::Children
                && !self.perf.no_inherit
                && (self.attributes() || !self.is_unlabelled())
                && self.builder().chooses_engine()?;
            lists.push(match is_emulated {
                true => ENGINE_EVENTS,
                false => "cycles,instructions,branches,branch-misses",
            });
        }
        lists.extend(DETAIL.iter().take(self.detailed.into()));
        // perf's layouts have no rows for the clocks, and they say nothing of an interval.
        let has_clocks = !self.uses_perf_layout() && self.interval_print.is_none();
        if is_default && has_clocks && self.only.is_empty() && self.cpu_sets.is_empty() {
            let is_whole = self.target() == Target::Children
                && !self.phases.are_wanted()
                && !self.perf.no_inherit;
            lists.push(if is_whole { "wall-time,user-time,system-time" } else { "wall-time" });
        }
        Ok(lists)
    }
}
