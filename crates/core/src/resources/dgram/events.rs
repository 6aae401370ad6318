//! The Dgram's side of a turn: readiness, alarms and the order of its callbacks.

use super::receive::on_error;
use super::{Dgram, Immediate, Phase};
use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::callback::{Arguments, Call, CallBytes, Callback};
use crate::engine::resource::{AbandonReason, Context, FastPath, Next, Resource, ResourceKind};
use crate::net::connector::Connector;
use crate::sys::epoll::Events;

impl Dgram {
    #[inline]
    fn next_in_turn(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        self.is_delivering = false;
        self.flush_replies(cx);
        if std::mem::take(&mut self.is_on_ready_due) {
            return Some(cx.call(Callback::OnReady));
        }
        if let Some(error) = self.errors.pop_front() {
            return Some(self.report(cx, error));
        }
        if self.queue.take_drain() {
            return Some(cx.call(Callback::OnDrain));
        }
        let call = self.next_packet(cx);
        if call.is_none() {
            self.end_delivery(cx);
        }
        call
    }
}

impl Resource for Dgram {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Dgram)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        match self.phase {
            Phase::Open => self.activate(cx)?,
            _ => self.advance(cx, Connector::start),
        }
        self.is_attached = true;
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        match self.phase {
            Phase::Open => {}
            Phase::Connecting(_) => {
                return self.advance(cx, |connector, cx| connector.ready(cx, part, ready));
            }
            Phase::Ended(_) => return,
        }
        self.has_backlog |= ready.has(Events::READ);
        cx.renew_budget(&mut self.budget, self.policy.per_turn);
        if ready.has(Events::BROKEN | Events::PEER_DONE) {
            self.handle_error_event(cx, ready);
        }
        let is_scheduled_retry = self.is_edge && ready == Events::NONE && self.retry_delay.is_none();
        if !self.queue.is_empty() && (ready.has(Events::WRITE) || is_scheduled_retry) {
            self.flush_queue(cx);
        }
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        self.flush_queue(cx);
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        let call = match (self.immediate.pop_front(), &mut self.phase) {
            (Some(Immediate::Error(error)), Phase::Ended(_)) => self.report(cx, error),
            (Some(Immediate::Error(error)), _) => on_error(cx, error),
            (Some(Immediate::Close), _) => cx.call(Callback::OnClose),
            (None, Phase::Open) if cx.is_in_turn() => self.next_in_turn(cx)?,
            (None, Phase::Ended(ObjectState::Detached)) if cx.is_in_turn() => self.next_after_detach(cx)?,
            (None, Phase::Connecting(connecting)) => {
                let address = connecting.hook_target.take()?;
                cx.call_with(Callback::ConfigureSocket, [address.into()])
            }
            (None, Phase::Open | Phase::Ended(_)) => return None,
        };
        // These callbacks of a pull object may wait for its next packet, in a nested turn.
        Some(match call.callback {
            Callback::Operation => Next::Reentrant(std::mem::take(&mut self.read), call),
            Callback::OnReady | Callback::OnDrain if self.policy.is_pull => {
                Next::Reentrant(Handle::NONE, call)
            }
            _ => Next::Call(call),
        })
    }

    fn operation_cancelled(&mut self, cx: &mut Context<'_>, operation: Handle) {
        if self.read == operation {
            self.read = Handle::NONE;
            self.update_interest(cx);
        }
    }

    fn fast_path(&mut self, callback: Callback, call_bytes: &mut CallBytes) -> FastPath {
        let has_no_other_callback =
            self.immediate.is_empty() && self.errors.is_empty() && !self.queue.is_blocked();
        let may_deliver =
            matches!(self.phase, Phase::Open) && !self.is_paused && self.budget > 0 && !self.cork.is_due();
        if callback == Callback::OnDatagram
            && has_no_other_callback
            && may_deliver
            && self.lend_packet(call_bytes)
        {
            return FastPath::Repeat(Arguments::Packet);
        }
        FastPath::Fallback
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, _died: bool) {
        match callback {
            Callback::ConfigureSocket => self.advance(cx, Connector::hook_returned),
            Callback::OnError if self.has_failed() => cx.release(),
            Callback::OnClose => cx.release(),
            _ => {}
        }
    }

    fn flush(&mut self, cx: &mut Context<'_>) {
        self.flush_corked(cx);
    }

    fn interrupt(&mut self, cx: &mut Context<'_>) {
        self.is_delivering = false;
        self.input.end_lease(cx.shared());
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        self.end(cx, why.state(ObjectState::Closed));
        self.drop_input(cx);
        self.immediate.clear();
    }

    fn check_fork(&self) -> Result<()> {
        if self.awaits_real_time() { refuse("Datagram must be active before fork") } else { Ok(()) }
    }

    fn awaits_real_time(&self) -> bool {
        matches!(self.phase, Phase::Connecting(_))
    }
}
