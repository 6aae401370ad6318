//! Output: writing at once where possible, queueing, and the end of output.

use super::Stream;
use super::link::io_error;
use crate::base::error::{Error, Result, refuse};
use crate::base::output_queue::{Front, OutputQueue};
use crate::engine::resource::Context;
use crate::net::transport::{Attempt, Halt};
use crate::sys::Errno;
use std::io::IoSlice;

/// The most that one turn writes from the queue.
const TURN_BUDGET: u64 = 4 << 20;
/// The most of a file that one call or turn sends.
const FILE_BUDGET: u64 = 64 << 10;
/// Up to this size, joining the parts of a frame costs less than a gathering write.
const SMALL_FRAME: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Open,
    /// `end` was called, and the queue is not yet empty.
    Draining,

    Shut,
    Absent,
}

pub(super) struct Output {
    pub side: Side,
    pub queue: OutputQueue,
    pub is_blocked: bool,
    /// The queue holds only output that waits to be coalesced; the kernel has not refused it.
    pub is_corked: bool,
    /// Why the batch that had the corked output could not send it.
    pub batch_error: Option<Errno>,
    /// A write has failed, so no later byte may follow.
    pub is_broken: bool,
    /// For an accepted stream: the turn that blocked it, and how long its queue may get while it stays so.
    pub blocked_in_turn: u32,
    pub length_limit: u64,
}

impl Output {
    pub fn new(is_present: bool) -> Self {
        let side = if is_present { Side::Open } else { Side::Absent };
        Self {
            side,
            queue: OutputQueue::default(),
            is_blocked: false,
            is_corked: false,
            batch_error: None,
            is_broken: false,
            blocked_in_turn: 0,
            length_limit: 0,
        }
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        matches!(self.side, Side::Shut | Side::Absent)
    }

    /// Whether output waits for the kernel.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        !self.queue.is_empty() && !self.is_corked
    }

    pub fn discard(&mut self) {
        self.queue.clear();
        (self.is_blocked, self.is_corked) = (false, false);
    }
}

impl Stream {
    /// False if output has ended by no act of the program, so that a write is discarded. Refuses a
    /// stream whose output the program has ended.
    #[inline]
    pub fn check_writable(&self) -> Result<bool> {
        if self.is_output_open() { Ok(true) } else { self.check_ended_output() }
    }

    #[cold]
    fn check_ended_output(&self) -> Result<bool> {
        if !self.is_ended_by_program && self.output.side != Side::Absent {
            return Ok(false);
        }
        self.check_not_closed()?;
        let is_gone = self.output.side == Side::Shut && self.is_open() && self.link.write_fd().is_none();
        if self.output.side == Side::Absent || is_gone {
            return refuse("stream has no writable side");
        }
        refuse("the writable side has ended")
    }

    /// Whether a write would be taken.
    pub fn is_writable(&self) -> bool {
        self.is_output_open() && !self.output.is_broken
    }

    /// Writes or queues. False if the stream is blocked or has failed.
    #[inline]
    pub fn write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Result<bool> {
        Ok(self.check_writable()? && (bytes.is_empty() || self.put(cx, &[bytes], bytes.len())))
    }

    /// Frames, and then writes.
    #[inline]
    pub fn send(&mut self, cx: &mut Context<'_>, payload: &[u8]) -> Result<bool> {
        let policy = std::rc::Rc::clone(&self.policy);
        let envelope = policy.wrap(payload)?;
        let parts = envelope.parts();
        Ok(self.check_writable()? && self.put(cx, &parts, parts.iter().map(|part| part.len()).sum()))
    }

    /// The program has closed the handle, and its number is no longer the program's to write to.
    #[cold]
    pub fn fail_for_closed_handle(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if self.check_writable()? {
            self.output.is_broken = true;
            self.output.discard();
            self.fail(cx, io_error("write", Errno::EBADF));
        }
        Ok(false)
    }

    #[inline(always)]
    pub(super) fn put(&mut self, cx: &mut Context<'_>, parts: &[&[u8]], length: usize) -> bool {
        if self.cork(cx, parts, length) {
            return true;
        }
        self.flush_corked(cx);
        let mut sent = 0;
        if self.output.queue.is_empty() && self.can_transmit() {
            match self.transmit(cx, parts, length) {
                Ok(count) => sent = count,
                Err(Halt::Failed(error)) => self.break_output(cx, error),
                Err(Halt::WantsRead | Halt::WantsWrite) => {}
            }
        }
        if sent < length && self.admits(cx, (length - sent) as u64, false) {
            self.enqueue(cx, |queue| queue.push(parts, sent));
        }
        !self.output.is_blocked && !self.output.is_broken
    }

    #[inline]
    pub(super) fn can_transmit(&self) -> bool {
        self.is_transport_ready() && !self.output.is_broken
    }

    #[inline(always)]
    fn transmit(&mut self, cx: &mut Context<'_>, parts: &[&[u8]], length: usize) -> Attempt<usize> {
        let joined = cx.scratch();
        let count = match parts {
            [bytes] => self.transmit_bytes(bytes),
            _ if length <= SMALL_FRAME => {
                joined.clear();
                parts.iter().for_each(|part| joined.extend_from_slice(part));
                self.transmit_bytes(joined)
            }
            _ if self.secure.is_some() => self.transmit_bytes(&parts.concat()),
            _ => self.link.write(&parts.iter().map(|part| IoSlice::new(part)).collect::<Vec<_>>()),
        }?;
        self.note_written(cx, count);
        Ok(count)
    }

    #[inline(always)]
    fn transmit_bytes(&mut self, bytes: &[u8]) -> Attempt<usize> {
        match &mut self.secure {
            Some(secure) => secure.write(bytes),
            None => self.link.write(&[IoSlice::new(bytes)]),
        }
    }

    pub(super) fn enqueue(&mut self, cx: &mut Context<'_>, push: impl FnOnce(&mut OutputQueue)) {
        let was_empty = self.output.queue.is_empty();
        push(&mut self.output.queue);
        self.update_blocked(cx);
        if was_empty {
            self.restart_write_clock(cx);
            self.update_interest(cx);
        }
    }

    /// Drops all output. The error is reported after the input that the peer sent first.
    #[cold]
    pub(super) fn break_output(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        let was_blocked = self.output.is_blocked;
        self.output.is_broken = true;
        self.output.discard();
        if !self.has_undelivered_input() {
            return self.fail(cx, error);
        }
        self.input.failure.get_or_insert(error);
        // A program that paused until `on_drain` would otherwise never resume, nor hear of the error.
        self.pending.drain |= was_blocked && self.input.is_paused;
        self.call_next_source(cx);
        self.update_input_hold(cx);
        self.rearm(cx);
        self.redeliver_later(cx);
    }

    pub(super) fn update_blocked(&mut self, cx: &mut Context<'_>) {
        let was_blocked = self.output.is_blocked;
        self.output.is_blocked = self.policy.tuning.watermarks.blocks(was_blocked, self.output.queue.len());
        if was_blocked && !self.output.is_blocked {
            (self.pending.drain, self.output.length_limit) = (true, 0);
            self.call_next_source(cx);
        }
        self.update_input_hold(cx);
    }

    /// Says whether the kernel refused to take more.
    pub(super) fn write_queue(&mut self, cx: &mut Context<'_>) -> bool {
        let mut budget = TURN_BUDGET;
        while budget > 0 && !self.output.queue.is_empty() && !self.output.is_broken {
            let (link, secure) = (&self.link, &mut self.secure);
            let allowed = secure.as_ref().map_or(u64::MAX, |secure| secure.may_write());
            if allowed == 0 {
                break;
            }
            let mut is_full = false;
            let outcome = self.output.queue.offer(allowed, |front| match (front, secure.as_mut()) {
                (Front::Bytes(parts), Some(secure)) if secure.is_established() => secure.write(&parts[0]),
                (Front::Bytes(parts), _) => link
                    .write(parts)
                    .inspect(|&count| is_full = count < parts.iter().map(|part| part.len()).sum()),
                (Front::WithDescriptors(bytes, descriptors), _) => link.send_descriptors(bytes, descriptors),
                (Front::File(file, offset, length), _) => {
                    budget = 0;
                    link.send_file(file, offset, length.min(FILE_BUDGET) as usize)
                }
            });
            match outcome {
                Ok(count) => {
                    secure.iter_mut().for_each(|secure| secure.note_written(count));
                    budget = if is_full { 0 } else { budget.saturating_sub(count as u64) };
                    self.note_written(cx, count);
                }
                Err(Halt::Failed(error)) => self.break_output(cx, error),
                Err(Halt::WantsRead | Halt::WantsWrite) => return true,
            }
        }
        false
    }

    /// The descriptor is writable, or has hung up.
    pub(super) fn flush_queue(&mut self, cx: &mut Context<'_>, has_hung_up: bool) {
        if !self.output.is_waiting() {
            return;
        }
        // A terminal whose other side is gone may go on saying "try again".
        if self.write_queue(cx) && has_hung_up && !self.wants_input() {
            self.break_output(cx, io_error("write", Errno::EPIPE));
        }
        self.update_blocked(cx);
        self.advance_handshake(cx);
        // In a turn this waits for `on_drain`, which a close would cancel.
        if !cx.is_in_turn() {
            self.finish_if_drained(cx);
            self.update_interest(cx);
        }
    }

    /// The stream has become usable. An `end` asked for meanwhile takes effect after `on_ready`.
    pub(super) fn catch_up(&mut self, cx: &mut Context<'_>) {
        self.write_queue(cx);
        self.update_blocked(cx);
    }

    /// Whether `end` still has anything to do.
    pub fn is_output_open(&self) -> bool {
        self.output.side == Side::Open && !self.is_terminal()
    }

    /// Finishes output once the queue is empty.
    pub fn end_output(&mut self, cx: &mut Context<'_>) {
        if !self.is_output_open() {
            return;
        }
        self.flush_corked(cx);
        (self.output.side, self.closing) = (Side::Draining, None);
        if self.secure.is_some() && cx.is_current() {
            self.begin_handshake(cx);
            self.rearm(cx);
        }
        self.notify_sources(cx);
        self.finish_if_drained(cx);
        self.update_interest(cx);
    }

    pub(super) fn finish_if_drained(&mut self, cx: &mut Context<'_>) {
        if !self.output.queue.is_empty() || !self.is_healthy() {
            return;
        }
        match self.output.side {
            Side::Draining if self.can_transmit() && self.secure.is_some() => self.shut_down_transport(cx),
            Side::Draining if self.can_transmit() => self.finish_output(cx, "shutdown"),
            _ => {}
        }
    }

    /// Drops the queue and finishes output now.
    pub fn close_write(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.secure.is_some() {
            return refuse("an abrupt end of output is unavailable for TLS; use end()");
        }
        if !self.is_terminal() && !self.output.is_finished() {
            self.end_by_program(cx, |_, _| ());
            self.output.discard();
            self.pending.drain = false;
            self.notify_sources(cx);
            self.update_input_hold(cx);
            if self.is_open() {
                self.finish_output(cx, "shutdown_write")
            } else {
                self.output.side = Side::Draining
            }
            self.update_interest(cx);
        }
        Ok(())
    }

    fn finish_output(&mut self, cx: &mut Context<'_>, operation: &'static str) {
        self.output.side = Side::Shut;
        self.shut_down(cx, crate::sys::socket::Shutdown::Write, operation);
        self.link.finish_writing(cx);
    }
}
