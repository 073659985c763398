//! Rows that each have a list of values, laid out with a column for each value.
//!
//! The parts of a merged report need not have counted the same. If each row had values of its own,
//! one table would grow as the square of the rows, so a table has only so many columns.

use hwtally_report::{Matcher, Record};

/// More than the engine has events, so that one run makes one table.
const MOST_COLUMNS: usize = 64;

#[derive(Default)]
pub struct Grid<'a> {
    /// The first value of each column.
    pub columns: Vec<&'a Record>,
    /// The index of each row, and its cell in each column.
    pub rows: Vec<(usize, Vec<Option<&'a Record>>)>,
}

/// The tables for these rows. A row is in those where it has a value, or else in the first.
pub fn grids<'a>(rows: impl IntoIterator<Item = &'a [Record]>) -> Vec<Grid<'a>> {
    let (mut matcher, mut grids) = (Matcher::default(), vec![Grid::default()]);
    for (row, records) in rows.into_iter().enumerate() {
        if records.is_empty() {
            grids[0].rows.push((row, Vec::new()));
        }
        for (record, number) in records.iter().zip(matcher.number(records)) {
            let (grid, column) = (number / MOST_COLUMNS, number % MOST_COLUMNS);
            grids.resize_with(grids.len().max(grid + 1), Grid::default);
            let Grid { columns, rows } = &mut grids[grid];
            columns.resize(columns.len().max(column + 1), record);
            if rows.last().is_none_or(|(last, _)| *last != row) {
                rows.push((row, Vec::new()));
            }
            let (_, cells) = rows.last_mut().expect("the row has just been added");
            cells.resize(columns.len(), None);
            cells[column] = Some(record);
        }
    }
    for Grid { columns, rows } in &mut grids {
        rows.iter_mut().for_each(|(_, cells)| cells.resize(columns.len(), None));
    }
    grids
}
