//! Corking: output that waits a moment, to leave in one system call with later output of this stream,
//! or with that of other streams.

use super::link::io_error;
use super::output::Side;
use super::{Coalescing, Stream};
use crate::engine::resource::Context;
use crate::sys::{self, Errno};
use std::os::fd::RawFd;

/// Corked output is written when it reaches this size.
const MAX_CORKED: u64 = 64 << 10;

/// Copying a longer write costs more than a batch saves.
const MAX_BATCHED_WRITE: usize = 8 << 10;

impl Stream {
    /// Corks a write, unless it should be offered to the kernel now.
    #[inline(always)]
    pub(super) fn cork(&mut self, cx: &mut Context<'_>, parts: &[&[u8]], length: usize) -> bool {
        if !self.has_room_to_cork(length as u64) || !(self.output.is_corked || self.start_cork(cx, length)) {
            return false;
        }
        self.output.queue.push(parts, 0);
        self.output.is_corked = true;
        true
    }

    #[inline(always)]
    fn start_cork(&mut self, cx: &mut Context<'_>, length: usize) -> bool {
        if !(self.output.queue.is_empty() && self.can_transmit() && self.is_healthy()) {
            return false;
        }
        match self.policy.tuning.coalescing {
            Coalescing::Replies
                if self.input.has_frames_waiting()
                    || self.has_items_waiting(cx)
                    || self.has_protocol_input_waiting() =>
            {
                cx.cork_output()
            }
            Coalescing::Replies => {
                return length <= MAX_BATCHED_WRITE && self.link.is_socket() && cx.join_batch();
            }
            Coalescing::Turn if cx.is_loop_running() => cx.cork_output(),
            Coalescing::Turn | Coalescing::Off => return false,
        }
        true
    }

    /// A fast path, to try before `send`: adds a frame to replies that are being held already.
    #[inline(always)]
    pub fn cork_frame(&mut self, payload: &[u8]) -> bool {
        let framer =
            self.policy.framer.as_ref().filter(|_| self.output.is_corked && self.output.side == Side::Open);
        let Some(trailer) = framer.and_then(|framer| framer.trailer(payload)) else { return false };
        self.has_room_to_cork((payload.len() + trailer.len()) as u64)
            && self.output.queue.extend_last(payload, trailer)
    }

    /// Corked bytes must not block the stream or break its limit, since the kernel might have taken them.
    #[inline]
    fn has_room_to_cork(&self, length: u64) -> bool {
        let (total, watermarks) = (self.output.queue.len() + length, &self.policy.tuning.watermarks);
        total < MAX_CORKED && total <= watermarks.high && !watermarks.forbids(total)
    }

    /// Writes output that was waiting to be coalesced. A child of a plain fork drops it instead.
    #[inline]
    pub fn flush_corked(&mut self, cx: &mut Context<'_>) {
        if self.output.is_corked {
            self.write_corked(cx);
        }
    }

    /// The frames of one read have been handled. Their replies leave now, or with the turn's batch.
    #[inline]
    pub(super) fn flush_replies(&mut self, cx: &mut Context<'_>) {
        let is_due = self.output.is_corked && self.policy.tuning.coalescing == Coalescing::Replies;
        if is_due && !(self.link.is_socket() && cx.is_ours() && cx.join_batch()) {
            self.write_corked(cx);
        }
    }

    pub(super) fn write_corked(&mut self, cx: &mut Context<'_>) {
        self.output.is_corked = false;
        if !cx.is_ours() {
            return self.output.discard();
        }
        if let Some(errno) = self.output.batch_error.take() {
            return self.break_output(cx, io_error("write", errno));
        }
        self.write_queue(cx);
        if !self.output.queue.is_empty() {
            self.restart_write_clock(cx);
            self.update_input_hold(cx);
            self.update_interest(cx);
        }
    }

    /// The socket, and the bytes that it is to be sent for the corked output.
    #[inline]
    pub(super) fn lend_corked(&mut self) -> Option<(RawFd, Vec<u8>)> {
        let fd = self.link.write_fd().filter(|_| self.output.is_corked && self.link.is_socket())?;
        let bytes = self.output.queue.sole_chunk()?;
        match &mut self.secure {
            None => Some((fd, std::mem::take(bytes))),
            Some(secure) => Some((fd, secure.transport.prepare_write(bytes)?)),
        }
    }

    /// Says whether all was sent. If not the stream stays corked, and `write_corked` sees to the rest.
    #[inline]
    pub(super) fn return_corked(
        &mut self,
        cx: &Context<'_>,
        bytes: Vec<u8>,
        outcome: sys::Result<usize>,
    ) -> bool {
        let (output, sent) = (&mut self.output, outcome.unwrap_or(0));
        let chunk = output.queue.sole_chunk().expect("nothing changes a queue during a batch");
        let written = match &mut self.secure {
            Some(secure) => secure.transport.complete_write(bytes, sent, chunk.len()),
            None => {
                *chunk = bytes;
                sent
            }
        };
        output.queue.consume(written as u64);
        output.is_corked = !output.queue.is_empty();
        output.batch_error = outcome.err().filter(|&errno| errno != Errno::AGAIN);
        if written > 0 {
            self.note_written(cx, written);
        }
        !self.output.is_corked
    }
}
