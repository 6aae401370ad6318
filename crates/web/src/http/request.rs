//! A request as the application sees it: CGI variables, and a body.

use crate::syntax::VARIABLE_LETTER;
use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;

/// One request. Its memory is used again for the next.
#[derive(Default)]
pub struct Request {
    /// The server's own variables. Their values are in `text`.
    own: Vec<(&'static str, Range<usize>)>,
    /// Those made from fields, whose names are there too.
    fields: Vec<(Range<usize>, Range<usize>)>,
    text: Vec<u8>,
    /// The body, less what has been handed over in messages.
    pub body: Vec<u8>,
    /// The length of the whole body.
    pub body_length: u64,
}

impl Request {
    /// Names and values. No name comes twice.
    #[inline]
    pub fn variables(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let text = |range: &Range<usize>| &self.text[range.clone()];
        let own = self.own.iter().map(move |(name, value)| (name.as_bytes(), text(value)));
        own.chain(self.fields.iter().map(move |(name, value)| (text(name), text(value))))
    }

    /// Whether the body is too long to keep in memory.
    pub fn is_long(&self) -> bool {
        self.body_length > 1 << 20
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.own.clear();
        self.fields.clear();
        (self.body, self.body_length) = (Vec::new(), 0);
    }

    #[inline(always)]
    fn append(&mut self, bytes: &[u8]) -> Range<usize> {
        self.text.extend_from_slice(bytes);
        self.text.len() - bytes.len()..self.text.len()
    }

    #[inline(always)]
    pub(super) fn set(&mut self, name: &'static str, value: &[u8]) {
        let value = self.append(value);
        self.own.push((name, value));
    }

    pub(super) fn set_content_length(&mut self, length: u64) {
        self.set("CONTENT_LENGTH", itoa::Buffer::new().format(length).as_bytes());
    }

    /// Adds a field, or joins it to an earlier one of the same name. A name with `_` is dropped, since
    /// it could pose as one with `-`. No `set` may come between two fields.
    #[inline]
    pub(super) fn add_field(&mut self, prefix: &[u8], name: &[u8], value: &[u8]) {
        let (start, mut has_underscore) = (self.append(prefix).start, false);
        self.text.extend(name.iter().map(|&byte| {
            has_underscore |= byte == b'_';
            VARIABLE_LETTER[usize::from(byte)]
        }));
        let (before, name) = self.text.split_at(start);
        let is_same =
            |other: &Range<usize>| other.end - other.start == name.len() && before[other.clone()] == *name;
        match self.fields.iter().position(|(other, _)| is_same(other)) {
            _ if has_underscore => self.text.truncate(start),
            Some(index) => self.join(index, start, value),
            None => {
                let field = (start..self.text.len(), self.append(value));
                self.fields.push(field);
            }
        }
    }

    /// Later text moves up, so that many repeats of a long field take no more memory than their head.
    #[cold]
    fn join(&mut self, index: usize, name_start: usize, value: &[u8]) {
        let separator = if &self.text[name_start..] == b"HTTP_COOKIE" { b"; " } else { b", " };
        let (end, growth) = (self.fields[index].1.end, separator.len() + value.len());
        self.text.truncate(name_start);
        self.text.extend_from_slice(separator);
        self.text.extend_from_slice(value);
        self.text[end..].rotate_right(growth);
        self.fields[index].1.end += growth;
        for range in self.fields[index + 1..].iter_mut().flat_map(|(name, value)| [name, value]) {
            *range = range.start + growth..range.end + growth;
        }
    }
}

/// The addresses of a connection as text, which is made once.
pub(super) struct Addresses {
    text: Box<[u8]>,
    ends: [u8; 4],
}

impl Addresses {
    const NAMES: [&str; 4] = ["SERVER_NAME", "SERVER_PORT", "REMOTE_ADDR", "REMOTE_PORT"];

    /// A Unix socket has neither address.
    pub fn new(local: Option<SocketAddr>, peer: Option<SocketAddr>) -> Self {
        let (mut text, mut ends) = (Vec::with_capacity(96), [0; 4]);
        for (ends, (address, stand_in)) in ends.chunks_mut(2).zip([(local, "localhost"), (peer, "")]) {
            match address.map(|address| address.ip().to_canonical()) {
                None => text.extend_from_slice(stand_in.as_bytes()),
                // The general formatter takes several times as long.
                Some(std::net::IpAddr::V4(ip)) => {
                    for octet in ip.octets() {
                        text.extend_from_slice(itoa::Buffer::new().format(octet).as_bytes());
                        text.push(b'.');
                    }
                    text.pop();
                }
                Some(ip) => drop(write!(text, "{ip}")),
            }
            ends[0] = text.len() as u8;
            text.extend_from_slice(itoa::Buffer::new().format(address.map_or(0, |at| at.port())).as_bytes());
            ends[1] = text.len() as u8;
        }
        Self { text: text.as_slice().into(), ends }
    }

    #[inline]
    pub fn add_to(&self, request: &mut Request) {
        let mut start = request.append(&self.text).start;
        for (name, end) in Self::NAMES.into_iter().zip(self.ends.map(|end| start + usize::from(end))) {
            request.own.push((name, start..end));
            start = end;
        }
    }
}
