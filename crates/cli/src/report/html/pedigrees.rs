//! How each number of the page was obtained, and what the words for that mean.

use std::collections::HashSet;

use hwtally::Status;
use hwtally_report::Record;
use hwtally_report::table::pedigree;
use hwtally_report::tree::flatten;

use super::element::{Html, table, tag};
use crate::report::Results;

const MEANINGS: [(&str, &str); 12] = [
    ("exact", "counted for the whole interval"),
    ("scaled", "it shared a counter, and is extrapolated from the time that it had"),
    ("sampled", "estimated from samples, to within an error that holds 19 times in 20"),
    ("modelled", "from a model of the caches or the branch predictor, not from the silicon"),
    ("hardware", "counted by the processor's performance monitoring unit"),
    ("kernel", "counted by Linux"),
    ("emulated", "counted by hwtally's engine, which runs a copy of the code with counters in it"),
    ("clock", "read from a clock"),
    ("mixed", "derived from values that differ in this"),
    ("perturbed", "includes the work of the engine"),
    ("partial", "covers only some core types, threads, processes or cells"),
    ("approximate", "measures something that only resembles its name, or may be a little off"),
];

pub fn explain(results: &Results) -> Html {
    let mut records: Vec<&Record> = Vec::new();
    if let Some(report) = &results.report {
        records.extend(report.events.iter().chain(&report.metrics));
        records.extend(flatten(&report.regions).into_iter().flat_map(|(_, region)| &region.events));
    }
    records.extend(results.maps.iter().flat_map(|(_, map)| &map.layers).map(|layer| &layer.total));

    let (mut rows, mut seen, mut words) = (Html::default(), HashSet::new(), HashSet::new());
    for record in records {
        // Each value has its own coverage, which its cell tells.
        let how = pedigree(&Record { coverage: None, ..record.clone() });
        let more = match (&record.reason, &record.formula) {
            (Some(why), _) => why.to_string(),
            (_, Some(formula)) => format!("= {formula}"),
            _ => String::new(),
        };
        if seen.insert((&record.name, how.clone(), more.clone())) {
            rows += tag(
                "tr",
                tag("th", &*record.name)
                    + tag("td class=words", &*how)
                    + tag("td class=words", &*more),
            );
        }
        if record.status != Status::Missing {
            words.extend(how.split([',', ' ']).map(str::to_owned));
        }
    }
    let used = MEANINGS.into_iter().filter(|(word, _)| words.contains(*word));
    let meanings: Html = used.map(|(word, meaning)| tag("dt", word) + tag("dd", meaning)).collect();
    let mut html = table("", ["", "", ""], rows) + tag("dl", meanings);
    let models = results
        .report
        .iter()
        .map(|report| &report.model)
        .chain(results.maps.iter().map(|(_, map)| &map.model));
    html.extend(
        models
            .flatten()
            .map(|model| tag("p class=note", &*format!("The models' geometry: {model}"))),
    );
    html
}
