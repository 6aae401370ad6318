//! One client's connection: a request, its response, and the next request.
//!
//! [`Event::Ready`] announces a request. A long body is handed over before that, in messages.

use super::chunked::Decoder;
use super::head::{self, BodyFraming, Head, Terms};
use super::request::Addresses;
use super::response::Body;
use super::{Refusal, Request, Response, Rest, Server, status};
use crate::SECOND;
use linux_event_core::codec::protocol::{Content, Ending, Event, Payload, Protocol, Wire};
use std::mem::{replace, take};
use std::net::SocketAddr;
use std::rc::Rc;

/// After a refusal, input is discarded until the client is silent for this long, or for the longer time.
const LINGER_SILENCE: u64 = 5 * SECOND;
const LINGER_IN_ALL: u64 = 30 * SECOND;
/// A client that was answered less than this long ago may have its next request on the way.
const DRAIN_GRACE: u64 = SECOND / 2;
/// A client that has finished sending may be reading still, or gone. A body that is silent for this
/// long is taken to have lost it, since only a write would tell.
const SILENCE_AFTER_EOF: u64 = SECOND;

enum State {
    Idle {
        since: u64,
    },
    Head {
        searched: usize,
    },
    LengthBody {
        left: u64,
    },
    ChunkedBody(Box<Decoder>),
    /// The application has the request.
    Running,
    Responding(Body),
    /// After a 101, until the host says what follows.
    Switched,
    Refused {
        until: u64,
    },
    Closed,
}

/// The server side of one HTTP connection.
pub struct Connection {
    server: Rc<Server>,
    addresses: Addresses,
    state: State,
    /// From its head until the host takes it.
    request: Option<Box<Request>>,
    terms: Terms,
    has_body: bool,
    has_input_ended: bool,
    is_draining: bool,
    /// The application has a handle on the socket, for the present request.
    is_lent: bool,
}

type Progress = (usize, Option<Event>);

impl Connection {
    /// The addresses are `None` for a Unix socket.
    pub fn new(server: Rc<Server>, local: Option<SocketAddr>, peer: Option<SocketAddr>) -> Self {
        Self {
            server,
            addresses: Addresses::new(local, peer),
            state: State::Idle { since: u64::MAX },
            request: None,
            terms: Terms::default(),
            has_body: false,
            has_input_ended: false,
            is_draining: false,
            is_lent: false,
        }
    }

    /// Shows the request that has been announced, once. Its bytes stay in place until the server's next.
    #[inline]
    pub fn take_request<R>(&mut self, look: impl FnOnce(&mut Request) -> R) -> Option<R> {
        let mut request = self.request.take_if(|_| matches!(self.state, State::Running))?;
        let outcome = look(&mut request);
        self.server.spare_request.set(Some(request));
        Some(outcome)
    }

    /// Starts the response, or gives all of it. Says whether it has a body that the client gets. After
    /// an error nothing has been written.
    #[inline]
    pub fn respond<'a, B: AsRef<[u8]>>(
        &mut self,
        response: &Response<'a, B>,
        wire: &mut Wire<'a>,
    ) -> Result<bool, String> {
        if !matches!(self.state, State::Running) {
            return Err("no request waits for a response".into());
        }
        let now = wire.now();
        let terms = Terms { keeps_alive: self.terms.keeps_alive && !self.is_draining, ..self.terms };
        let is_whole = response.rest == Rest::Nothing;
        let body = response
            .write(terms, &self.server, now, wire)
            .and_then(|body| if is_whole { body.finish(wire).map(|()| body) } else { Ok(body) })
            .inspect_err(|_| wire.discard_output())?;
        let is_sent = body.is_sent();
        if is_whole {
            self.end_response(&body, now, wire);
        } else {
            wire.is_paused &= body.is_switching;
            self.state = State::Responding(body);
            self.watch_for_silence(wire);
        }
        Ok(is_sent)
    }

    /// Adds to a streamed body.
    pub fn write<'a>(&mut self, bytes: &'a [u8], wire: &mut Wire<'a>) -> Result<(), String> {
        if let State::Responding(body) = &mut self.state {
            body.write(bytes, wire)?;
            if body.is_sent() {
                self.watch_for_silence(wire);
            }
        }
        Ok(())
    }

    /// Ends a response that was started.
    pub fn finish(&mut self, wire: &mut Wire<'_>) -> Result<(), String> {
        if let State::Responding(body) = &self.state {
            body.finish(wire)?;
            if let State::Responding(body) = replace(&mut self.state, State::Closed) {
                self.end_response(&body, wire.now(), wire);
            }
        }
        Ok(())
    }

    /// The application or the host has failed. The client gets a 500, or else sees that it has less than
    /// a whole response.
    pub fn fail(&mut self, wire: &mut Wire<'_>) {
        match &self.state {
            State::Responding(body) if body.ends_at_close() => self.close(Ending::Reset, wire),
            State::Responding(_) | State::Switched => self.close(Ending::WhenSent, wire),
            State::Running => {
                let text = status::reason(500);
                self.answer(500, text.as_bytes(), wire);
            }
            State::LengthBody { .. } | State::ChunkedBody(_) => self.refuse(500, wire),
            State::Idle { .. } | State::Head { .. } | State::Refused { .. } | State::Closed => {}
        }
    }

    /// The present request is the last. Without one, the connection closes.
    pub fn drain(&mut self, wire: &mut Wire<'_>) {
        self.is_draining = true;
        if let State::Idle { since } = self.state {
            wire.deadline = Some(since.saturating_add(DRAIN_GRACE).min(wire.deadline.unwrap_or(u64::MAX)));
        }
    }

    /// After a 101: gives way to the next protocol.
    pub fn switch(&mut self, successor: Box<dyn Protocol>, wire: &mut Wire<'_>) -> bool {
        let may_switch = matches!(self.state, State::Switched) && !self.has_input_ended;
        wire.successor = may_switch.then_some(successor);
        may_switch
    }

    /// Leaves input to the application, until it responds after all. False if no request is running.
    pub fn lend(&mut self, wire: &mut Wire<'_>) -> bool {
        self.is_lent = match &self.state {
            State::Responding(body) => body.is_switching,
            state => matches!(state, State::Running),
        };
        wire.is_paused |= self.is_lent;
        self.is_lent
    }

    /// Whether input is left to the application.
    pub fn is_lent(&self) -> bool {
        self.is_lent && !matches!(&self.state, State::Responding(body) if !body.is_switching)
    }

    /// Whether `drain` has been called.
    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    /// A response of the server's own.
    fn answer(&mut self, status: u16, text: &[u8], wire: &mut Wire<'_>) {
        let fields: [&[u8]; 2] = [b"Content-Type", b"text/plain"];
        let response =
            Response { status: status.into(), fields: &fields, body: &[text], rest: Rest::Nothing };
        let mut own = Wire { deadline: wire.deadline, ..Wire::new(wire.clock) };
        let _ = self.respond(&response, &mut own);
        wire.write(&own.output);
        (wire.deadline, wire.is_paused, wire.ending) = (own.deadline, own.is_paused, own.ending);
    }

    /// Closing at once would reset a client that is still sending, and so destroy the answer.
    #[cold]
    fn refuse(&mut self, status: Refusal, wire: &mut Wire<'_>) {
        (self.state, self.request, self.terms.keeps_alive) = (State::Running, None, false);
        self.answer(status, status::reason(status).as_bytes(), wire);
        if !self.has_input_ended {
            self.state = State::Refused { until: wire.now() + LINGER_IN_ALL };
            wire.ending = Some(Ending::Output);
            wire.expire_in(LINGER_SILENCE);
        }
    }

    fn close(&mut self, ending: Ending, wire: &mut Wire<'_>) {
        (self.state, self.request) = (State::Closed, None);
        (wire.ending, wire.deadline, wire.is_paused) = (Some(ending), None, false);
    }

    #[inline]
    fn end_response(&mut self, body: &Body, now: u64, wire: &mut Wire<'_>) {
        if body.is_switching {
            (self.state, wire.is_paused, wire.deadline) = (State::Switched, true, None);
        } else if body.keeps_alive && !self.has_input_ended {
            (self.terms, wire.is_paused) = (Terms::default(), false);
            self.await_request(now, self.server.limits.keepalive_timeout, wire);
        } else {
            // Some clients send a stray CRLF after a body.
            let is_last_input = self.has_input_ended || !(self.terms.keeps_alive || self.has_body);
            self.close(if is_last_input { Ending::WhenWritten } else { Ending::WhenSent }, wire);
        }
    }

    #[inline]
    fn await_request(&mut self, now: u64, timeout: u64, wire: &mut Wire<'_>) {
        let timeout = if self.is_draining { DRAIN_GRACE } else { timeout };
        self.state = State::Idle { since: now };
        wire.deadline = (timeout > 0).then(|| now.saturating_add(timeout));
    }

    fn watch_for_silence(&self, wire: &mut Wire<'_>) {
        if self.has_input_ended {
            wire.expire_in(SILENCE_AFTER_EOF);
        }
    }

    #[inline]
    fn receive_head(
        &mut self,
        input: &[u8],
        searched: usize,
        wire: &mut Wire<'_>,
    ) -> Result<Progress, Refusal> {
        let server = &*self.server;
        let mut request = server.spare_request.take().unwrap_or_default();
        request.clear();
        request.set("psgi.url_scheme", server.scheme);
        request.set("SCRIPT_NAME", b"");
        self.addresses.add_to(&mut request);
        let Some(head) = head::read(input, searched, &server.limits, &mut request)? else {
            server.spare_request.set(Some(request));
            if searched == 0 {
                wire.expire_in(server.limits.head_timeout);
            }
            self.state = State::Head { searched: input.len() };
            return Ok((0, None));
        };
        (self.request, self.terms) = (Some(request), head.terms);
        self.has_body = head.body != BodyFraming::Length(0);
        Ok((head.length, if self.has_body { self.await_body(&head, wire) } else { self.announce(wire) }))
    }

    fn await_body(&mut self, head: &Head, wire: &mut Wire<'_>) -> Option<Event> {
        let limits = &self.server.limits;
        if head.expects_continue {
            wire.write(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        wire.expire_in(limits.body_timeout);
        self.state = match head.body {
            BodyFraming::Length(left) => State::LengthBody { left },
            BodyFraming::Chunked => {
                State::ChunkedBody(Box::new(Decoder::new(limits.max_body, limits.max_head)))
            }
        };
        None
    }

    fn receive_body(&mut self, input: &[u8], wire: &mut Wire<'_>) -> Result<Progress, Refusal> {
        let request = self.request.as_mut().ok_or(500u16)?;
        let kept = request.body.len();
        let (used, is_done) = match &mut self.state {
            State::ChunkedBody(decoder) => (decoder.decode(input, &mut request.body)?, decoder.is_done()),
            State::LengthBody { left } => {
                let count = (*left).min(input.len() as u64);
                request.body.extend_from_slice(&input[..count as usize]);
                *left -= count;
                (count as usize, *left == 0)
            }
            _ => return Err(500),
        };
        request.body_length += (request.body.len() - kept) as u64;
        if is_done {
            if matches!(self.state, State::ChunkedBody(_)) {
                request.set_content_length(request.body_length);
            }
            return Ok((used, self.announce(wire)));
        }
        wire.expire_in(self.server.limits.body_timeout);
        let is_too_long = request.is_long() && !request.body.is_empty();
        Ok((
            used,
            is_too_long.then(|| Event::Message(Payload::Owned(take(&mut request.body)), Content::Binary)),
        ))
    }

    #[inline]
    fn announce(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
        (self.state, self.is_lent, wire.deadline) = (State::Running, false, None);
        Some(Event::Ready)
    }
}

impl Protocol for Connection {
    fn start(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
        self.await_request(wire.now(), self.server.limits.head_timeout, wire);
        None
    }

    fn receive(&mut self, input: &mut [u8], wire: &mut Wire<'_>) -> Progress {
        let progress = match (&self.state, &*input) {
            (State::Idle { .. }, [b'\r']) => Ok((0, None)),
            (State::Idle { .. }, [b'\r', b'\n', ..]) => Ok((2, None)),
            (State::Idle { .. }, [b'\n', ..]) => Ok((1, None)),
            (State::Idle { .. }, _) => self.receive_head(input, 0, wire),
            (&State::Head { searched }, _) => self.receive_head(input, searched, wire),
            (State::LengthBody { .. } | State::ChunkedBody(_), _) => self.receive_body(input, wire),
            // Until the next request comes, reading goes on, so that a client that leaves is noticed.
            (State::Running | State::Responding(_) | State::Switched, _) => {
                wire.is_paused = true;
                Ok((0, None))
            }
            (&State::Refused { until }, _) => {
                wire.deadline = Some(until.min(wire.now() + LINGER_SILENCE));
                Ok((input.len(), None))
            }
            (State::Closed, _) => Ok((input.len(), None)),
        };
        progress.unwrap_or_else(|status| {
            self.refuse(status, wire);
            (input.len(), None)
        })
    }

    fn end_of_input(&mut self, wire: &mut Wire<'_>) {
        self.has_input_ended = true;
        match self.state {
            State::Running | State::Switched => {}
            State::Responding(_) => self.watch_for_silence(wire),
            State::Head { .. } | State::LengthBody { .. } | State::ChunkedBody(_) => self.refuse(400, wire),
            State::Idle { .. } | State::Refused { .. } | State::Closed => {
                self.close(Ending::WhenWritten, wire)
            }
        }
    }

    fn expire(&mut self, wire: &mut Wire<'_>) {
        match self.state {
            // A client that is still taking a response answers to the stream's write timeout.
            State::Idle { .. } if wire.has_queued_output => {
                self.await_request(wire.now(), self.server.limits.keepalive_timeout, wire);
            }
            State::Responding(_) if wire.has_queued_output => self.watch_for_silence(wire),
            State::Responding(_) => self.fail(wire),
            State::Head { .. } | State::LengthBody { .. } | State::ChunkedBody(_) => self.refuse(408, wire),
            State::Idle { .. } | State::Refused { .. } => self.close(Ending::WhenSent, wire),
            State::Running | State::Switched | State::Closed => {}
        }
    }

    fn as_any_mut(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
