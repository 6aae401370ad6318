//! Raw input that goes straight into the host's memory, for a stream with nothing else on its mind.

use super::link::MAIN;
use super::{Stream, input, output};
use crate::callback::{Call, Callback};
use crate::resource::{Context, Resource};
use crate::sys::epoll::Events;
use crate::sys::io::Room;

impl Stream {
    /// Open in both directions, with nothing held, owed or left to read.
    #[inline(always)]
    pub(super) fn is_at_ease(&self) -> bool {
        let (input, owed) = (&self.input, &self.owed);
        let is_plain = self.secure.is_none() & self.relays.is_none() & self.consumer.is_none();
        let owes = owed.ready | owed.transport_ready | owed.drain | owed.input_now;
        (is_plain & self.is_open() & self.is_sound() & !owes)
            & ((input.side == input::Side::Open) & !input.is_paused & input.is_spent())
            & matches!(self.output.side, output::Side::Open | output::Side::Absent)
    }

    #[inline(always)]
    pub(super) fn read_directly(&mut self, cx: &mut Context<'_>, room: &mut Room) -> Option<Call> {
        let tuning = &self.policy.tuning;
        let is_raw = self.policy.framer.is_none() && tuning.read_batch_bytes == 0;
        if !(is_raw && tuning.read_size <= room.len() && self.is_at_ease()) {
            self.ready(cx, MAIN, Events::READ);
            return None;
        }
        let limit = tuning.read_size.min(self.input.note(Events::READ, tuning.read_budget_bytes));
        let outcome = self.link.read_into(&mut room[..limit]);
        let bytes = outcome.unwrap_or_default();
        if !self.note_outcome(cx, super::link::received(outcome.map(<[u8]>::len), limit)) {
            return None;
        }
        (self.input.is_delivering, self.input.is_direct) = (true, true);
        Some(cx.call_with_bytes(Callback::OnData, bytes.into()))
    }
}
