//! The output formats that all sub-commands share.

use std::fmt::Display;
use std::io::{self, Write};

use clap::ValueEnum;
pub use hwtally_report::text::inert;
use serde::Serialize;

use crate::failure::{Failure, in_words};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our keys are all strings") + "\n"
}

/// Rows of CSV.
pub fn csv(rows: impl IntoIterator<Item: IntoIterator<Item: AsRef<str>>>) -> String {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        let cells = row.into_iter().map(|cell| inert(cell.as_ref()));
        writer.write_record(cells).expect("writing to memory");
    }
    String::from_utf8(writer.into_inner().expect("writing to memory")).expect("made of strings")
}

/// A cell of CSV, which is empty for no value.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if nobody reads there.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    print_with(|to| to.write_all(text.as_bytes()))
}

/// The same for what is too long to be held, or is no text.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::own(
            format!("cannot write the output: {}", in_words(&error)),
            "send it elsewhere",
        )),
        _ => Ok(()),
    }
}
