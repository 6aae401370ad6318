//! Taking bytes from the kernel or the transport, within a turn's budget.

use super::delivery::Delivery;
use super::input::Side;
use super::link::{MAIN, io_error, received};
use super::{Stream, output};
use crate::engine::callback::{Call, Callback};
use crate::engine::read_ahead::READ_AHEAD_SIZE;
use crate::engine::resource::{Context, Resource};
use crate::net::transport::{Attempt, Halt, Received};
use crate::sys::epoll::Events;
use crate::sys::io::UninitBuf;
use crate::sys::socket;

impl Stream {
    /// Whether a read may go straight to `on_data`: nothing is buffered, paused, ending or due first.
    #[inline(always)]
    pub(super) fn can_read_direct(&self) -> bool {
        let (input, pending) = (&self.input, &self.pending);
        let is_plain = self.secure.is_none() & (self.delivery == Delivery::Raw);
        let owes = pending.ready | pending.transport_ready | pending.drain | pending.input_now;
        (is_plain & self.is_open() & self.is_healthy() & !owes)
            & ((input.side == Side::Open) & !input.is_paused & !input.awaits_output & input.is_spent())
            & input.failure.is_none()
            & matches!(self.output.side, output::Side::Open | output::Side::Absent)
    }

    /// Reads raw input straight into the host's memory, where `can_read_direct` allows.
    #[inline(always)]
    pub(super) fn read_directly(&mut self, cx: &mut Context<'_>, room: &mut UninitBuf) -> Option<Call> {
        let tuning = &self.policy.tuning;
        if !(tuning.read_batch_bytes == 0 && tuning.read_size <= room.len() && self.can_read_direct()) {
            self.ready(cx, MAIN, Events::READ);
            return None;
        }
        let limit = tuning.read_size.min(self.input.note(Events::READ, tuning.read_budget_bytes));
        let outcome = self.link.read_into(&mut room[..limit]);
        let bytes = outcome.unwrap_or_default();
        if !self.note_outcome(cx, received(outcome.map(<[u8]>::len), limit)) {
            return None;
        }
        (self.input.is_delivering, self.input.is_direct) = (true, true);
        Some(cx.call_with_bytes(Callback::OnData, bytes.into()))
    }

    /// A long read is left out, since it would be copied.
    pub(super) fn can_read_ahead(&self) -> bool {
        let (input, tuning) = (&self.input, &self.policy.tuning);
        let is_awaited = match self.delivery {
            Delivery::Raw | Delivery::Frames | Delivery::Protocol => true,
            Delivery::Pull => self.has_pending_read(),
            Delivery::Batches | Delivery::Relay | Delivery::Consumer => false,
        };
        let is_plain = self.is_open() && self.secure.is_none() && self.link.is_plain_socket();
        let least_limit =
            tuning.read_size.min(tuning.max_buffer).min(tuning.read_budget_bytes.wrapping_sub(1));
        (is_awaited && is_plain && self.is_healthy() && self.wants_input())
            && (input.is_spent() && !input.has_long_reads && least_limit >= READ_AHEAD_SIZE)
    }

    pub(super) fn note_read_ahead(&mut self, cx: &mut Context<'_>, outcome: crate::sys::Result<&[u8]>) {
        self.input.note(Events::NONE, 0);
        self.input.buffer.append(outcome.unwrap_or_default());
        self.note_outcome(cx, received(outcome.map(<[u8]>::len), READ_AHEAD_SIZE));
        let rest = self.policy.tuning.read_size - READ_AHEAD_SIZE;
        if self.input.has_long_reads && rest > 0 {
            // So that the callback gets as much as a plain read would have given it.
            self.input.note(Events::NONE, rest);
            self.read_once(cx);
            self.input.buffer.end_lease(cx.read_buffer());
            self.input.has_long_reads = true;
        }
    }

    /// One read, if the turn allows it. Says whether it brought bytes.
    #[inline]
    pub(super) fn read(&mut self, cx: &mut Context<'_>) -> bool {
        self.flush_replies(cx);
        self.input.budget.allows_read()
            && self.input.side == Side::Open
            && cx.may_take_more()
            && self.is_healthy()
            && self.is_transport_ready()
            && self.read_once(cx)
    }

    pub(super) fn read_once(&mut self, cx: &mut Context<'_>) -> bool {
        let (input, link, secure) = (&mut self.input, &self.link, &mut self.secure);
        let limit = input.budget.limit(self.policy.tuning.read_size);
        let outcome = input.buffer.fill(cx.read_buffer(), |room| match secure {
            Some(secure) => secure.read(room, limit),
            None => link.read(room, limit),
        });
        self.note_outcome(cx, outcome)
    }

    /// Says whether the read brought bytes.
    #[inline(always)]
    fn note_outcome(&mut self, cx: &mut Context<'_>, outcome: Attempt<Received>) -> bool {
        let input = &mut self.input;
        match outcome {
            Ok(Received::Bytes { count, more }) => {
                input.budget.spend(count, more);
                (input.skip_limit_until_read, input.has_long_reads) = (false, count >= READ_AHEAD_SIZE);
                self.note_read(cx);
                return true;
            }
            Ok(Received::End) => input.side = Side::Ending,
            Err(halt) => self.note_halt(cx, halt),
        }
        false
    }

    #[inline(never)]
    fn note_halt(&mut self, cx: &mut Context<'_>, halt: Halt) {
        let input = &mut self.input;
        if let Halt::Failed(error) = halt {
            let was_pending =
                input.budget.readiness.has(Events::ERROR) && self.link.is_socket() && error.errno().is_some();
            input.failure.get_or_insert(if was_pending { error.with("operation", "socket") } else { error });
            input.side = Side::Ending;
        } else {
            input.budget.bytes = 0;
            self.check_socket(cx);
            self.input.budget.clear();
        }
    }

    pub(super) fn check_socket(&mut self, cx: &mut Context<'_>) {
        let is_flagged = self.input.budget.readiness.has(Events::ERROR) && self.link.is_socket();
        let Some(fd) = self.link.read_fd().filter(|_| is_flagged) else { return };
        match socket::take_error(fd) {
            Some(errno) => self.break_output(cx, io_error("socket", errno)),
            None => socket::discard_notices(fd),
        }
    }
}
