//! A running `hwtally serve`, and a client for it. The benchmark uses this too.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

/// A process that ends when this is dropped.
pub struct Owned(pub Child);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub struct Exporter {
    pub process: Owned,
    pub address: SocketAddr,
    /// What it said before it began to serve.
    pub warnings: String,
    _log: BufReader<ChildStderr>,
}

impl Exporter {
    /// Starts `serve` on a free port of loopback.
    pub fn start(serve: &mut Command) -> Self {
        let child = serve.args(["--listen", "0"]).stderr(Stdio::piped()).spawn();
        let mut process = Owned(child.unwrap());
        let (mut log, mut warnings) =
            (BufReader::new(process.0.stderr.take().unwrap()), String::new());
        loop {
            let mut line = String::new();
            assert!(log.read_line(&mut line).unwrap() > 0, "it has stopped: {warnings}");
            if let Some(url) = line.strip_prefix("serving http://") {
                let address = url.strip_suffix("/metrics\n").unwrap().parse().unwrap();
                return Self { process, address, warnings, _log: log };
            }
            warnings += &line;
        }
    }

    pub fn send(&self, request: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        // Shorter than the server's patience, so no answer can come from waiting others out.
        stream.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
        stream.write_all(request).unwrap();
        stream
    }

    /// The whole response.
    pub fn ask(&self, request: &[u8]) -> String {
        let mut response = String::new();
        self.send(request).read_to_string(&mut response).unwrap();
        response
    }

    /// The body of a page.
    pub fn get(&self, path: &str) -> String {
        let response = self.ask(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes());
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let length = format!("Content-Length: {}\r\n", body.len());
        assert!(head.starts_with("HTTP/1.1 200 ") && head.contains(&length), "{head}");
        body.to_owned()
    }
}
