//! The parts of `estimated-cycles`. The script adds those of each function.

use hwtally_report::table::KINDS_OF_COST;
use hwtally_report::{Profile, Record};
use maud::{Markup, html};

use super::cells::Heading::{Numbers, Words};
use super::cells::{table, value};

/// The first value that has a number and is wanted, among `records` and all their inputs.
pub fn find<'a>(records: &'a [Record], is_wanted: &impl Fn(&str) -> bool) -> Option<&'a Record> {
    let is_it = |record: &&Record| record.value.is_some() && is_wanted(&record.name);
    let among_inputs = || records.iter().find_map(|record| find(&record.inputs, is_wanted));
    records.iter().find(is_it).or_else(among_inputs)
}

/// Each kind of cost with its cycles, if `records` have them all.
pub fn kinds(records: &[Record]) -> Option<Vec<(&Record, f64)>> {
    let kind = |(event, _): &(&str, _)| {
        let record = find(records, &|name| name.starts_with(event))?;
        Some((record, record.value?.as_f64()))
    };
    KINDS_OF_COST.iter().map(kind).collect()
}

pub fn parts(totals: &[Record], profile: Option<&Profile>) -> Markup {
    let Some(parts) = kinds(totals) else { return html! {} };
    let whole: f64 = parts.iter().map(|(_, cycles)| cycles).sum();
    let percent = |cycles: f64| format!("{:.1}%", 100.0 * cycles / whole.max(1.0));
    let named = || parts.iter().zip(KINDS_OF_COST).enumerate();
    let rows = named().map(|(index, (&(record, cycles), (_, kind)))| {
        html! { tr {
            th scope="row" data-part=(record.name) { span.swatch.{ "kind-" (index) } {} (kind) }
            (value(Some(record), ""))
            td { (percent(cycles)) }
        } }
    });
    html! {
        p.note { "What the modelled core spent its estimated cycles on, in the whole program." }
        div.stack.whole {
            @for (index, (&(_, cycles), (_, kind))) in named() {
                span.{ "kind-" (index) } style={ "width:" (percent(cycles)) }
                    data-tip={ (kind) ": " (percent(cycles)) } {}
            }
        }
        (table("totals", [Words("kind"), Numbers("cycles"), Numbers("share")], rows))
        @if profile.is_some() { div #kinds-by-function {} }
    }
}
