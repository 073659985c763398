//! The tree of regions: a table for each value, of which the page shows one at a time.

use hwtally_report::table::pedigree;
use hwtally_report::text::grouped;
use hwtally_report::tree::{
    ACROSS_CALLS, ACROSS_PROCESSES, Row, Series, Values, across_calls, across_processes, flatten,
    imbalance, rows_where, series,
};
use hwtally_report::{Record, Region};

use super::element::{Html, cell, number_cell, table, tag, tag_with};
use super::value_cell;

pub fn tables(trees: &[Region]) -> Html {
    let rows = flatten(trees);
    let mut all = series(&rows);
    all.sort_by_key(|series| series.typical.value.is_none());
    let pane = |series: &Series| {
        let Record { name, reason, .. } = series.typical;
        let how = reason.as_ref().map_or_else(|| pedigree(series.typical), ToString::to_string);
        let caption = tag("p class=note", &*format!("{name}: {how}"));
        tag_with("div", &[("data-name", name)], caption + tree(series))
    };
    if all.is_empty() {
        return Html::default();
    }
    let mut panes: Html = all.iter().map(pane).collect();
    let without_values =
        rows_where(&rows, |region| region.events.is_empty() && region.children.is_empty());
    if !without_values.is_empty() {
        let rows = without_values.into_iter().map(|row| (row, None)).collect();
        panes += tag_with("div", &[("data-name", &"calls")], tree(&Series { rows, ..all[0] }));
    }
    tag("div class=panes", panes)
}

fn tree(series: &Series) -> Html {
    let values = || series.values().filter_map(|(record, _)| record.value);
    let greatest = values().map(|value| value.as_f64()).fold(f64::MIN_POSITIVE, f64::max);
    let is_merged = series.is_merged();
    let row = |&((depth, region), values): &(Row, Option<Values>)| {
        let (record, own) = values.unzip();
        let share = record.and_then(|r| r.value).map_or(0.0, |value| value.as_f64() / greatest);
        let mut cells = tag("th", &*region.name)
            + number_cell(&grouped(region.calls), Some(region.calls as f64), "");
        cells += value_cell(record) + value_cell(own.flatten());
        let per_call = record.and_then(|record| record.per_call);
        let keys = per_call.map(|s| [s.min, s.mean, s.max, s.stddev]);
        for (index, text) in record.map(across_calls).unwrap_or_default().iter().enumerate() {
            cells += number_cell(text, keys.map(|keys| keys[index]), "");
        }
        if is_merged {
            let [numbers @ .., whose] = record.map(across_processes).unwrap_or_default();
            let per_process = record.and_then(|record| record.per_process);
            let [min, mean, max] =
                per_process.map_or([None; 3], |s| [s.min, s.mean, s.max].map(Some));
            let keys = [min, mean, max, record.and_then(imbalance)];
            cells.extend(numbers.iter().zip(keys).map(|(text, key)| number_cell(text, key, "")));
            cells += cell(&whose);
        }
        let unusual = record.map(pedigree).filter(|how| *how != pedigree(series.typical));
        cells += tag("td class=words", &*unusual.unwrap_or_default());
        let style = format!("--depth:{depth};--share:{:.1}%", 100.0 * share.max(0.0));
        tag_with("tr", &[("data-depth", &depth), ("style", &style)], cells)
    };
    let across = ACROSS_PROCESSES.iter().filter(|_| is_merged);
    let headings = ["region", "calls", "inclusive", "exclusive"]
        .iter()
        .chain(&ACROSS_CALLS)
        .chain(across)
        .chain(&[""]);
    table("sortable tree", headings, series.rows.iter().map(row).collect())
}
