//! The stream's side of a turn: what it makes of readiness, and the order of its callbacks.

use super::delivery::Delivery;
use super::link::{SEPARATE_WRITE, io_error};
use super::output::Side;
use super::{ErrorState, Phase, Stream};
use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::callback::{Arguments, Call, CallBytes, Callback};
use crate::engine::resource::{AbandonReason, Context, Disposition, FastPath, Next, Resource, ResourceKind};
use crate::net::connector::Progress;
use crate::sys;
use crate::sys::Errno;
use crate::sys::epoll::Events;
use crate::sys::io::UninitBuf;
use std::mem::take;
use std::os::fd::RawFd;

impl Stream {
    #[inline]
    fn next_call(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        loop {
            if let Some(call) = self.consumer.is_some().then(|| self.next_for_consumer(cx)).flatten() {
                return Some(call);
            }
            if !self.is_healthy() {
                return self.next_error_call(cx);
            }
            let call = match &mut self.phase {
                Phase::Ended(_) => return take(&mut self.pending.close).then(|| cx.call(Callback::OnClose)),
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
            if self.is_open()
                && self.is_healthy()
                && !self.has_pending_notice(cx)
                && !self.finish_callback_run(cx)
            {
                return None;
            }
        }
    }

    #[cold]
    fn next_error_call(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let ErrorState::Pending(error) = std::mem::replace(&mut self.error_state, ErrorState::Reporting)
        else {
            return None;
        };
        self.fail_reads(cx, &error);
        self.fail_waiters(cx, &error);
        Some(cx.call_with(Callback::OnError, [error.into()]).guarded())
    }

    /// `None` while there is nothing to do.
    fn next_while_connecting(&mut self, cx: &mut Context<'_>, progress: Progress) -> Option<Option<Call>> {
        match progress {
            Progress::Waiting => return None,
            Progress::Configure(fd, address) => {
                return Some(Some(cx.call_with(Callback::ConfigureSocket, [fd.into(), address.into()])));
            }
            Progress::Connected { socket, local, peer, may_be_reset } => {
                self.establish(cx, socket, (local, peer), may_be_reset)
            }
            Progress::Failed(error) => self.fail(cx, error),
        }
        Some(None)
    }

    #[inline]
    fn next_while_open(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let (in_turn, pending) = (cx.is_in_turn(), &mut self.pending);
        if in_turn && take(&mut pending.transport_ready) {
            return Some(cx.call(Callback::OnTransportReady));
        }
        if in_turn && take(&mut pending.ready) {
            return Some(cx.call(Callback::OnReady));
        }
        if pending.ready || pending.transport_ready {
            return None;
        }
        if pending.drain && (take(&mut pending.drain_now) || in_turn) {
            pending.drain = false;
            return Some(cx.call(Callback::OnDrain));
        }
        if in_turn && take(&mut pending.reference_check) {
            return Some(cx.call(Callback::CheckReferences));
        }
        if let Some(call) =
            (in_turn && take(&mut self.pending.size_check)).then(|| self.next_resize(cx)).flatten()
        {
            return Some(call);
        }
        let pending = &self.pending;
        if !self.input.is_delivering && (in_turn || pending.input_now) { self.next_input(cx) } else { None }
    }

    /// Runs when no callback is left. Says whether it made another one due.
    #[inline]
    fn finish_callback_run(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.input.is_delivering {
            self.pending.input_now = false;
            self.flush_replies(cx);
            self.finish_input_run(cx);
        }
        if self.output.side != Side::Open && cx.is_in_turn() {
            self.finish_if_drained(cx);
        }
        if self.is_waiting_for_reader() {
            self.watch_for_reader(cx);
        }
        self.update_interest(cx);
        !self.is_open() || !self.is_healthy() || self.has_pending_notice(cx)
    }

    #[inline]
    fn has_pending_notice(&self, cx: &Context<'_>) -> bool {
        (self.pending.ready || self.pending.transport_ready || self.pending.drain) && cx.is_in_turn()
    }

    #[inline(always)]
    fn may_go_on_with_frames(&self) -> bool {
        let is_undisturbed = !(self.input.is_paused
            || self.input.awaits_output
            || self.pending.drain
            || self.pending.transport_ready);
        self.delivery == Delivery::Frames && self.is_healthy() && is_undisturbed
    }

    fn ready_while_open(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        if part == SEPARATE_WRITE {
            if ready.has(Events::BROKEN) {
                return self.break_output(cx, io_error("write", Errno::EPIPE));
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
            _ if self.link.kind == ResourceKind::Tty => {
                self.follow_resizes(cx)?;
                self.start(cx).inspect_err(|_| {
                    self.link.terminal_mut().into_iter().for_each(|it| it.unsubscribe(cx))
                })?;
            }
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

    fn signalled(&mut self, _number: i32, _count: u64) {
        self.pending.size_check = true;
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
        use Callback::{OnDrain, OnEof, OnReady, OnTransportReady, Operation};
        let call = self.next_call(cx)?;
        // These callbacks of a pull object may wait for its next read, in a nested turn.
        Some(match (&self.pull, call.callback) {
            (Some(pull), Operation) => Next::Reentrant(pull.delivered, call),
            (Some(_), OnReady | OnTransportReady | OnDrain | OnEof) => Next::Reentrant(Handle::NONE, call),
            _ => Next::Call(call),
        })
    }

    fn operation_cancelled(&mut self, cx: &mut Context<'_>, operation: Handle) {
        self.cancel_waiter(operation);
        self.cancel_read(cx, operation);
    }

    fn read_into(&mut self, cx: &mut Context<'_>, room: &mut UninitBuf) -> Option<Call> {
        self.read_directly(cx, room)
    }

    fn fast_path(&mut self, callback: Callback, call_bytes: &mut CallBytes) -> FastPath {
        match (callback, &self.input.ahead) {
            (Callback::OnMessage, Some(frame)) if self.may_go_on_with_frames() => {
                call_bytes.bytes = self.deliver(frame.clone());
                FastPath::Repeat(Arguments::Bytes)
            }
            (Callback::OnData, _) if self.input.is_direct && self.can_read_direct() => {
                self.input.is_delivering = false;
                FastPath::Done
            }
            _ => FastPath::Fallback,
        }
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, died: bool) {
        match callback {
            Callback::OnData | Callback::OnMessage | Callback::OnMessages | Callback::OnProtocol => {
                self.input.is_delivering = false;
                self.finish_protocol_call();
            }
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
        self.flush_corked(cx);
        if !self.input.is_delivering {
            self.pending.input_now = false;
            self.input.buffer.end_lease(cx.read_buffer());
        }
    }

    fn flush(&mut self, cx: &mut Context<'_>) {
        self.flush_corked(cx);
    }

    fn wants_read_ahead(&self) -> bool {
        self.can_read_ahead()
    }

    fn take_read_ahead(&mut self, cx: &mut Context<'_>, received: sys::Result<&[u8]>) {
        self.note_read_ahead(cx, received);
    }

    fn prepare_send(&mut self) -> Option<(RawFd, Vec<u8>)> {
        self.lend_corked()
    }

    fn complete_send(&mut self, cx: &mut Context<'_>, bytes: Vec<u8>, outcome: sys::Result<usize>) -> bool {
        self.return_corked(cx, bytes, outcome)
    }

    fn close_for_parent(&mut self, cx: &mut Context<'_>) {
        self.close(cx);
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        self.pending.close = false;
        self.is_ended_by_program |= !self.is_terminal();
        self.consumer.iter_mut().for_each(|consumer| consumer.silence());
        if !self.is_terminal() {
            self.terminate(cx, why.state(ObjectState::Closed));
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
        self.update_interest(cx);
        cx.schedule_next_turn();
        Ok(())
    }

    fn awaits_real_time(&self) -> bool {
        matches!(self.phase, Phase::Connecting(_)) || !(self.is_terminal() || self.is_transport_ready())
    }
}
