//! Where the report goes. If the file fails, stderr takes over, so no result is lost.

use std::io::{self, IsTerminal, Write};

use super::Args;
use super::output_file::{Mode, OutputFile};
use crate::failure::{Failure, cannot_write};
use crate::output::Format;

pub struct Sink {
    file: Option<OutputFile>,
    failure: Option<Failure>,
    is_quiet: bool,
    is_verbose: bool,
}

impl Sink {
    pub fn open(args: &Args) -> Result<Self, Failure> {
        let mode = match args.interval_print {
            _ if args.append => Mode::Append,
            Some(_) if args.format() != Format::Json => Mode::Grow,
            _ if args.repeat == 0 => Mode::Grow,
            _ => Mode::Replace,
        };
        let flag = if args.perf.log_fd.is_some() { "--log-fd" } else { "-o" };
        let file = args.output.as_ref().map(|path| OutputFile::open(flag, path, mode));
        Ok(Self {
            file: file.transpose()?,
            failure: None,
            is_quiet: args.perf.quiet && args.output.is_none(),
            is_verbose: args.perf.verbose > 0,
        })
    }

    pub fn write(&mut self, text: &str) {
        if self.is_quiet {
            return;
        }
        if let Some(mut file) = self.file.take() {
            let Err(error) = file.write(text) else { return self.file = Some(file) };
            let help = "what is not in the file went to stderr instead";
            self.failure = Some(Failure::own(cannot_write(&file.path, &error), help));
            // If this fails too, the file keeps the intervals that it has.
            let _ = file.take_back(&mut io::stderr());
        }
        match io::stderr().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.failure = Some(Failure::own("cannot write to stderr", "use -o FILE"));
            }
            _ => {}
        }
    }

    /// Says something on stderr, unless a program is reading the report there.
    pub fn aside(&self, text: &str) {
        if self.is_verbose || !self.is_quiet && (self.file.is_some() || io::stderr().is_terminal())
        {
            // The report itself is whole without it.
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.failure.map_or(Ok(()), Err)
    }
}
