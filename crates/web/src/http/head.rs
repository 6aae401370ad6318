//! The head of a request: finding its end, and judging what it says.

use super::{Limits, Refusal, Request};
use crate::syntax::{self, MAX_FIELDS};
use httparse::{Error, Header, Status};
use std::mem::MaybeUninit;

/// What a request asks of its response.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub is_http_10: bool,
    pub is_head: bool,
    pub keeps_alive: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BodyFraming {
    Length(u64),
    Chunked,
}

pub(super) struct Head {
    pub length: usize,
    pub terms: Terms,
    pub body: BodyFraming,
    pub expects_continue: bool,
}

/// Adds the head's variables to `request`, or returns `None` if more input is needed. The first
/// `searched` bytes have been offered before. The verdict does not depend on how many that is.
#[inline]
pub(super) fn read(
    input: &[u8],
    searched: usize,
    limits: &Limits,
    request: &mut Request,
) -> Result<Option<Head>, Refusal> {
    let allowed = &input[..input.len().min(limits.max_head)];
    if !allowed.first().is_none_or(|&byte| syntax::is_token_byte(byte)) {
        return Err(400);
    }
    // Parsing afresh for each piece of a head that trickles in would take quadratic time.
    if searched == 0 || syntax::find_head_end(allowed, searched).is_some() {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut parsed = httparse::Request::new(&mut []);
        match parsed.parse_with_uninit_headers(allowed, &mut fields) {
            Ok(Status::Complete(length)) => return judge(&parsed, length, limits, request).map(Some),
            Err(error) if syntax::find_head_end(allowed, 0).is_some() => return Err(refusal(error, allowed)),
            Ok(Status::Partial) | Err(_) => {}
        }
    }
    if input.len() <= limits.max_head {
        Ok(None)
    } else {
        Err(if allowed.contains(&b'\n') { 431 } else { 414 })
    }
}

#[cold]
fn refusal(error: Error, head: &[u8]) -> Refusal {
    let line = head.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    match (error, line) {
        (Error::TooManyHeaders, _) => 431,
        (Error::Version, [.., b' ', b'H', b'T', b'T', b'P', b'/', b'2'..=b'9', b'.', b'0'..=b'9']) => 505,
        _ => 400,
    }
}

/// The fields that the server acts on.
#[derive(Default)]
struct Controls<'a> {
    host: Option<&'a [u8]>,
    length: Option<u64>,
    has_encoding: bool,
    chunked_count: usize,
    has_other_coding: bool,
    asks_to_close: bool,
    asks_to_keep: bool,
    expects_continue: bool,
    expects_other: bool,
}

impl<'a> Controls<'a> {
    /// Returns the prefix of the field's variable, or `None` if it gets none here.
    #[inline]
    fn note(&mut self, field: &Header<'a>) -> Result<Option<&'static [u8]>, Refusal> {
        let (is, value) = (|name: &str| field.name.eq_ignore_ascii_case(name), field.value);
        match field.name.len() {
            4 if is("host") => return if self.host.replace(value).is_some() { Err(400) } else { Ok(None) },
            // A CGI program's HTTP client would take HTTP_PROXY for its own setting.
            5 if is("proxy") => return Ok(None),
            6 if is("expect") => {
                *if value.eq_ignore_ascii_case(b"100-continue") {
                    &mut self.expects_continue
                } else {
                    &mut self.expects_other
                } = true;
            }
            10 if is("connection") => {
                self.asks_to_close |= syntax::has_member(value, "close");
                self.asks_to_keep |= syntax::has_member(value, "keep-alive");
            }
            12 if is("content-type") => return Ok(Some(b"")),
            14 if is("content-length") => {
                let length = syntax::length(value).ok_or(400u16)?;
                return if *self.length.get_or_insert(length) == length { Ok(None) } else { Err(400) };
            }
            17 if is("transfer-encoding") => {
                self.has_encoding = true;
                for is_chunked in syntax::members(value).map(|coding| coding.eq_ignore_ascii_case(b"chunked"))
                {
                    self.chunked_count += usize::from(is_chunked);
                    self.has_other_coding |= !is_chunked;
                }
                return Ok(None);
            }
            _ => {}
        }
        Ok(Some(b"HTTP_"))
    }

    fn body(&self, is_http_10: bool, limits: &Limits) -> Result<BodyFraming, Refusal> {
        match self.length {
            Some(_) if self.has_encoding => Err(400),
            Some(length) if length > limits.max_body => Err(413),
            length if !self.has_encoding => Ok(BodyFraming::Length(length.unwrap_or(0))),
            _ if is_http_10 => Err(400),
            _ if self.has_other_coding => Err(501),
            _ if self.chunked_count != 1 => Err(400),
            _ => Ok(BodyFraming::Chunked),
        }
    }
}

#[inline]
fn judge(
    parsed: &httparse::Request<'_, '_>,
    length: usize,
    limits: &Limits,
    request: &mut Request,
) -> Result<Head, Refusal> {
    let (method, is_http_10) = (parsed.method.unwrap_or_default(), parsed.version == Some(0));
    request.set("REQUEST_METHOD", method.as_bytes());
    request.set("SERVER_PROTOCOL", if is_http_10 { b"HTTP/1.0" } else { b"HTTP/1.1" });
    let authority = add_target(method, parsed.path.unwrap_or_default().as_bytes(), request)?;

    let mut controls = Controls::default();
    for field in parsed.headers.iter() {
        if let Some(prefix) = controls.note(field)? {
            request.add_field(prefix, field.name.as_bytes(), field.value);
        }
    }
    if !controls.host.map_or(is_http_10, is_authority) {
        return Err(400);
    }
    if let Some(host) = authority.or(controls.host) {
        request.set("HTTP_HOST", host);
    }
    let body = controls.body(is_http_10, limits)?;
    if controls.expects_other && !is_http_10 {
        return Err(417);
    }
    controls.length.into_iter().for_each(|length| request.set_content_length(length));
    let keeps_alive = !controls.asks_to_close && (!is_http_10 || controls.asks_to_keep);
    let terms = Terms { is_http_10, is_head: method == "HEAD", keeps_alive };
    Ok(Head { length, terms, body, expects_continue: controls.expects_continue && !is_http_10 })
}

/// A host and a port, with nothing that would change the meaning of a URL that is built from them.
fn is_authority(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-_[]%~!$&'()*+,;=".contains(byte))
}

/// Returns the authority of a target in absolute form, which outranks `Host`.
#[inline]
fn add_target<'a>(
    method: &str,
    target: &'a [u8],
    request: &mut Request,
) -> Result<Option<&'a [u8]>, Refusal> {
    match target {
        _ if method == "CONNECT" => Err(501),
        [b'/', ..] => add_path_and_query(target, request).map(|()| None),
        b"*" if method == "OPTIONS" => {
            request.set("REQUEST_URI", target);
            request.set("QUERY_STRING", b"");
            request.set("PATH_INFO", b"");
            Ok(None)
        }
        _ => add_absolute_target(target, request).map(Some),
    }
}

#[cold]
fn add_absolute_target<'a>(target: &'a [u8], request: &mut Request) -> Result<&'a [u8], Refusal> {
    let after = |scheme: &[u8]| {
        target.split_at_checked(scheme.len()).filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
    };
    let (_, rest) = after(b"http://").or_else(|| after(b"https://")).ok_or(400u16)?;
    let (authority, path) = rest.split_at(memchr::memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len()));
    if authority.is_empty() || !is_authority(authority) {
        return Err(400);
    }
    add_path_and_query(&[b"/", path.strip_prefix(b"/").unwrap_or(path)].concat(), request)?;
    Ok(authority)
}

#[inline]
fn add_path_and_query(target: &[u8], request: &mut Request) -> Result<(), Refusal> {
    request.set("REQUEST_URI", target);
    let target = &target[..memchr::memchr(b'#', target).unwrap_or(target.len())];
    let (path, query) = target.split_at(memchr::memchr(b'?', target).unwrap_or(target.len()));
    request.set("QUERY_STRING", query.get(1..).unwrap_or_default());
    if path.contains(&b'%') {
        request.set("PATH_INFO", &percent_decoded(path)?);
    } else {
        request.set("PATH_INFO", path);
    }
    Ok(())
}

/// A `%` without two digits stands for itself. NUL is refused, as it would cut a file name short.
fn percent_decoded(mut path: &[u8]) -> Result<Vec<u8>, Refusal> {
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    let mut decoded = Vec::with_capacity(path.len());
    while let [first, rest @ ..] = path {
        let (byte, skipped) = match (first, digit(rest.first()), digit(rest.get(1))) {
            (b'%', Some(0), Some(0)) => return Err(400),
            (b'%', Some(high), Some(low)) => ((high * 16 + low) as u8, 2),
            _ => (*first, 0),
        };
        decoded.push(byte);
        path = &rest[skipped..];
    }
    Ok(decoded)
}
