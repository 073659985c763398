//! All that is watched, kept in step with what exists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use hwtally::machine::{cgroup_root, parse_cpu_list};
use hwtally::{Builder, Cause, Counter, Error, ErrorKind, SourceChoice};
use hwtally_report::text::printable;

use super::cgroups::{Found, Pattern};
use super::server::MOST_CONNECTIONS;
use super::subject::Subject;
use super::watch::Watch;
use super::{Args, log};
use crate::failure::Failure;
use crate::launch::open_files;

const DEFAULT_EVENTS: &str = "cpu-clock,context-switches,cpu-migrations,page-faults,\
                              cycles,instructions,branches,branch-misses,ipc";

/// Counters must leave descriptors for the connections, and for looking around.
const SPARE_DESCRIPTORS: usize = MOST_CONNECTIONS + 32;

pub struct Fleet {
    builder: Builder,
    events: Vec<String>,
    cpus: Cpus,
    cgroups: Option<(PathBuf, Vec<Pattern>)>,
    /// Those that have not ended yet.
    processes: Vec<Subject>,
    watches: BTreeMap<Subject, Watch>,
    /// What exists and has no counter, with the reason. Each survey tries again.
    unopened: Vec<(Subject, String)>,
    /// What the log has been told, since a thousand cgroups may have one trouble.
    warnings: BTreeSet<String>,
}

enum Cpus {
    Online,
    These(Vec<u32>),
}

impl Fleet {
    pub fn open(args: &Args) -> Result<Self, Failure> {
        let has_others = !args.cgroup.is_empty() || !args.pid.is_empty();
        let process = |&pid| {
            let gone =
                || Failure::usage(format!("there is no process {pid}"), "`ps -e` lists them");
            Subject::process(pid).ok_or_else(gone)
        };
        // The engine can only count a program that it starts.
        let builder =
            Counter::builder().source(SourceChoice::Hardware).metrics(&args.metrics.lists);
        // A watch for each of hundreds of processes would take more memory than all the rest.
        let builder = builder.watch_privileged(false);
        let is_default = args.event.is_empty() && args.metrics.lists.is_empty();
        let mut fleet = Self {
            builder: args.metrics.define(builder),
            events: if is_default { vec![DEFAULT_EVENTS.into()] } else { args.event.clone() },
            cpus: match &args.cpu {
                Some(list) => Cpus::These(list.0.clone()),
                None if has_others && !args.all_cpus => Cpus::These(Vec::new()),
                None => Cpus::Online,
            },
            cgroups: (!args.cgroup.is_empty()).then(|| patterns(&args.cgroup)).transpose()?,
            processes: args.pid.iter().map(process).collect::<Result<_, _>>()?,
            watches: BTreeMap::new(),
            unopened: Vec::new(),
            warnings: BTreeSet::new(),
        };
        // A bad event or CPU must be found now, even if no cgroup matches yet.
        let mut trial = fleet.builder.clone();
        if let Some(list) = &args.cpu {
            trial = trial.cpus(list.0.iter().copied());
        }
        trial.build(&fleet.events)?;

        open_files::raise_limit();
        fleet.survey();
        if let Some((root, patterns)) = &fleet.cgroups {
            for (text, pattern) in args.cgroup.iter().zip(patterns) {
                let mut found = Found::new();
                pattern.find(root, &mut found);
                if found.is_empty() {
                    log(&format!("warning: no cgroup in {} matches `{text}` yet", root.display()));
                }
            }
        }
        Ok(fleet)
    }

    /// Starts counting what has come, and forgets what has gone.
    pub fn survey(&mut self) {
        let present = self.present();
        let watched = self.watches.len();
        self.watches.retain(|subject, _| present.contains(subject));
        if self.watches.len() < watched {
            // There are free descriptors now, for one that lacked them to start again.
            let starved = self.watches.values().filter(|watch| watch.is_starved());
            let lucky: Vec<_> =
                starved.take(watched - self.watches.len()).map(|w| w.subject.clone()).collect();
            self.watches.retain(|subject, _| !lucky.contains(subject));
        }
        self.unopened.clear();
        for subject in present {
            if self.watches.contains_key(&subject) {
                continue;
            }
            match self.watch(&subject) {
                Ok(watch) => {
                    // These two only say that no time has passed yet.
                    let passing = [Cause::NotCounted, Cause::Undefined];
                    let lasting = missing(&watch).filter(|(cause, _)| !passing.contains(cause));
                    lasting.for_each(|(_, text)| self.warn(text));
                    self.watches.insert(subject, watch);
                }
                Err(error) => self.unopened.push((subject, trouble(&error))),
            }
        }
        if !self.unopened.is_empty() {
            // What has gone meanwhile is no trouble.
            let present = self.present();
            self.unopened.retain(|(subject, _)| present.contains(subject));
            self.unopened.clone().into_iter().for_each(|(_, text)| self.warn(text));
        }
    }

    fn present(&mut self) -> BTreeSet<Subject> {
        self.processes.retain(|process| {
            let runs = matches!(process, Subject::Process { pid, .. }
                if Subject::process(*pid).as_ref() == Some(process));
            if !runs {
                log(&format!("{process} has ended"));
            }
            runs
        });
        let cpus = match &self.cpus {
            Cpus::These(cpus) if cpus.is_empty() => Vec::new(),
            Cpus::These(cpus) => online().into_iter().filter(|cpu| cpus.contains(cpu)).collect(),
            Cpus::Online => online(),
        };
        let mut cgroups = Found::new();
        if let Some((root, patterns)) = &self.cgroups {
            patterns.iter().for_each(|pattern| pattern.find(root, &mut cgroups));
        }
        let cgroups = cgroups.into_iter().map(|(path, inode)| Subject::Cgroup { path, inode });
        cpus.into_iter().map(Subject::Cpu).chain(cgroups).chain(self.processes.clone()).collect()
    }

    fn watch(&self, subject: &Subject) -> Result<Watch, Error> {
        let build = || subject.aim(self.builder.clone()).build(&self.events);
        Watch::begin(subject.clone(), open_files::leaving_spare(SPARE_DESCRIPTORS, build)?)
    }

    fn warn(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            log(&format!("warning: {text}"));
            self.warnings.insert(text);
        }
    }

    pub fn read(&mut self) {
        self.watches.values_mut().for_each(Watch::read);
    }

    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.watches.values()
    }

    /// For people: how much is watched, and why any value is left out.
    pub fn status(&self) -> String {
        let mut troubles: BTreeMap<String, Vec<&Subject>> = BTreeMap::new();
        for watch in self.watches() {
            missing(watch)
                .for_each(|(_, text)| troubles.entry(text).or_default().push(&watch.subject));
        }
        for (subject, text) in &self.unopened {
            troubles.entry(text.clone()).or_default().push(subject);
        }
        let targets = self.watches.len();
        let mut lines = vec![format!("hwtally: the metrics are at /metrics. Targets: {targets}.")];
        lines.extend(troubles.iter().map(|(text, subjects)| match subjects[..] {
            [only] => format!("{only}: {text}"),
            _ => format!("{} and {} more: {text}", subjects[0], subjects.len() - 1),
        }));
        lines.iter().map(|line| printable(line).into_owned() + "\n").collect()
    }
}

/// The values that are left out, in words.
fn missing(watch: &Watch) -> impl Iterator<Item = (Cause, String)> {
    watch.values().filter_map(|(record, _)| {
        record.reason.map(|why| (why.cause(), format!("{} is left out: {why}", record.name)))
    })
}

/// Why a subject that exists has no counter.
fn trouble(error: &Error) -> String {
    match error.kind() {
        ErrorKind::NoSuchTarget => "a target cannot be opened, and is left out; raise the limit \
                                    on open files with `ulimit -n`, or check its permissions"
            .into(),
        _ => error.to_string(),
    }
}

fn online() -> Vec<u32> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    parse_cpu_list(&list).unwrap_or_default()
}

fn patterns(texts: &[String]) -> Result<(PathBuf, Vec<Pattern>), Failure> {
    let root = cgroup_root().ok_or_else(|| {
        Failure::usage("no cgroup hierarchy is mounted", "mount cgroup2 on /sys/fs/cgroup")
    })?;
    let pattern = |text: &String| {
        let help = format!("name folders below {}", root.display());
        Pattern::new(&root, text).ok_or_else(|| Failure::usage(format!("`{text}` has `..`"), help))
    };
    let patterns = texts.iter().map(pattern).collect::<Result<_, _>>()?;
    Ok((root, patterns))
}
