//! A comparison as GitHub's Markdown, for a pull request.

use hwtally_report::text::printable;

use super::comparison::Comparison;
use super::table::{Column, Content, Table, conclusion, notes, origin, tables};

pub fn page(comparison: &Comparison) -> String {
    let [base, new] = [&comparison.base, &comparison.new].map(|run| text(&origin(run)));
    let mut blocks = vec![format!("### {}\n", text(&conclusion(comparison)))];
    blocks.push(format!("From {base} to {new}.\n"));
    let notes: String =
        notes(comparison).iter().map(|note| format!("- {}\n", text(note))).collect();
    blocks.extend(Some(notes).filter(|notes| !notes.is_empty()));
    for table in tables(comparison) {
        blocks.extend(table.title.as_ref().map(|title| format!("#### {}\n", text(title))));
        blocks.push(markdown(&table));
    }
    blocks.join("\n")
}

pub fn markdown(Table { columns, rows, .. }: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule =
        |column: &Column| if column.content == Content::Numbers { "--:" } else { ":--" }.into();
    let cell = |(cell, column): (&String, &Column)| match column.content {
        Content::Names | Content::Functions if !cell.is_empty() => code(cell),
        Content::Verdicts if !matches!(&cell[..], "" | "passed") => format!("**{cell}**"),
        _ => text(cell),
    };
    let mut table = line(columns.iter().map(|column| column.heading.into()).collect());
    table += &line(columns.iter().map(rule).collect());
    table.extend(rows.iter().map(|row| line(row.iter().zip(columns).map(cell).collect())));
    table
}

/// Running text in which nothing is markup.
pub fn text(words: &str) -> String {
    let mut text = String::new();
    for c in printable(words).chars() {
        if "\\`*_[]<>&|~#$".contains(c) {
            text.push('\\');
        }
        text.push(c);
    }
    text
}

/// A span of code for a table's cell. Its fence is longer than any run of backticks within.
fn code(name: &str) -> String {
    let name = printable(name).replace('|', r"\|");
    let longest = name.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{gap}{name}{gap}{fence}")
}
