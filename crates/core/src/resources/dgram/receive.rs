//! Reading packets, and turning each into a callback.

use super::Dgram;
use crate::base::error::{Error, ErrorKind};
use crate::engine::callback::{Call, CallBytes, Callback};
use crate::engine::resource::Context;
use crate::net::endpoint::describe_address;
use crate::sys::epoll::Events;
use crate::sys::{Errno, socket};

/// The kernel gives no address at all for a Unix sender that has no name.
static UNNAMED: [u8; 2] = (socket::AF_UNIX as u16).to_ne_bytes();

pub(super) fn on_error(cx: &mut Context<'_>, error: Box<Error>) -> Call {
    cx.call_with(Callback::OnError, [error.into()])
}

#[cold]
fn oversized(length: usize, limit: usize) -> Box<Error> {
    let message = format!("received a datagram of {length} bytes; max_datagram_size is {limit}");
    Error::new(ErrorKind::DatagramSize, "receive", message).with("datagram_size", length).with("limit", limit)
}

impl Dgram {
    #[inline]
    pub(super) fn next_packet(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if !self.wants_packets() || self.budget == 0 {
            return None;
        }
        if self.input.is_empty() && self.has_backlog && cx.may_take_more() {
            if let Err(errno) = self.receive(cx) {
                return Some(self.report(cx, self.socket_error("receive", errno)));
            }
        }
        if self.lend_packet(cx.call_bytes()) {
            return Some(self.packet_call(cx));
        }
        self.errors.pop_front().map(|error| self.report(cx, error))
    }

    /// Delivers what had been read before `detach`, and then releases the Dgram.
    #[cold]
    pub(super) fn next_after_detach(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        self.budget = 1;
        if self.is_asked() && self.lend_packet(cx.call_bytes()) {
            return Some(self.packet_call(cx));
        }
        let error = self.errors.pop_front();
        if error.is_none() {
            self.input.end_lease(cx.shared());
            cx.release();
        }
        error.map(|error| self.report(cx, error))
    }

    /// False if there is none, or if it was too long and has become an error.
    #[inline(always)]
    pub(super) fn lend_packet(&mut self, call_bytes: &mut CallBytes) -> bool {
        let (Some(packet), limit) = (self.input.take(), self.policy.max_datagram_size) else { return false };
        self.budget -= 1;
        if packet.length > limit {
            self.errors.push_back(oversized(packet.length, limit));
            return false;
        }
        let from =
            if packet.from.is_empty() && self.family == socket::AF_UNIX { &UNNAMED } else { packet.from };
        (call_bytes.bytes, call_bytes.address) = (packet.payload.into(), from.into());
        self.is_delivering = true;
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
                    self.switch_to_edge_triggered(cx);
                }
                return Err(errno);
            }
        }
        Ok(())
    }

    /// Ends a run of callbacks, and asks for another if epoll would not bring one.
    #[inline]
    pub(super) fn end_delivery(&mut self, cx: &mut Context<'_>) {
        self.input.end_lease(cx.shared());
        if self.policy.is_pull {
            self.update_interest(cx);
        }
        if self.wants_packets() && (!self.input.is_empty() || self.has_backlog && self.is_edge) {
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
    fn switch_to_edge_triggered(&mut self, cx: &mut Context<'_>) {
        self.is_edge = true;
        self.update_interest(cx);
    }

    /// A socket that was shut down stays ready, and so does one with an unread `IP_RECVERR` queue.
    #[cold]
    pub(super) fn handle_error_event(&mut self, cx: &mut Context<'_>, ready: Events) {
        match self.fd().filter(|_| ready.has(Events::ERROR)).and_then(socket::take_error) {
            Some(errno) => self.errors.push_back(self.socket_error("socket", errno)),
            None => self.switch_to_edge_triggered(cx),
        }
    }
}
