//! An HTTP request and its response, and WebSocket messages.

use crate::abi::{LE_BLOCKED, LE_REJECTED, LeBytes, LeRuntime, LeStatus};
use crate::calls::web::speak;
use linux_event_core::base::error::refuse;
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::resources::stream::Stream;
use linux_event_web::http::{Connection, Request, Response, Rest};
use linux_event_web::websocket::Socket;
use std::mem::MaybeUninit;

/// The most variables that a request has: one for each field, and the server's own.
pub const LE_MAX_VARIABLES: usize = 272;

/// As `rest`: any amount follows, through `le_http_write`.
pub const LE_STREAMED: i64 = -1;

/// One entry of a request's environment.
#[repr(C)]
#[allow(missing_docs)]
pub struct LeVariable {
    pub name: LeBytes,
    pub value: LeBytes,
}

/// A request. Its bytes are lent until the next call.
#[repr(C)]
pub struct LeRequest {
    /// The host's Loop.
    pub event_loop: Owner,
    /// The end of the body, or all of it.
    pub body: LeBytes,
    /// Whether the body is too long to keep in memory.
    pub is_long: bool,
    /// How many `variables` are set.
    pub count: usize,
    /// No name comes twice.
    pub variables: [MaybeUninit<LeVariable>; LE_MAX_VARIABLES],
}

/// A response, or its start.
#[repr(C)]
pub struct LeResponse {
    /// Anything that is not a status is refused.
    pub status: i64,
    /// The names and values of the fields, and then the pieces of the body.
    pub strings: *const LeBytes,
    /// How many of them belong to the fields.
    pub field_strings: usize,
    /// How many belong to the body.
    pub body_strings: usize,
    /// How many bytes of a file the host then sends by itself, or `LE_STREAMED`. With 0 it is complete.
    pub rest: i64,
}

/// Bytes that are known to be lent for as long as this exists.
#[repr(transparent)]
struct Borrowed(LeBytes);

impl AsRef<[u8]> for Borrowed {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: see the type.
        unsafe { self.0.get() }.unwrap_or_default()
    }
}

fn lend(bytes: &[u8]) -> LeBytes {
    LeBytes { start: bytes.as_ptr(), length: bytes.len() }
}

/// Takes the request that `on_protocol` has announced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_http_request(
    runtime: &mut LeRuntime,
    stream: Handle,
    output: *mut LeRequest,
) -> LeStatus {
    runtime.guard(|LeRuntime { core, .. }| {
        let event_loop = core.loop_of(stream).unwrap_or(Owner::NOBODY);
        let connection = core.get_mut(stream).and_then(Stream::protocol::<Connection>);
        let describe = |request: &mut Request| {
            // SAFETY: the output is writable, and `variables` need not be initialised.
            let slots = unsafe { &mut (*output).variables };
            let count = request.variables().fold(0, |index, (name, value)| {
                slots[index].write(LeVariable { name: lend(name), value: lend(value) });
                index + 1
            });
            // SAFETY: the same.
            unsafe {
                ((*output).event_loop, (*output).count) = (event_loop, count);
                ((*output).body, (*output).is_long) = (lend(&request.body), request.is_long());
            }
        };
        connection
            .and_then(|http| http.take_request(describe))
            .map_or_else(|| refuse("no request is waiting"), |()| Ok(0))
    })
}

/// Answers a request. `LE_REJECTED` says that the client gets no body. After a refusal nothing is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_http_respond(
    runtime: &mut LeRuntime,
    stream: Handle,
    given: &LeResponse,
) -> LeStatus {
    let count = given.field_strings + given.body_strings;
    // SAFETY: the strings are lent for this call, and `Borrowed` has their layout.
    let strings = unsafe { std::slice::from_raw_parts(given.strings.cast::<Borrowed>(), count) };
    let (fields, body) = strings.split_at(given.field_strings);
    let rest = match given.rest {
        0 => Rest::Nothing,
        ..0 => Rest::Streamed,
        size => Rest::File(size as u64),
    };
    let response = Response { status: given.status, fields, body, rest };
    runtime.guard(|runtime| {
        let (has_body, _) =
            speak(&mut runtime.core, stream, &response, |http: &mut Connection, response, wire| {
                http.respond(response, wire)
            })?;
        Ok(if has_body { 0 } else { LE_REJECTED })
    })
}

/// Adds to a streamed body.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_http_write(runtime: &mut LeRuntime, stream: Handle, bytes: LeBytes) -> LeStatus {
    // SAFETY: the bytes are lent for this call.
    let bytes = unsafe { bytes.get() }.unwrap_or_default();
    runtime.guard(|runtime| {
        let ((), has_room) =
            speak(&mut runtime.core, stream, bytes, |http: &mut Connection, bytes, wire| {
                http.write(bytes, wire)
            })?;
        Ok(if has_room { 0 } else { LE_BLOCKED })
    })
}

/// Sends one message. Text is in UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_websocket_send(
    runtime: &mut LeRuntime,
    stream: Handle,
    payload: LeBytes,
    is_text: bool,
) -> LeStatus {
    // SAFETY: the bytes are lent for this call.
    let payload = unsafe { payload.get() }.unwrap_or_default();
    runtime.guard(|runtime| {
        let (is_taken, has_room) =
            speak(&mut runtime.core, stream, payload, |socket: &mut Socket, payload, wire| {
                socket.send(payload, is_text, wire)
            })?;
        Ok(if is_taken && has_room { 0 } else { LE_BLOCKED })
    })
}
