//! As much of HTTP as a scrape needs: one request on each connection, and no request has a body.

use std::rc::Rc;

pub const PLAIN: &str = "text/plain; charset=utf-8";

/// The most that the head of a request may take.
pub const LONGEST_REQUEST: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Metrics,
    Status,
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Incomplete,
    For { page: Page, head_only: bool },
    Refused(&'static str),
}

impl Request {
    pub fn parse(bytes: &[u8]) -> Self {
        const TOO_LARGE: Request = Request::Refused("431 Request Header Fields Too Large");
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(bytes) {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) if bytes.len() < LONGEST_REQUEST => {
                return Self::Incomplete;
            }
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                return TOO_LARGE;
            }
            Err(_) => return Self::Refused("400 Bad Request"),
        }
        let page = match request.path.and_then(|path| path.split('?').next()) {
            Some("/metrics") => Page::Metrics,
            Some("/") => Page::Status,
            _ => return Self::Refused("404 Not Found"),
        };
        match request.method {
            Some(method @ ("GET" | "HEAD")) => Self::For { page, head_only: method == "HEAD" },
            _ => Self::Refused("405 Method Not Allowed"),
        }
    }
}

/// The bytes of a response. Its clones share them.
#[derive(Clone)]
pub struct Response {
    bytes: Rc<Vec<u8>>,
    head: usize,
}

impl Response {
    pub fn ok(content_type: &str, body: &str) -> Self {
        Self::new("200 OK", content_type, body)
    }

    pub fn refusal(status: &str) -> Self {
        Self::new(status, PLAIN, &format!("{status}: the metrics are at GET /metrics\n"))
    }

    fn new(status: &str, content_type: &str, body: &str) -> Self {
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
            body.len()
        );
        Self { bytes: Rc::new([head.as_bytes(), body.as_bytes()].concat()), head: head.len() }
    }

    pub fn head(&self) -> Self {
        Self { bytes: Rc::new(self.bytes[..self.head].to_vec()), head: self.head }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// This clone's part of the memory that it shares.
    pub fn memory(&self) -> usize {
        self.bytes.len() / Rc::strong_count(&self.bytes)
    }
}
