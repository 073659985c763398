//! The further flags of `perf stat`. Some are other spellings of ours, and a few are refused.

use std::env;
use std::path::Path;

use clap::{ArgAction, value_parser};
use hwtally::{SourceChoice, Target};

use super::per_core::PerCore;
use super::topology::Level;
use super::{Args, cgroups};
use crate::failure::Failure;
use crate::output::Format;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "As in perf stat")]
pub struct PerfFlags {
    /// Count no events, and give only the times
    #[arg(short, long)]
    pub null: bool,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long, conflicts_with_all = ["attribution", "rerun"])]
    pub no_inherit: bool,
    /// Count in user mode the events that name no mode
    #[arg(long, conflicts_with = "all_kernel")]
    pub all_user: bool,
    /// Count in kernel mode the events that name no mode
    #[arg(long)]
    pub all_kernel: bool,
    /// Count the tracepoints of the -e before only where their fields meet FILTER, such as 'fd == 1'
    #[arg(long, value_name = "FILTER")]
    pub filter: Vec<String>,
    /// Count on one core type, such as core or atom, or on the units that TYPE names
    #[arg(long, value_name = "TYPE", visible_alias = "pmu-filter")]
    pub cputype: Option<String>,
    /// Put all the events of -e in one group
    #[arg(short, long, requires = "event")]
    group: bool,
    /// Give what was counted while multiplexed, and no estimate of the whole
    #[arg(long, overrides_with = "scale")]
    pub no_scale: bool,
    /// The same as -M TopdownL1 --metric-only
    #[arg(long)]
    topdown: bool,
    /// With --topdown, the deepest level; 0 is 2
    #[arg(long, value_name = "LEVEL", requires = "topdown", value_parser = value_parser!(u8).range(..=6))]
    td_level: Option<u8>,
    /// Give only metrics and ratios
    #[arg(long, overrides_with = "no_metric_only")]
    pub metric_only: bool,
    #[arg(long, hide = true)]
    no_metric_only: bool,
    /// Count nothing for the thresholds of vendors' metrics
    #[arg(long)]
    pub metric_no_threshold: bool,
    /// Leave out the rows of events that counted 0
    #[arg(long)]
    pub hide_zero_events: bool,
    /// With -A, give a core's count of an event with the term percore for each of its threads
    #[arg(long)]
    percore_show_thread: bool,
    /// Count every event in each of these cgroups, or in all that these regular expressions match
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with_all = ["cgroup", "tasks", "attribution", "per_thread"])]
    pub for_each_cgroup: Vec<String>,
    /// Run this shell command before each run, uncounted
    #[arg(long, value_name = "COMMAND")]
    pub pre: Option<String>,
    /// Run this shell command after each run, uncounted
    #[arg(long, value_name = "COMMAND")]
    pub post: Option<String>,
    /// Write out the file systems' caches before each run
    #[arg(short = 'S', long)]
    pub sync: bool,
    /// With -r, list the time of each run
    #[arg(long, requires = "repeat", conflicts_with = "layout")]
    pub table: bool,
    /// Stop after MS milliseconds, and send the command SIGTERM
    #[arg(long, value_name = "MS", conflicts_with = "interval_print", value_parser = value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,
    /// Stop counting after N intervals
    #[arg(long, value_name = "N", requires = "interval_print", conflicts_with = "attribution", value_parser = value_parser!(u32).range(1..))]
    pub interval_count: Option<u32>,
    /// Clear the terminal before each interval's table
    #[arg(long, requires = "interval_print")]
    pub interval_clear: bool,
    /// With -I and -x or -j, give the totals too
    #[arg(long)]
    pub summary: bool,
    /// Do not start the rows of those totals with `summary`
    #[arg(long)]
    pub no_csv_summary: bool,
    /// Write the report to this descriptor
    #[arg(long, value_name = "FD", conflicts_with = "output")]
    pub log_fd: Option<u16>,
    /// Write the table's counts with no commas
    #[arg(long, overrides_with = "big_num")]
    pub no_big_num: bool,
    /// With -x or -j, always say on stderr how each value was obtained
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Write no report, except to a file
    #[arg(long)]
    pub quiet: bool,

    // These ask for what is done anyway.
    #[arg(short = 'B', long, hide = true)]
    big_num: bool,
    #[arg(long, hide = true)]
    scale: bool,
    #[arg(long, hide = true, action = ArgAction::Count)]
    #[arg(aliases = ["metric-no-group", "metric-no-merge", "affinity", "no-affinity"])]
    hybrid_merge: u8,

    // These are refused.
    #[arg(short = 'T', long, hide = true)]
    transaction: bool,
    #[arg(long, hide = true)]
    smi_cost: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "")]
    iostat: Option<String>,
    #[arg(long, hide = true)]
    record_tpebs: bool,
    #[arg(long, hide = true)]
    tpebs_mode: Option<String>,
    #[arg(long, hide = true)]
    no_merge: bool,
    #[arg(short, long, hide = true)]
    bpf_prog: Option<String>,
    #[arg(long, hide = true)]
    bpf_counters: bool,
    #[arg(long, hide = true)]
    bpf_attr_map: Option<String>,
}

impl PerfFlags {
    /// The first flag given that has no meaning here, and what to use.
    #[rustfmt::skip]
    fn refusal(&self) -> Option<(&str, &str)> {
        let no_bpf = "drop it: the counts are the same without BPF";
        let no_samples = "drop it: metrics take the mean latencies in the vendor's files";
        let all = [
            (self.transaction, "--transaction", "use -M transaction, with vendors' files in HWTALLY_EVENT_PATH"),
            (self.smi_cost, "--smi-cost", "it changes a setting of the whole machine; use -a -e msr/smi/,msr/aperf/,cycles"),
            (self.iostat.is_some(), "--iostat", "name the events of the uncore_iio units with -e"),
            (self.record_tpebs, "--record-tpebs", no_samples),
            (self.tpebs_mode.is_some(), "--tpebs-mode", no_samples),
            (self.no_merge, "--no-merge", "name each unit, as in uncore_imc_0/cas_count_read/"),
            (self.bpf_prog.is_some(), "--bpf-prog", "use `bpftool prog profile`"),
            (self.bpf_counters, "--bpf-counters", no_bpf),
            (self.bpf_attr_map.is_some(), "--bpf-attr-map", no_bpf),
        ];
        all.into_iter().find(|row| row.0).map(|(_, flag, help)| (flag, help))
    }
}

impl Args {
    /// These flags, with perf's put into ours where they mean the same.
    pub fn settled(mut self) -> Result<Self, Failure> {
        if let Some((flag, help)) = self.perf.refusal().or_else(|| self.perf_sub_command()) {
            return Err(Failure::usage(format!("perf stat's `{flag}` is not supported"), help));
        }
        if self.perf.cputype.is_some() && self.source == Some(SourceChoice::Emulated) {
            return Err(Failure::usage(
                "the engine knows no core types",
                "drop --cputype or --source",
            ));
        }
        self.all_cpus |= self.command.is_empty()
            && self.target() == Target::Children
            && self.perf.for_each_cgroup.is_empty();
        self.attach_filters()?;
        self.spread_cgroups()?;
        if self.perf.group {
            self.event = vec![format!("{{{}}}", self.event.join(","))];
        }
        if self.perf.topdown {
            let deepest = self.perf.td_level.map_or(1, |level| if level == 0 { 2 } else { level });
            self.metrics.lists.extend((1..=deepest).map(|level| format!("TopdownL{level}")));
            self.perf.metric_only |= !self.perf.no_metric_only;
        }
        if self.perf.null {
            (self.event, self.metrics.lists, self.detailed) = Default::default();
        }
        if let Some(descriptor) = self.perf.log_fd {
            self.output = Some(format!("/dev/fd/{descriptor}").into());
        }
        if !self.perf.for_each_cgroup.is_empty() {
            self.cgroup = cgroups::each(&self.perf.for_each_cgroup)?;
        }
        if self.repeat == 0 && (self.attributes() || self.format() == Format::Json) {
            let message =
                "-r 0 reports each run on its own, which JSON and counts by function cannot";
            return Err(Failure::usage(message, "give -r a number of runs"));
        }
        if let Some(level) = self.aggregation.level() {
            if self.target() != Target::System {
                let message = format!("counts for each {} are those of whole CPUs", level.key);
                return Err(Failure::usage(message, "add -a or -C"));
            }
            let sets =
                |level: Level| level.sets(Path::new("/sys/devices/system/cpu"), self.cpu.as_ref());
            self.cpu_sets = sets(level)?;
            let mut names = Vec::new();
            for list in self.event.iter().filter(|_| level.key == "cpu") {
                names.extend(hwtally::command::per_core(list)?.into_iter().map(String::from));
            }
            if !names.is_empty() {
                let shows_threads = self.perf.percore_show_thread;
                self.summed_by_core = PerCore { names, cores: sets(Level::CORE)?, shows_threads };
            }
        }
        Ok(self)
    }

    /// `record` or `report`, unless there is a program of that name.
    fn perf_sub_command(&self) -> Option<(&str, &str)> {
        let word = self.command.first()?.to_str()?;
        let help = match word {
            "record" => "save the counts with --format json -o FILE",
            "report" => "show saved counts with `hwtally report FILE`",
            _ => return None,
        };
        let is_program = env::split_paths(&env::var_os("PATH")?).any(|at| at.join(word).is_file());
        (!is_program).then_some((word, help))
    }
}
