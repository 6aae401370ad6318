//! Sending: at once if the kernel takes the packet, and otherwise from the queue.

use super::{Dgram, Phase};
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::engine::resource::Context;
use crate::net::endpoint::describe_address;
use crate::sys::address::Address;
use crate::sys::sockopt::Sockopt;
use crate::sys::{self, Errno, packets, pktinfo, socket};
use std::os::fd::RawFd;

/// The most queued packets that one turn tries to send.
const FLUSH_BUDGET: usize = 256;
const FIRST_RETRY: u64 = 100_000;
const LONGEST_RETRY: u64 = 20_000_000;

/// What became of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Sent or queued.
    Accepted,
    /// Queued, and the sender should wait for `on_drain`.
    Blocked,
    /// Not accepted; `on_error` follows.
    Rejected,
}

/// Packets that a Unix peer has not read count against the sender's buffer, so a peer that is full can
/// use it all up. The buffer is enlarged for the moment of a send to another peer.
#[cold]
fn send_with_larger_buffer(fd: RawFd, payload: &[u8], to: &[u8]) -> sys::Result<()> {
    let resize = |size: u32| Sockopt::SendBuffer.set(fd, size.min(i32::MAX as u32));
    // The kernel doubles what it is given, and reports the doubled size.
    let size = Sockopt::SendBuffer.get(fd)?;
    resize(size.saturating_mul(8))?;
    let outcome = packets::send(fd, payload, to);
    resize(size / 2).and(outcome)
}

impl Dgram {
    /// Sends or queues one packet. `to` is a packed address.
    #[inline]
    pub fn send(&mut self, cx: &mut Context<'_>, payload: &[u8], to: Option<&[u8]>) -> Result<Verdict> {
        if self.is_terminal() {
            return if self.has_failed() { Ok(Verdict::Rejected) } else { refuse("Datagram is terminal") };
        }
        if payload.len() > self.policy.max_datagram_size {
            return refuse(format!("payload exceeds {} bytes", self.policy.max_datagram_size));
        }
        let to = match (to, self.is_connected) {
            (Some(_), true) => return refuse("to is not valid for a connected socket"),
            (None, false) => return refuse("to requires a Linux::Event::Address on an unconnected socket"),
            (to, _) => to.unwrap_or_default(),
        };
        if self.cork(cx, payload, to) {
            return Ok(Verdict::Accepted);
        }
        Ok(match self.send_or_queue(cx, payload, to) {
            Ok(()) if self.queue.is_blocked() => Verdict::Blocked,
            Ok(()) => Verdict::Accepted,
            Err(error) => {
                self.report_now(cx, error);
                Verdict::Rejected
            }
        })
    }

    #[inline]
    pub(super) fn send_or_queue(
        &mut self,
        cx: &mut Context<'_>,
        payload: &[u8],
        to: &[u8],
    ) -> std::result::Result<(), Box<Error>> {
        let fd = self.fd().filter(|_| matches!(self.phase, Phase::Open) && !self.queue.holds_back(to));
        match fd.map_or(Err(Errno::AGAIN), |fd| self.transmit(fd, payload, to)) {
            Ok(()) => Ok(()),
            Err(errno) if self.must_wait(errno) => self.enqueue(cx, payload, to),
            Err(errno) => Err(self.send_error(errno, to)),
        }
    }

    #[inline]
    fn transmit(&self, fd: RawFd, payload: &[u8], to: &[u8]) -> sys::Result<()> {
        let (to, source) = pktinfo::split(to);
        if let Some(source) = source.filter(|_| self.has_pktinfo) {
            match packets::send_from(fd, payload, to, source) {
                // The address is no longer ours, so the kernel chooses one.
                Err(Errno::EINVAL | Errno::ENETUNREACH | Errno::ENODEV) => {}
                outcome => return outcome,
            }
        }
        match packets::send(fd, payload, to) {
            Err(Errno::AGAIN) if self.queue.is_behind_another(to) => send_with_larger_buffer(fd, payload, to),
            outcome => outcome,
        }
    }

    /// On a Unix socket `ENOBUFS` means that the packet is too large. On others it is given time to pass.
    fn must_wait(&self, errno: Errno) -> bool {
        let may_pass = self.family != socket::AF_UNIX && self.retry_delay != Some(LONGEST_RETRY);
        errno == Errno::AGAIN || errno == Errno::ENOBUFS && may_pass
    }

    #[cold]
    fn send_error(&self, errno: Errno, to: &[u8]) -> Box<Error> {
        let to = self.peer.clone().unwrap_or_else(|| Address::from_packed(to));
        describe_address(&to, Error::system(ErrorKind::Io, "send", errno))
    }

    fn enqueue(
        &mut self,
        cx: &mut Context<'_>,
        payload: &[u8],
        to: &[u8],
    ) -> std::result::Result<(), Box<Error>> {
        self.queue.push(payload, to)?;
        if self.queue.is_by_peer() && self.retry_delay.is_none() {
            self.retry_later(cx);
        }
        self.update_interest(cx);
        Ok(())
    }

    /// The program has closed the handle, so nothing may be sent on its descriptor.
    pub fn reject_for_closed_handle(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.report_now(cx, Error::system(ErrorKind::Io, "send", Errno::EBADF));
        Ok(())
    }

    /// Sends from the queue for as long as the kernel and the budget allow.
    pub(super) fn flush_queue(&mut self, cx: &mut Context<'_>) {
        let Some(fd) = self.fd() else { return };
        let (mut budget, waiting) = (FLUSH_BUDGET, self.queue.len());
        for _ in 0..self.queue.lane_count() {
            let Some(lane) = (budget > 0).then(|| self.queue.next_lane()).flatten() else { break };
            self.flush_lane(fd, &lane, &mut budget);
        }
        let has_progressed = self.queue.len() < waiting;
        if has_progressed || self.queue.is_empty() {
            self.retry_delay = None;
        }
        if !self.queue.is_empty() {
            if !has_progressed || self.queue.is_by_peer() {
                self.retry_later(cx);
            } else if self.is_edge {
                cx.schedule_next_turn();
            }
        }
        self.update_interest(cx);
    }

    fn flush_lane(&mut self, fd: RawFd, lane: &[u8], budget: &mut usize) {
        while let Some((payload, to)) = self.queue.front(lane).filter(|_| *budget > 0) {
            *budget -= 1;
            match self.transmit(fd, payload, to) {
                Ok(()) => {}
                Err(errno) if self.must_wait(errno) => return,
                // An earlier packet was refused. This one has yet to be tried.
                Err(errno @ Errno::ECONNREFUSED) if self.family != socket::AF_UNIX => {
                    self.errors.push_back(self.send_error(errno, to));
                    continue;
                }
                Err(errno) => self.errors.push_back(self.send_error(errno, to)),
            }
            self.queue.remove_front(lane);
        }
    }

    /// epoll calls a socket writable while an unconnected Unix socket's receiver is full, and after
    /// `ENOBUFS`. Waiting for that would spin, so an alarm is set instead.
    fn retry_later(&mut self, cx: &mut Context<'_>) {
        let delay = self.retry_delay.map_or(FIRST_RETRY, |delay| LONGEST_RETRY.min(2 * delay));
        self.retry_delay = cx.set_alarm(Some(cx.now().saturating_add(delay))).ok().map(|()| delay);
    }
}
