//! The file that KCachegrind and `callgrind_annotate` open.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use hwtally::Reading;
use hwtally::internal::thread_share;
use hwtally_engine::Counts;
use hwtally_report::Record;
use hwtally_report::text::printable;

use super::Share;
use super::places::NO_SYMBOL;
use crate::failure::{Failure, cannot_write};
use crate::show::functions::file_name;
use crate::stat::output_file::{Mode, OutputFile};

const NO_FILE: &str = "???";

pub struct Output(OutputFile);

impl Output {
    /// Makes sure before the run that `path` can be written, and leaves what is there.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        OutputFile::open("--callgrind", path, Mode::Replace).map(Self)
    }

    pub fn has_no_counts(self) -> Failure {
        let message =
            format!("`{}` was not written, as the counts are missing", self.0.path.display());
        Failure::own(message, "the report says why they are")
    }

    pub fn write(
        mut self,
        command: &[String],
        shares: &[Share],
        reading: &Reading,
    ) -> Result<(), Failure> {
        self.0.write(&text(command, shares, reading)).map_err(|error| {
            Failure::own(
                cannot_write(&self.0.path, &error),
                "make room there, and run the command again",
            )
        })
    }
}

/// The format gives each name a number, which stands for it from then on.
#[derive(Default)]
struct Names(HashMap<(char, String), usize>);

impl Names {
    /// `key` is `ob`, `fn`, or one of `fl` and `fi`, which share their numbers.
    fn write(&mut self, text: &mut String, key: &str, name: &str) {
        let kind = if key == "fn" { 'n' } else { key.as_bytes()[0].into() };
        let next = self.0.len() + 1;
        let _ = match *self.0.entry((kind, name.into())).or_insert(next) {
            number if number == next => writeln!(text, "{key}=({number}) {}", printable(name)),
            number => writeln!(text, "{key}=({number})"),
        };
    }
}

fn text(command: &[String], shares: &[Share], reading: &Reading) -> String {
    let counted = |counts: &Counts| {
        thread_share(reading, counts).into_iter().filter(|record| !record.is_metric)
    };
    let costs = |counts: &Counts| -> String {
        counted(counts)
            .map(|record| format!(" {}", record.value.and_then(|n| n.count()).unwrap_or(0)))
            .collect()
    };
    let mut total = Counts::ZERO;
    shares.iter().for_each(|share| total += &share.runs[0]);

    let mut text =
        format!("# callgrind format\nversion: 1\ncreator: hwtally {}\n", env!("CARGO_PKG_VERSION"));
    let _ = writeln!(text, "cmd: {}\npositions: line", printable(&command.join(" ")));
    // An event's short name is one word of letters and digits.
    let word = |record: &Record| record.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    for record in counted(&total) {
        let caveats: String = record.caveats.iter().map(|caveat| format!(", {caveat}")).collect();
        let (name, status) = (printable(&record.name), record.status);
        let _ = writeln!(text, "event: {} : {name} ({status}{caveats})", word(&record));
    }
    let words: Vec<_> = counted(&total).map(|record| word(&record)).collect();
    let _ = writeln!(text, "events: {}\nsummary:{}", words.join(" "), costs(&total));

    let mut names = Names::default();
    for share in shares {
        let mut file = share.file.as_deref().unwrap_or(NO_FILE);
        text.push('\n');
        names.write(&mut text, "ob", &share.object);
        names.write(&mut text, "fl", file);
        // Readers tell functions apart by file and name alone.
        let name = match share.name == NO_SYMBOL || share.name == "(PLT)" {
            true => format!("{} in {}", share.name, file_name(&share.object)),
            false => share.name.clone(),
        };
        names.write(&mut text, "fn", &name);
        let mut without_line = share.runs[0];
        share.lines.values().for_each(|runs| without_line -= &runs[0]);
        if without_line != Counts::ZERO {
            let _ = writeln!(text, "0{}", costs(&without_line));
        }
        for ((its_file, line), runs) in &share.lines {
            if std::mem::replace(&mut file, its_file) != &**its_file {
                names.write(&mut text, "fi", its_file);
            }
            let _ = writeln!(text, "{line}{}", costs(&runs[0]));
        }
    }
    text + &format!("\ntotals:{}\n", costs(&total))
}
