//! The stream's side of a turn: what it makes of readiness, and the order of its callbacks.

use super::link::{SEPARATE_WRITE, io_error};
use super::output::Side;
use super::{Phase, Stream, Trouble};
use crate::base::error::{Result, refuse};
use crate::engine::callback::{Arguments, Call, Callback, Loan};
use crate::engine::resource::{Abandonment, Context, Disposition, Next, Resource, ResourceKind, Sequel};
use crate::net::connector::Progress;
use crate::sys::Errno;
use crate::sys::epoll::Events;
use crate::sys::io::Room;
use std::mem::take;

impl Stream {
    #[inline]
    fn next_call(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        loop {
            if let Some(call) = self.consumer.is_some().then(|| self.next_for_consumer(cx)).flatten() {
                return Some(call);
            }
            if !self.is_sound() {
                return self.next_in_trouble(cx);
            }
            let call = match &mut self.phase {
                Phase::Ended(_) => return take(&mut self.owed.close).then(|| cx.call(Callback::OnClose)),
                Phase::Connecting(connector) if cx.is_in_turn() => {
                    let progress = connector.progress();
                    self.next_while_connecting(cx, progress)?
                }
                Phase::Connecting(_) => return None,
                Phase::Open => self.next_while_open(cx),
            };
            if call.is_some() {
                return call;
            }
            if self.is_open() && self.is_sound() && !self.owes_notice(cx) && !self.end_burst(cx) {
                return None;
            }
        }
    }

    #[cold]
    fn next_in_trouble(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let Trouble::Pending(error) = std::mem::replace(&mut self.trouble, Trouble::Reporting) else {
            return None;
        };
        Some(cx.call_with(Callback::OnError, [error.into()]).guarded())
    }

    /// `None` while there is nothing to do.
    fn next_while_connecting(&mut self, cx: &mut Context<'_>, progress: Progress) -> Option<Option<Call>> {
        match progress {
            Progress::Waiting => return None,
            Progress::Configure(fd, address) => {
                return Some(Some(cx.call_with(Callback::ConfigureSocket, [fd.into(), address.into()])));
            }
            Progress::Connected { socket, peer, was_reset } => self.establish(cx, socket, peer, was_reset),
            Progress::Failed(error) => self.fail(cx, error),
        }
        Some(None)
    }

    #[inline]
    fn next_while_open(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let (in_turn, owed) = (cx.is_in_turn(), &mut self.owed);
        if in_turn && take(&mut owed.transport_ready) {
            return Some(cx.call(Callback::OnTransportReady));
        }
        if in_turn && take(&mut owed.ready) {
            return Some(cx.call(Callback::OnReady));
        }
        if owed.ready || owed.transport_ready {
            return None;
        }
        if owed.drain && (take(&mut owed.drain_now) || in_turn) {
            owed.drain = false;
            return Some(cx.call(Callback::OnDrain));
        }
        if in_turn && take(&mut owed.reference_check) {
            return Some(cx.call(Callback::CheckReferences));
        }
        if !self.input.is_delivering && (in_turn || owed.input_now) { self.next_input(cx) } else { None }
    }

    /// Tidies up after the last callback of a run. Says whether that gave rise to another.
    #[inline]
    fn end_burst(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.input.is_delivering {
            self.owed.input_now = false;
            self.release_replies(cx);
            self.rest_input(cx);
        }
        if self.output.side != Side::Open && cx.is_in_turn() {
            self.finish_if_drained(cx);
        }
        self.settle(cx);
        !self.is_open() || !self.is_sound() || self.owes_notice(cx)
    }

    #[inline]
    fn owes_notice(&self, cx: &Context<'_>) -> bool {
        (self.owed.ready || self.owed.transport_ready || self.owed.drain) && cx.is_in_turn()
    }

    #[inline(always)]
    fn may_go_on_with_frames(&self) -> bool {
        let is_plain = self.relays.is_none() && self.consumer.is_none() && self.is_sound();
        let is_undisturbed = !(self.input.is_paused
            || self.input.awaits_output
            || self.owed.drain
            || self.owed.transport_ready);
        is_plain && is_undisturbed && self.policy.tuning.message_batch_size == 0
    }

    fn ready_while_open(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        if part == SEPARATE_WRITE {
            if ready.has(Events::BROKEN) {
                return self.break_output(cx, io_error("write", Errno(libc::EPIPE)));
            }
        } else {
            self.input.note(ready, self.policy.tuning.read_budget_bytes);
        }
        if self.secure.is_some() {
            self.ready_when_secure(cx);
        }
        // After a reset, what the peer sent first is delivered before a write can fail.
        let is_reset = ready.has(Events::ERROR) && self.link.is_socket();
        if ready.has(Events::WRITE | Events::HANG_UP) && self.link.is_written_through(part) && !is_reset {
            self.flush_queue(cx, ready.has(Events::HANG_UP));
        }
    }
}

impl Resource for Stream {
    fn kind(&self) -> Option<ResourceKind> {
        Some(self.link.kind)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        match &mut self.phase {
            Phase::Connecting(connector) => connector.start(cx),
            _ => self.start(cx)?,
        }
        self.is_attached = true;
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        match &mut self.phase {
            Phase::Open => self.ready_while_open(cx, part, ready),
            Phase::Connecting(connector) => connector.ready(cx, part, ready),
            Phase::Ended(_) => {}
        }
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        match &mut self.phase {
            Phase::Open => self.check_deadlines(cx),
            Phase::Connecting(_) if self.deadlines.is_explicit_due(cx.now()) => self.check_deadlines(cx),
            Phase::Connecting(connector) => connector.alarm(cx),
            Phase::Ended(_) => {}
        }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        self.next_call(cx).map(Next::Call)
    }

    fn read_into(&mut self, cx: &mut Context<'_>, room: &mut Room) -> Option<Call> {
        self.read_directly(cx, room)
    }

    fn sequel(&mut self, callback: Callback, loan: &mut Loan) -> Sequel {
        match (callback, &self.input.ahead) {
            (Callback::OnMessage, Some(frame)) if self.may_go_on_with_frames() => {
                loan.bytes = self.deliver(frame.clone());
                Sequel::Again(Arguments::Bytes)
            }
            (Callback::OnData, _) if self.input.is_direct && self.is_at_ease() => {
                self.input.is_delivering = false;
                Sequel::Rest
            }
            _ => Sequel::Unknown,
        }
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, died: bool) {
        match callback {
            Callback::OnData | Callback::OnMessage | Callback::OnMessages => self.input.is_delivering = false,
            Callback::OnError => self.close(cx),
            Callback::OnClose => self.release(cx),
            Callback::ConsumerCreate
            | Callback::ConsumerMessage
            | Callback::ConsumerInput
            | Callback::ConsumerFlush
            | Callback::ConsumerEvent
            | Callback::ConsumerSwap => self.leave_provider(cx, callback, died),
            Callback::ConfigureSocket => {
                if let (Phase::Connecting(connector), true) = (&mut self.phase, cx.is_ours()) {
                    connector.hook_returned(cx);
                }
            }
            _ => {}
        }
    }

    fn interrupt(&mut self, cx: &mut Context<'_>) {
        self.release_held(cx);
        if !self.input.is_delivering {
            self.owed.input_now = false;
            self.input.buffer.settle(&mut cx.runtime.read_buffer);
        }
    }

    fn flush(&mut self, cx: &mut Context<'_>) {
        self.release_held(cx);
    }

    fn evict(&mut self, cx: &mut Context<'_>) {
        self.close(cx);
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: Abandonment) {
        self.owed.close = false;
        self.is_ended_by_program |= !self.is_terminal();
        self.consumer.iter_mut().for_each(|consumer| consumer.silence());
        if !self.is_terminal() {
            self.terminate(cx, why.state("closed"));
        }
    }

    fn dispositions(&self) -> &'static [Disposition] {
        if self.link.is_socket() { &[Disposition::Move] } else { &[] }
    }

    fn check_fork(&self) -> Result<()> {
        match self.phase {
            Phase::Connecting(_) => {
                refuse("a Stream that is still connecting must be established before fork")
            }
            Phase::Open if self.secure.is_some() => {
                refuse("a Stream with a non-plain transport cannot survive fork")
            }
            _ => Ok(()),
        }
    }

    fn rejoin(&mut self, cx: &mut Context<'_>, _disposition: Disposition) -> Result<()> {
        self.settle(cx);
        cx.later();
        Ok(())
    }

    fn awaits_outside(&self) -> bool {
        matches!(self.phase, Phase::Connecting(_)) || !(self.is_terminal() || self.is_transport_ready())
    }
}
