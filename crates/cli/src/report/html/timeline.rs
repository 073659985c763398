//! A chart for each value of a run with `-I`.

use hwtally_report::table::pedigree;
use hwtally_report::tree::{in_unit_of, shown};
use hwtally_report::{Interval, Record, Status};

use super::element::{Html, tag, tag_with};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

pub fn charts(timelines: &[(String, Vec<Interval>)]) -> Html {
    let mut html = Html::default();
    for (name, intervals) in timelines {
        if timelines.len() > 1 {
            html += tag("h3", &**name);
        }
        let values = intervals.first().map_or(0, |first| first.events.len());
        let mut records = intervals.iter().flat_map(|interval| &interval.events);
        let is_modelled = records.any(|record| record.status == Status::Modelled);
        html += tag(
            "div class=charts",
            (0..values).filter_map(|index| chart(intervals, index, is_modelled)).collect::<Html>(),
        );
    }
    html
}

/// Intervals differ in length, so a count stands as high as its rate. Under the models there is no
/// true rate, and it stands as high as itself. `None` if it never had a value.
fn chart(intervals: &[Interval], index: usize, is_modelled: bool) -> Option<Html> {
    let record = |interval: &Interval| interval.events.get(index).cloned();
    let height = |interval: &Interval| {
        let Record { value, is_metric, .. } = record(interval)?;
        let seconds =
            if is_metric || is_modelled { 1.0 } else { interval.elapsed.max(1) as f64 / 1e9 };
        Some(value?.as_f64() / seconds)
    };
    let top = intervals.iter().filter_map(height).reduce(f64::max)?.max(0.0);
    let bottom = intervals.iter().filter_map(height).fold(0.0, f64::min);
    let y = |value: f64| HEIGHT * (1.0 - (value - bottom) / (top - bottom).max(f64::MIN_POSITIVE));
    let end = intervals.last()?.time.max(1) as f64;
    let seconds = |time: u64| format!("{:.3} s", time as f64 / 1e9);

    let bar = |interval: &Interval| {
        let (record, start) = (record(interval)?, interval.time.saturating_sub(interval.elapsed));
        let (x, width) = (WIDTH * start as f64 / end, WIDTH * interval.elapsed as f64 / end);
        let rectangle = |start, from: f64, to: f64| {
            let [x, y, width, height] =
                [x, from.min(to), width, (from - to).abs()].map(|n| format!("{n:.2}"));
            tag_with(start, &[("x", &x), ("y", &y), ("width", &width), ("height", &height)], "")
        };
        let shapes = match height(interval) {
            Some(value) => {
                rectangle("rect class=column", 0.0, HEIGHT) + rectangle("rect", y(0.0), y(value))
            }
            None => rectangle("rect class=gap", 0.0, HEIGHT),
        };
        let how = record.reason.as_ref().map_or_else(|| pedigree(&record), ToString::to_string);
        let tip =
            format!("{} to {}: {} ({how})", seconds(start), seconds(interval.time), shown(&record));
        Some(tag_with("g", &[("data-tip", &tip)], shapes))
    };
    let first = record(&intervals[0])?;
    let peak = format!(
        "peak {}{}",
        in_unit_of(&first, top),
        if first.is_metric || is_modelled { "" } else { " a second" }
    );
    let bars: Html = intervals.iter().filter_map(bar).collect();
    let svg = tag_with(
        "svg preserveAspectRatio=none",
        &[("viewBox", &format!("0 0 {WIDTH} {HEIGHT}"))],
        bars,
    );
    let ends = |left: &str, right: &str| tag("span", left) + tag("span class=note", right);
    let axis = tag("div class=\"ends note\"", ends("0", &seconds(end as u64)));
    Some(tag("figure", tag("figcaption class=ends", ends(&first.name, &peak)) + svg + axis))
}
