//! Playing input to a protocol without a socket, for tests and fuzzers.

use crate::http::{Connection, Limits, Response, Rest, Server};
use crate::websocket::{Closure, Opening, Settings, Socket};
use linux_event_core::codec::protocol::{Content, Ending, Event, Payload, Protocol, Wire};
use std::time::UNIX_EPOCH;

/// All that a connection did. None of it may depend on how the input was split.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    /// What it wrote.
    pub output: Vec<u8>,
    /// The variables of each request, as lines, and its body.
    pub requests: Vec<(String, Vec<u8>)>,
    /// Its WebSocket messages.
    pub messages: Vec<(Vec<u8>, Content)>,
    /// How its WebSocket ended.
    pub closure: Option<Closure>,
}

/// Offers each piece as a stream would, and then the end of input.
fn play<'a, P: Protocol>(
    protocol: &mut P,
    pieces: impl IntoIterator<Item = &'a [u8]>,
    mut on_ready: impl FnMut(&mut P, &mut Wire<'_>, &mut Transcript),
) -> Transcript {
    let (mut transcript, mut buffer, mut wire) = (Transcript::default(), Vec::new(), Wire::new(&|| 0));
    let is_open = |wire: &Wire<'_>| matches!(wire.ending, None | Some(Ending::Output));
    protocol.start(&mut wire);
    for piece in pieces {
        buffer.extend_from_slice(piece);
        while !buffer.is_empty() && is_open(&wire) {
            let (used, event) = protocol.receive(&mut buffer, &mut wire);
            match event {
                None if used == 0 => break,
                None => {}
                Some(Event::Ready) => on_ready(protocol, &mut wire, &mut transcript),
                Some(Event::Message(Payload::Owned(bytes), content)) => {
                    transcript.messages.push((bytes, content))
                }
                Some(Event::Message(Payload::InInput(range), content)) => {
                    transcript.messages.push((buffer[range].to_vec(), content));
                }
            }
            buffer.drain(..used);
        }
    }
    if is_open(&wire) {
        protocol.end_of_input(&mut wire);
    }
    assert!(!is_open(&wire), "the connection outlasts its input");
    Transcript { output: wire.output, ..transcript }
}

/// Plays a client's bytes to a server that answers every request with `ok`.
pub fn http<'a>(limits: Limits, pieces: impl IntoIterator<Item = &'a [u8]>) -> Transcript {
    const OK: Response<'_, &[u8]> =
        Response { status: 200, fields: &[], body: &[b"ok"], rest: Rest::Nothing };
    let mut connection = Connection::new(Server::new(limits, false, || UNIX_EPOCH), None, None);
    let transcript = play(&mut connection, pieces, |connection, wire, transcript| {
        let mut body: Vec<u8> = transcript.messages.drain(..).flat_map(|(bytes, _)| bytes).collect();
        transcript.requests.extend(connection.take_request(|request| {
            let line =
                |(name, value): (&[u8], &[u8])| format!("{}={}\n", name.escape_ascii(), value.escape_ascii());
            body.extend_from_slice(&request.body);
            assert_eq!(body.len() as u64, request.body_length);
            (request.variables().map(line).collect(), body)
        }));
        assert!(connection.respond(&OK, wire).is_ok());
    });
    // What is left belongs to a body that was refused.
    Transcript { messages: Vec::new(), ..transcript }
}

/// An answer that the client of [`websocket`] accepts.
pub const ANSWER: &[u8] =
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
    Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

/// Plays a peer's bytes to a WebSocket. Those for a client begin with the answer to its handshake.
pub fn websocket<'a>(
    is_client: bool,
    max_message: u64,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Transcript {
    // The nonce of the example in RFC 6455, section 1.3.
    let entropy = |bytes: &mut [u8]| bytes.copy_from_slice(&b"the sample nonce"[..bytes.len()]);
    let settings = Settings { max_message, ..Settings::default() };
    let mut socket = match Opening::new((b"host", b"/"), &[], &[b"chat"], 0, entropy) {
        Ok(opening) if is_client => Socket::connecting(settings, opening, entropy),
        _ => Socket::accepted(settings, None),
    };
    let transcript = play(&mut socket, pieces, |_, _, _| ());
    Transcript { closure: Some(socket.closure()), ..transcript }
}

/// Cuts the input into pieces of the given sizes, which repeat. A size of 0 stands for 1.
pub fn split<'a>(mut input: &'a [u8], sizes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut sizes = sizes.iter().cycle();
    std::iter::from_fn(move || {
        let size = sizes.next().map_or(usize::MAX, |&size| size.max(1).into());
        let piece;
        (piece, input) = input.split_at(size.min(input.len()));
        (!piece.is_empty()).then_some(piece)
    })
}
