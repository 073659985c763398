//! `--callgrind`: the file that KCachegrind and `callgrind_annotate` open.

use std::path::Path;

use hwtally_report::{Profile, Report};

use crate::failure::{Failure, cannot_write};
use crate::report::export;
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

    pub fn write(mut self, report: &Report, profile: &Profile) -> Result<(), Failure> {
        let Ok(export) = export::prepare(report, profile, &[]) else {
            return Err(self.has_no_counts());
        };
        let mut text = Vec::new();
        let written = export.write_callgrind(&mut text);
        written.and_then(|()| self.0.write(&String::from_utf8_lossy(&text))).map_err(|error| {
            Failure::own(
                cannot_write(&self.0.path, &error),
                "make room there, and run the command again",
            )
        })
    }
}
