//! `pipe_to`: input that goes straight to another stream's output.
//!
//! A source looks at its sink whenever it is served; a sink only asks for its sources to be served.
//! Sources that find the sink blocked wait in line, and each then gets one turn's budget.

use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::engine::resource::Context;
use crate::resources::stream::Stream;
use crate::resources::stream::input::Side as InputSide;
use crate::sys::epoll::Events;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy)]
struct Sink {
    handle: Handle,
    ends_at_eof: bool,
    /// This source's place in the sink's line, while it waits.
    ticket: Option<u64>,
}

#[derive(Default)]
pub(in crate::resources::stream) struct Relays {
    sink: Option<Sink>,
    sources: BTreeSet<Handle>,
    line: BTreeMap<u64, Handle>,
    last_ticket: u64,
}

impl Relays {
    fn join_line(&mut self, source: Handle) -> u64 {
        self.last_ticket += 1;
        self.line.insert(self.last_ticket, source);
        self.last_ticket
    }
}

/// What a sink tells a source.
enum Admission {
    Go,
    Wait(u64),
    Gone,
}

impl Stream {
    #[inline]
    fn sink(&self) -> Option<&Sink> {
        self.relays.as_ref()?.sink.as_ref()
    }

    #[inline]
    pub(in crate::resources::stream) fn is_relaying(&self) -> bool {
        self.sink().is_some()
    }

    #[inline]
    pub(in crate::resources::stream) fn is_relay_stalled(&self) -> bool {
        self.sink().is_some_and(|sink| sink.ticket.is_some())
    }

    pub(in crate::resources::stream) fn has_sources(&self) -> bool {
        self.relays.as_ref().is_some_and(|relays| !relays.sources.is_empty())
    }

    /// Relays all further input to `sink`. If either has closed by itself, the other follows.
    pub fn pipe_to(&mut self, cx: &mut Context<'_>, sink: Handle, ends_at_eof: bool) -> Result<()> {
        let is_live = self.check_live()?;
        if self.input.side == InputSide::Absent {
            return refuse("stream has no readable side");
        }
        if sink == cx.handle {
            return refuse("the sink must be another object");
        }
        match cx.other::<Self>(sink).map(|sink| sink.check_writable().map(|_| sink.is_terminal())) {
            None => return refuse("the sink must be a Stream, Pipe or TTY"),
            Some(Err(_)) => return refuse("the sink is closed, or has no writable side left"),
            Some(Ok(_)) if !is_live => {
                cx.with_other(sink, Self::close_when_sent);
                return Ok(());
            }
            Some(Ok(true)) => {
                self.close_when_sent(cx);
                return Ok(());
            }
            Some(Ok(false)) if cx.is_current() && cx.is_beside(sink) => {}
            Some(Ok(false)) => return refuse("source and sink must be attached to the same Loop"),
        }
        self.flush_corked(cx);
        self.take_sink(cx, |_, _| ());
        let source = cx.handle;
        cx.with_other(sink, |sink: &mut Self, _| sink.relays.get_or_insert_default().sources.insert(source));
        self.relays.get_or_insert_default().sink = Some(Sink { handle: sink, ends_at_eof, ticket: None });
        self.choose_delivery();
        if self.input.side == InputSide::Eof {
            self.relay_buffered(cx, sink);
            self.end_sink(cx);
        } else {
            self.redeliver_later(cx);
        }
        Ok(())
    }

    /// Returns to callbacks.
    pub fn unpipe(&mut self, cx: &mut Context<'_>) {
        if self.is_relaying() {
            self.take_sink(cx, |_, _| ());
            self.restart_read_clock(cx);
            self.redeliver_later(cx);
        }
    }

    /// Ends the relay, after doing one last thing to the sink.
    pub(in crate::resources::stream) fn take_sink(
        &mut self,
        cx: &mut Context<'_>,
        last: impl FnOnce(&mut Self, &mut Context<'_>),
    ) {
        let Some(Sink { handle, ticket, .. }) = self.relays.as_mut().and_then(|relays| relays.sink.take())
        else {
            return;
        };
        self.choose_delivery();
        let source = cx.handle;
        cx.with_other(handle, |sink: &mut Self, cx| {
            if let Some(relays) = &mut sink.relays {
                relays.sources.remove(&source);
                ticket.and_then(|ticket| relays.line.remove(&ticket));
            }
            sink.call_next_source(cx);
            last(sink, cx);
        });
    }

    pub(in crate::resources::stream) fn relay_input(&mut self, cx: &mut Context<'_>) {
        let Some(&Sink { handle, ticket, .. }) = self.sink() else { return };
        let source = cx.handle;
        match cx.with_other(handle, |sink: &mut Self, _| sink.admit_source(source, ticket)) {
            None | Some(Admission::Gone) => return self.close_when_sent(cx),
            Some(Admission::Wait(ticket)) => return self.set_ticket(Some(ticket)),
            Some(Admission::Go) => self.set_ticket(None),
        }
        if ticket.is_some() {
            // Its descriptor was not watched while it waited.
            self.input.note(Events::READ, self.policy.tuning.read_budget_bytes);
            self.restart_read_clock(cx);
        }
        let mut has_relayed = false;
        while self.input_flows() {
            has_relayed |= !self.input.buffer.buffered().is_empty();
            if !self.relay_buffered(cx, handle) || !self.read(cx) {
                break;
            }
        }
        let ticket = cx.with_other(handle, |sink: &mut Self, cx| {
            let relays = sink.relays.as_mut()?;
            let must_wait = sink.output.is_blocked || (has_relayed && !relays.line.is_empty());
            let ticket = must_wait.then(|| relays.join_line(source));
            sink.call_next_source(cx);
            ticket
        });
        self.set_ticket(ticket.flatten());
    }

    fn set_ticket(&mut self, ticket: Option<u64>) {
        if let Some(sink) = self.relays.as_mut().and_then(|relays| relays.sink.as_mut()) {
            sink.ticket = ticket;
        }
    }

    /// Says whether the sink would take more.
    fn relay_buffered(&mut self, cx: &mut Context<'_>, sink: Handle) -> bool {
        let bytes = self.input.buffer.buffered();
        let count = bytes.len();
        let put = |sink: &mut Self, cx: &mut Context<'_>| sink.put(cx, &[bytes], count);
        let takes_more = count == 0 || cx.with_other(sink, put) == Some(true);
        self.input.buffer.consume(count);
        takes_more
    }

    /// A sink whose output has broken discards until its own input has been delivered.
    fn admit_source(&mut self, source: Handle, ticket: Option<u64>) -> Admission {
        let is_usable = self.is_output_open() && self.is_healthy();
        let Some(relays) = self.relays.as_mut().filter(|_| is_usable) else { return Admission::Gone };
        if !self.output.is_blocked && relays.line.keys().next().copied() == ticket {
            relays.line.pop_first();
            return Admission::Go;
        }
        Admission::Wait(ticket.unwrap_or_else(|| relays.join_line(source)))
    }

    pub(in crate::resources::stream) fn end_sink(&mut self, cx: &mut Context<'_>) {
        let ends = self.sink().is_some_and(|sink| sink.ends_at_eof);
        self.take_sink(cx, |sink, cx| {
            if ends {
                sink.end_output(cx);
            }
        });
    }

    /// Serves the source at the head of the line, unless this stream is blocked.
    #[inline]
    pub(in crate::resources::stream) fn call_next_source(&self, cx: &mut Context<'_>) {
        let relays = self.relays.as_ref().filter(|_| !self.output.is_blocked);
        if let Some((_, &source)) = relays.and_then(|relays| relays.line.first_key_value()) {
            cx.schedule_other(source);
        }
    }

    /// This stream has ended or closed.
    pub(in crate::resources::stream) fn notify_sources(&self, cx: &mut Context<'_>) {
        for &source in self.relays.iter().flat_map(|relays| &relays.sources) {
            cx.schedule_other(source);
        }
    }
}
