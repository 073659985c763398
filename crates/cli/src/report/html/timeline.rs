//! The intervals of a run with `-I`, for the script to chart. None is left out.

use std::collections::HashMap;

use hwtally_report::{Interval, Matcher, Number, Status};
use maud::html;
use serde::Serialize;

use super::cells::{how, label};
use super::document::Document;
use super::packed::pack;

/// `Run` in `script/timeline.js`.
#[derive(Serialize)]
pub struct Timeline {
    name: String,
    /// When each interval ended, and how long it was, in nanoseconds.
    ends: Vec<u64>,
    lengths: Vec<u64>,
    series: Vec<Series>,
    /// Pedigrees, and reasons why values are missing.
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    name: String,
    unit: Option<String>,
    /// Intervals differ in length, so a count stands as high as its rate. A metric stands as high
    /// as itself, and so does everything under the models, where there is no true rate.
    is_rate: bool,
    /// For each interval that has it: the index of that, the value, and the index of its note.
    points: Vec<(usize, Option<Number>, usize)>,
}

impl Timeline {
    pub fn new(name: &str, intervals: &[Interval]) -> Self {
        let mut records = intervals.iter().flat_map(|interval| &interval.events);
        let is_modelled = records.any(|record| record.status == Status::Modelled);
        let (mut matcher, mut series) = (Matcher::default(), Vec::new());
        let (mut notes, mut known) = (Vec::new(), HashMap::new());
        for (index, Interval { events, .. }) in intervals.iter().enumerate() {
            for (record, number) in events.iter().zip(matcher.number(events)) {
                if number == series.len() {
                    let (name, unit) = (label(record), record.unit.clone());
                    let is_rate = !record.is_metric && !is_modelled;
                    series.push(Series { name, unit, is_rate, points: Vec::new() });
                }
                let note = *known.entry(how(record)).or_insert_with_key(|note| {
                    notes.push(note.clone());
                    notes.len() - 1
                });
                series[number].points.push((index, record.value, note));
            }
        }
        let (ends, lengths) = intervals.iter().map(|it| (it.time, it.elapsed)).unzip();
        Self { name: name.into(), ends, lengths, series, notes }
    }
}

pub fn add(page: &mut Document, timelines: &[Timeline]) {
    let mut all: Vec<_> = timelines.iter().flat_map(|timeline| &timeline.series).collect();
    all.sort_by_key(|series| series.points.iter().all(|(_, value, _)| value.is_none()));
    all.iter().for_each(|series| page.offer(&series.name));
    let content = html! {
        @if !all.is_empty() {
            div #runs data-packed=(pack(&timelines)) { noscript { "The charts need JavaScript." } }
        }
    };
    page.add("Timeline", content);
}
