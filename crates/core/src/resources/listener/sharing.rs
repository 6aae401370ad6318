//! Taking turns with other processes that accept on the same socket.

use super::{Listener, State};
use crate::engine::resource::Context;
use crate::sys::address::Address;
use crate::sys::socket;
use std::os::fd::RawFd;

/// On a shared socket a turn accepts one connection, and one more for this many that are open. So a burst
/// is left for the other workers to share, and a worker whose turns are long still keeps up.
const CONNECTIONS_PER_ACCEPT: usize = 64;
/// The most that `accept_backlog` takes: the kernel's usual limit for a backlog.
const FULL_BACKLOG: usize = 4096;

/// The addresses on which other processes accept too.
#[derive(Default)]
pub struct SharedSockets(Vec<Address>);

impl SharedSockets {
    /// Has every later Listener on this socket take turns with those processes.
    pub fn add(&mut self, fd: RawFd) {
        self.0.extend(socket::local_address(fd));
    }

    pub(super) fn contains(&self, local: &Address) -> bool {
        self.0.contains(local)
    }
}

impl Listener {
    /// Has the next turn take every client that waits, as closing the socket would reset them.
    pub fn accept_backlog(&mut self, cx: &mut Context<'_>) {
        (self.is_shared, self.has_backlog, self.policy.per_turn) = (false, true, FULL_BACKLOG);
        cx.schedule_next_turn();
    }

    /// Registers again, which puts this process last in line for the next connection.
    pub(super) fn yield_to_others(&mut self, cx: &mut Context<'_>) {
        let Some(fd) = self.fd() else { return };
        cx.unwatch(fd, 0);
        if self.set_state(cx, State::Listening).is_err() {
            self.back_off(cx);
        }
    }

    pub(super) fn accepts_per_turn(&self, cx: &Context<'_>) -> usize {
        let fair_share = 1 + cx.child_count() / CONNECTIONS_PER_ACCEPT;
        match self.policy.per_turn {
            limit if self.is_shared && limit > 0 => limit.min(fair_share),
            limit => limit,
        }
    }
}
