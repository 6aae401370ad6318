//! Corking: packets that wait a moment, to leave together in one sendmmsg(2).
//!
//! That call discards an error that it meets after its first packet. An error that belongs to the packet
//! comes again when the packet is tried alone. A pending socket error would not, so a socket that can
//! have one (a connected one, or one with `IP_RECVERR`) never corks.

use super::Dgram;
use crate::base::coalescing::Coalescing;
use crate::base::error::{Error, ErrorKind};
use crate::engine::resource::Context;
use crate::net::options::is_ip;
use crate::sys::outbox::Outbox;
use crate::sys::time::{SECOND, monotonic};
use crate::sys::{Errno, socket, sockopt};
use std::os::fd::RawFd;

const MAX_PACKETS: usize = 64;
const MAX_BYTES: usize = 64 << 10;
/// Copying a longer packet costs more than a batch saves.
const MAX_PAYLOAD: usize = 8 << 10;
/// A batch leaves at the first chance after it is this old.
const MAX_AGE: u64 = SECOND / 5000;
/// A batch this late was held up by a slow callback.
const LATE: u64 = SECOND / 200;
/// How many packets then leave at once. Beside slow callbacks a batch saves little and delays much.
const SENDS_AFTER_DELAY: u32 = 128;

#[derive(Default)]
pub(super) struct Cork {
    /// The runtime's one outbox, while packets wait in it.
    outbox: Option<Box<Outbox>>,
    /// On the kernel's clock.
    started_at: u64,
    uncorked_sends_left: u32,
    /// Whether the socket may cork; `None` until that is first asked.
    is_allowed: Option<bool>,
}

impl Cork {
    /// Whether packets wait, and should do so no longer.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.outbox.is_some() && monotonic() - self.started_at >= MAX_AGE
    }
}

fn can_have_pending_error(fd: RawFd) -> bool {
    socket::peer_address(fd).is_ok() || sockopt::receives_errors(fd)
}

impl Dgram {
    /// Corks a packet, unless it should be offered to the kernel now.
    #[inline]
    pub(super) fn cork(&mut self, cx: &mut Context<'_>, payload: &[u8], to: &[u8]) -> bool {
        if self
            .cork
            .outbox
            .as_ref()
            .is_some_and(|outbox| !self.has_room(outbox.count(), outbox.payload_bytes(), payload))
        {
            self.flush_corked(cx);
        }
        if self.cork.outbox.is_none() && !self.start_cork(cx, payload) {
            return false;
        }
        self.cork.outbox.iter_mut().for_each(|outbox| outbox.push(payload, to));
        true
    }

    /// All that is corked must fit in the queue, without blocking it, if the kernel takes none.
    #[inline]
    fn has_room(&self, count: usize, bytes: usize, payload: &[u8]) -> bool {
        let (count, bytes, limits) = (count + 1, bytes + payload.len(), &self.policy.limits);
        let is_within = |size, limit| limit == 0 || size <= limit;
        (payload.len() <= MAX_PAYLOAD
            && count <= MAX_PACKETS
            && bytes <= MAX_BYTES.min(limits.high_watermark))
            && is_within(bytes, limits.max_pending_bytes)
            && is_within(count, limits.max_pending_datagrams)
    }

    fn start_cork(&mut self, cx: &mut Context<'_>, payload: &[u8]) -> bool {
        let may_wait = match self.policy.coalescing {
            Coalescing::Replies => self.is_delivering && !self.is_paused && !self.input.is_empty(),
            Coalescing::Turn => true,
            Coalescing::Off => false,
        };
        let is_clear = may_wait
            && cx.is_loop_running()
            && self.queue.is_empty()
            && !self.queue.is_blocked()
            && self.has_room(0, 0, payload);
        let Some(fd) = self.fd().filter(|_| is_clear && !self.is_connected && is_ip(self.family)) else {
            return false;
        };
        if !*self.cork.is_allowed.get_or_insert_with(|| !can_have_pending_error(fd)) {
            return false;
        }
        if self.cork.uncorked_sends_left > 0 {
            self.cork.uncorked_sends_left -= 1;
            return false;
        }
        self.cork.outbox = Some(cx.shared::<Option<Box<Outbox>>>().take().unwrap_or_default());
        self.cork.started_at = monotonic();
        cx.cork_output();
        true
    }

    /// Between callbacks: sends the corked replies if no more will follow soon.
    #[inline]
    pub(super) fn flush_replies(&mut self, cx: &mut Context<'_>) {
        let is_read_handled = self.input.is_empty() || self.budget == 0;
        if self.policy.coalescing == Coalescing::Replies && is_read_handled || self.cork.is_due() {
            self.flush_corked(cx);
        }
    }

    /// Sends the corked packets, and queues those that the kernel has no room for. A child of a plain
    /// fork drops them instead.
    #[inline]
    pub fn flush_corked(&mut self, cx: &mut Context<'_>) {
        let Some(mut outbox) = self.cork.outbox.take() else { return };
        if let Some(fd) = self.fd().filter(|_| cx.is_ours()) {
            self.send_batch(cx, fd, &mut outbox);
        }
        outbox.clear();
        *cx.shared() = Some(outbox);
    }

    fn send_batch(&mut self, cx: &mut Context<'_>, fd: RawFd, outbox: &mut Outbox) {
        if self.policy.coalescing == Coalescing::Replies && monotonic() - self.cork.started_at >= LATE {
            self.cork.uncorked_sends_left = SENDS_AFTER_DELAY;
        }
        let mut next = 0;
        while next < outbox.count() {
            let mut batch_error = None;
            let is_batched = self.queue.is_empty() && self.cork.is_allowed == Some(true);
            if is_batched {
                match outbox.send(fd, next, self.has_pktinfo) {
                    Ok(sent) => next += sent,
                    Err(errno) => batch_error = Some(errno),
                }
            }
            let Some((payload, to)) = outbox.get(next) else { break };
            match self.send_or_queue(cx, payload, to) {
                Err(error) => self.report_later(cx, error),
                Ok(()) if is_batched => self.check_passing_error(cx, fd, batch_error),
                Ok(()) => {}
            }
            next += 1;
        }
    }

    /// A batch stopped at a packet that was then accepted. That is harmless, unless a filter forbids
    /// sendmmsg(2), or the program has since made the socket one that can have a pending error.
    #[cold]
    fn check_passing_error(&mut self, cx: &mut Context<'_>, fd: RawFd, errno: Option<Errno>) {
        match errno {
            Some(Errno::AGAIN | Errno::ENOBUFS) => {}
            Some(Errno::ENOSYS | Errno::EPERM) => self.cork.is_allowed = Some(false),
            _ if can_have_pending_error(fd) => {
                self.cork.is_allowed = Some(false);
                let unnamed =
                    || Error::new(ErrorKind::Io, "send", "the socket had an error from an earlier packet");
                self.report_later(
                    cx,
                    errno.map_or_else(unnamed, |errno| Error::system(ErrorKind::Io, "send", errno)),
                );
            }
            _ => {}
        }
    }
}
