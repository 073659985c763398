//! Standard input under `-r` and `--rerun`: every run gets the same, or the series stops.

#[cfg(target_os = "linux")]
mod replay;
mod watch;

use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use crate::failure::{Failure, in_words};
use watch::Watch;

const REMEDY: &str =
    "save the input in a file and give it with `< FILE`, or give none with `< /dev/null`";

pub struct Input {
    kind: Kind,
    /// Why no other run can get the input that the latest one got.
    obstacle: Option<String>,
}

enum Kind {
    /// There is one run, or a device such as `/dev/null`.
    Untouched,
    /// Each run starts at the offset at which the file was given.
    File(File, u64),
    /// A pipe or a socket.
    #[cfg(target_os = "linux")]
    Replayed(replay::Replay),
    /// A terminal. Nothing can stand in for it, so the command has it, and must not read it.
    Watched(Watch),
}

impl Input {
    pub fn new(has_several_runs: bool) -> Result<Self, Failure> {
        let kind = if has_several_runs { Kind::of_stdin() } else { Ok(Kind::Untouched) };
        Ok(Self { kind: kind.map_err(cannot_repeat)?, obstacle: None })
    }

    /// What the next run is to read, if not our own standard input.
    pub fn begin_run(&mut self) -> Result<Option<OwnedFd>, Failure> {
        match &mut self.kind {
            Kind::File(file, start) => file.seek(SeekFrom::Start(*start)).map(|_| None),
            #[cfg(target_os = "linux")]
            Kind::Replayed(replay) => replay.begin_run().map(|pipe| Some(pipe.into())),
            Kind::Untouched | Kind::Watched(_) => Ok(None),
        }
        .map_err(cannot_repeat)
    }

    pub fn end_run(&mut self) {
        self.obstacle = match &mut self.kind {
            #[cfg(target_os = "linux")]
            Kind::Replayed(replay) => replay.end_run().err().map(|error| in_words(&error)),
            Kind::Watched(watch) => {
                watch.was_read().then(|| "the command read from a terminal or a pipe".into())
            }
            Kind::Untouched | Kind::File(..) => None,
        };
    }

    /// Whether the latest run had the input of those before, and another can have it too.
    pub fn is_repeatable(&self) -> bool {
        self.obstacle.is_none()
    }

    pub fn finish(self) -> Result<(), Failure> {
        let Some(obstacle) = self.obstacle else { return Ok(()) };
        let message =
            format!("the runs were stopped, as standard input cannot be repeated: {obstacle}");
        Err(Failure::own(message, REMEDY))
    }
}

impl Kind {
    fn of_stdin() -> io::Result<Self> {
        let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = stdin.metadata()?.file_type();
        let is_pipe = kind.is_fifo() || kind.is_socket();
        #[cfg(target_os = "linux")]
        if is_pipe {
            return replay::Replay::new(stdin).map(Self::Replayed);
        }
        if is_pipe || stdin.is_terminal() {
            return Watch::new(stdin).map(Self::Watched);
        }
        match stdin.stream_position() {
            Ok(start) if !kind.is_char_device() => Ok(Self::File(stdin, start)),
            _ => Ok(Self::Untouched),
        }
    }
}

fn cannot_repeat(error: io::Error) -> Failure {
    let message = format!("cannot give each run the same standard input: {}", in_words(&error));
    Failure::own(message, REMEDY)
}
