//! `--control`: perf's protocol, by which another program switches counting on and off.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::failure::{Failure, in_words};

/// perf sends the end of its C string too.
const ACK: &[u8] = b"ack\n\0";
/// No command is longer, so a line that is has no use.
const LONGEST: usize = 256;

/// Where commands come from, and where they are acknowledged.
#[derive(Clone)]
pub enum Address {
    Fifos(PathBuf, Option<PathBuf>),
    Descriptors(RawFd, Option<RawFd>),
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let form = "expected fifo:CTL[,ACK] or fd:CTL[,ACK]";
        let (kind, ends) = text.split_once(':').ok_or(form)?;
        let (commands, acks) = ends.split_once(',').unwrap_or((ends, ""));
        let acks = Some(acks).filter(|acks| !acks.is_empty());
        let number = |text: &str| text.parse().ok().filter(|&number| number >= 0).ok_or(form);
        match kind {
            "fifo" if !commands.is_empty() => {
                Ok(Self::Fifos(commands.into(), acks.map(Into::into)))
            }
            "fd" => Ok(Self::Descriptors(number(commands)?, acks.map(number).transpose()?)),
            _ => Err(form),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Request {
    /// `enable` or `disable`, of all events or of the one that is named.
    Switch {
        is_enabled: bool,
        event: Option<String>,
    },
    Stop,
    Ping,
    ListEvents,
    /// It gets no acknowledgement.
    Unknown(String),
}

impl Request {
    fn parse(line: &[u8]) -> Self {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let event = Some(rest.trim().to_owned()).filter(|event| !event.is_empty());
        match word {
            "enable" | "disable" => Self::Switch { is_enabled: word == "enable", event },
            "stop" => Self::Stop,
            "ping" => Self::Ping,
            "evlist" => Self::ListEvents,
            _ => Self::Unknown(line.into()),
        }
    }
}

pub struct Control {
    /// `None` once every writer has closed it.
    commands: Option<File>,
    acks: Option<File>,
    /// The start of a command.
    unfinished: Vec<u8>,
}

impl Control {
    /// Call it before any file is opened, which might take the number of a descriptor not given.
    pub fn open(address: &Address) -> Result<Self, Failure> {
        let (commands, acks) = match address {
            Address::Fifos(commands, acks) => {
                (open_fifo(commands)?, acks.as_deref().map(open_fifo).transpose()?)
            }
            &Address::Descriptors(commands, acks) => {
                let acks = acks.map(|acks| given(acks, libc::O_RDONLY, "writing")).transpose()?;
                let commands = given(commands, libc::O_WRONLY, "reading")?;
                (duplicate(commands)?, acks.map(duplicate).transpose()?)
            }
        };
        let fifo = |file: &File| {
            let status = file.metadata().ok().filter(|status| status.file_type().is_fifo())?;
            Some((status.dev(), status.ino()))
        };
        if acks.as_ref().and_then(fifo).is_some_and(|acks| Some(acks) == fifo(&commands)) {
            let message = "--control has one FIFO for both commands and acknowledgements";
            return Err(Failure::usage(message, "make a second one with mkfifo"));
        }
        Ok(Self { commands: Some(commands), acks, unfinished: Vec::new() })
    }

    /// What becomes readable when a command comes.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// Whether anyone can be waiting for an acknowledgement.
    pub fn acknowledges(&self) -> bool {
        self.acks.is_some()
    }

    /// The commands that have come. It does not wait.
    pub fn receive(&mut self) -> Vec<Request> {
        let mut bytes = [0; 4096];
        let ready = self.commands.as_ref().filter(|file| is_ready(file, libc::POLLIN));
        let length = match ready.map(|mut file| file.read(&mut bytes)) {
            Some(Ok(length @ 1..)) => length,
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Some(_) => {
                self.commands = None;
                0
            }
            None => 0,
        };
        self.unfinished.extend(&bytes[..length]);
        take_requests(&mut self.unfinished, length < bytes.len())
    }

    /// One that nobody reads must not hold up the count, so it is dropped where there is no room.
    pub fn acknowledge(&self) {
        if let Some(mut acks) = self.acks.as_ref().filter(|file| is_ready(file, libc::POLLOUT)) {
            // Its reader may have gone.
            let _ = acks.write(ACK);
        }
    }
}

/// A command ends at a line break or a null byte, or where nothing more has come `for_now`.
fn take_requests(bytes: &mut Vec<u8>, for_now: bool) -> Vec<Request> {
    let mut lines: Vec<_> = bytes.split(|byte| b"\n\0".contains(byte)).collect();
    let is_unfinished = |last: &mut &[u8]| {
        last.len() < LONGEST && (!for_now || matches!(Request::parse(last), Request::Unknown(_)))
    };
    let unfinished = lines.pop_if(is_unfinished).unwrap_or_default().to_vec();
    lines.retain(|line| !line.trim_ascii().is_empty());
    let requests = lines.iter().map(|line| Request::parse(&line[..line.len().min(LONGEST)]));
    let requests = requests.collect();
    *bytes = unfinished;
    requests
}

/// Open at both ends, it never blocks anyone's `open`, and never ends.
fn open_fifo(path: &Path) -> Result<File, Failure> {
    let refuse = |why: String| {
        let message = format!("--control cannot use `{}`: {why}", path.display());
        Failure::usage(message, "make it with mkfifo, readable and writable")
    };
    let status = path.metadata().map_err(|error| refuse(in_words(&error)))?;
    if !status.file_type().is_fifo() {
        return Err(refuse("it is not a FIFO".into()));
    }
    let file = OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path);
    file.map_err(|error| refuse(in_words(&error)))
}

/// A descriptor that hwtally was started with, unless it has the `wrong_mode` for its `purpose`.
fn given(number: RawFd, wrong_mode: i32, purpose: &str) -> Result<BorrowedFd<'static>, Failure> {
    // SAFETY: it only asks.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFL) };
    if flags == -1 || flags & libc::O_ACCMODE == wrong_mode {
        let message =
            format!("--control names descriptor {number}, which is not open for {purpose}");
        return Err(Failure::usage(message, format!("open a FIFO there, as with {number}<>FIFO")));
    }
    // SAFETY: it is open, and nothing here closes what it has not opened.
    Ok(unsafe { BorrowedFd::borrow_raw(number) })
}

/// The command inherits the original, whose flags are left alone.
fn duplicate(descriptor: BorrowedFd) -> Result<File, Failure> {
    descriptor.try_clone_to_owned().map(File::from).map_err(|error| {
        Failure::own(format!("cannot copy a descriptor: {}", in_words(&error)), "raise `ulimit -n`")
    })
}

fn is_ready(file: &File, events: i16) -> bool {
    // SAFETY: it is one valid entry.
    unsafe { libc::poll(&mut libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 }, 1, 0) == 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn switch(is_enabled: bool, event: Option<&str>) -> Request {
        Request::Switch { is_enabled, event: event.map(Into::into) }
    }

    #[test]
    fn commands_end_at_a_line_break_a_null_or_a_pause() {
        let mut bytes = b"enable\n\0\nping\r\ndisable cycles\0what\ndisable".to_vec();
        let expected = [
            switch(true, None),
            Request::Ping,
            switch(false, Some("cycles")),
            Request::Unknown("what".into()),
            switch(false, None),
        ];
        assert_eq!(take_requests(&mut bytes, true), expected);
        assert!(bytes.is_empty());
    }

    #[test]
    fn a_command_may_come_in_parts() {
        let mut bytes = b"ena".to_vec();
        assert_eq!(take_requests(&mut bytes, true), []);
        bytes.extend(b"ble");
        assert_eq!(take_requests(&mut bytes, false), []);
        bytes.extend(b" cycles\n");
        assert_eq!(take_requests(&mut bytes, true), [switch(true, Some("cycles"))]);
    }

    #[test]
    fn an_endless_line_is_not_kept() {
        let mut bytes = vec![b'x'; 5000];
        assert_eq!(take_requests(&mut bytes, false), [Request::Unknown("x".repeat(LONGEST))]);
        assert!(bytes.is_empty());
    }
}
