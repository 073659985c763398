//! Gives each run the same bytes of a pipe or socket, through a pipe of its own.
//!
//! Bytes are first copied without being taken from the source. They are taken, and kept for later
//! runs, once the command has read them. What no run reads is thus left for whoever reads next.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::ptr;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use libc::{POLLHUP, POLLIN, POLLOUT, POLLRDHUP, c_int};

const MOST_KEPT: usize = 1 << 30;
/// What a pipe holds.
const CHUNK: usize = 64 << 10;
/// Nothing announces that a pipe with room has been read, so we look again, ever less often.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

pub struct Replay {
    /// During a run, the feeder has it.
    tape: Option<Tape>,
    feeder: Option<Feeder>,
}

/// The thread that fills a run's pipe.
struct Feeder {
    thread: JoinHandle<(Tape, io::Result<()>)>,
    /// Closing it ends the thread.
    stop: PipeWriter,
}

impl Replay {
    pub fn new(source: File) -> io::Result<Self> {
        let is_socket = source.metadata()?.file_type().is_socket();
        let scratch = (!is_socket).then(io::pipe).transpose()?;
        Ok(Self { tape: Some(Tape { source, scratch, kept: Vec::new(), taken: 0 }), feeder: None })
    }

    pub fn begin_run(&mut self) -> io::Result<PipeReader> {
        let ((reader, writer), (stopped, stop)) = (io::pipe()?, io::pipe()?);
        // SAFETY: it takes no pointers.
        unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
        let mut tape = self.tape.take().expect("the run before has ended");
        let mut pipe = Pipe { reader: reader.try_clone()?, writer: Some(writer), sent: 0 };
        let feed = move || {
            let fed = tape.feed(&mut pipe, &stopped);
            (tape, fed)
        };
        self.feeder = Some(Feeder { thread: thread::Builder::new().spawn(feed)?, stop });
        Ok(reader)
    }

    /// Fails if another run cannot have what this one read.
    pub fn end_run(&mut self) -> io::Result<()> {
        let Feeder { thread, stop } = self.feeder.take().expect("a run has begun");
        drop(stop);
        let (tape, fed) = thread.join().expect("the feeder does not panic");
        if self.tape.insert(tape).taken > MOST_KEPT {
            return Err(io::Error::other("the command read more than 1 GiB from a pipe"));
        }
        fed
    }
}

/// The source, and what has been taken from it.
struct Tape {
    source: File,
    /// To look into a pipe, `tee` must copy it to another. A socket needs none.
    scratch: Option<(PipeReader, PipeWriter)>,
    /// All that was taken, unless that is more than [`MOST_KEPT`].
    kept: Vec<u8>,
    taken: usize,
}

/// The standard input of one run.
struct Pipe {
    /// Tells how much is still unread.
    reader: PipeReader,
    /// Closed at the end of the input.
    writer: Option<PipeWriter>,
    sent: usize,
}

impl Tape {
    /// Fills `pipe` until `stopped` is closed.
    fn feed(&mut self, pipe: &mut Pipe, stopped: &PipeReader) -> io::Result<()> {
        let (mut buffer, mut pause) = (vec![0; CHUNK], SHORTEST_PAUSE);
        while let Some(mut writer) = pipe.writer.as_ref() {
            self.take_what_was_read(pipe)?;
            // How much of the source has been sent, and not yet taken.
            let ahead = pipe.sent.saturating_sub(self.taken);
            let mut now = [interest(&self.source, POLLIN | POLLRDHUP), interest(writer, POLLOUT)];
            poll(&mut now, Some(Duration::ZERO));
            let [source, room] = now;
            let next = match self.kept.get(pipe.sent..).filter(|rest| !rest.is_empty()) {
                Some(rest) => rest,
                None if source.revents & (POLLHUP | POLLRDHUP) != 0
                    && unread(&self.source)? <= ahead =>
                {
                    break;
                }
                None => self.peek(&mut buffer)?.get(ahead..).unwrap_or_default(),
            };
            let (awaited, timeout) = match or_nothing(writer.write(next))? {
                0 if !next.is_empty() || room.revents == 0 => (room, None),
                0 if ahead == 0 => (source, None),
                0 => (interest(stopped, POLLIN), Some(pause)),
                written => {
                    pipe.sent += written;
                    (room, Some(Duration::ZERO))
                }
            };
            pause = (2 * timeout.unwrap_or_default()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let mut either = [interest(stopped, POLLIN), awaited];
            poll(&mut either, timeout);
            if either[0].revents != 0 {
                break;
            }
        }
        pipe.writer = None;
        // Nothing is ever written there, so this waits for the end of the run.
        io::copy(&mut { stopped }, &mut io::sink())?;
        self.take_what_was_read(pipe)
    }

    fn take_what_was_read(&mut self, pipe: &Pipe) -> io::Result<()> {
        let owed = pipe.sent.saturating_sub(unread(&pipe.reader)?).saturating_sub(self.taken);
        if owed > 0 && unread(&self.source)? < owed {
            return Err(io::Error::other("another process reads it too"));
        }
        self.taken += (&self.source).take(owed as u64).read_to_end(&mut self.kept)?;
        if self.taken > MOST_KEPT {
            self.kept.clear();
        }
        Ok(())
    }

    /// The first bytes that wait in the source, which keeps them.
    fn peek<'a>(&self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let (source, room) = (self.source.as_raw_fd(), buffer.len());
        // SAFETY: the buffer has as much room as is stated.
        let length = unsafe {
            match &self.scratch {
                Some((_, to)) => libc::tee(source, to.as_raw_fd(), room, libc::SPLICE_F_NONBLOCK),
                None => {
                    let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
                    libc::recv(source, buffer.as_mut_ptr().cast(), room, flags)
                }
            }
        };
        let length = or_nothing(usize::try_from(length).map_err(|_| io::Error::last_os_error()))?;
        if let Some((copy, _)) = &self.scratch {
            { copy }.read_exact(&mut buffer[..length])?;
        }
        Ok(&buffer[..length])
    }
}

/// No bytes, for a call that would have had to wait.
fn or_nothing(result: io::Result<usize>) -> io::Result<usize> {
    result.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

/// How many bytes wait in a pipe or socket.
fn unread(pipe: &impl AsRawFd) -> io::Result<usize> {
    let mut bytes: c_int = 0;
    // SAFETY: `bytes` is valid for writing.
    match unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(bytes as usize),
    }
}

fn interest(file: &impl AsRawFd, events: libc::c_short) -> libc::pollfd {
    libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 }
}

/// The `timeout` is less than a second. A signal ends the wait early, with no event.
fn poll(interests: &mut [libc::pollfd], timeout: Option<Duration>) {
    let timeout = timeout.map(|time| libc::timespec { tv_sec: 0, tv_nsec: time.as_nanos() as _ });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the entries are as many as stated, and the timeout is valid or null.
    unsafe { libc::ppoll(interests.as_mut_ptr(), interests.len() as _, timeout, ptr::null()) };
}
