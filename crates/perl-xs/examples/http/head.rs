//! Parses HTTP/1.1 request heads, and calls these methods of the stream:
//!
//! - `on_request($method, $target, [$name, $value, ...], $keep_alive)` for each head;
//! - `on_body($bytes)` for each piece of a body that has a `Content-Length`;
//! - `on_refusal($status, $reason)`, once, for a head that cannot be served.
//!
//! Whatever follows a refusal, or a request without keep-alive, is dropped.

use httparse::{Header, Request, Status};
use linux_event_perl_xs::{Consumer, Host, Operations, RawConsumer, Result};
use std::ffi::CStr;
use std::mem::MaybeUninit;

/// The symbol that `server.pl` looks up.
#[unsafe(no_mangle)]
pub static HTTP_HEAD_OPERATIONS: Operations = Operations::raw::<HeadParser>();

const LONGEST_HEAD: usize = 16 << 10;
const MOST_HEADERS: usize = 100;

#[derive(Default)]
struct HeadParser {
    /// How much of an unfinished head is known not to hold its end.
    searched: usize,
    body_left: u64,
    is_finished: bool,
}

struct Refusal(i64, String);

fn bad_request(reason: impl ToString) -> Refusal {
    Refusal(400, reason.to_string())
}

impl Consumer for HeadParser {
    const NAME: &'static CStr = c"HTTP head parser";
}

impl RawConsumer for HeadParser {
    // One step a call, so that a `close`, `pause_read` or `transition_to` in Perl stops the next.
    fn input(&mut self, host: &Host, bytes: &[u8]) -> Result<usize> {
        if self.body_left > 0 {
            let piece = &bytes[..bytes.len().min(self.body_left as usize)];
            self.body_left -= piece.len() as u64;
            host.call("on_body", [host.bytes(piece)]);
            return Ok(piece.len());
        }
        if self.is_finished {
            return Ok(bytes.len());
        }
        // RFC 9112, 2.2: empty lines may precede a request.
        let blank = bytes.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        if blank > 0 {
            return Ok(blank);
        }
        Ok(self.take_head(host, &bytes[..bytes.len().min(LONGEST_HEAD)]).unwrap_or_else(|refusal| {
            self.is_finished = true;
            host.call("on_refusal", [host.integer(refusal.0), host.text(&refusal.1)]);
            bytes.len()
        }))
    }
}

impl HeadParser {
    fn take_head(&mut self, host: &Host, bytes: &[u8]) -> std::result::Result<usize, Refusal> {
        let mut room = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut request = Request::new(&mut []);
        // httparse starts afresh each time, which would be quadratic for a head that trickles in.
        let status = if self.searched == 0 || has_empty_line(&bytes[self.searched.saturating_sub(2)..]) {
            request.parse_with_uninit_headers(bytes, &mut room).map_err(bad_request)?
        } else {
            Status::Partial
        };
        let (Status::Complete(length), Some(method), Some(target)) = (status, request.method, request.path)
        else {
            self.searched = bytes.len();
            return if bytes.len() < LONGEST_HEAD {
                Ok(0)
            } else {
                Err(bad_request("the head is too large"))
            };
        };

        let (headers, is_modern) = (&*request.headers, request.version == Some(1));
        if is_modern && values(headers, "host").count() != 1 {
            return Err(bad_request("there must be one Host"));
        }
        let asks_to_close = values(headers, "connection")
            .flat_map(|value| value.split(|&byte| byte == b','))
            .any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"));
        *self =
            Self { searched: 0, body_left: body_length(headers)?, is_finished: asks_to_close || !is_modern };

        let fields = headers.iter().flat_map(|header| [host.text(header.name), host.bytes(header.value)]);
        let keep_alive = host.integer((!self.is_finished).into());
        host.call(
            "on_request",
            [host.text(method), host.bytes(target.as_bytes()), host.array(fields), keep_alive],
        );
        Ok(length)
    }
}

fn has_empty_line(bytes: &[u8]) -> bool {
    (0..bytes.len()).any(|at| matches!(bytes[at..], [b'\n', b'\n', ..] | [b'\n', b'\r', b'\n', ..]))
}

fn values<'a>(headers: &'a [Header<'_>], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

/// Any doubt about where a body ends is refused: the next request would start there.
fn body_length(headers: &[Header<'_>]) -> std::result::Result<u64, Refusal> {
    if values(headers, "transfer-encoding").next().is_some() {
        return Err(Refusal(501, "Transfer-Encoding is not supported".into()));
    }
    let mut lengths = values(headers, "content-length");
    match (lengths.next(), lengths.next()) {
        (None, _) => Ok(0),
        (Some(digits), None) if (1..=18).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) => {
            Ok(digits.iter().fold(0, |length, digit| length * 10 + u64::from(digit - b'0')))
        }
        _ => Err(bad_request("invalid Content-Length")),
    }
}
