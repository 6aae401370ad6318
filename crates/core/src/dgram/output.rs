//! Sending: at once if the kernel takes the packet, and otherwise from the queue.

use super::{Dgram, Phase};
use crate::error::{Error, Result, refuse};
use crate::resource::Context;
use crate::sys::{Errno, packets};

/// The most queued packets that one turn sends.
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

fn must_wait(errno: Errno) -> bool {
    matches!(errno.0, libc::EAGAIN | libc::ENOBUFS)
}

impl Dgram {
    /// Sends or queues one packet. `to` is a packed address.
    #[inline]
    pub fn send(&mut self, cx: &mut Context<'_>, payload: &[u8], to: Option<&[u8]>) -> Result<Verdict> {
        if self.is_terminal() {
            return refuse("Datagram is terminal");
        }
        if payload.len() > self.policy.max_datagram_size {
            return refuse(format!("payload exceeds {} bytes", self.policy.max_datagram_size));
        }
        let to = match (to, self.is_connected) {
            (Some(_), true) => return refuse("to is not valid for a connected socket"),
            (None, false) => return refuse("to requires a Linux::Event::Address on an unconnected socket"),
            (to, _) => to.unwrap_or_default(),
        };
        let fd = self.fd().filter(|_| matches!(self.phase, Phase::Open) && self.queue.is_empty());
        let outcome = match fd.map_or(Err(Errno::AGAIN), |fd| packets::send(fd, payload, to)) {
            Ok(()) => Ok(()),
            Err(errno) if must_wait(errno) => self.queue.push(payload, to).map(|()| self.settle(cx)),
            Err(errno) => Err(Error::system("io", "send", errno)),
        };
        Ok(match outcome {
            Ok(()) if self.queue.is_blocked() => Verdict::Blocked,
            Ok(()) => Verdict::Accepted,
            Err(error) => {
                self.report_now(cx, error);
                Verdict::Rejected
            }
        })
    }

    /// The program has closed the handle, and its number is no longer the program's to send on.
    pub fn reject_for_closed_handle(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.report_now(cx, Error::system("io", "send", Errno(libc::EBADF)));
        Ok(())
    }

    /// Sends from the queue for as long as the kernel and the budget allow.
    pub(super) fn flush_queue(&mut self, cx: &mut Context<'_>) {
        let Some(fd) = self.fd() else { return };
        let mut budget = FLUSH_BUDGET;
        while budget > 0 && !self.queue.is_empty() {
            let count = match packets::send_many(fd, self.queue.iter().take(budget)) {
                Ok(count) => count,
                Err(errno) if must_wait(errno) => break,
                Err(errno) => {
                    self.errors.push_back(Error::system("io", "send", errno));
                    1
                }
            };
            self.queue.remove(count);
            budget -= count;
        }
        if budget == FLUSH_BUDGET && !self.queue.is_empty() {
            self.retry_later(cx);
        } else {
            self.retry_delay = None;
            if self.is_edge && !self.queue.is_empty() {
                cx.later();
            }
        }
        self.settle(cx);
    }

    /// epoll calls a socket writable while an unconnected Unix socket's receiver is full, and after
    /// `ENOBUFS`. Waiting for that would spin, so the clock takes over.
    fn retry_later(&mut self, cx: &mut Context<'_>) {
        let delay = self.retry_delay.map_or(FIRST_RETRY, |delay| LONGEST_RETRY.min(2 * delay));
        self.retry_delay = cx.set_alarm(Some(cx.now().saturating_add(delay))).ok().map(|()| delay);
    }
}
