//! Input for `on_message` and `on_messages`.

use super::consumer::Ending;
use crate::base::error::{Error, ErrorKind};
use crate::base::value::{Lent, Value};
use crate::codec::framer::{Frame, FrameError, Scan};
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::resources::stream::Stream;

impl Stream {
    #[inline(always)]
    pub(in crate::resources::stream) fn next_message(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let frame = match self.input.ahead.take() {
            Some(frame) => frame,
            None => self.read_frame(cx, 0).unwrap_or_else(|error| self.reject(cx, &error))?,
        };
        Some(cx.call_with_bytes(Callback::OnMessage, self.deliver(frame)))
    }

    #[inline(always)]
    pub(in crate::resources::stream) fn deliver(&mut self, frame: Frame) -> Lent {
        let message = self.input.buffer.buffered()[frame.message].into();
        self.input.buffer.consume(frame.wire_len);
        self.look_ahead();
        message
    }

    pub(in crate::resources::stream) fn next_batch(
        &mut self,
        cx: &mut Context<'_>,
        size: usize,
    ) -> Option<Call> {
        let (mut messages, mut wire_len, mut payload) = (Vec::new(), 0, 0);
        while messages.len() < size && payload < self.policy.tuning.max_buffer {
            let frame = match self
                .input
                .ahead
                .take()
                .map_or_else(|| self.read_frame(cx, wire_len), |frame| Ok(Some(frame)))
            {
                Ok(Some(frame)) => frame,
                Err(error) if messages.is_empty() => return self.reject(cx, &error),
                Ok(None) | Err(_) => break,
            };
            payload += frame.message.len();
            messages.push(wire_len + frame.message.start..wire_len + frame.message.end);
            wire_len += frame.wire_len;
        }
        let held = self.input.buffer.buffered();
        let batch =
            Value::List(messages.into_iter().map(|message| Value::Lent(held[message].into())).collect());
        self.input.buffer.consume(wire_len);
        self.look_ahead();
        (wire_len > 0).then(|| cx.call_with(Callback::OnMessages, [batch]))
    }

    /// Whether the buffer holds a whole frame, or a line that the end of input will complete.
    pub(super) fn has_frame(&mut self) -> bool {
        let ends_last_line =
            self.policy.framer.as_ref().is_some_and(|framer| framer.delivers_last_line(true));
        (ends_last_line && !self.link.is_socket())
            || self.input.ahead.is_some()
            || self.cut(0).is_ok_and(|frame| frame.is_some())
    }

    /// A framing error is ignored here, and found again after the frames before it are delivered.
    #[inline(always)]
    pub(in crate::resources::stream) fn look_ahead(&mut self) {
        self.input.ahead = self.cut(0).unwrap_or(None);
    }

    #[inline(always)]
    pub(in crate::resources::stream) fn cut(
        &mut self,
        offset: usize,
    ) -> std::result::Result<Option<Frame>, FrameError> {
        let held = &self.input.buffer.buffered()[offset..];
        let Some(framer) = self.policy.framer.as_ref().filter(|_| !held.is_empty()) else { return Ok(None) };
        let limit = if self.input.skip_limit_until_read { usize::MAX } else { self.policy.tuning.max_buffer };
        framer.cut(held, &mut self.input.scan, limit).inspect_err(|_| self.input.scan = Scan::default())
    }

    pub(in crate::resources::stream) fn read_frame(
        &mut self,
        cx: &mut Context<'_>,
        offset: usize,
    ) -> std::result::Result<Option<Frame>, FrameError> {
        loop {
            let frame = self.cut(offset)?;
            if frame.is_some() || !self.read(cx) {
                return Ok(frame);
            }
        }
    }

    #[cold]
    pub(in crate::resources::stream) fn reject<T>(
        &mut self,
        cx: &mut Context<'_>,
        reason: &dyn std::fmt::Display,
    ) -> Option<T> {
        self.fail_input(
            cx,
            Ending::FramingError,
            Error::new(ErrorKind::Framing, "frame", reason.to_string()),
        );
        None
    }
}
