//! Checking what the application answers, and framing it.

use super::chunked::Decoder;
use super::head::Terms;
use super::{Server, status};
use crate::syntax::{self, write_field};
use linux_event_core::codec::protocol::Wire;
use std::io::Write;

/// The start of a response, or all of it. `B` gives the bytes of one of the host's strings.
pub struct Response<'a, B> {
    /// From 100 to 999.
    pub status: i64,
    /// Names and values in turn.
    pub fields: &'a [B],
    /// The first pieces of the body.
    pub body: &'a [B],
    /// What follows them.
    pub rest: Rest,
}

/// The part of a body that comes after its first pieces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rest {
    /// The response is complete.
    Nothing,
    /// Any amount, through `write`.
    Streamed,
    /// So many bytes, which the host writes to the stream by itself.
    File(u64),
}

enum Framing {
    /// This response has no body, so writes are dropped.
    Bodiless,
    Length {
        left: u64,
    },
    Chunked,
    UntilClose,
}

/// The body of a response whose head has been written.
pub(super) struct Body {
    framing: Framing,
    /// For an application that does its own chunking. Decoding checks it, and suits it to HTTP/1.0.
    decoder: Option<Box<Decoder>>,
    pub keeps_alive: bool,
    pub is_switching: bool,
}

/// What the application's fields say.
#[derive(Default)]
struct Declared {
    length: Option<u64>,
    is_chunked: bool,
    has_date: bool,
    asks_to_close: bool,
}

impl Declared {
    /// Says whether the field is sent as it is. The server writes those that frame the message.
    #[inline]
    fn note(&mut self, name: &[u8], value: &[u8]) -> Result<bool, String> {
        syntax::check_field(name, value)?;
        let is = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
        match name.len() {
            4 if is("date") => self.has_date = true,
            10 if is("connection") => {
                self.asks_to_close |= syntax::has_member(value, "close");
                return Ok(syntax::has_member(value, "upgrade"));
            }
            14 if is("content-length") => {
                let length = syntax::length(value.trim_ascii());
                if length.is_none() || self.length.is_some_and(|earlier| Some(earlier) != length) {
                    return Err(format!("Content-Length \"{}\" is not one number", value.escape_ascii()));
                }
                self.length = length;
                return Ok(false);
            }
            17 if is("transfer-encoding") => {
                self.is_chunked = value.trim_ascii().eq_ignore_ascii_case(b"chunked");
                return if self.is_chunked {
                    Ok(false)
                } else {
                    Err("Transfer-Encoding is not chunked".into())
                };
            }
            _ => {}
        }
        Ok(true)
    }
}

impl<'a, B: AsRef<[u8]>> Response<'a, B> {
    /// Writes the head and the first pieces. After an error the caller discards the output.
    #[inline]
    pub(super) fn write(
        &self,
        terms: Terms,
        server: &Server,
        now: u64,
        wire: &mut Wire<'a>,
    ) -> Result<Body, String> {
        let (status, declared) = self.write_fields(&mut wire.output)?;
        if !declared.has_date {
            server.write_date(&mut wire.output, now);
        }
        let allows_length = status >= 200 && status != 204;
        let is_sent = allows_length && status != 304 && !terms.is_head;
        let length = self.length(&declared, is_sent, status)?.filter(|_| allows_length);
        if let Some(length) = length {
            write_field(&mut wire.output, b"Content-Length", itoa::Buffer::new().format(length).as_bytes());
        }
        let framing = match (length, self.rest) {
            _ if !is_sent => Framing::Bodiless,
            (Some(length), Rest::File(size)) => Framing::Length { left: length - size },
            (Some(left), _) => Framing::Length { left },
            (None, _) if terms.is_http_10 => Framing::UntilClose,
            (None, _) => {
                wire.write(b"Transfer-Encoding: chunked\r\n");
                Framing::Chunked
            }
        };
        // After any other 1xx the client would wait for a second response.
        let keeps_alive = terms.keeps_alive
            && !declared.asks_to_close
            && status >= 200
            && !matches!(framing, Framing::UntilClose);
        wire.write(match keeps_alive {
            true if terms.is_http_10 => b"Connection: keep-alive\r\n\r\n",
            false if status != 101 => b"Connection: close\r\n\r\n",
            _ => b"\r\n",
        });
        let decoder = (declared.is_chunked && is_sent).then(|| Box::new(Decoder::new(u64::MAX, usize::MAX)));
        let mut body = Body { framing, decoder, keeps_alive, is_switching: status == 101 };
        self.body.iter().try_for_each(|piece| body.write(piece.as_ref(), wire))?;
        Ok(body)
    }

    #[inline]
    fn write_fields(&self, output: &mut Vec<u8>) -> Result<(u16, Declared), String> {
        let status @ 100..=999 = self.status else {
            return Err("the status is not a number from 100 to 999".into());
        };
        match status::line(status as u16) {
            Some(line) => output.extend_from_slice(line.as_bytes()),
            None => drop(write!(output, "HTTP/1.1 {status} \r\n")),
        }
        let mut declared = Declared::default();
        for field in self.fields.chunks(2) {
            let [name, value] = field else { return Err("the list of fields has an odd length".into()) };
            if declared.note(name.as_ref(), value.as_ref())? {
                write_field(output, name.as_ref(), value.as_ref());
            }
        }
        Ok((status as u16, declared))
    }

    /// The value for `Content-Length`, if it is known.
    #[inline]
    fn length(&self, declared: &Declared, is_sent: bool, status: u16) -> Result<Option<u64>, String> {
        let first: u64 = self.body.iter().map(|piece| piece.as_ref().len() as u64).sum();
        let actual = match self.rest {
            Rest::Nothing => Some(first),
            Rest::File(size) => Some(first + size),
            Rest::Streamed => None,
        };
        match (declared.length, actual) {
            (None, _) if declared.is_chunked && !matches!(self.rest, Rest::File(_)) => Ok(None),
            _ if declared.is_chunked => {
                Err("Transfer-Encoding cannot go with Content-Length or a file".into())
            }
            (Some(length), Some(actual)) if length != actual && is_sent => {
                Err(format!("Content-Length is {length}, but the body has {actual} bytes"))
            }
            (Some(length), _) => Ok(Some(length)),
            // An empty body for HEAD, or any for 304, says nothing of what GET would bring.
            (None, actual) => Ok(actual.filter(|&actual| is_sent || (actual > 0 && status != 304))),
        }
    }
}

impl Body {
    pub fn is_sent(&self) -> bool {
        !matches!(self.framing, Framing::Bodiless)
    }

    /// Whether an ordinary close would pass for the end of the body.
    pub fn ends_at_close(&self) -> bool {
        matches!(self.framing, Framing::UntilClose)
    }

    #[inline]
    pub fn write<'a>(&mut self, bytes: &'a [u8], wire: &mut Wire<'a>) -> Result<(), String> {
        let Some(decoder) = &mut self.decoder else {
            return self.frame(bytes.len(), wire, |wire| wire.write_lent(bytes));
        };
        let mut data = Vec::new();
        if decoder.decode(bytes, &mut data) != Ok(bytes.len()) {
            return Err("Transfer-Encoding is chunked, but the body is not".into());
        }
        self.frame(data.len(), wire, |wire| wire.write(&data))
    }

    #[inline]
    fn frame<'a>(
        &mut self,
        length: usize,
        wire: &mut Wire<'a>,
        put: impl FnOnce(&mut Wire<'a>),
    ) -> Result<(), String> {
        match &mut self.framing {
            Framing::Bodiless => {}
            Framing::Length { left } => {
                *left = left.checked_sub(length as u64).ok_or("the body is longer than Content-Length")?;
                put(wire);
            }
            // An empty chunk would end the body.
            Framing::Chunked if length == 0 => {}
            Framing::Chunked => {
                let _ = write!(wire.output, "{length:x}\r\n");
                put(wire);
                wire.write(b"\r\n");
            }
            Framing::UntilClose => put(wire),
        }
        Ok(())
    }

    #[inline]
    pub fn finish(&self, wire: &mut Wire<'_>) -> Result<(), String> {
        match self.framing {
            _ if self.decoder.as_ref().is_some_and(|decoder| !decoder.is_done()) => {
                return Err("Transfer-Encoding is chunked, but the body has no last chunk".into());
            }
            Framing::Length { left: left @ 1.. } => {
                return Err(format!("the body is {left} bytes shorter than Content-Length"));
            }
            Framing::Chunked => wire.write(b"0\r\n\r\n"),
            Framing::Length { .. } | Framing::Bodiless | Framing::UntilClose => {}
        }
        Ok(())
    }
}
