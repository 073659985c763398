//! `suite --stacks`: the engine's counts, divided among benchmarks and then among their call stacks.

use std::sync::{Arc, Mutex, PoisonError};

use hwtally::Reading;
use hwtally::command::{Events, Session};
use hwtally_engine::{Call, Count, Counts};
use hwtally_profile::Detail;
use hwtally_report::profile::MOST_STACKS;
use hwtally_report::{Report, benchmark_key};
use rustc_hash::FxHashMap;

use super::contexts::{Contexts, Thread};
use super::only::{Only, Selection};
use super::places::Places;
use super::recorder::Recorder;
use crate::failure::Failure;

/// Stacks that have this much of a benchmark's instructions, more or less, are taken for the whole.
const TOLERANCE: f64 = 0.001;

pub struct BenchmarkStacks {
    places: Arc<Mutex<Places>>,
    benchmarks: Arc<Mutex<Benchmarks>>,
}

impl BenchmarkStacks {
    /// Call it before the command starts. `reading` tells the events.
    pub fn watch(session: &Session, reading: &Reading) -> Self {
        let places = Arc::new(Mutex::new(Places::new(Detail::Inlined, Only::default())));
        let benchmarks = Arc::new(Mutex::new(Benchmarks {
            events: Events::of(reading),
            each: FxHashMap::default(),
            contexts: vec![None],
            thread: Thread { pid: 0, tid: 0, name: String::new(), program: None },
            turn: 0,
        }));
        session.attribute(places.clone(), Some(benchmarks.clone()));
        Self { places, benchmarks }
    }

    /// Gives each of the `reports` its profile, once the `session` is closed.
    pub fn add_to(
        self,
        reports: &mut [Report],
        session: &Session,
        reading: &Reading,
    ) -> Result<(), Failure> {
        session.places();
        let places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let mut benchmarks = self.benchmarks.lock().unwrap_or_else(PoisonError::into_inner);
        let mut of_all = vec![0; places.all().len()];
        for report in &mut *reports {
            let key = benchmark_key(report.benchmark.as_deref().unwrap_or_default(), report.runs);
            let Some((contexts, _)) = benchmarks.each.remove(&key) else {
                report.problems.push("it has no call stacks, as it ran outside the engine of hwtally suite, or shares its name".into());
                continue;
            };
            let mut counts = vec![Counts::ZERO; places.all().len()];
            for (index, row) in contexts.rows().iter().enumerate() {
                contexts.add_to(&mut counts[row.place as usize], index);
            }
            report.problems.extend(shortfall(report, &counts));
            of_all.iter_mut().zip(counts).for_each(|(sum, own)| *sum += own[Count::Instructions]);
            let mut recorder = Recorder::new(&places, reading);
            recorder.builder = recorder.builder.mean_of(report.runs);
            let profile =
                recorder.with_call_stacks(&contexts, &Selection::new(&places, &contexts)?);
            report.profile = Some(profile.folded(MOST_STACKS));
        }
        // Our library's few instructions need no lines.
        for (place, count) in of_all.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
            *count *= u64::from(!is_ours(&places.frames(place)[0].object));
        }
        // All benchmarks have the same words, so that a table says them once.
        let problems = places.problems_of(of_all, "suite's instructions");
        let profiled = reports.iter_mut().filter(|report| report.profile.is_some());
        profiled.for_each(|report| report.problems.extend_from_slice(&problems));
        // The plugin for pytest has asked for those, and not the user.
        places.jits.remove_maps_of_python();
        Ok(())
    }
}

fn is_ours(object: &str) -> bool {
    ["/libhwtally_papi.", "/hwtally/_native."].iter().any(|name| object.contains(name))
}

/// Says so if the `counts` of the places do not add up to the total of `report`.
fn shortfall(report: &Report, counts: &[Counts]) -> Option<String> {
    let total = report.get("instructions")?.value?.as_f64() * f64::from(report.runs);
    let share = counts.iter().map(|own| own[Count::Instructions]).sum::<u64>() as f64 / total;
    let what = format!("its call stacks have {:.1}% of its instructions", 100.0 * share);
    let remedy = "give it a name of its own, and let its threads rest as it starts and ends";
    ((share - 1.0).abs() > TOLERANCE).then(|| format!("{what}; {remedy}"))
}

/// Passes each count on to the contexts of its benchmark.
struct Benchmarks {
    events: Events,
    /// By key, each with the last turn that it has been told of.
    each: FxHashMap<u64, (Contexts, u64)>,
    /// For each number that the engine was given: the benchmark, and its own number for the context.
    contexts: Vec<Option<(u64, u32)>>,
    /// Whose turn it is, and a number for that.
    thread: Thread,
    turn: u64,
}

impl Benchmarks {
    /// `None` outside the benchmarks.
    fn find(&mut self, context: u32) -> Option<(u64, &mut Contexts, u32)> {
        let (key, own) = self.contexts[context as usize]?;
        let (contexts, turn) =
            self.each.entry(key).or_insert_with(|| (Contexts::new(&self.events, false), 0));
        if std::mem::replace(turn, self.turn) != self.turn {
            let Thread { pid, tid, name, program } = &self.thread;
            hwtally_engine::Recorder::thread(contexts, *pid, *tid, name, *program);
        }
        Some((key, contexts, own))
    }

    fn number(&mut self, key: u64, own: u32) -> u32 {
        self.contexts.push(Some((key, own)));
        self.contexts.len() as u32 - 1
    }
}

impl hwtally_engine::Recorder for Benchmarks {
    fn thread(&mut self, pid: u32, tid: u32, name: &str, program: Option<usize>) {
        (self.thread, self.turn) = (Thread { pid, tid, name: name.into(), program }, self.turn + 1);
        self.contexts.truncate(1);
    }

    fn benchmark(&mut self, key: u64) -> u32 {
        self.number(key, 0)
    }

    fn context(&mut self, parent: u32, call: Option<Call>) -> u32 {
        let found = self.find(parent).map(|(key, all, parent)| (key, all.context(parent, call)));
        found.map_or(0, |(key, own)| self.number(key, own))
    }

    fn add_calls(&mut self, context: u32, target: usize, times: u64) {
        if let Some((_, contexts, own)) = self.find(context) {
            contexts.add_calls(own, target, times);
        }
    }

    fn add(&mut self, place: usize, each: &Counts, runs: &[(u32, u64)]) {
        for &(context, times) in runs {
            if let Some((_, contexts, own)) = self.find(context) {
                contexts.add(place, each, &[(own, times)]);
            }
        }
    }
}
