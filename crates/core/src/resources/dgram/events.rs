//! The Dgram's side of a turn: what it makes of readiness, and the order of its callbacks.

use super::{Dgram, Phase, Urgent};
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::state::ObjectState;
use crate::engine::callback::{Arguments, Call, CallBytes, Callback};
use crate::engine::resource::{AbandonReason, Context, FastPath, Next, Resource, ResourceKind};
use crate::net::endpoint::describe_address;
use crate::sys::epoll::Events;
use crate::sys::{Errno, socket};

/// The kernel gives no address at all for a Unix sender that has no name.
static UNNAMED: [u8; 2] = (socket::AF_UNIX as u16).to_ne_bytes();

fn on_error(cx: &mut Context<'_>, error: Box<Error>) -> Call {
    cx.call_with(Callback::OnError, [error.into()])
}

#[cold]
fn oversized(length: usize, limit: usize) -> Box<Error> {
    let message = format!("received a datagram of {length} bytes; max_datagram_size is {limit}");
    Error::new(ErrorKind::DatagramSize, "receive", message).with("datagram_size", length).with("limit", limit)
}

impl Dgram {
    #[inline]
    fn next_in_turn(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if std::mem::take(&mut self.owes_ready) {
            return Some(cx.call(Callback::OnReady));
        }
        if let Some(error) = self.errors.pop_front() {
            return Some(on_error(cx, error));
        }
        if self.queue.take_drain() {
            return Some(cx.call(Callback::OnDrain));
        }
        let call = self.next_packet(cx);
        if call.is_none() {
            self.rest(cx);
        }
        call
    }

    #[inline]
    fn next_packet(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if self.is_paused || self.budget == 0 {
            return None;
        }
        if self.input.is_empty() && self.has_backlog && cx.may_take_more() {
            if let Err(errno) = self.receive(cx) {
                return Some(on_error(cx, self.socket_error("receive", errno)));
            }
        }
        if self.lend_packet(cx.call_bytes()) {
            return Some(cx.call(Callback::OnDatagram).passing(Arguments::Packet));
        }
        self.errors.pop_front().map(|error| on_error(cx, error))
    }

    /// Delivers what had been read before `detach`, and then lets go.
    #[cold]
    fn next_left_over(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        self.budget = 1;
        if self.lend_packet(cx.call_bytes()) {
            return Some(cx.call(Callback::OnDatagram).passing(Arguments::Packet));
        }
        let error = self.errors.pop_front();
        if error.is_none() {
            self.input.end_lease(cx.shared());
            cx.release();
        }
        error.map(|error| on_error(cx, error))
    }

    /// False if there is none, or if it was too long and has become an error.
    #[inline(always)]
    fn lend_packet(&mut self, call_bytes: &mut CallBytes) -> bool {
        let (Some(packet), limit) = (self.input.take(), self.policy.max_datagram_size) else { return false };
        self.budget -= 1;
        if packet.length > limit {
            self.errors.push_back(oversized(packet.length, limit));
            return false;
        }
        let from =
            if packet.from.is_empty() && self.family == socket::AF_UNIX { &UNNAMED } else { packet.from };
        (call_bytes.bytes, call_bytes.address) = (packet.payload.into(), from.into());
        true
    }

    #[inline]
    fn receive(&mut self, cx: &mut Context<'_>) -> std::result::Result<(), Errno> {
        let Some(fd) = self.fd() else { return Ok(()) };
        let largest = self.policy.max_datagram_size;
        match self.input.receive(cx.shared(), fd, largest, self.budget, self.has_pktinfo) {
            // An error also cuts a batch short, and no new edge would announce what lies behind it.
            Ok(may_have_more) => self.has_backlog = may_have_more || self.is_edge,
            Err(Errno::AGAIN) => self.has_backlog = false,
            Err(errno) => {
                self.budget = 0;
                if matches!(
                    errno,
                    Errno::EBADF | Errno::ENOTSOCK | Errno::EPERM | Errno::EACCES | Errno::ENOSYS
                ) {
                    self.has_backlog = false;
                    self.hear_only_changes(cx);
                }
                return Err(errno);
            }
        }
        Ok(())
    }

    /// Ends a run of callbacks, and asks for another if epoll would not bring one.
    #[inline]
    fn rest(&mut self, cx: &mut Context<'_>) {
        self.input.end_lease(cx.shared());
        if !self.is_paused && (!self.input.is_empty() || self.has_backlog && self.is_edge) {
            cx.schedule_next_turn();
        }
    }

    #[cold]
    fn socket_error(&self, operation: &'static str, errno: Errno) -> Box<Error> {
        self.peer
            .iter()
            .fold(Error::system(ErrorKind::Io, operation, errno), |error, peer| describe_address(peer, error))
    }

    #[cold]
    fn hear_only_changes(&mut self, cx: &mut Context<'_>) {
        self.is_edge = true;
        self.update_interest(cx);
    }

    /// A socket that was shut down stays ready, and so does one with an unread `IP_RECVERR` queue.
    #[cold]
    fn trouble(&mut self, cx: &mut Context<'_>, ready: Events) {
        match self.fd().filter(|_| ready.has(Events::ERROR)).and_then(socket::take_error) {
            Some(errno) => self.errors.push_back(self.socket_error("socket", errno)),
            None => self.hear_only_changes(cx),
        }
    }
}

impl Resource for Dgram {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Dgram)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        match self.phase {
            Phase::Open => self.activate(cx)?,
            _ => self.start_dialling(cx),
        }
        self.is_attached = true;
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, ready: Events) {
        match self.phase {
            Phase::Open => {}
            Phase::Dialling(_) => return self.lookup_ready(cx),
            Phase::Ended(_) => return,
        }
        self.has_backlog |= ready.has(Events::READ);
        cx.renew_budget(&mut self.budget, self.policy.per_turn);
        if ready.has(Events::BROKEN | Events::PEER_DONE) {
            self.trouble(cx, ready);
        }
        let is_place_asked_for = self.is_edge && ready == Events::NONE && self.retry_delay.is_none();
        if !self.queue.is_empty() && (ready.has(Events::WRITE) || is_place_asked_for) {
            self.flush_queue(cx);
        }
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        self.flush_queue(cx);
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        let call = match (self.urgent.take(), &mut self.phase) {
            (Some(Urgent::Error(error)), _) => on_error(cx, error),
            (Some(Urgent::Close), _) => cx.call(Callback::OnClose),
            (None, Phase::Open) if cx.is_in_turn() => self.next_in_turn(cx)?,
            (None, Phase::Ended(ObjectState::Detached)) if cx.is_in_turn() => self.next_left_over(cx)?,
            (None, Phase::Dialling(dial)) => {
                let address = dial.take_hook()?;
                cx.call_with(Callback::ConfigureSocket, [address.into()])
            }
            (None, Phase::Open | Phase::Ended(_)) => return None,
        };
        Some(Next::Call(call))
    }

    fn fast_path(&mut self, callback: Callback, call_bytes: &mut CallBytes) -> FastPath {
        let is_undisturbed = self.urgent.is_none() && self.errors.is_empty() && !self.queue.is_blocked();
        let may_deliver = matches!(self.phase, Phase::Open) && !self.is_paused && self.budget > 0;
        if callback == Callback::OnDatagram && is_undisturbed && may_deliver && self.lend_packet(call_bytes) {
            return FastPath::Repeat(Arguments::Packet);
        }
        FastPath::Fallback
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, _died: bool) {
        match callback {
            Callback::ConfigureSocket => self.hook_returned(cx),
            Callback::OnError if self.has_failed() => cx.release(),
            Callback::OnClose => cx.release(),
            _ => {}
        }
    }

    fn interrupt(&mut self, cx: &mut Context<'_>) {
        self.input.end_lease(cx.shared());
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        self.end(cx, why.state(ObjectState::Closed));
        self.drop_input(cx);
        self.urgent = None;
    }

    fn check_fork(&self) -> Result<()> {
        if self.awaits_real_time() { refuse("Datagram must be active before fork") } else { Ok(()) }
    }

    fn awaits_real_time(&self) -> bool {
        matches!(self.phase, Phase::Dialling(_))
    }
}
