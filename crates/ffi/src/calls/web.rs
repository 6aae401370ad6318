//! Calls on HTTP connections and WebSockets, which are Streams that speak a protocol.

use super::{Call, Request, reply, wrong_class};
use crate::options::rules::{self, array, byte_string, non_negative, positive, seconds};
use crate::options::{Argument, Options, options};
use linux_event_core::Runtime;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use linux_event_core::codec::protocol::{Protocol, Wire};
use linux_event_core::resources::stream::{Stream, StreamPolicy, Tuning};
use linux_event_core::sys::time::SECOND;
use linux_event_web::http::{Connection, Limits, Server};
use linux_event_web::websocket::{Offer, Opening, Settings, Socket, system_entropy};
use std::rc::Rc;
use std::time::SystemTime;

type Strings = Vec<Vec<u8>>;

/// No further pipelined request is served while this much waits for a client.
const HOLD_REQUESTS_ABOVE: u64 = 1 << 20;

options! {
    /// What a server takes beside a Listener's options.
    struct ServerOptions {
        max_head: usize = Limits::default().max_head => positive,
        max_body: u64 = Limits::default().max_body => non_negative,
        head_timeout: u64 = Limits::default().head_timeout => seconds,
        body_timeout: u64 = Limits::default().body_timeout => seconds,
        keepalive_timeout: u64 = Limits::default().keepalive_timeout => seconds,
        write_timeout: u64 = 60 * SECOND => seconds,
        multiprocess: bool = false => rules::boolean,
        r#loop: Option<Handle> = None => rules::optional(rules::event_loop),
    }
    callbacks { app, on_harakiri }
}

options! {
    /// What both roles of a WebSocket take.
    struct SocketOptions {
        max_message: u64 = Settings::default().max_message => positive,
        ping_interval: u64 = Settings::default().ping_interval => seconds,
        protocols: Strings = Vec::new() => strings,
        pull: bool = false => rules::boolean,
        data: () = () => rules::anything,
    }
    callbacks { on_open, on_message, on_drain, on_error, on_close }
}

options! {
    struct AcceptOptions {
        origins: Strings = Vec::new() => origins,
    }
    includes { socket: SocketOptions }
}

options! {
    struct ConnectOptions {
        headers: Strings = Vec::new() => fields,
        timeout: u64 = 30 * SECOND => seconds,
        r#loop: Option<Handle> = None => rules::optional(rules::event_loop),
    }
    includes { socket: SocketOptions }
}

pub(super) const HTTP_CALLS: &[Call] = &[
    (
        "check",
        |_, args| if ServerOptions::read(args.at(0))?.app { reply(()) } else { refuse("app is required") },
    ),
    ("serve", |call, args| {
        let ServerOptions {
            max_head,
            max_body,
            head_timeout,
            body_timeout,
            keepalive_timeout,
            write_timeout,
            ..
        } = ServerOptions::read(args.at(0))?;
        let limits = Limits { max_head, max_body, head_timeout, body_timeout, keepalive_timeout };
        let factory = Server::new(limits, args.at(1).flag(), SystemTime::now).factory();
        call.call_infallible(|recipe: &mut StreamPolicy, _| {
            let policy = Rc::make_mut(&mut recipe.0);
            policy.protocol = Some(factory);
            policy.tuning.hold_input_above = Some(HOLD_REQUESTS_ABOVE);
            policy.tuning.timeouts = [0, 0, write_timeout];
        })
    }),
    ("finish", |call, _| call.speak(Connection::finish)),
    ("fail", |call, _| call.speak_infallibly(Connection::fail)),
    ("lend", |call, _| call.speak_infallibly(Connection::lend)),
    ("is_lent", |call, _| call.ask(|http: &mut Connection| http.is_lent())),
    ("buffered_input", |call, _| call.view(|stream: &Stream| stream.buffered_input().to_vec())),
    ("flush", |call, _| call.call_fork_safe(Stream::flush_corked)),
    ("drain", |call, _| {
        call.speak_infallibly(Connection::drain).or_else(|_| call.speak_infallibly(Socket::drain))
    }),
];

pub(super) const WEBSOCKET_CALLS: &[Call] = &[
    ("callback_names", |_, _| Ok(SocketOptions::callback_names())),
    ("judge", |_, args| judge(args.at(0), &AcceptOptions::read(args.at(1))?)),
    ("accept", |call, args| {
        let settings = AcceptOptions::read(args.at(0))?.socket.settings();
        let mut socket = Socket::accepted(settings, args.at(1).map(byte_string)?);
        call.call_mut(|stream: &mut Stream, cx| {
            stream.tune(cx, Tuning { hold_input_above: None, ..stream.policy().tuning }, [false; 3])?;
            stream.command_protocol(cx, &(), |http: &mut Connection, (), wire| {
                if http.is_draining() {
                    socket.drain(wire);
                }
                Ok(http.switch(Box::new(socket), wire))
            })
        })
    }),
    ("connect", |call, args| {
        let options = ConnectOptions::read(args.at(0))?;
        let (host, target) = (byte_string(args.at(1))?, byte_string(args.at(2))?);
        let (fields, protocols) = (slices(&options.headers), slices(&options.socket.protocols));
        let opening = Opening::new((&host, &target), &fields, &protocols, options.timeout, system_entropy)
            .or_else(refuse)?;
        let socket = Socket::connecting(options.socket.settings(), opening, system_entropy);
        call.call_infallible(|stream: &mut Stream, _| stream.speak(Box::new(socket)))
    }),
    ("ping", |call, args| {
        let payload = byte_string(args.at(0).named("payload"))?;
        let (is_taken, has_room) =
            speak(call.core, call.handle, &payload[..], |socket: &mut Socket, payload, wire| {
                socket.ping(payload, wire)
            })?;
        reply(is_taken && has_room)
    }),
    ("close", |call, args| {
        let code = rules::integer(0, u16::MAX)(args.at(0).named("code"))?;
        let Some(reason) = args.at(1).characters() else { return refuse("reason must be a string") };
        call.speak(|socket: &mut Socket, wire| socket.close(code, &reason, wire))
    }),
    ("protocol", |call, _| call.ask(|socket: &mut Socket| socket.subprotocol().map(Vec::from))),
    ("is_open", |call, _| {
        let is_writable = call.subject::<Stream>()?.is_writable();
        call.ask(|socket: &mut Socket| is_writable && socket.is_open())
    }),
    ("closure", |call, _| {
        call.ask(|socket: &mut Socket| {
            let closure = socket.closure();
            let (operation, fault) = closure.fault.unzip();
            Value::List(vec![
                closure.code.into(),
                Value::Text(closure.reason),
                operation.into(),
                fault.into(),
            ])
        })
    }),
];

/// Runs a method of a stream's protocol. Also says whether the stream then has room for more output.
#[inline]
pub(crate) fn speak<P: Protocol, L: ?Sized, R>(
    core: &mut Runtime,
    stream: Handle,
    lent: &L,
    method: impl for<'a> FnOnce(&mut P, &'a L, &mut Wire<'a>) -> std::result::Result<R, String>,
) -> Result<(R, bool)> {
    core.command(stream, |stream: &mut Stream, cx| {
        let result = stream.command_protocol(cx, lent, |protocol, lent, wire| {
            method(protocol, lent, wire).or_else(refuse)
        })?;
        Ok((result, stream.has_room()))
    })
}

impl Request<'_> {
    fn speak<P: Protocol, R: Into<Value>>(
        &mut self,
        method: impl FnOnce(&mut P, &mut Wire<'_>) -> std::result::Result<R, String>,
    ) -> Result<Value> {
        reply(speak(self.core, self.handle, &(), |protocol, (), wire| method(protocol, wire))?.0)
    }

    fn speak_infallibly<P: Protocol, R: Into<Value>>(
        &mut self,
        method: impl FnOnce(&mut P, &mut Wire<'_>) -> R,
    ) -> Result<Value> {
        self.speak(|protocol, wire| Ok(method(protocol, wire)))
    }

    fn ask<P: Protocol, R: Into<Value>>(&mut self, accessor: impl FnOnce(&mut P) -> R) -> Result<Value> {
        self.core.command_anywhere(self.handle, |stream: &mut Stream, _| {
            stream.protocol().map_or_else(wrong_class, |protocol| reply(accessor(protocol)))
        })
    }
}

impl SocketOptions {
    fn settings(&self) -> Settings {
        Settings { max_message: self.max_message, ping_interval: self.ping_interval }
    }
}

/// The status for a request's variables, and after 101 the proof and the subprotocol.
fn judge(variables: Argument<'_>, options: &AcceptOptions) -> Result<Value> {
    let field = |name| variables.field(name)?.slice().ok();
    let text = |name| field(name).unwrap_or_default();
    let offer = Offer {
        method: text("REQUEST_METHOD"),
        http_version: text("SERVER_PROTOCOL"),
        host: text("HTTP_HOST"),
        upgrade: text("HTTP_UPGRADE"),
        connection: text("HTTP_CONNECTION"),
        version: text("HTTP_SEC_WEBSOCKET_VERSION"),
        key: text("HTTP_SEC_WEBSOCKET_KEY"),
        origin: field("HTTP_ORIGIN"),
        protocols: text("HTTP_SEC_WEBSOCKET_PROTOCOL"),
    };
    Ok(Value::List(match offer.accept(&slices(&options.origins), &slices(&options.socket.protocols)) {
        Ok((proof, subprotocol)) => vec![101u16.into(), proof.into(), subprotocol.map(Vec::from).into()],
        Err(status) => vec![status.into()],
    }))
}

fn slices(strings: &Strings) -> Vec<&[u8]> {
    strings.iter().map(Vec::as_slice).collect()
}

fn strings(value: Argument<'_>) -> Result<Strings> {
    let all: Option<_> = array(value)?.map(|item| item.octets().map(Vec::from)).collect();
    all.map_or_else(|| value.must("hold only byte strings"), Ok)
}

fn origins(value: Argument<'_>) -> Result<Strings> {
    if value.slice().is_ok_and(|it| it == b"*") {
        return Ok(vec![b"*".into()]);
    }
    strings(value).or_else(|_| value.must("be '*', or an array of origins such as 'https://example.com'"))
}

fn fields(value: Argument<'_>) -> Result<Strings> {
    let all = strings(value)?;
    if all.len() % 2 == 0 { Ok(all) } else { value.must("hold names and values in pairs") }
}
