//! Where the report goes. If the file fails, stderr takes over, so no result is lost.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use hwtally::internal::whole_file;

use super::Args;
use crate::failure::{Failure, cannot_write};

pub struct Sink {
    file: Option<(File, PathBuf)>,
    /// The file's old content stays until there is something to replace it with.
    must_truncate: bool,
    failure: Option<Failure>,
}

impl Sink {
    pub fn open(args: &Args) -> Result<Self, Failure> {
        let open = |path: &PathBuf| match File::options().create(true).append(true).open(path) {
            Ok(file) => Ok((file, path.clone())),
            Err(error) => Err(Failure::unwritable("-o", path, &error)),
        };
        let file = args.output.as_ref().map(open).transpose()?;
        // Truncating `/dev/stdout` would wipe what the command wrote there.
        let is_stream = args.output.as_deref().is_some_and(whole_file::is_stream);
        Ok(Self { file, must_truncate: !args.append && !is_stream, failure: None })
    }

    pub fn write(&mut self, text: &str) {
        if let Some((file, path)) = &mut self.file {
            let truncate = std::mem::take(&mut self.must_truncate);
            let emptied = if truncate { file.set_len(0) } else { Ok(()) };
            let Err(error) = emptied.and_then(|()| file.write_all(text.as_bytes())) else { return };
            let message = cannot_write(path, &error);
            self.failure = Some(Failure::own(message, "the report went to stderr instead"));
            self.file = None;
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
        if self.file.is_some() || io::stderr().is_terminal() {
            // The report itself is whole without it.
            let _ = io::stderr().write_all(text.as_bytes());
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.failure.map_or(Ok(()), Err)
    }
}
