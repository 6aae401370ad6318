//! One connection: messages, pings, and the closing handshake.
//!
//! [`Event::Ready`] says that it has opened.

use super::frame::{self, Header, MAX_CONTROL, Opcode};
use super::message::{self, BAD_TEXT, Partial};
use super::{Entropy, Opening, Violation};
use crate::SECOND;
use linux_event_core::codec::protocol::{Ending, Event, Payload, Protocol, Wire};
use std::mem::{replace, take};

/// How long the peer has to answer a Close, once that has left.
const CLOSE_TIMEOUT: u64 = 5 * SECOND;
/// How long a failed connection discards input, so that no reset destroys its Close.
const LINGER: u64 = SECOND;
/// A client with more than this waiting for the handshake is told to wait.
const HELD_WATERMARK: usize = 1 << 20;

const GOING_AWAY: u16 = 1001;
const NO_CODE: u16 = 1005;
const ABNORMAL: u16 = 1006;

/// What the program chooses.
#[derive(Clone, Copy)]
pub struct Settings {
    /// In bytes.
    pub max_message: u64,
    /// In nanoseconds; 0 sends no pings.
    pub ping_interval: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_message: 16 << 20, ping_interval: 30 * SECOND }
    }
}

/// How a connection ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Closure {
    /// That of the first Close frame; 1005 if it had none, and 1006 without a closing handshake.
    pub code: u16,
    /// That of the same frame.
    pub reason: String,
    /// The operation that failed, and why.
    pub fault: Option<(&'static str, String)>,
}

enum State {
    Opening(Box<Opening>),
    Open,
    /// Our Close awaits the peer's.
    Closing(Box<Closure>),
    Closed(Box<Closure>),
}

/// One end of a WebSocket.
pub struct Socket {
    settings: Settings,
    /// Only a client masks.
    entropy: Option<Entropy>,
    state: State,
    subprotocol: Option<Vec<u8>>,
    /// The data frame whose payload is on its way.
    frame: Option<Header>,
    message: Option<Box<Partial>>,
    awaits_pong: bool,
    is_closed_by_program: bool,
}

type Progress = (usize, Option<Event>);

fn is_sendable(code: u16) -> bool {
    matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999)
}

impl Socket {
    /// A server's side, after its 101.
    pub fn accepted(settings: Settings, subprotocol: Option<Vec<u8>>) -> Self {
        Self {
            settings,
            entropy: None,
            state: State::Open,
            subprotocol,
            frame: None,
            message: None,
            awaits_pong: false,
            is_closed_by_program: false,
        }
    }

    /// A client's side, before its handshake.
    pub fn connecting(settings: Settings, opening: Opening, entropy: Entropy) -> Self {
        Self {
            entropy: Some(entropy),
            state: State::Opening(Box::new(opening)),
            ..Self::accepted(settings, None)
        }
    }

    /// The subprotocol that both sides agreed on.
    pub fn subprotocol(&self) -> Option<&[u8]> {
        self.subprotocol.as_deref()
    }

    /// Whether the opening handshake is over, and the closing one has not begun.
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    /// What to report once the stream has closed.
    pub fn closure(&self) -> Closure {
        match &self.state {
            State::Closed(closure) => Closure::clone(closure),
            _ => Closure { code: ABNORMAL, reason: String::new(), fault: None },
        }
    }

    /// Sends one message, and says whether it was taken and more may follow at once.
    #[inline]
    pub fn send<'a>(
        &mut self,
        payload: &'a [u8],
        is_text: bool,
        wire: &mut Wire<'a>,
    ) -> Result<bool, String> {
        if is_text && message::content(payload, true).is_err() {
            return Err("text has a surrogate, or a character beyond Unicode".into());
        }
        self.send_for_program(if is_text { Opcode::Text } else { Opcode::Binary }, payload, wire)
    }

    /// Sends a Ping, with the same result as `send`.
    pub fn ping<'a>(&mut self, payload: &'a [u8], wire: &mut Wire<'a>) -> Result<bool, String> {
        if payload.len() > MAX_CONTROL {
            return Err(format!("the payload of a ping may have at most {MAX_CONTROL} bytes"));
        }
        self.send_for_program(Opcode::Ping, payload, wire)
    }

    /// Starts the closing handshake. No message is delivered after this.
    pub fn close(&mut self, code: u16, reason: &str, wire: &mut Wire<'_>) -> Result<(), String> {
        if !is_sendable(code) {
            return Err("code must be from 1000 to 1003, 1007 to 1014, or 3000 to 4999".into());
        }
        if reason.len() > MAX_CONTROL - 2 {
            return Err(format!("reason may have at most {} bytes in UTF-8", MAX_CONTROL - 2));
        }
        match &mut self.state {
            State::Opening(opening) if !replace(&mut self.is_closed_by_program, true) => {
                opening.closure = Some(Closure { code, reason: reason.into(), fault: None });
            }
            State::Open => {
                self.is_closed_by_program = true;
                self.begin_closing(Closure { code, reason: reason.into(), fault: None }, wire);
            }
            _ => {}
        }
        Ok(())
    }

    /// The server is going away. Messages that are on their way are still delivered.
    pub fn drain(&mut self, wire: &mut Wire<'_>) {
        if self.is_open() {
            self.begin_closing(Closure { code: GOING_AWAY, reason: String::new(), fault: None }, wire);
        }
    }

    #[inline]
    fn send_for_program<'a>(
        &mut self,
        opcode: Opcode,
        payload: &'a [u8],
        wire: &mut Wire<'a>,
    ) -> Result<bool, String> {
        match (&mut self.state, self.entropy) {
            _ if self.is_closed_by_program => return Err("the socket is closed".into()),
            (State::Open, None) => {
                frame::write_header(&mut wire.output, opcode, payload.len(), false);
                wire.write_lent(payload);
            }
            (State::Open, entropy) => write_frame(&mut wire.output, opcode, payload, entropy),
            (State::Opening(opening), entropy) => {
                write_frame(&mut opening.held, opcode, payload, entropy);
                return Ok(opening.held.len() <= HELD_WATERMARK);
            }
            (State::Closing(_) | State::Closed(_), _) => return Ok(false),
        }
        Ok(true)
    }

    fn write_close(&self, code: u16, reason: &str, wire: &mut Wire<'_>) {
        let payload =
            if code == NO_CODE { Vec::new() } else { [&code.to_be_bytes(), reason.as_bytes()].concat() };
        write_frame(&mut wire.output, Opcode::Close, &payload, self.entropy);
    }

    fn begin_closing(&mut self, closure: Closure, wire: &mut Wire<'_>) {
        self.write_close(closure.code, &closure.reason, wire);
        self.state = State::Closing(Box::new(closure));
        wire.expire_in(CLOSE_TIMEOUT);
    }

    fn end(&mut self, closure: Closure, ending: Ending, wire: &mut Wire<'_>) {
        (self.state, self.message) = (State::Closed(Box::new(closure)), None);
        (wire.ending, wire.deadline) = (Some(ending), None);
    }

    /// Ends without a Close frame.
    fn abandon(&mut self, operation: &'static str, why: impl Into<String>, wire: &mut Wire<'_>) {
        let closure = Closure { code: ABNORMAL, reason: String::new(), fault: Some((operation, why.into())) };
        self.end(closure, Ending::Reset, wire);
    }

    #[cold]
    fn fail(&mut self, (code, why): Violation, wire: &mut Wire<'_>) {
        if self.is_open() {
            self.write_close(code, why, wire);
        }
        self.end(
            Closure { code, reason: why.into(), fault: Some(("frame", why.into())) },
            Ending::Output,
            wire,
        );
        wire.expire_in(LINGER);
    }

    #[cold]
    fn receive_answer(&mut self, input: &[u8], wire: &mut Wire<'_>) -> Progress {
        let State::Opening(opening) = &mut self.state else { return (0, None) };
        match opening.read(input) {
            Ok(None) => (0, None),
            Ok(Some((length, subprotocol))) => {
                wire.write(&opening.held);
                let closure = opening.closure.take();
                (self.state, self.subprotocol) = (State::Open, subprotocol);
                wire.expire_in(self.settings.ping_interval);
                closure.into_iter().for_each(|closure| self.begin_closing(closure, wire));
                (length, self.is_open().then_some(Event::Ready))
            }
            Err(why) => {
                self.abandon("handshake", why, wire);
                (input.len(), None)
            }
        }
    }

    #[inline]
    fn receive_frame(&mut self, input: &mut [u8], wire: &mut Wire<'_>) -> Result<Progress, Violation> {
        if self.frame.is_some() {
            return self.receive_piece(input);
        }
        let Some((mut header, size)) = Header::read(input, self.entropy.is_none())? else {
            return Ok((0, None));
        };
        let whole =
            (header.length <= (input.len() - size) as u64).then(|| size..size + header.length as usize);
        if header.opcode.is_control() {
            let Some(range) = whole else { return Ok((0, None)) };
            header.take(&mut input[range.clone()]);
            self.receive_control(header.opcode, &input[range.clone()], wire)?;
            return Ok((range.end, None));
        }
        if (header.opcode == Opcode::Continuation) != self.message.is_some() {
            return Err((1002, "fragments are out of order"));
        }
        if header.length + self.message.as_ref().map_or(0, |message| message.len())
            > self.settings.max_message
        {
            return Err((1009, "a message is longer than max_message"));
        }
        let is_text = header.opcode == Opcode::Text;
        if let Some(range) = whole.filter(|_| header.is_final && self.message.is_none()) {
            header.take(&mut input[range.clone()]);
            let content = message::content(&input[range.clone()], is_text)?;
            return Ok((range.end, Some(Event::Message(Payload::InInput(range), content))));
        }
        self.message.get_or_insert_with(|| Box::new(Partial::new(is_text)));
        self.frame = Some(header);
        self.receive_piece(&mut input[size..]).map(|(used, event)| (size + used, event))
    }

    fn receive_piece(&mut self, input: &mut [u8]) -> Result<Progress, Violation> {
        let (Some(header), Some(message)) = (&mut self.frame, &mut self.message) else {
            return Ok((0, None));
        };
        let used = header.length.min(input.len() as u64) as usize;
        header.take(&mut input[..used]);
        message.add(&input[..used])?;
        let is_whole = self.frame.take_if(|header| header.length == 0).is_some_and(|header| header.is_final);
        Ok((used, self.message.take_if(|_| is_whole).map(|message| message.finish()).transpose()?))
    }

    fn receive_control(
        &mut self,
        opcode: Opcode,
        payload: &[u8],
        wire: &mut Wire<'_>,
    ) -> Result<(), Violation> {
        match opcode {
            Opcode::Ping if self.is_open() => {
                write_frame(&mut wire.output, Opcode::Pong, payload, self.entropy)
            }
            Opcode::Close => {
                let (code, reason) = match payload {
                    [] => (NO_CODE, payload),
                    &[high, low, ref reason @ ..] if is_sendable(u16::from_be_bytes([high, low])) => {
                        (u16::from_be_bytes([high, low]), reason)
                    }
                    _ => return Err((1002, "the close code is not valid")),
                };
                let reason = std::str::from_utf8(reason).or(Err(BAD_TEXT))?;
                let closure = match &self.state {
                    State::Closing(ours) => Closure::clone(ours),
                    _ => {
                        self.write_close(code, reason, wire);
                        Closure { code, reason: reason.into(), fault: None }
                    }
                };
                self.end(closure, Ending::WhenSent, wire);
            }
            _ => {}
        }
        Ok(())
    }
}

fn write_frame(output: &mut Vec<u8>, opcode: Opcode, payload: &[u8], entropy: Option<Entropy>) {
    frame::write_header(output, opcode, payload.len(), entropy.is_some());
    let mut mask = [0; 4];
    if let Some(fill) = entropy {
        fill(&mut mask);
        output.extend_from_slice(&mask);
    }
    let start = output.len();
    output.extend_from_slice(payload);
    frame::apply_mask(&mut output[start..], mask);
}

impl Protocol for Socket {
    fn start(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
        match &mut self.state {
            State::Opening(opening) => {
                wire.write(&take(&mut opening.request));
                wire.expire_in(opening.timeout);
                return None;
            }
            State::Open => wire.expire_in(self.settings.ping_interval),
            State::Closing(_) | State::Closed(_) => wire.expire_in(CLOSE_TIMEOUT),
        }
        Some(Event::Ready)
    }

    fn receive(&mut self, input: &mut [u8], wire: &mut Wire<'_>) -> Progress {
        // Any input shows that the peer is there, and a Pong may be stuck behind a long message.
        self.awaits_pong = false;
        match self.state {
            State::Open | State::Closing(_) => match self.receive_frame(input, wire) {
                Ok((used, event)) => (used, event.filter(|_| !self.is_closed_by_program)),
                Err(violation) => {
                    self.fail(violation, wire);
                    (input.len(), None)
                }
            },
            State::Opening(_) => self.receive_answer(input, wire),
            State::Closed(_) => (input.len(), None),
        }
    }

    fn end_of_input(&mut self, wire: &mut Wire<'_>) {
        match self.state {
            State::Opening(_) => self.abandon("handshake", "the server closed without an answer", wire),
            _ => self.end(self.closure(), Ending::WhenWritten, wire),
        }
    }

    fn expire(&mut self, wire: &mut Wire<'_>) {
        // The peer cannot answer what has not left. One that takes nothing meets the write timeout.
        let is_excused = wire.has_queued_output || (wire.is_paused_by_program && self.is_open());
        match self.state {
            State::Opening(_) => self.abandon("handshake", "the server did not answer in time", wire),
            State::Open if self.awaits_pong && !is_excused => {
                self.abandon("ping", "the peer did not answer a ping in time", wire);
            }
            State::Open => {
                self.awaits_pong = !is_excused;
                write_frame(&mut wire.output, Opcode::Ping, b"", self.entropy);
                wire.expire_in(self.settings.ping_interval);
            }
            State::Closing(_) if is_excused => wire.expire_in(CLOSE_TIMEOUT),
            State::Closing(_) | State::Closed(_) => self.end(self.closure(), Ending::WhenSent, wire),
        }
    }

    fn as_any_mut(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
