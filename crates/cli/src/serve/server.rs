//! Serves many connections on one thread, and waits for none of them.
//!
//! Time, connections and memory are each bounded. At a bound the oldest connection gives way, so
//! a client that stalls can only lose its own answer.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::http::{LONGEST_REQUEST, Page, Request, Response};

pub const MOST_CONNECTIONS: usize = 64;
/// How long a connection may last.
const PATIENCE: Duration = Duration::from_secs(30);
/// The memory for answers that wait for their readers. The two latest are kept in any case.
const BACKLOG_BYTES: usize = 4 << 20;

pub struct Server {
    listener: TcpListener,
    /// The oldest first.
    connections: VecDeque<Connection>,
}

struct Connection {
    stream: TcpStream,
    opened: Instant,
    state: State,
}

enum State {
    Reading(Vec<u8>),
    /// With the number of bytes sent.
    Writing(Response, usize),
    /// Closing with input unread would reset the connection, and could destroy the answer.
    Draining,
}

impl Server {
    pub fn new(listener: TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { listener, connections: VecDeque::new() })
    }

    /// Sleeps until a client is ready or it is `until`, and does what then needs no waiting.
    pub fn turn(
        &mut self,
        until: Instant,
        mut make: impl FnMut(Page) -> Response,
    ) -> io::Result<()> {
        let mut ready = self.poll(until)?.into_iter();
        let has_caller = ready.next() == Some(true);
        // Requests that are ready together share an answer, so a crowd costs as much as one.
        let mut made = [None, None];
        let mut answer = |page| made[page as usize].get_or_insert_with(|| make(page)).clone();
        self.connections.retain_mut(|connection| {
            let is_over = ready.next() == Some(true) && !connection.advance(&mut answer);
            !is_over && connection.opened.elapsed() < PATIENCE
        });
        drop(made);
        self.shed_backlog();
        if has_caller {
            self.accept();
        }
        Ok(())
    }

    /// Whether the listener is ready, and then whether each connection is.
    fn poll(&self, until: Instant) -> io::Result<Vec<bool>> {
        let entry = |fd, events| libc::pollfd { fd, events, revents: 0 };
        let mut entries = vec![entry(self.listener.as_raw_fd(), libc::POLLIN)];
        entries.extend(self.connections.iter().map(|Connection { stream, state, .. }| {
            let is_writing = matches!(state, State::Writing(..));
            entry(stream.as_raw_fd(), if is_writing { libc::POLLOUT } else { libc::POLLIN })
        }));
        let milliseconds = until.saturating_duration_since(Instant::now()).as_millis() + 1;
        // SAFETY: the pointer and the length are those of `entries`.
        if unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds as _) } < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(entries.iter().map(|entry| entry.revents != 0).collect())
    }

    /// Takes few enough callers that each gets turns before newer ones can push it out.
    fn accept(&mut self) {
        for _ in 0..MOST_CONNECTIONS / 8 {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    // The caller stays in the queue, and would keep us spinning.
                    self.connections.pop_front();
                    return std::thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return,
            };
            if self.connections.len() == MOST_CONNECTIONS {
                let is_idle = |old: &Connection| !matches!(old.state, State::Writing(..));
                let mut older_half = self.connections.iter().take(MOST_CONNECTIONS / 2);
                let victim = older_half.position(is_idle).unwrap_or(0);
                self.connections.remove(victim);
            }
            if stream.set_nonblocking(true).is_ok() {
                let state = State::Reading(Vec::new());
                self.connections.push_back(Connection { stream, opened: Instant::now(), state });
            }
        }
    }

    fn shed_backlog(&mut self) {
        loop {
            let memory = |(index, connection): (usize, &Connection)| match &connection.state {
                State::Writing(response, _) => Some((index, response.memory())),
                _ => None,
            };
            let waiting: Vec<_> = self.connections.iter().enumerate().filter_map(memory).collect();
            let bytes: usize = waiting.iter().map(|(_, bytes)| bytes).sum();
            if waiting.len() <= 2 || bytes <= BACKLOG_BYTES {
                return;
            }
            self.connections.remove(waiting[0].0);
        }
    }
}

impl Connection {
    /// Goes as far as it can without waiting. False once the connection is of no more use.
    fn advance(&mut self, answer: &mut impl FnMut(Page) -> Response) -> bool {
        let is_passing = |kind| matches!(kind, ErrorKind::WouldBlock | ErrorKind::Interrupted);
        self.step(answer).unwrap_or_else(|error| is_passing(error.kind()))
    }

    fn step(&mut self, answer: &mut impl FnMut(Page) -> Response) -> io::Result<bool> {
        if !matches!(self.state, State::Writing(..)) {
            let mut buffer = [0; LONGEST_REQUEST];
            let State::Reading(request) = &mut self.state else {
                return Ok(self.stream.read(&mut buffer)? > 0);
            };
            match self.stream.read(&mut buffer[..LONGEST_REQUEST - request.len()])? {
                0 => return Ok(false),
                length => request.extend_from_slice(&buffer[..length]),
            }
            let response = match Request::parse(request) {
                Request::Incomplete => return Ok(true),
                Request::For { page, head_only: false } => answer(page),
                Request::For { page, head_only: true } => answer(page).head(),
                Request::Refused(status) => Response::refusal(status),
            };
            self.state = State::Writing(response, 0);
        }
        if let State::Writing(response, sent) = &mut self.state {
            *sent += self.stream.write(&response.bytes()[*sent..])?;
            if *sent == response.bytes().len() {
                self.stream.shutdown(Shutdown::Write)?;
                self.state = State::Draining;
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_that_never_read_hold_neither_the_server_nor_its_memory() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut server = Server::new(listener).unwrap();
        // More than the kernel's buffers take.
        let body = "x".repeat(32 << 20);
        let mut serve = |is_done: &dyn Fn(usize) -> bool| {
            let mut answers = 0;
            while !is_done(answers) {
                let make = |_| (answers += 1, Response::ok("text/plain", &body)).1;
                server.turn(Instant::now(), make).unwrap();
                assert!(server.connections.len() <= 3);
            }
        };
        let ask = || {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
            stream
        };
        let stalled = [(); 5].map(|()| (ask(), serve(&|answers| answers == 1)));
        let mut stream = ask();
        let reader = std::thread::spawn(move || io::copy(&mut stream, &mut io::sink()).unwrap());
        serve(&|_| reader.is_finished());
        assert!(reader.join().unwrap() > body.len() as u64);
        drop(stalled);
    }
}
