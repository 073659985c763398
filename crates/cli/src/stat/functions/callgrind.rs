//! `--callgrind`: the file that KCachegrind and `callgrind_annotate` open.

use std::path::Path;

use hwtally::Reading;
use hwtally::command::records_of;
use hwtally_engine::Counts;
use hwtally_profile::STUBS;
use hwtally_profile::callgrind::{Event, Writer};
use hwtally_report::Record;

use super::FunctionCounts;
use super::places::NO_SYMBOL;
use crate::failure::{Failure, cannot_write};
use crate::show::functions::file_name;
use crate::stat::output_file::{Mode, OutputFile};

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
        functions: &[FunctionCounts],
        reading: &Reading,
    ) -> Result<(), Failure> {
        self.0.write(&text(command, functions, reading)).map_err(|error| {
            Failure::own(
                cannot_write(&self.0.path, &error),
                "make room there, and run the command again",
            )
        })
    }
}

fn text(command: &[String], functions: &[FunctionCounts], reading: &Reading) -> String {
    let counted = |counts: &Counts| {
        records_of(reading, counts).into_iter().filter(|record| !record.is_metric)
    };
    let cost = |record: &Record| record.value.and_then(|value| value.count()).unwrap_or(0);
    let costs = |counts: &Counts| counted(counts).map(|record| cost(&record)).collect::<Vec<_>>();
    let mut total = Counts::ZERO;
    functions.iter().for_each(|function| total += &function.runs[0]);
    let event = |record: Record| {
        let caveats: String = record.caveats.iter().map(|caveat| format!(", {caveat}")).collect();
        let pedigree = format!("{}{caveats}", record.status);
        Event { name: record.name.to_string(), pedigree, total: cost(&record) }
    };

    let events: Vec<_> = counted(&total).map(event).collect();
    let mut writer = Writer::new(&command.join(" "), &events);
    for FunctionCounts { name, object, runs, file, lines } in functions {
        // Every object has these two, and readers would join them.
        let name = match name == NO_SYMBOL || name == STUBS {
            true => &format!("{name} in {}", file_name(object)),
            false => name,
        };
        writer.function(object, file.as_deref(), name);
        let mut without_line = runs[0];
        lines.values().for_each(|runs| without_line -= &runs[0]);
        if without_line != Counts::ZERO {
            writer.costs(None, &costs(&without_line));
        }
        for ((file, line), runs) in lines {
            writer.costs(Some((file, *line)), &costs(&runs[0]));
        }
    }
    writer.finish()
}
