//! A file that a flag names. It is tried before the run, and never left half written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hwtally_report::rank::{Rank, file_of_rank};
use hwtally_report::whole_file;

use crate::failure::Failure;

/// The largest old file that is held in memory while a growing report takes its place.
const MOST_HELD: u64 = 64 << 20;

pub struct OutputFile {
    /// In a job of several ranks, this rank's own.
    pub path: PathBuf,
    state: State,
}

/// How a file takes what is written to it.
#[derive(Clone, Copy)]
pub enum Mode {
    /// One write replaces it.
    Replace,
    /// The first write replaces its content, and later ones follow, as `tail -f` needs.
    Grow,
    Append,
}

enum State {
    /// A device, pipe or descriptor. It stays open, since a FIFO's reader ends when it is closed.
    Stream(File),
    Ready(Mode),
    /// It grows in the place of this content.
    Displacing(Vec<u8>),
}

impl OutputFile {
    pub fn open(flag: &str, path: &Path, mode: Mode) -> Result<Self, Failure> {
        let unwritable = |path: &Path, error| Failure::unwritable(flag, path, &error);
        if whole_file::is_stream(path) {
            let stream = whole_file::open_stream(path).map_err(|e| unwritable(path, e))?;
            return Ok(Self { path: path.into(), state: State::Stream(stream) });
        }
        let path = match Rank::this().filter(|rank| rank.has_peers) {
            Some(rank) => file_of_rank(path, rank.number),
            None => path.into(),
        };
        whole_file::check(&path).map_err(|error| unwritable(&path, error))?;
        Ok(Self { path, state: State::Ready(mode) })
    }

    /// Writes all of `text`, or none of it.
    pub fn write(&mut self, text: &str) -> io::Result<()> {
        let (path, bytes) = (&self.path, text.as_bytes());
        match &mut self.state {
            State::Stream(stream) => stream.write_all(bytes),
            State::Ready(Mode::Replace) => whole_file::write(path, bytes),
            State::Ready(Mode::Append) | State::Displacing(_) => whole_file::append(path, bytes),
            State::Ready(Mode::Grow) => {
                let length = fs::metadata(path).map_or(0, |old| old.len());
                let old = (1..=MOST_HELD).contains(&length).then(|| fs::read(path).ok()).flatten();
                let write = if length > 0 { whole_file::overwrite } else { whole_file::append };
                write(path, bytes)?;
                self.state = old.map_or(State::Ready(Mode::Append), State::Displacing);
                Ok(())
            }
        }
    }

    /// If earlier writes displaced an old content, moves them to `elsewhere` and puts that back.
    pub fn take_back(self, elsewhere: &mut impl Write) -> io::Result<()> {
        let State::Displacing(old) = &self.state else { return Ok(()) };
        io::copy(&mut File::open(&self.path)?, elsewhere)?;
        whole_file::overwrite(&self.path, old)
    }
}
