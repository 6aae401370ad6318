//! The opening handshake, from both sides.

use super::{Closure, Entropy};
use crate::syntax::{self, MAX_FIELDS, has_member, members, write_field};
use openssl::base64;

/// The longest answer to a client's handshake.
const MAX_HEAD: usize = 64 << 10;

/// The value of `Sec-WebSocket-Accept` for a key.
fn proof(key: &[u8]) -> String {
    base64::encode_block(&openssl::sha::sha1(&[key, b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"].concat()))
}

/// A request that a server may upgrade. An absent field is empty, unless it is an `Option`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Offer<'a> {
    pub method: &'a [u8],
    pub http_version: &'a [u8],
    pub host: &'a [u8],
    pub upgrade: &'a [u8],
    pub connection: &'a [u8],
    pub version: &'a [u8],
    pub key: &'a [u8],
    pub origin: Option<&'a [u8]>,
    pub protocols: &'a [u8],
}

impl<'a> Offer<'a> {
    /// The proof, and the first of `protocols` that the client offers; or else the status that refuses it.
    /// `origins` are those allowed beside the request's own host, and `*` allows all.
    pub fn accept(
        &self,
        origins: &[&[u8]],
        protocols: &[&'a [u8]],
    ) -> Result<(String, Option<&'a [u8]>), u16> {
        if !has_member(self.upgrade, "websocket") {
            return Err(426);
        }
        if self.method != b"GET"
            || self.http_version != b"HTTP/1.1"
            || !has_member(self.connection, "upgrade")
        {
            return Err(400);
        }
        if self.version != b"13" {
            return Err(426);
        }
        let nonce = std::str::from_utf8(self.key).ok().and_then(|key| base64::decode_block(key).ok());
        if nonce.is_none_or(|nonce| nonce.len() != 16) {
            return Err(400);
        }
        let is_listed =
            |origin: &[u8]| origins.iter().any(|&it| it == b"*" || it.eq_ignore_ascii_case(origin));
        if self.origin.is_some_and(|origin| !is_same_host(origin, self.host) && !is_listed(origin)) {
            return Err(403);
        }
        let chosen =
            protocols.iter().copied().find(|&ours| members(self.protocols).any(|theirs| theirs == ours));
        Ok((proof(self.key), chosen))
    }
}

/// The port counts too, as it does for a browser: another port may be another party's.
fn is_same_host(origin: &[u8], host: &[u8]) -> bool {
    [("http://", ":80"), ("https://", ":443")].iter().any(|(scheme, usual_port)| {
        let bare = |authority: &[u8]| {
            authority.strip_suffix(usual_port.as_bytes()).unwrap_or(authority).to_ascii_lowercase()
        };
        origin.strip_prefix(scheme.as_bytes()).is_some_and(|authority| bare(authority) == bare(host))
    })
}

/// A client's handshake in progress.
pub struct Opening {
    pub(super) request: Vec<u8>,
    /// In nanoseconds; 0 is no limit.
    pub(super) timeout: u64,
    /// Frames that the program has sent already.
    pub(super) held: Vec<u8>,
    /// The program has closed already, which takes effect behind those frames.
    pub(super) closure: Option<Closure>,
    proof: String,
    protocols: Vec<Vec<u8>>,
    searched: usize,
}

/// The length of the server's head, and the subprotocol that it chose.
type Agreement = (usize, Option<Vec<u8>>);

impl Opening {
    /// `fields` are names and values in turn.
    pub fn new(
        (host, target): (&[u8], &[u8]),
        fields: &[&[u8]],
        protocols: &[&[u8]],
        timeout: u64,
        entropy: Entropy,
    ) -> Result<Self, String> {
        if !host.iter().chain(target).all(u8::is_ascii_graphic) {
            return Err("url must be ASCII, without spaces or control characters".into());
        }
        if !protocols.iter().all(|name| syntax::is_token(name)) {
            return Err("each of protocols must be a token".into());
        }
        let mut nonce = [0; 16];
        entropy(&mut nonce);
        let key = base64::encode_block(&nonce);
        let mut request = [b"GET ", target, b" HTTP/1.1\r\n"].concat();
        if !fields.iter().step_by(2).any(|name| name.eq_ignore_ascii_case(b"host")) {
            write_field(&mut request, b"Host", host);
        }
        request
            .extend_from_slice(b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n");
        write_field(&mut request, b"Sec-WebSocket-Key", key.as_bytes());
        if !protocols.is_empty() {
            write_field(&mut request, b"Sec-WebSocket-Protocol", &protocols.join(&b", "[..]));
        }
        for field in fields.chunks_exact(2) {
            syntax::check_field(field[0], field[1])?;
            let name = field[0].to_ascii_lowercase();
            let is_framing =
                matches!(&name[..], b"upgrade" | b"connection" | b"content-length" | b"transfer-encoding");
            if is_framing || name.starts_with(b"sec-websocket-") {
                return Err(format!("the field {} belongs to the handshake", field[0].escape_ascii()));
            }
            write_field(&mut request, field[0], field[1]);
        }
        request.extend_from_slice(b"\r\n");
        let protocols = protocols.iter().map(|name| name.to_vec()).collect();
        Ok(Self {
            request,
            timeout,
            held: Vec::new(),
            closure: None,
            proof: proof(key.as_bytes()),
            protocols,
            searched: 0,
        })
    }

    /// Judges the server's answer, or returns `None` if more input is needed.
    pub(super) fn read(&mut self, input: &[u8]) -> Result<Option<Agreement>, String> {
        let allowed = &input[..input.len().min(MAX_HEAD)];
        let Some(length) =
            syntax::find_head_end(allowed, std::mem::replace(&mut self.searched, allowed.len()))
        else {
            return if input.len() > MAX_HEAD {
                Err("the server's answer is too long".into())
            } else {
                Ok(None)
            };
        };
        let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
        let mut answer = httparse::Response::new(&mut fields);
        if answer.parse(&input[..length]) != Ok(httparse::Status::Complete(length)) {
            return Err("the server's answer is not HTTP".into());
        }
        if answer.code != Some(101) {
            let (code, reason) = (answer.code.unwrap_or(0), answer.reason.unwrap_or_default());
            return Err(format!("the server answered {code} {reason}"));
        }
        let values = |name: &str| -> Vec<&[u8]> {
            answer.headers.iter().filter(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.value).collect()
        };
        let has = |name, member| values(name).iter().any(|list| has_member(list, member));
        if !has("upgrade", "websocket") || !has("connection", "upgrade") {
            return Err("the server did not upgrade to WebSocket".into());
        }
        if values("sec-websocket-accept") != [self.proof.as_bytes()] {
            return Err("the server's Sec-WebSocket-Accept is wrong".into());
        }
        if values("sec-websocket-extensions").iter().any(|list| !list.is_empty()) {
            return Err("the server chose an extension that was not offered".into());
        }
        match values("sec-websocket-protocol")[..] {
            [] => Ok(Some((length, None))),
            [name] if self.protocols.iter().any(|offered| offered == name) => {
                Ok(Some((length, Some(name.into()))))
            }
            _ => Err("the server chose a subprotocol that was not offered".into()),
        }
    }
}
