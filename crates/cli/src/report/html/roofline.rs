//! The roofline: floating-point speed against the work that is done with each byte.

use hwtally_report::profile::names::shortened;
use hwtally_report::table::pedigree;
use hwtally_report::tree::flatten;
use hwtally_report::{Record, Report};
use maud::{Markup, html};

use super::cells::Heading::{Numbers, Words};
use super::cells::{blank, number, table};
use super::estimate::{find, kinds};

/// A function or region is shown if it has so many percent of the flops.
const NOTABLE_PERCENT: f64 = 0.5;
/// So many of the points are numbered in a chart.
const NUMBERED: usize = 9;

/// The core whose roofs are known. They follow from `generic-core.txt` in the engine.
const CORE: &str = "generic-1";
/// Flops in a cycle: two fused multiply-adds and two additions, of 1, 4 or 8 numbers.
const PEAKS: [(f64, &str); 3] = [(6.0, "scalar"), (24.0, "AVX2 double"), (48.0, "AVX2 single")];

/// Where bytes come from.
struct Level {
    name: &'static str,
    /// Bytes in a cycle on [`CORE`].
    bandwidth: f64,
    intensity: fn(&Counts) -> Option<f64>,
}

const LEVELS: [Level; 2] = [
    // A line of 64 bytes in 16 cycles.
    Level {
        name: "from memory",
        bandwidth: 4.0,
        intensity: |counts| {
            let bytes = counts.get("memory_bytes").or_else(|| counts.get("memory_traffic"));
            counts.get("arithmetic_intensity").or_else(|| counts.flops_per(bytes?))
        },
    },
    // Two loads and a store of 32 bytes.
    Level {
        name: "loaded or stored",
        bandwidth: 96.0,
        intensity: |counts| {
            let sum = || Some(counts.get("bytes-loaded")? + counts.get("bytes-stored")?);
            counts.flops_per(counts.get("l1d_traffic").or_else(sum)?)
        },
    },
];

/// What the vertical axis may show, and how to work it out. The first that was counted is taken.
type Speed = (&'static str, fn(&Counts) -> Option<f64>);
const SPEEDS: [Speed; 4] = [
    ("flops per estimated cycle", |it| it.flops_per(kinds(&it.0)?.iter().map(|it| it.1).sum())),
    ("flops per cycle", |it| it.get("flops_per_cycle").or_else(|| it.flops_per(it.get("cycles")?))),
    ("GFLOP/s", |it| {
        it.get("flop_rate").map(|rate| rate / 1e3).or_else(|| it.flops_per(it.get("wall-time")?))
    }),
    ("flops", Counts::flops),
];

/// The values of the program, a region or a function.
struct Counts(Vec<Record>);

impl Counts {
    fn record(&self, name: &str) -> Option<&Record> {
        find(&self.0, &|own| own.split(':').next() == Some(name))
    }

    fn get(&self, name: &str) -> Option<f64> {
        Some(self.record(name)?.value?.as_f64())
    }

    fn flops(&self) -> Option<f64> {
        self.get("flops").or_else(|| self.get("PAPI_FP_OPS"))
    }

    fn flops_per(&self, divisor: f64) -> Option<f64> {
        Some(self.flops()? / divisor).filter(|ratio| ratio.is_finite())
    }
}

struct Subject {
    name: String,
    kind: &'static str,
    counts: Counts,
}

/// The program, and then the regions and functions with the most flops.
fn subjects(report: &Report, totals: &[Record]) -> Vec<Subject> {
    let mut parts = Vec::new();
    let mut add = |name: &str, kind, records| {
        parts.push(Subject { name: name.into(), kind, counts: Counts(records) });
    };
    for (_, region) in flatten(&report.regions) {
        add(&region.name, "region", region.events.clone());
    }
    let whole = Counts(totals.to_vec());
    if let Some(profile) = report.profile.as_ref().filter(|_| whole.flops().is_some()) {
        let (measures, events) = (profile.measures(), profile.additive_measures());
        let flops = events.iter().find(|event| ["flops", "PAPI_FP_OPS"].contains(&event.name()));
        for part in profile.by_function() {
            if flops.is_none_or(|flops| flops.weight(&part.own) > 0.0) {
                let records = measures.iter().map(|measure| measure.record(&part.own));
                add(&shortened(profile.name(part.key)), "function", records.collect());
            }
        }
    }
    let flops = |subject: &Subject| subject.counts.flops().unwrap_or(0.0);
    parts.sort_by(|a, b| flops(b).total_cmp(&flops(a)));
    let most = whole.flops().or(parts.first().map(flops)).unwrap_or(0.0);
    parts.retain(|part| flops(part) >= most * NOTABLE_PERCENT / 100.0);
    parts.insert(0, Subject { name: "the whole program".into(), kind: "total", counts: whole });
    parts
}

pub fn charts(report: &Report, totals: &[Record]) -> Markup {
    let mut all = subjects(report, totals);
    let is_had = |all: &[Subject], of: fn(&Counts) -> Option<f64>| {
        all.iter().any(|subject| of(&subject.counts) > Some(0.0))
    };
    let levels: Vec<_> = LEVELS.iter().filter(|level| is_had(&all, level.intensity)).collect();
    let Some(&speed) = SPEEDS.iter().find(|it| !levels.is_empty() && is_had(&all, it.1)) else {
        return html! {};
    };
    all.retain(|subject| speed.1(&subject.counts) > Some(0.0));
    let has_roofs = speed.0 == SPEEDS[0].0 && report.core() == Some(CORE);
    let inputs = ["flops", "PAPI_FP_OPS", "bytes-loaded", "memory_bytes", "memory_traffic"];
    let inputs = inputs.into_iter().chain(["arithmetic_intensity", "flops_per_cycle", "flop_rate"]);
    let inputs = inputs.chain(["estimated-cycles", "cycles", "wall-time"]);
    html! {
        p.note {
            @if has_roofs {
                "The roofs are those of the modelled core, not of your processor. What lies under \
                 the slope is short of bytes; what lies far below every roof waits for something else."
            } @else if speed.0 == "flops" {
                "No time was counted, so the height is the number of flops. For speeds and roofs, add "
                code { "estimated-cycles" } "."
            } @else {
                "The peaks of this processor are not known, so there are no roofs."
            }
            @if all.len() > 1 {
                " Regions and functions with " (NOTABLE_PERCENT) "% of the flops are shown, functions by their own counts."
            }
        }
        div.pair { @for level in &levels { (chart(&all, level, speed, has_roofs)) } }
        (numbers(&all, &levels, speed))
        @for record in inputs.filter_map(|name| all[0].counts.record(name)) {
            span.note.aside { (record.name) ": " (pedigree(record)) }
        }
    }
}

fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    hwtally_report::text::grouped(format_args!("{value:.decimals$}"))
}

fn numbers(all: &[Subject], levels: &[&Level], (unit, speed): Speed) -> Markup {
    let cell = |value: Option<f64>| match value {
        Some(value) => number(&rounded(value), value),
        None => blank("no bytes were counted"),
    };
    let row = |(index, Subject { name, kind, counts }): (usize, &Subject)| {
        html! { tr {
            th scope="row" { span.point.(kind) { (mark(index)) } " " (name) }
            (cell(speed(counts)))
            @for level in levels { (cell((level.intensity)(counts))) }
            td.words { (kind) }
        } }
    };
    let names: Vec<_> = levels.iter().map(|it| format!("flops per byte {}", it.name)).collect();
    let headings = [Words("part"), Numbers(unit)].into_iter();
    let headings = headings.chain(names.iter().map(|name| Numbers(name))).chain([Words("kind")]);
    table("sortable", headings, all.iter().enumerate().map(row))
}

fn mark(index: usize) -> String {
    if index < NUMBERED { (index + 1).to_string() } else { String::new() }
}

/// A logarithmic axis, from one power of ten to another.
struct Axis(i32, i32);

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let powers = values.map(f64::log10);
        let (low, high) = (powers.clone().fold(99.0, f64::min), powers.fold(-99.0, f64::max));
        Self((low - 0.1).floor() as i32, (high + 0.1).ceil() as i32)
    }

    /// From 0 to 100.
    fn place(&self, value: f64) -> f64 {
        100.0 * (value.log10() - f64::from(self.0)) / f64::from(self.1 - self.0)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let step = (self.1 - self.0).max(0) as usize / 7 + 1;
        (self.0..=self.1).step_by(step).map(|power| {
            let value = 10_f64.powi(power);
            let is_short = power.abs() < 4;
            (self.place(value), if is_short { value.to_string() } else { format!("1e{power}") })
        })
    }
}

/// Lines are SVG that stretches; text and points are placed over it, and keep their size.
fn chart(all: &[Subject], level: &Level, (unit, speed): Speed, has_roofs: bool) -> Markup {
    let point = |(index, it): (usize, &Subject)| {
        let intensity = (level.intensity)(&it.counts).filter(|&intensity| intensity > 0.0)?;
        Some((index, intensity, speed(&it.counts)?))
    };
    let points: Vec<_> = all.iter().enumerate().filter_map(point).collect();
    let peaks = &PEAKS[..if has_roofs { PEAKS.len() } else { 0 }];
    let ridges =
        peaks.iter().flat_map(|(peak, _)| [0.3, 3.0].map(|it| it * peak / level.bandwidth));
    let across = Axis::around(points.iter().map(|point| point.1).chain(ridges));
    let up = Axis::around(points.iter().map(|point| point.2).chain(peaks.iter().map(|it| it.0)));
    let at = |x: f64, y: f64| format!("{:.2},{:.2}", across.place(x), 100.0 - up.place(y));
    let [left, right] = [across.0, across.1].map(|power| 10_f64.powi(power));
    html! { figure.roofline {
        figcaption { (unit) " " span.note { "against flops per byte " (level.name) } }
        div.plot {
            svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true" {
                @for (x, _) in across.ticks() { path.grid d={ "M" (x) ",0v100" } {} }
                @for (y, _) in up.ticks() { path.grid d={ "M0," (100.0 - y) "h100" } {} }
                @for &(peak, _) in peaks {
                    path.roof d={
                        "M" (at(left, left * level.bandwidth)) "L" (at(peak / level.bandwidth, peak))
                        "L" (at(right, peak))
                    } {}
                }
            }
            @for (x, text) in across.ticks() { span.x style={ "left:" (x) "%" } { (text) } }
            @for (y, text) in up.ticks() { span.y style={ "bottom:" (y) "%" } { (text) } }
            @for (peak, name) in peaks { span.peak style={ "bottom:" (up.place(*peak)) "%" } { (name) } }
            @for &(index, x, y) in points.iter().rev() {
                span.point.(all[index].kind) tabindex="0"
                    style={ "left:" (across.place(x)) "%;bottom:" (up.place(y)) "%" }
                    data-tip={ (all[index].name) "\n" (rounded(y)) " " (unit) "\n" (rounded(x)) " flops per byte" }
                    { (mark(index)) }
            }
        }
    } }
}
