//! Input for a native [`Protocol`], and the carrying out of what it wants.

use crate::base::error::{Result, refuse};
use crate::codec::protocol::{Ending, Event, Payload, Protocol, Wire};
use crate::engine::callback::{Arguments, Call, Callback};
use crate::engine::resource::Context;
use crate::resources::stream::Stream;
use crate::sys::epoll::Events;
use crate::sys::{socket, sockopt};
use std::mem::{replace, take};

/// The buffer for a protocol's output is kept for the next call, up to this size.
const LARGEST_SPARE: usize = 256 << 10;

/// A protocol, and what the stream remembers for it.
pub(in crate::resources::stream) struct Hosted {
    protocol: Box<dyn Protocol>,
    is_started: bool,
    pub is_paused: bool,
    /// How many bytes were buffered when it last could use none of them.
    starved_at: usize,
    deadline: Option<u64>,
    /// No later than `deadline`. It stays when that moves away, which spares the heap.
    pub alarm: Option<u64>,
    is_alarm_due: bool,
    /// The payload of the running callback, if that is not in the input.
    message: Vec<u8>,
}

impl Hosted {
    fn new(protocol: Box<dyn Protocol>) -> Self {
        Self {
            protocol,
            is_started: false,
            is_paused: false,
            starved_at: 0,
            deadline: None,
            alarm: None,
            is_alarm_due: false,
            message: Vec::new(),
        }
    }
}

impl Stream {
    /// Hands all input to a protocol. The stream is not attached yet.
    pub fn speak(&mut self, protocol: Box<dyn Protocol>) {
        self.protocol = Some(Box::new(Hosted::new(protocol)));
        self.choose_delivery();
    }

    /// The protocol, if it is a `P`. It outlasts the connection.
    #[inline]
    pub fn protocol<P: Protocol>(&mut self) -> Option<&mut P> {
        self.protocol.as_mut()?.protocol.as_any_mut().downcast_mut()
    }

    /// Runs a method of the protocol on the program's behalf. Once output has ended, what it writes is
    /// discarded. `lent` comes back to `method` with a lifetime that the wire accepts.
    #[inline]
    pub fn command_protocol<P: Protocol, L: ?Sized, R>(
        &mut self,
        cx: &mut Context<'_>,
        lent: &L,
        method: impl for<'a> FnOnce(&mut P, &'a L, &mut Wire<'a>) -> Result<R>,
    ) -> Result<R> {
        let outcome = self.converse(cx, lent, |protocol, _, lent, wire| {
            Some(method(protocol.as_any_mut().downcast_mut()?, lent, wire))
        });
        if let Some(hosted) = self.protocol.as_mut().filter(|_| !self.input.is_delivering) {
            hosted.starved_at = 0;
            if !hosted.is_started {
                cx.schedule_next_turn();
            }
            self.redeliver_later(cx);
        }
        outcome.flatten().unwrap_or_else(|| refuse("the connection does not speak this protocol"))
    }

    /// Whether a write would be taken, and the writer need not wait.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.is_writable() && !self.output.is_blocked
    }

    /// The input that has been read and not yet delivered.
    pub fn buffered_input(&self) -> &[u8] {
        self.input.buffer.buffered()
    }

    /// Lets the protocol act once, and does what it asked. `None` without a protocol.
    #[inline(always)]
    fn converse<L: ?Sized, R>(
        &mut self,
        cx: &mut Context<'_>,
        lent: &L,
        act: impl for<'a> FnOnce(&mut dyn Protocol, &mut [u8], &'a L, &mut Wire<'a>) -> R,
    ) -> Option<R> {
        let hosted = self.protocol.as_deref_mut()?;
        let mut output = take(cx.scratch());
        output.clear();
        let time = cx.clock();
        let clock = || time.now();
        let mut wire = Wire {
            has_queued_output: self.output.is_waiting(),
            is_paused_by_program: self.input.is_paused,
            output,
            deadline: hosted.deadline,
            is_paused: hosted.is_paused,
            ..Wire::new(&clock)
        };
        let outcome = act(&mut *hosted.protocol, self.input.buffer.buffered_mut(), lent, &mut wire);

        (hosted.deadline, hosted.is_paused) = (wire.deadline, wire.is_paused);
        if let Some(successor) = wire.successor.take() {
            *hosted = Hosted::new(successor);
        }
        if hosted.deadline.is_some_and(|deadline| hosted.alarm.is_none_or(|alarm| deadline < alarm)) {
            hosted.alarm = hosted.deadline;
            self.rearm(cx);
        }
        if (!wire.output.is_empty() || wire.lent.is_some()) && self.is_output_open() {
            let mut parts = wire.parts();
            if wire.ending == Some(Ending::WhenWritten) && wire.lent.is_none() {
                parts[0] = self.write_last(parts[0]);
            }
            let parts = if wire.lent.is_some() { &parts[..] } else { &parts[..1] };
            if let length @ 1.. = parts.iter().map(|part| part.len()).sum() {
                self.put(cx, parts, length);
            }
        }
        if wire.output.capacity() <= LARGEST_SPARE {
            *cx.scratch() = wire.output;
        }
        if let Some(ending) = wire.ending {
            self.end_for_protocol(cx, ending);
        }
        Some(outcome)
    }

    /// Tries to send the last bytes and the FIN in one packet. Returns what is left for an ordinary
    /// write, which then meets any error.
    fn write_last<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let is_direct = self.secure.is_none() && self.output.queue.is_empty() && self.can_transmit();
        let Some(fd) = self.link.write_fd().filter(|_| is_direct) else { return bytes };
        let left = &bytes[socket::send_before_shutdown(fd, bytes).unwrap_or(0)..];
        if left.is_empty() {
            let _ = socket::shutdown(fd, socket::Shutdown::Write);
        }
        left
    }

    fn end_for_protocol(&mut self, cx: &mut Context<'_>, ending: Ending) {
        self.flush_corked(cx);
        let is_written = self.output.queue.is_empty() && self.input.buffer.buffered().is_empty();
        match ending {
            _ if !self.is_healthy() => {}
            Ending::Output => self.end_output(cx),
            Ending::WhenWritten if is_written && self.secure.is_none() => self.close(cx),
            Ending::WhenWritten | Ending::WhenSent => self.close_when_sent(cx),
            Ending::Reset => {
                let _ = self.link.write_fd().map(sockopt::reset_on_close);
                self.close(cx);
            }
        }
    }

    /// Offers input, reading as far as the turn allows, and then the deadline.
    #[inline]
    pub(super) fn next_for_protocol(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        while self.is_attached && self.is_transport_ready() && self.is_healthy() {
            let call = if !replace(&mut self.protocol.as_mut()?.is_started, true) {
                let event = self.converse(cx, &(), |protocol, _, _, wire| protocol.start(wire))?;
                self.call_for(cx, event, 0)
            } else if self.input_flows() && self.can_protocol_use_input() {
                self.offer_input(cx)
            } else if self.input_flows() && self.read(cx) {
                None
            } else if take(&mut self.protocol.as_mut()?.is_alarm_due) {
                self.check_protocol_deadline(cx);
                None
            } else {
                break;
            };
            if call.is_some() {
                return call;
            }
        }
        None
    }

    #[inline]
    pub(super) fn can_protocol_use_input(&self) -> bool {
        let buffered = self.input.buffer.buffered().len();
        buffered > 0 && self.protocol.as_ref().is_some_and(|hosted| hosted.starved_at != buffered)
    }

    #[inline]
    fn offer_input(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let offered = self.input.buffer.buffered().len();
        let (used, event) = self.converse(cx, &(), |protocol, input, _, wire| {
            let (used, event) = protocol.receive(input, wire);
            (used, event.filter(|_| wire.ending.is_none()))
        })?;
        let hosted = self.protocol.as_mut()?;
        let is_starved = used == 0 && event.is_none() && hosted.is_started && !hosted.is_paused;
        hosted.starved_at = if is_starved { offered } else { 0 };
        // An ending has discarded the input.
        let used = used.min(self.input.buffer.buffered().len());
        self.call_for(cx, event, used)
    }

    #[inline]
    fn call_for(&mut self, cx: &mut Context<'_>, event: Option<Event>, used: usize) -> Option<Call> {
        let call = match event {
            None => None,
            Some(Event::Ready) => Some(cx.call(Callback::OnProtocol)),
            Some(Event::Message(payload, content)) => {
                let bytes = match payload {
                    Payload::InInput(range) => self.input.buffer.buffered().get(range)?,
                    Payload::Owned(bytes) => {
                        let message = &mut self.protocol.as_mut()?.message;
                        *message = bytes;
                        message
                    }
                };
                let call = cx.call_with_bytes(Callback::OnMessage, bytes.into());
                Some(call.passing(Arguments::Message(content)))
            }
        };
        self.input.buffer.consume(used);
        call
    }

    /// An input callback has returned.
    #[inline]
    pub(in crate::resources::stream) fn finish_protocol_call(&mut self) {
        if let Some(hosted) = &mut self.protocol {
            hosted.message = Vec::new();
        }
    }

    /// Whether the running callback has more input of the same read behind it.
    #[inline]
    pub(in crate::resources::stream) fn has_protocol_input_waiting(&self) -> bool {
        self.protocol.is_some() && self.input.is_delivering && !self.input.buffer.buffered().is_empty()
    }

    /// A Loop that was held up must not blame the peer, so the socket is read first.
    pub(in crate::resources::stream) fn note_protocol_alarm(&mut self, cx: &mut Context<'_>) {
        let now = cx.now();
        let Some(hosted) = &mut self.protocol else { return };
        hosted.is_alarm_due = hosted.deadline.is_some_and(|deadline| deadline <= now);
        hosted.alarm = hosted.deadline.filter(|_| !hosted.is_alarm_due);
        if hosted.is_alarm_due && self.wants_input() {
            self.input.note(Events::READ, self.policy.tuning.read_budget_bytes);
        }
        self.rearm(cx);
    }

    #[cold]
    fn check_protocol_deadline(&mut self, cx: &mut Context<'_>) {
        self.converse(cx, &(), |protocol, _, _, wire| {
            if wire.deadline.is_some_and(|deadline| deadline <= wire.now()) {
                wire.deadline = None;
                protocol.expire(wire);
            }
        });
    }

    /// Stands in for `on_eof`.
    pub(in crate::resources::stream) fn end_protocol_input(&mut self, cx: &mut Context<'_>) {
        self.converse(cx, &(), |protocol, _, _, wire| protocol.end_of_input(wire));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::handle::{Handle, Owner};
    use crate::codec::protocol::Content;
    use crate::engine::runtime::Runtime;
    use crate::engine::turn::{Outcome, Run, RunMode, Step};
    use crate::resources::stream::{Policy, StreamPolicy};
    use crate::sys::address::Address;
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    /// Obeys one letter at a time. A successor writes capitals.
    struct Letters {
        greeting: &'static [u8],
    }

    impl Protocol for Letters {
        fn start(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
            wire.write(self.greeting);
            None
        }

        fn receive(&mut self, input: &mut [u8], wire: &mut Wire<'_>) -> (usize, Option<Event>) {
            match input {
                [b'm'] => return (0, None),
                [b'm', ..] => return (2, Some(Event::Message(Payload::InInput(1..2), Content::Ascii))),
                [b'p', ..] => wire.is_paused = true,
                [b'd', ..] => wire.expire_in(1000),
                [b's', ..] => wire.successor = Some(Box::new(Self { greeting: b"HELLO " })),
                _ => wire.write(&input[..1]),
            }
            (1, None)
        }

        fn end_of_input(&mut self, wire: &mut Wire<'_>) {
            wire.write(b"bye");
            wire.ending = Some(Ending::WhenSent);
        }

        fn expire(&mut self, wire: &mut Wire<'_>) {
            wire.write(b"late");
        }

        fn as_any_mut(&mut self) -> &mut dyn std::any::Any {
            self
        }
    }

    struct Rig {
        runtime: Runtime,
        loop_id: Handle,
        stream: Handle,
        peer: UnixStream,
        calls: Vec<Callback>,
    }

    impl Rig {
        fn new() -> Self {
            let (mut runtime, (ours, peer)) = (Runtime::default(), UnixStream::pair().unwrap());
            [&ours, &peer].into_iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
            runtime.freeze_clock(false).unwrap();
            let loop_id = runtime.loop_new(Owner(1)).unwrap();
            let policy = Policy {
                tuning: Default::default(),
                framer: None,
                is_pull: false,
                settings: Default::default(),
                protocol: Some(std::rc::Rc::new(|_: &_, _: &_| {
                    Box::new(Letters { greeting: b"hello " }) as _
                })),
            };
            let address = Address::from_packed(&[]);
            let stream = Stream::accepted(StreamPolicy(policy.into()), ours.into(), address.clone(), address);
            let stream = runtime.resource_new(Owner(2), stream.unwrap());
            runtime.attach(stream, loop_id).unwrap();
            runtime.schedule_next_turn(stream);
            Self { runtime, loop_id, stream, peer, calls: Vec::new() }
        }

        /// Sends the input, takes one turn, and returns the answer.
        fn exchange(&mut self, input: &str) -> String {
            if !input.is_empty() {
                self.peer.write_all(input.as_bytes()).unwrap();
            }
            let mut run = Run::begin(&mut self.runtime, self.loop_id, RunMode::Poll, 0.0).unwrap();
            loop {
                match run.next(&mut self.runtime, Outcome::Returned, &0.into(), &mut []).unwrap() {
                    Step::Call(call) => self.calls.push(call.callback),
                    Step::Done => break,
                    _ => self.runtime.clear_changes(),
                }
            }
            run.end(&mut self.runtime);
            let mut answer = Vec::new();
            let _ = self.peer.read_to_end(&mut answer);
            String::from_utf8(answer).unwrap()
        }
    }

    #[test]
    fn a_protocol_writes_asks_for_callbacks_gives_way_and_closes() {
        let mut rig = Rig::new();
        assert_eq!(rig.exchange("am"), "hello a");
        assert_eq!(rig.calls, []);
        assert_eq!(rig.exchange("xsb"), "HELLO b");
        rig.peer.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(rig.exchange(""), "bye");
        assert_eq!(rig.calls, [Callback::OnMessage, Callback::OnClose]);
    }

    #[test]
    fn a_pause_holds_input_until_a_command_ends_it() {
        let mut rig = Rig::new();
        assert_eq!([rig.exchange("apb"), rig.exchange("c")], ["hello a", ""]);
        let resumed = rig.runtime.command(rig.stream, |stream: &mut Stream, cx| {
            stream.command_protocol(cx, &(), |_: &mut Letters, _, wire| {
                wire.is_paused = false;
                Ok(())
            })
        });
        assert!(resumed.is_ok());
        assert_eq!(rig.exchange("") + &rig.exchange(""), "bc");
    }

    #[test]
    fn a_deadline_that_has_moved_comes_once_at_its_new_time() {
        let mut rig = Rig::new();
        assert_eq!(rig.exchange("d"), "hello ");
        for (advance, input, answer) in [(600, "d", ""), (600, "", ""), (600, "", "late"), (5000, "", "")] {
            rig.runtime.advance_clock(advance);
            assert_eq!(rig.exchange(input), answer);
        }
    }
}
