//! One web page that needs no other file.
//!
//! What is small is written here as HTML, and reads without a script. Profiles, timelines and the
//! cells of heat maps are [packed](packed), and `script/` draws the part of them that is in view.

mod benchmarks;
pub mod cells;
mod costs;
pub mod difference;
pub mod document;
mod estimate;
mod maps;
mod packed;
mod pedigrees;
mod profile;
mod regions;
mod roofline;
mod source;
mod summary;
mod timeline;

use std::borrow::Cow;

use hwtally_report::tree::flatten;
use hwtally_report::{Profile, Record, Report, ratios};
use maud::html;

use super::{Results, text};
use crate::show;
use document::Document;
pub use source::SourceText;
pub use timeline::Timeline;

pub(super) fn page(mut results: Results, source: SourceText) -> Result<String, hwtally::Error> {
    let title = match (&results.suite, &results.report) {
        (Some(suite), _) => match &Vec::from_iter(suite.iter())[..] {
            [(only, _)] => (*only).into(),
            all => format!("{} benchmarks", all.len()),
        },
        (_, Some(report)) => show::title(report),
        _ => "Heat maps".into(),
    };
    let origin = results.report.as_ref().and_then(|report| text::origin(report, results.reports));
    let mut report = results.report.take().unwrap_or_default();
    report.migrate();
    let mut totals = show::totals(&report);
    totals.extend(ratios(&totals).into_iter().map(with_formula));

    let mut page = Document::new(title);
    page.introduction = html! {
        @if let Some(origin) = origin { p.note { (origin) } }
        @for problem in &report.problems { p.problem { (problem) } }
    };
    page.add("Summary", summary::totals(&totals));
    if let Some(profile) = &report.profile {
        profile::add(&mut page, profile, source);
    }
    page.add("Kinds of cost", estimate::parts(&totals, report.profile.as_ref()));
    page.add("Roofline", roofline::charts(&report, &totals));
    let mut trees = Cow::from(&report.regions);
    if let Some(suite) = &results.suite {
        page.add("Benchmarks", benchmarks::tables(suite));
        trees.to_mut().retain(|benchmark| !benchmark.children.is_empty());
    }
    let regions = regions::tables(&mut page, &trees);
    page.add("Regions", regions);
    let threads = summary::threads(&mut page, &report);
    page.add("Threads", threads);
    timeline::add(&mut page, &results.timelines);
    maps::add(&mut page, &results.maps)?;

    let divided = report.profile.as_ref().map(totals_of).unwrap_or_default();
    let layers = results.maps.iter().flat_map(|(_, map)| &map.layers).map(|layer| &layer.total);
    let models = results.maps.iter().map(|(_, map)| &map.model).chain([&report.model]).flatten();
    let others = of_parts(&report).chain(&divided).chain(layers);
    page.add("How obtained", pedigrees::explain(&totals, others, models));
    Ok(page.finish())
}

/// A ratio that nobody asked for is its first input over its second.
fn with_formula(ratio: Record) -> Record {
    let names: Vec<_> = ratio.inputs.iter().map(|input| &*input.name).collect();
    Record { formula: Some(names.join(" / ")), ..ratio }
}

fn totals_of(profile: &Profile) -> Vec<Record> {
    let total = profile.total();
    profile.measures().iter().map(|measure| measure.record(&total)).collect()
}

/// The values of the regions, the threads and the listed functions.
fn of_parts(report: &Report) -> impl Iterator<Item = &Record> {
    let regions = flatten(&report.regions).into_iter().flat_map(|(_, region)| &region.events);
    let threads = report.threads.iter().flat_map(|thread| &thread.events);
    regions.chain(threads).chain(report.functions.iter().flat_map(|function| &function.events))
}
