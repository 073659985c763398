//! `--callgrind`: the file that KCachegrind and `callgrind_annotate` open.

use std::collections::HashMap;
use std::path::Path;

use hwtally_profile::STUBS;
use hwtally_profile::callgrind::{Event, Writer};
use hwtally_report::{Function, Profile, Record};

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

    pub fn write(mut self, command: &[String], profile: &Profile) -> Result<(), Failure> {
        self.0.write(&text(command, profile)).map_err(|error| {
            Failure::own(
                cannot_write(&self.0.path, &error),
                "make room there, and run the command again",
            )
        })
    }
}

fn text(command: &[String], profile: &Profile) -> String {
    let cost = |record: &Record| record.value.and_then(|value| value.count()).unwrap_or(0);
    let costs = |records: &[Record]| -> Vec<_> {
        records.iter().filter(|record| !record.is_metric).map(cost).collect()
    };
    let event = |record: Record| {
        let caveats: String = record.caveats.iter().map(|caveat| format!(", {caveat}")).collect();
        let pedigree = format!("{}{caveats}", record.status);
        Event { name: record.name.to_string(), pedigree, total: cost(&record) }
    };
    let (total, measures) = (profile.total(), profile.measures());
    let counted = measures.iter().filter(|measure| !measure.is_metric());
    let events: Vec<_> = counted.map(|measure| event(measure.record(&total))).collect();
    // A function's file is that of the first of its code that ran.
    let mut files = HashMap::new();
    for &frame in profile.frames() {
        let names = (profile.name(frame.function), profile.object(frame.function));
        profile.line(frame).map(|(file, _)| files.entry(names).or_insert(file));
    }

    let mut writer = Writer::new(&command.join(" "), &events);
    for Function { name, object, events, lines } in &profile.function_list(true) {
        let file = files.get(&(&**name, &**object)).copied();
        // Every object has these two, and readers would join them.
        let name = match name == NO_SYMBOL || name == STUBS {
            true => &format!("{name} in {}", file_name(object)),
            false => name,
        };
        writer.function(object, file, name);
        let mut without_line = costs(events);
        for line in lines {
            let pairs = without_line.iter_mut().zip(costs(&line.events));
            pairs.for_each(|(rest, cost)| *rest = rest.saturating_sub(cost));
        }
        if without_line.iter().any(|&cost| cost > 0) {
            writer.costs(None, &without_line);
        }
        for line in lines {
            writer.costs(Some((&line.file, line.line)), &costs(&line.events));
        }
    }
    writer.finish()
}
