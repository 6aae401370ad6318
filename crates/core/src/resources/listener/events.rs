//! The Listener's side of a turn: readiness, alarms and the order of its callbacks.

use super::{Arrival, Drain, Listener, SharedSockets, State};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::state::ObjectState;
use crate::engine::callback::Callback;
use crate::engine::resource::{AbandonReason, Context, Disposition, Next, Resource, ResourceKind};
use crate::net::socket_file::SocketFile;
use crate::sys::epoll::Events;
use crate::sys::socket;

impl Resource for Listener {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Listener)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_shared = cx.shared::<SharedSockets>().contains(&self.local);
        if self.policy.retry_after != Some(0) {
            cx.prepare_alarm().map_err(Error::unwatchable)?;
        }
        Ok(self.set_state(cx, if self.state == State::Paused { State::Paused } else { State::Listening })?)
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, ready: Events) {
        self.has_backlog |= ready.has(Events::READ);
        let per_turn = self.accepts_per_turn(cx);
        cx.renew_budget(&mut self.budget, per_turn);
        if let Some(fd) = self.fd().filter(|_| ready.has(Events::BROKEN | Events::PEER_DONE)) {
            let error = Error::new(ErrorKind::Listener, "watch", "the listening socket failed");
            self.report(error.with("errno", socket::take_error(fd).map(|errno| errno.0)).fatal());
            self.end(cx, ObjectState::Failed);
        }
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        if let Drain::Waiting { forced } = &mut self.drain {
            let left = cx.children();
            *forced = left.len();
            left.into_iter().for_each(|connection| cx.close_for_parent(connection));
        } else if let Err(error) = self.fd().map_or(Ok(()), |_| self.set_state(cx, State::Listening)) {
            self.report(error);
        }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        match std::mem::replace(&mut self.arrival, Arrival::None) {
            Arrival::Made(connection) if cx.is_retained(connection) => {
                self.arrival = Arrival::Announced(connection);
                let owner = cx.owner_of(connection);
                return Some(Next::Call(cx.call_with(Callback::OnAccept, [owner.into()])));
            }
            Arrival::Announced(connection) => return Some(Next::Serve(connection)),
            Arrival::None | Arrival::Socket(..) | Arrival::Made(_) => {}
        }
        if let Some(error) = self.error.take() {
            return Some(Next::Call(cx.call_with(Callback::OnError, [error.into()])));
        }
        match self.drain {
            Drain::Waiting { forced } if cx.await_children() => {
                self.drain = Drain::Reported;
                Some(Next::Call(cx.call_with(Callback::OnDone, [forced.into()])))
            }
            _ => self.accept(cx),
        }
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, _died: bool) {
        if callback == Callback::OnDone
            || (self.state == State::Ended(ObjectState::Failed) && self.error.is_none())
        {
            cx.release();
        }
    }

    fn interrupt(&mut self, cx: &mut Context<'_>) {
        if let Arrival::Announced(connection) = self.arrival {
            cx.schedule_other(connection);
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        if why == AbandonReason::Moved {
            self.file.iter_mut().for_each(SocketFile::leave);
        }
        self.end(cx, why.state(ObjectState::Closed));
        self.drain = Drain::None;
    }

    fn dispositions(&self) -> &'static [Disposition] {
        &[Disposition::Share, Disposition::Move]
    }

    fn rejoin(&mut self, cx: &mut Context<'_>, disposition: Disposition) -> Result<()> {
        self.attach(cx)?;
        if disposition == Disposition::Move {
            self.file.iter_mut().for_each(SocketFile::inherit);
        }
        Ok(())
    }
}
