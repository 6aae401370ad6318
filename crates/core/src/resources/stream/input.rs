//! Input: its state, pausing, and the end of input.

use super::Stream;
use super::delivery::Delivery;
use super::delivery::consumer::Ending;
use super::link::io_error;
use crate::base::buffer::Buffer;
use crate::base::error::{Error, Result, refuse};
use crate::base::read_budget::ReadBudget;
use crate::codec::framer::{Frame, Scan};
use crate::engine::callback::Call;
use crate::engine::resource::Context;
use crate::net::options::is_ip;
use crate::sys::epoll::Events;
use crate::sys::io::unread_bytes;
use crate::sys::{Errno, socket};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Open,
    /// The end has been read; what came before it is still being delivered.
    Ending,
    Eof,
    Closed,
    Absent,
}

pub(super) struct Input {
    pub side: Side,
    pub buffer: Buffer,
    pub scan: Scan,
    /// The frame after the one being delivered, if it is complete.
    pub ahead: Option<Frame>,
    /// A failed read or write, reported after the input that came before it.
    pub failure: Option<Box<Error>>,
    pub budget: ReadBudget,
    pub truncated: usize,
    /// `max_buffer` has been lowered, and does not apply until more input arrives.
    pub skip_limit_until_read: bool,
    pub is_paused: bool,
    /// The output queue is above `hold_input_above`.
    pub awaits_output: bool,
    /// Input is closed, but the peer may still be sending.
    pub is_discarding: bool,
    /// An input callback is on the stack.
    pub is_delivering: bool,
    /// The latest one came from `read_directly`.
    pub is_direct: bool,
    /// The latest read would have filled a read-ahead, so the next probably would too.
    pub has_long_reads: bool,
}

impl Input {
    pub fn new(is_present: bool) -> Self {
        Self {
            side: if is_present { Side::Open } else { Side::Absent },
            buffer: Buffer::default(),
            scan: Scan::default(),
            ahead: None,
            failure: None,
            budget: ReadBudget::default(),
            truncated: 0,
            skip_limit_until_read: false,
            is_paused: false,
            awaits_output: false,
            is_discarding: false,
            is_delivering: false,
            is_direct: false,
            has_long_reads: false,
        }
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        !matches!(self.side, Side::Open | Side::Ending)
    }

    /// Whether the running message callback has more frames of the same read behind it.
    #[inline]
    pub fn has_frames_waiting(&self) -> bool {
        self.is_delivering && self.ahead.is_some() && !self.is_paused
    }

    /// Whether nothing is buffered, and nothing more has been announced.
    #[inline]
    pub fn is_spent(&self) -> bool {
        (self.budget.readiness == Events::NONE) & self.buffer.is_unused()
    }

    /// Returns how many bytes this turn may read.
    #[inline]
    pub fn note(&mut self, ready: Events, budget: usize) -> usize {
        self.budget.grant(ready, budget)
    }

    pub fn forget_frames(&mut self) {
        (self.scan, self.ahead) = (Scan::default(), None);
    }

    /// An end that was read and not yet reported is left for the next reader to find.
    pub fn forget_end(&mut self) {
        if self.side == Side::Ending {
            (self.side, self.failure) = (Side::Open, None);
        }
    }

    pub fn discard(&mut self, cx: &mut Context<'_>) {
        self.forget_frames();
        self.buffer.discard();
        self.buffer.end_lease(cx.read_buffer());
    }
}

impl Stream {
    /// Whether our own side is holding input back.
    #[inline]
    pub(super) fn is_input_withheld(&self) -> bool {
        self.input.is_paused || self.input.awaits_output || self.is_destination_full()
    }

    #[inline]
    pub(super) fn input_flows(&self) -> bool {
        !self.is_input_withheld() && !self.input.is_finished()
    }

    #[inline]
    pub(super) fn wants_input(&self) -> bool {
        self.input.side == Side::Open && self.input_flows()
    }

    /// The next input callback, reading as far as the turn allows.
    #[inline]
    pub(super) fn next_input(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if !cx.is_ours() {
            return None;
        }
        if let Some(call) = self.next_for_destination(cx) {
            (self.input.is_delivering, self.input.is_direct) = (self.delivery != Delivery::Pull, false);
            return Some(call);
        }
        if let Some(call) = self.consumer.is_some().then(|| self.next_flush(cx)).flatten() {
            return Some(call);
        }
        if self.input.is_discarding && self.input.budget.readiness != Events::NONE {
            self.discard_input(cx);
        }
        if self.input.side == Side::Ending || self.input.failure.is_some() {
            self.next_at_end(cx)
        } else {
            None
        }
    }

    /// Whether the peer has sent anything that could still reach the program.
    #[cold]
    pub(super) fn has_undelivered_input(&mut self) -> bool {
        // A protocol that has paused waits for its own output, and so would never hear of the failure.
        let is_stuck = self.protocol.as_ref().is_some_and(|hosted| hosted.is_paused);
        if self.input.is_finished() || !self.is_transport_ready() || !self.is_healthy() || is_stuck {
            return false;
        }
        if self.delivery == Delivery::Pull && !self.has_pending_read() && self.is_close_awaited() {
            return false;
        }
        let is_buffered = !self.input.buffer.buffered().is_empty() && self.can_deliver_buffered();
        let is_unread = || {
            self.secure.as_ref().is_some_and(|secure| secure.has_plaintext())
                || self.link.read_fd().is_some_and(|fd| unread_bytes(fd).is_ok_and(|count| count > 0))
        };
        is_buffered || (self.input.side == Side::Open && is_unread())
    }

    /// Removes and returns all input that has been read and not delivered.
    pub fn take_input(&mut self, cx: &mut Context<'_>) -> Result<Vec<u8>> {
        self.check_live()?;
        while self.input.side == Side::Open
            && self.secure.as_ref().is_some_and(|secure| secure.has_plaintext())
        {
            self.input.note(Events::READ, 0);
            if !self.read_once(cx) {
                break;
            }
        }
        self.consume_offered();
        let bytes = self.input.buffer.buffered().to_vec();
        self.input.discard(cx);
        if self.has_end_waiting() {
            cx.schedule_next_turn();
        }
        Ok(bytes)
    }

    #[cold]
    fn next_at_end(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if self.delivery == Delivery::Pull {
            if self.is_end_withheld() {
                return None;
            }
        } else if self.input_flows() && self.is_healthy() && self.is_last_line_due() {
            self.input.buffer.append(b"\n");
            return self.next_input(cx);
        }
        if self.input.failure.is_some() && self.has_undelivered_input() {
            return None;
        }
        if let Some(error) = self.input.failure.take() {
            self.fail_input(cx, Ending::ReadError, error);
        }
        self.flush_replies(cx);
        if !(self.input_flows() && self.is_healthy()) {
            return None;
        }
        self.input.truncated = self.input.buffer.buffered().len();
        self.end_sink(cx);
        self.finish_input(cx, Side::Eof);
        if self.protocol.is_some() {
            self.end_protocol_input(cx);
            return None;
        }
        self.announce_eof(cx)
    }

    /// Whether a failure may have cut input short. A terminal's hang-up, and a pipe's lost reader, have not.
    pub(super) fn is_input_cut_short(&self) -> bool {
        let reported = self.pull.as_ref().and_then(|pull| pull.error.as_ref());
        self.input.failure.as_ref().or(reported).is_some_and(|failure| {
            self.link.is_socket() || !matches!(failure.errno(), Some(Errno::EIO | Errno::EPIPE))
        })
    }

    fn is_last_line_due(&self) -> bool {
        let is_socket = self.link.is_socket();
        let is_unread =
            || self.link.read_fd().is_some_and(|fd| unread_bytes(fd).is_ok_and(|count| count > 0));
        !self.input.buffer.buffered().is_empty()
            && self.policy.framer.as_ref().is_some_and(|framer| framer.delivers_last_line(!is_socket))
            && !self.is_input_cut_short()
            && (self.input.side == Side::Ending || !is_unread())
    }

    /// At EOF a frame that was cut off stays, for `take_input`.
    pub(super) fn finish_input(&mut self, cx: &mut Context<'_>, side: Side) {
        if side == Side::Closed {
            self.input.is_discarding = self.link.is_socket() && self.input.side == Side::Open;
            self.input.discard(cx);
        }
        self.input.side = side;
        self.input.forget_frames();
        if let Some(error) = self.input.failure.take() {
            self.fail(cx, error);
        }
        if self.is_pull() && self.is_healthy() {
            self.finish_read(cx);
        }
        self.link.finish_reading(cx);
        if self.consumer.is_some() {
            cx.request_callbacks();
        }
        self.rearm(cx);
    }

    /// The end of a run of input callbacks.
    #[inline]
    pub(super) fn finish_input_run(&mut self, cx: &mut Context<'_>) {
        self.input.buffer.end_lease(cx.read_buffer());
        if !cx.is_in_turn() {
            return;
        }
        // A stream that is reading meets a socket error by itself, after the bytes that preceded it.
        if !self.wants_input() || self.secure.as_ref().is_some_and(|secure| !secure.is_established()) {
            self.check_socket(cx);
        } else if self.secure.as_ref().is_some_and(|secure| secure.has_plaintext()) {
            cx.schedule_next_turn();
        }
        self.input.budget.clear();
    }

    /// Puts bytes that were read elsewhere behind the buffered input.
    pub fn preload(&mut self, bytes: &[u8]) {
        if !self.input.is_finished() && !bytes.is_empty() {
            self.input.buffer.append(bytes);
        }
    }

    /// Buffered input is delivered before the method returns, or when the running callback does.
    pub(super) fn redeliver_now(&mut self, cx: &mut Context<'_>) {
        self.pending.input_now |= self.is_open() && !self.input.is_delivering;
        self.redeliver_later(cx);
        cx.request_callbacks();
    }

    pub(super) fn redeliver_later(&mut self, cx: &mut Context<'_>) {
        let is_held = self.secure.as_ref().is_some_and(|secure| secure.has_plaintext())
            || (!self.pending.input_now
                && !self.input.is_delivering
                && !self.input.is_finished()
                && (self.input.side == Side::Ending
                    || self.input.failure.is_some()
                    || !self.input.buffer.buffered().is_empty()));
        if is_held {
            cx.schedule_next_turn();
        }
        self.update_interest(cx);
    }

    fn check_readable(&self) -> Result<bool> {
        if self.input.side == Side::Absent && !self.is_terminal() {
            return refuse("stream has no readable side");
        }
        Ok(!self.is_terminal() && !self.input.is_finished())
    }

    /// Stops input from the next message on.
    pub fn pause_read(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.check_readable()? {
            let was_paused = std::mem::replace(&mut self.input.is_paused, true);
            self.flush_corked(cx);
            if self.output.is_broken && !was_paused {
                // The program may have taken a failed write for backpressure, and be waiting for `on_drain`.
                self.pending.drain = true;
                cx.schedule_next_turn();
            }
            self.rearm(cx);
            self.update_interest(cx);
        }
        Ok(())
    }

    /// Undoes `pause_read`.
    pub fn resume_read(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.check_readable()? && std::mem::take(&mut self.input.is_paused) {
            self.restart_read_clock(cx);
            if self.output.is_broken {
                self.read_toward_error(cx);
            }
            self.redeliver_now(cx);
        }
        Ok(())
    }

    /// An `on_drain` that resumes, fails to write and pauses again must still get through the input.
    #[cold]
    fn read_toward_error(&mut self, cx: &mut Context<'_>) {
        let may_read =
            self.wants_input() && self.is_healthy() && self.is_transport_ready() && !self.input.is_delivering;
        if may_read && (self.input.buffer.buffered().is_empty() || !self.can_deliver_buffered()) {
            self.input.note(Events::READ, self.policy.tuning.read_budget_bytes);
            self.read_once(cx);
        }
    }

    /// Finishes input now, without `on_eof`.
    pub fn close_read(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.secure.is_some() {
            return refuse("a half-close of input is unavailable for TLS");
        }
        if !self.is_terminal() && !self.input.is_finished() {
            self.flush_corked(cx);
            self.finish_input(cx, Side::Closed);
            // TCP would tell the peer nothing, and later answer its input with a reset.
            if self.local().is_none_or(|local| !is_ip(local.family())) {
                self.shut_down(cx, socket::Shutdown::Read, "shutdown_read");
            } else if let Some(errno) = self.link.read_fd().and_then(socket::take_error) {
                self.break_output(cx, io_error("shutdown_read", errno));
            }
            self.update_interest(cx);
        }
        Ok(())
    }

    pub(super) fn shut_down(&mut self, cx: &mut Context<'_>, how: socket::Shutdown, operation: &'static str) {
        match self.link.read_fd().filter(|_| self.link.is_socket()).map(|fd| (fd, socket::shutdown(fd, how)))
        {
            // The connection is gone already: by a reset, which is the error to report, or in good order.
            Some((fd, Err(Errno::ENOTCONN))) => {
                if let Some(errno) = socket::take_error(fd) {
                    self.break_output(cx, io_error(operation, errno));
                }
            }
            Some((_, Err(errno))) => self.fail(cx, io_error(operation, errno)),
            _ => {}
        }
    }
}
