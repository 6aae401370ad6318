//! Taking connections from the kernel, and what to do when that fails.

use super::{Arrival, Listener, State};
use crate::base::error::{Error, ErrorKind};
use crate::engine::callback::Callback;
use crate::engine::resource::{Context, Next, Resource};
use crate::sys::epoll::Events;
use crate::sys::sockopt::Sockopt;
use crate::sys::time::SECOND;
use crate::sys::{Errno, queues, socket};
use std::os::fd::{AsRawFd, RawFd};

/// The pause after a failure that lasts.
const RETRY_DELAY: u64 = SECOND / 10;
/// How often a lasting shortage is reported by default.
const REPORT_INTERVAL: u64 = 10 * SECOND;

/// An accept(2) that finds nobody makes a socket and frees it, which costs about this many poll(2) calls.
/// So while connections come in shorter bursts than this, poll(2) finds the end of each burst.
const POLLS_PER_FAILED_ACCEPT: u32 = 6;

/// How many connections were accepted in a row, with no empty backlog between them.
#[derive(Default)]
pub(super) struct Bursts {
    current: u32,
    previous: u32,
}

impl Bursts {
    fn may_have_ended(&self) -> bool {
        self.current > 0 && self.current.max(self.previous) <= POLLS_PER_FAILED_ACCEPT
    }
}

/// A first probe after 60 s of silence, then 6 more, 10 s apart.
const KEEPALIVE: [(Sockopt, u32); 4] =
    [(Sockopt::KeepIdle, 60), (Sockopt::KeepInterval, 10), (Sockopt::KeepCount, 6), (Sockopt::KeepAlive, 1)];

/// Turns on `TCP_NODELAY`, and keepalive unless that is on already. Connections inherit both from their
/// listening socket. Another protocol lacks the options, so a failure is ignored.
pub(super) fn set_connection_defaults(fd: RawFd) {
    let _ = Sockopt::NoDelay.set(fd, 1);
    if Sockopt::KeepAlive.get(fd) == Ok(0) {
        let _ = KEEPALIVE.iter().try_for_each(|&(option, value)| option.set(fd, value));
    }
}

impl Listener {
    pub(super) fn accept(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        while self.has_backlog && self.state == State::Listening && self.budget > 0 && cx.may_take_more() {
            self.budget -= 1;
            let fd = self.fd()?;
            let is_empty = self.bursts.may_have_ended() && queues::is_drained(fd);
            match if is_empty { Err(Errno::AGAIN) } else { socket::accept(fd) } {
                Ok((socket, peer)) => {
                    self.bursts.current = self.bursts.current.saturating_add(1);
                    (self.accepted, self.last_accept_failed, self.quiet_until) =
                        (self.accepted + 1, false, 0);
                    if self.backlog_lacks_options {
                        set_connection_defaults(socket.as_raw_fd());
                    }
                    if self.is_shared {
                        self.yield_to_others(cx);
                    }
                    self.arrival = Arrival::Socket(socket, peer);
                    return Some(Next::Call(cx.call(Callback::Accept)));
                }
                Err(Errno::ECONNABORTED) => {}
                Err(Errno::AGAIN) => {
                    (self.has_backlog, self.backlog_lacks_options) = (false, false);
                    self.bursts = Bursts { current: 0, previous: self.bursts.current };
                }
                Err(errno) => {
                    self.accept_failed(cx, errno);
                    return self.next(cx);
                }
            }
        }
        if self.has_backlog && self.policy.edge_triggered && self.state == State::Listening {
            cx.schedule_next_turn();
        }
        None
    }

    /// An error that lasts, such as a security policy's, leaves the socket ready and would spin.
    pub(super) fn back_off(&mut self, cx: &mut Context<'_>) {
        if let (Some(fd), Ok(())) = (self.fd(), cx.set_alarm(Some(cx.now().saturating_add(RETRY_DELAY)))) {
            self.has_backlog = false;
            let _ = cx.watch(fd, 0, Events::NONE.or_quiet());
        }
    }

    fn accept_failed(&mut self, cx: &mut Context<'_>, errno: Errno) {
        self.budget = 0;
        let is_exhaustion = matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOBUFS | Errno::ENOMEM);
        if is_exhaustion {
            let _ = self.set_state(cx, State::Paused);
            let (now, delay) = (cx.now(), self.policy.retry_after.unwrap_or(RETRY_DELAY));
            let _ = cx.set_alarm((delay > 0).then(|| now.saturating_add(delay)));
            if self.policy.retry_after.is_none() && now < self.quiet_until {
                return;
            }
            self.quiet_until = now.saturating_add(REPORT_INTERVAL);
        } else if std::mem::replace(&mut self.last_accept_failed, true) {
            self.back_off(cx);
        }
        self.report(Error::system(
            if is_exhaustion { ErrorKind::Resource } else { ErrorKind::Accept },
            "accept",
            errno,
        ));
    }
}
