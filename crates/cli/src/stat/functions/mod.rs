//! `--by` and `--callgrind`: the engine's counts, function by function and line by line.

mod callgrind;
mod places;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use hwtally::Reading;
use hwtally::command::Session;
use hwtally::command::records_of;
use hwtally_engine::Counts;
use hwtally_profile::Detail;
use hwtally_report::{Function, Line, Record, Report};

use super::{Args, Counters};
use crate::failure::Failure;
use crate::show;
use places::Places;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Function,
    Line,
}

/// What one run counted at each place, and a reading that says which events were asked for.
type Run = (Vec<Counts>, Reading);

/// The places of all runs of the command, which keep their numbers from run to run.
pub struct Profile {
    places: Arc<Mutex<Places>>,
    by: Option<By>,
    callgrind: Option<callgrind::Output>,
    /// `None` for a run whose counts were lost.
    runs: Vec<Option<Run>>,
}

/// A function, with its counts in each run.
struct FunctionCounts {
    name: String,
    object: String,
    runs: Vec<Counts>,
    /// The source file of the first of its code that ran.
    file: Option<Arc<str>>,
    lines: BTreeMap<(Arc<str>, u32), Vec<Counts>>,
}

impl Profile {
    /// `None` unless the flags ask for one.
    pub fn new(args: &Args) -> Result<Option<Self>, Failure> {
        if !args.attributes() {
            return Ok(None);
        }
        let callgrind = args.callgrind.as_deref().map(callgrind::Output::new).transpose()?;
        let with_lines = args.by == Some(By::Line) || callgrind.is_some();
        let places = Places::new(if with_lines { Detail::Lines } else { Detail::Functions });
        Ok(Some(Self {
            places: Arc::new(Mutex::new(places)),
            by: args.by,
            callgrind,
            runs: Vec::new(),
        }))
    }

    /// Call it before each run.
    pub fn watch(&self, counters: &Counters) {
        counters.session().inspect(|session| session.attribute(self.places.clone()));
    }

    /// Call it after each run.
    pub fn add(&mut self, counters: &Counters) {
        let run = |session: Arc<Session>| (session.places(), counters.latest().clone());
        self.runs.push(counters.session().filter(|_| counters.engine_has_counts()).map(run));
    }

    /// Completes the report, which is the mean of the first runs, and writes the Callgrind file.
    pub fn finish(mut self, report: &mut Report) -> Result<(), Failure> {
        self.runs.truncate(report.runs as usize);
        let Some(runs) = self.runs.into_iter().collect::<Option<Vec<_>>>() else {
            report.problems.push("no function has a count, as the totals are missing".into());
            return self.callgrind.map_or(Ok(()), |output| Err(output.has_no_counts()));
        };
        let places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let reading = &runs[0].1;
        let functions = by_function(&places, &runs);
        report.problems.extend(places.problems(&runs[0].0));

        if let Some(by) = self.by {
            report.functions =
                functions.iter().map(|function| function.saved(reading, by)).collect();
            let rank = |function: &Function| Reverse(show::functions::rank(function));
            report.functions.sort_by_cached_key(rank);
        }
        self.callgrind.map_or(Ok(()), |output| output.write(&report.command, &functions, reading))
    }
}

/// Joins the places by name and object, so that the instances of a generic function are one.
fn by_function(places: &Places, runs: &[Run]) -> Vec<FunctionCounts> {
    let (mut functions, mut by_symbol, mut by_name) = (Vec::new(), HashMap::new(), HashMap::new());
    let zeroes = || vec![Counts::ZERO; runs.len()];
    for (number, place) in places.all().iter().enumerate() {
        let counts = || runs.iter().map(|run| run.0.get(number).unwrap_or(&Counts::ZERO));
        if counts().all(|counts| *counts == Counts::ZERO) {
            continue;
        }
        let index = *by_symbol.entry((place.object, place.symbol)).or_insert_with(|| {
            *by_name.entry(places.names(place)).or_insert_with_key(|(name, object)| {
                let (name, object, lines) = (name.clone(), object.clone(), BTreeMap::new());
                functions.push(FunctionCounts { name, object, runs: zeroes(), file: None, lines });
                functions.len() - 1
            })
        });
        let function = &mut functions[index];
        let line = place.line.map(|(file, line)| {
            let file = places.file(file);
            function.file.get_or_insert_with(|| file.clone());
            function.lines.entry((file, line)).or_insert_with(zeroes)
        });
        for sums in line.into_iter().chain([&mut function.runs]) {
            sums.iter_mut().zip(counts()).for_each(|(sum, counts)| *sum += counts);
        }
    }
    functions
}

impl FunctionCounts {
    fn saved(&self, reading: &Reading, by: By) -> Function {
        let line = |((file, line), runs): (&(Arc<str>, u32), &Vec<Counts>)| Line {
            file: file.to_string(),
            line: *line,
            events: records(reading, runs),
        };
        Function {
            name: self.name.clone(),
            object: self.object.clone(),
            events: records(reading, &self.runs),
            lines: self.lines.iter().filter(|_| by == By::Line).map(line).collect(),
        }
    }
}

/// The values of one run, or the means of several.
fn records(reading: &Reading, runs: &[Counts]) -> Vec<Record> {
    let mut runs: Vec<_> = runs.iter().map(|counts| records_of(reading, counts)).collect();
    if runs.len() == 1 {
        return runs.remove(0);
    }
    let mean = |index| {
        hwtally_report::combine::mean_value(&runs.iter().map(|run| &run[index]).collect::<Vec<_>>())
    };
    (0..runs[0].len()).map(mean).collect()
}
