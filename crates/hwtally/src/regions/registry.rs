//! The regions of all the threads of a process. Only a path's first call on a thread comes here.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use hwtally_report::combine::{Paths, ROOT, RegionSums};
use hwtally_report::{Process, Region, Report, Thread, cpu_features};

use super::destination::Destination;
use super::settings;
use super::totals::PathTotals;
use crate::layout::Layout;
use crate::sys::{fork, process};

/// Ended threads that are reported one by one. Those after them are summed.
const THREADS_KEPT: usize = 256;
const PROBLEMS_KEPT: usize = 100;

pub(super) static DROPPED_CALLS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Registry {
    generation: u32,
    /// A forked child starts afresh: the lock here may be held by a thread that it lacks.
    of_child: OnceLock<Box<Registry>>,
    began: Instant,
    pub destination: OnceLock<Destination>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    paths: Paths,
    threads: BTreeMap<u64, ThreadTotals>,
    threads_added: u64,
    threads_ended: usize,
    of_later_threads: RegionSums,
    /// Each with the number of times that it arose.
    problems: Vec<(String, u64)>,
    problems_left_out: u64,
}

struct ThreadTotals {
    name: String,
    tid: u32,
    layout: Arc<Layout>,
    paths: Vec<Arc<PathTotals>>,
}

impl ThreadTotals {
    fn regions(&self) -> impl Iterator<Item = (usize, Region)> {
        self.paths.iter().map(|totals| (totals.path, totals.region(&self.layout)))
    }
}

pub(super) fn current() -> &'static Registry {
    static FIRST: OnceLock<Registry> = OnceLock::new();
    fork::watch();
    let mut registry = FIRST.get_or_init(Registry::new);
    while registry.generation != fork::generation() {
        registry = registry.of_child.get_or_init(|| Box::new(Registry::new()));
    }
    registry
}

impl Registry {
    fn new() -> Self {
        Self {
            generation: fork::generation(),
            of_child: OnceLock::new(),
            began: Instant::now(),
            destination: OnceLock::new(),
            state: Mutex::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds the calling thread, and gives its number.
    pub fn add_thread(&self, layout: Arc<Layout>) -> u64 {
        self.destination.get_or_init(Destination::find);
        let (tid, name) = process::this_thread();
        let state = &mut *self.lock();
        state.threads_added += 1;
        state
            .threads
            .insert(state.threads_added, ThreadTotals { name, tid, layout, paths: Vec::new() });
        state.threads_added
    }

    pub fn add_path(&self, thread: u64, parent: usize, name: &str) -> Arc<PathTotals> {
        let state = &mut *self.lock();
        let thread = state.threads.get_mut(&thread).expect("a thread is kept until it retires");
        let totals = Arc::new(PathTotals::new(
            state.paths.number(parent, name),
            thread.layout.entries.len(),
        ));
        thread.paths.push(Arc::clone(&totals));
        totals
    }

    pub fn retire(&self, thread: u64) {
        let state = &mut *self.lock();
        state.threads_ended += 1;
        if state.threads_ended > THREADS_KEPT
            && let Some(thread) = state.threads.remove(&thread)
        {
            thread
                .regions()
                .for_each(|(path, region)| state.of_later_threads.add(path, &region, None));
        }
    }

    #[cold]
    pub fn problem(&self, text: String) {
        let state = &mut *self.lock();
        match state.problems.iter().position(|(known, _)| *known == text) {
            Some(known) => state.problems[known].1 += 1,
            None if state.problems.len() < PROBLEMS_KEPT => state.problems.push((text, 1)),
            None => state.problems_left_out += 1,
        }
    }

    /// The calls that have ended. In the `last` report, one that has not is a problem.
    pub fn report(&self, last: bool) -> Report {
        let state = self.lock();
        let mut sums = state.of_later_threads.clone();
        let mut threads = Vec::new();
        for thread in state.threads.values() {
            let mut own = HashMap::new();
            for (path, region) in thread.regions() {
                sums.add(path, &region, None);
                own.insert(path, region);
            }
            let regions = state.paths.trees(ROOT, &mut |path| own.remove(&path));
            threads.push(Thread {
                name: thread.name.clone(),
                tid: thread.tid,
                regions,
                ..Thread::default()
            });
        }
        if let Some(later @ 1..) = state.threads_ended.checked_sub(THREADS_KEPT) {
            let mut own = state.of_later_threads.clone();
            let regions = state.paths.trees(ROOT, &mut |path| own.take(path));
            threads.push(Thread {
                name: format!("{later} more threads"),
                regions,
                ..Thread::default()
            });
        }
        threads.retain(|thread| !thread.regions.is_empty());
        let model = state.threads.values().find_map(|thread| thread.layout.model.clone());
        Report {
            command: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
            elapsed: if model.is_some() { 0 } else { self.began.elapsed().as_nanos() as u64 },
            cpu_features: cpu_features(),
            processes: vec![Process::this()],
            model,
            regions: state.paths.trees(ROOT, &mut |path| sums.take(path)),
            threads,
            problems: state.problems(last),
            ..Report::default()
        }
    }
}

impl State {
    fn problems(&self, last: bool) -> Vec<String> {
        let mut all =
            if self.threads_added > 0 { settings::get().problems.clone() } else { Vec::new() };
        all.extend(self.problems.iter().map(|(text, times)| match times {
            1 => text.clone(),
            _ => format!("{text} ({times} times)"),
        }));
        if self.problems_left_out > 0 {
            all.push(format!("{} more problems are left out", self.problems_left_out));
        }
        let all_totals = self.threads.values().flat_map(|thread| &thread.paths);
        let mut open: Vec<_> = all_totals
            .filter(|totals| last && totals.is_open.load(Relaxed))
            .map(|totals| totals.path)
            .collect();
        open.sort_unstable();
        open.dedup();
        all.extend(open.into_iter().map(|path| {
            let name = self.paths.name(path);
            format!("`{name}` was still open on another thread at the end; that call is left out")
        }));
        if let dropped @ 1.. = DROPPED_CALLS.load(Relaxed) {
            all.push(format!(
                "{dropped} calls were not counted: they began after their thread's end, or \
                 interrupted hwtally from an allocator or a signal handler"
            ));
        }
        all
    }
}
