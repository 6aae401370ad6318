//! `pipe_to`: input that goes straight to another stream's output.
//!
//! A source looks at its sink whenever it is served; a sink only asks for its sources to be served.

use super::Stream;
use super::input::Side as InputSide;
use super::output::Side as OutputSide;
use crate::error::{Result, refuse};
use crate::handle::Handle;
use crate::resource::Context;

struct Sink {
    handle: Handle,
    ends_at_eof: bool,
    is_blocked: bool,
}

#[derive(Default)]
pub(super) struct Relays {
    sink: Option<Sink>,
    sources: Vec<Handle>,
}

impl Stream {
    #[inline]
    fn sink(&self) -> Option<&Sink> {
        self.relays.as_ref()?.sink.as_ref()
    }

    #[inline]
    pub(super) fn is_relaying(&self) -> bool {
        self.sink().is_some()
    }

    #[inline]
    pub(super) fn is_relay_stalled(&self) -> bool {
        self.sink().is_some_and(|sink| sink.is_blocked)
    }

    /// Relays all further input to `sink`.
    pub fn pipe_to(&mut self, cx: &mut Context<'_>, sink: Handle, ends_at_eof: bool) -> Result<()> {
        self.check_not_closed()?;
        if self.input.side == InputSide::Absent {
            return refuse("stream has no readable side");
        }
        if sink == cx.handle {
            return refuse("the sink must be another object");
        }
        match cx.runtime.get::<Self>(sink).map(Self::check_writable) {
            None => return refuse("the sink must be a Stream, Pipe or TTY"),
            Some(Err(_)) => return refuse("the sink is closed, or has no writable side left"),
            Some(Ok(())) if cx.is_current() && cx.runtime.is_current_in(sink, cx.home) => {}
            Some(Ok(())) => return refuse("source and sink must be attached to the same Loop"),
        }
        self.release_held(cx);
        self.take_sink(cx, |_, _| ());
        let source = cx.handle;
        cx.with_other(sink, |sink: &mut Self, _| sink.relays.get_or_insert_default().sources.push(source));
        self.relays.get_or_insert_default().sink =
            Some(Sink { handle: sink, ends_at_eof, is_blocked: false });
        self.input.forget_frames();
        match self.input.side {
            InputSide::Eof => self.end_sink(cx),
            _ => self.redeliver_later(cx),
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
    pub(super) fn take_sink(&mut self, cx: &mut Context<'_>, last: impl FnOnce(&mut Self, &mut Context<'_>)) {
        let Some(sink) = self.relays.as_mut().and_then(|relays| relays.sink.take()) else { return };
        let source = cx.handle;
        cx.with_other(sink.handle, |sink: &mut Self, cx| {
            sink.relays.iter_mut().for_each(|relays| relays.sources.retain(|&other| other != source));
            last(sink, cx);
        });
    }

    pub(super) fn relay_input(&mut self, cx: &mut Context<'_>) {
        let Some(&Sink { handle, is_blocked: was_blocked, .. }) = self.sink() else { return };
        loop {
            let bytes = if self.input.is_paused { &[] } else { self.input.buffer.held() };
            let count = bytes.len();
            let is_blocked = cx.with_other(handle, |sink: &mut Self, cx| {
                if count > 0 && sink.is_output_open() {
                    sink.put(cx, &[bytes], count);
                }
                (sink.is_output_open() && sink.is_sound()).then_some(sink.output.is_blocked)
            });
            self.input.buffer.consume(count);
            let Some(is_blocked) = is_blocked.flatten() else { return self.wind_down(cx) };
            if let Some(sink) = self.relays.as_mut().and_then(|relays| relays.sink.as_mut()) {
                sink.is_blocked = is_blocked;
            }
            if is_blocked || self.input.is_paused || !self.read(cx) {
                if was_blocked && !is_blocked {
                    self.restart_read_clock(cx);
                }
                return;
            }
        }
    }

    pub(super) fn end_sink(&mut self, cx: &mut Context<'_>) {
        let ends = self.sink().is_some_and(|sink| sink.ends_at_eof);
        self.take_sink(cx, |sink, cx| {
            if ends {
                sink.end(cx);
            }
        });
    }

    pub(super) fn wind_down_sink(&mut self, cx: &mut Context<'_>) {
        self.take_sink(cx, Self::wind_down);
    }

    /// The other end of a relay is gone: stop reading, and close once the queue is sent.
    fn wind_down(&mut self, cx: &mut Context<'_>) {
        if !self.is_terminal() {
            self.take_sink(cx, |_, _| ());
            if !self.input.is_finished() {
                self.finish_input(cx, InputSide::Closed);
            }
            if self.output.is_finished() { self.settle(cx) } else { self.drain_then(cx, OutputSide::Closing) }
        }
    }

    /// This stream has unblocked, ended or closed.
    #[inline]
    pub(super) fn notify_sources(&self, cx: &mut Context<'_>) {
        for &source in self.relays.iter().flat_map(|relays| &relays.sources) {
            cx.runtime.later(source);
        }
    }
}
