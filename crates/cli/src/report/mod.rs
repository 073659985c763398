//! `hwtally report`: shows saved results, and merges those of many processes.

pub mod export;
pub mod html;
mod text;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use hwtally_report::{Merger, Process, Report, Saved, SavedMap, Suite, rank, whole_file};

use crate::failure::{Failure, Outcome};
use crate::output;
use crate::show::bench;
use crate::show::{View, choose_events, csv};
use html::{SourceText, Timeline};

#[derive(clap::Args)]
pub struct Args {
    /// Reports and heat maps saved as JSON, or folders of them; several reports are merged
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write one self-contained web page to FILE, and print nothing
    #[arg(long, value_name = "FILE", conflicts_with = "format")]
    html: Option<PathBuf>,
    /// Leave the text of your source files out of the page
    #[arg(long, requires = "html")]
    no_source: bool,
    #[command(flatten)]
    view: View,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Form,
    /// The events of a profile to show, ranked by the first [default: all, or the first if the format takes only one]
    #[arg(short, long, value_name = "EVENTS", value_delimiter = ',')]
    event: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Form {
    #[default]
    Table,
    Json,
    Csv,
    /// Stacks for a flame graph
    Folded,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// For go tool pprof
    Pprof,
    /// For the Firefox Profiler
    Firefox,
}

/// Everything that the files held. Each part has the name of its file.
#[derive(Default)]
struct Results {
    report: Option<Report>,
    /// How many reports went into `report`.
    reports: usize,
    /// If the files held only benchmarks: several, or one of `bench`. `report` then has a region for each.
    suite: Option<Suite>,
    timelines: Vec<Timeline>,
    maps: Vec<(String, SavedMap)>,
}

pub fn run(args: &Args) -> Outcome {
    let is_export = !matches!(args.format, Form::Table | Form::Json | Form::Csv);
    let files = files(&args.files)?;
    let needs_profile = is_export || args.view.needs_functions() || !args.event.is_empty();
    let mut results = Results::read(&files, needs_profile)?;
    let is_table = args.html.is_none() && args.format == Form::Table;
    if let Some(report) = &mut results.report
        && let Cow::Owned(part) = args.view.select(report, is_table)?
    {
        *report = part;
    }
    if is_export {
        return export::print(results.report, args.format, &args.event).map(|()| 0);
    }
    if !args.event.is_empty() {
        choose_events(results.report.get_or_insert_default(), &args.event)?;
    }
    if let Some(page) = &args.html {
        let saved_at = files.iter().filter_map(|file| file.metadata().ok()?.modified().ok()).min();
        let source = SourceText { is_wanted: !args.no_source, saved_at };
        return save_page(page, &files, &html::page(results, source)?).map(|()| 0);
    }
    if let Some(report) =
        results.report.as_mut().filter(|_| args.format != Form::Json && !args.view.per_thread)
    {
        report.threads.iter_mut().for_each(|thread| thread.regions.clear());
        report.threads.retain(|thread| !thread.events.is_empty());
    }
    let text = match (args.format, &results.report, &results.maps[..]) {
        (Form::Table, ..) => text::tables(&results, &args.view),
        (Form::Json, Some(report), []) => {
            results.suite.map_or_else(|| report.to_json(), |suite| suite.into_report().to_json())
        }
        (Form::Csv, Some(report), []) => {
            let intervals: String = report.intervals.iter().map(csv::interval).collect();
            csv::header() + &intervals + &csv::report(report)
        }
        (Form::Json, None, [(_, map)]) => map.to_json(),
        (Form::Csv, None, [(_, map)]) => map.to_csv(),
        _ => {
            let message = "a heat map cannot share JSON or CSV with another result";
            return Err(Failure::usage(message, "name the map alone, or use --html"));
        }
    };
    output::print(&text).map(|()| 0)
}

/// The web page of one report, which has just been measured.
pub fn page(report: Report, with_source: bool) -> Result<String, hwtally::Error> {
    let results = Results { report: Some(report), reports: 1, ..Results::default() };
    html::page(results, SourceText { is_wanted: with_source, saved_at: None })
}

/// Writes the file of `--html`, unless it is one of the `inputs` or a result in one of them.
pub fn save_page(page: &Path, inputs: &[PathBuf], html: &str) -> Result<(), Failure> {
    let found = fs::canonicalize(page).ok();
    let is_json = page.extension().is_some_and(|extension| extension == "json");
    let folder = found.as_deref().and_then(Path::parent).filter(|_| is_json);
    let mut inputs = inputs.iter().flat_map(fs::canonicalize);
    if inputs.any(|input| [found.as_deref(), folder].contains(&Some(&input))) {
        let message = format!("cannot write to `{}`: it is one of the results", page.display());
        return Err(Failure::usage(message, "give --html another name"));
    }
    let written = whole_file::write(page, html.as_bytes());
    written.map_err(|why| Failure::unwritable("--html", page, &why))
}

/// The files, with each folder's in its place.
fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        let Ok(folder) = fs::read_dir(path) else {
            let first = rank::file_of_rank(path, 0);
            if !path.exists() && first.exists() {
                let message =
                    format!("there is no `{}`: each rank has saved its own file", path.display());
                let all = rank::tagged(path, "rank*");
                return Err(Failure::usage(
                    message,
                    format!("name them all, as {}", all.display()),
                ));
            }
            files.push(path.clone());
            continue;
        };
        let first = files.len();
        let is_json =
            |file: &PathBuf| file.extension().is_some_and(|extension| extension == "json");
        files.extend(folder.flatten().map(|entry| entry.path()).filter(is_json));
        files[first..].sort();
        if files.len() == first {
            let message = format!("the folder `{}` has no .json file", path.display());
            return Err(Failure::usage(
                message,
                "name one that a suite, bench or HWTALLY_OUTPUT has saved in",
            ));
        }
    }
    let mut seen = HashSet::new();
    match files.iter().find(|file| fs::canonicalize(file).is_ok_and(|real| !seen.insert(real))) {
        Some(twice) => Err(Failure::usage(
            format!("`{}` is named twice, and would be counted twice", twice.display()),
            "name each file once",
        )),
        None => Ok(files),
    }
}

impl Results {
    /// Benchmarks are kept apart, unless one profile of them all is needed.
    fn read(files: &[PathBuf], needs_profile: bool) -> Result<Self, Failure> {
        let (mut results, mut merger) = (Self::default(), Merger::default());
        let mut benchmarks = Vec::new();
        for file in files {
            let (saved, name) = (Saved::read(file)?, file.display().to_string());
            if saved.is_heat_map() {
                results.maps.push((name, SavedMap::of(&saved)?));
                continue;
            }
            for report in saved.report()?.into_benchmarks() {
                if !report.intervals.is_empty() {
                    results.timelines.push(Timeline::new(&name, &report.intervals));
                }
                results.reports += 1;
                match report.benchmark {
                    Some(_) if !needs_profile => benchmarks.push((report, name.clone())),
                    _ => merger.add(report, &name),
                }
            }
        }
        let is_timed = benchmarks.iter().any(|(report, _)| bench::has_made(report));
        if benchmarks.len() == results.reports && (results.reports > 1 || is_timed) {
            let suite = Suite::new(benchmarks.into_iter().map(|(report, _)| report));
            let report = Some(suite.as_regions());
            return Ok(Self { report, reports: 1, suite: Some(suite), ..results });
        }
        benchmarks.into_iter().for_each(|(report, name)| merger.add(report, &name));
        results.report = (results.reports > 0).then(|| merger.finish());
        if let Some(sum) = &mut results.report
            && results.reports > 1
        {
            sum.problems.extend(repetition(&sum.processes));
        }
        Ok(results)
    }
}

/// A warning if a process was added twice, as when a sum was saved among its parts.
fn repetition(all: &[Process]) -> Option<String> {
    let mut seen = HashSet::new();
    let twice =
        all.iter().find(|process| !seen.insert((&process.host, process.pid, process.rank)))?;
    Some(format!("{twice} is in more than one of the files, and may have been counted twice"))
}
