//! The ordered-byte engine under Stream, Pipe and TTY.
//!
//! This file holds the state and its life cycle; each other file adds one concern to [`Stream`].

mod closing;
mod cork;
mod deadlines;
mod delivery;
mod events;
mod handles;
mod handshakes;
mod input;
mod limits;
mod link;
mod milestones;
mod output;
mod policy;
mod reading;
mod secure;
mod send_file;
mod setup;
mod terminal;
#[cfg(test)]
mod tests;
mod view;

pub use deadlines::When;
pub use delivery::consumer::Provider;
pub use delivery::pull::Item;
pub use milestones::Milestone;
pub use policy::{Coalescing, Policy, StreamPolicy, Timeouts, Tuning};

use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::state::ObjectState;
use crate::engine::resource::Context;
use crate::net::connector::Connector;
use crate::sys::Errno;
use crate::sys::address::Address;
use deadlines::Deadlines;
use delivery::Delivery;
use delivery::consumer::Consumer;
use delivery::pull::Pull;
use delivery::relay::Relays;
use input::Input;
use link::Link;
use milestones::Waiters;
use output::Output;
use secure::Secure;
use std::rc::Rc;

enum Phase {
    Connecting(Box<Connector>),
    Open,
    /// With the `state` that it reports.
    Ended(ObjectState),
}

/// Every error is terminal, and only the first is reported.
enum ErrorState {
    None,
    Pending(Box<Error>),
    /// `on_error` is running; the stream closes when it returns.
    Reporting,
}

/// Callbacks that are due and have not yet been handed out.
#[derive(Default)]
struct PendingCallbacks {
    transport_ready: bool,
    ready: bool,
    drain: bool,
    close: bool,
    /// The host is to say whether the program still refers to the stream.
    reference_check: bool,
    /// `SIGWINCH` has come.
    size_check: bool,
    /// The method in progress promises `on_drain` before it returns.
    drain_now: bool,
    /// The method in progress promises buffered input before it returns.
    input_now: bool,
}

/// An ordered sequence of bytes in each direction.
pub struct Stream {
    policy: Rc<Policy>,
    phase: Phase,
    is_attached: bool,
    /// A Listener made it, so its peer is not trusted.
    is_accepted: bool,
    /// The program has ended output, or the stream. Further use is then its mistake, and is refused.
    is_ended_by_program: bool,
    /// An error closed it.
    has_failed: bool,
    /// An operation was given that error.
    is_error_received: bool,
    /// The program gave `connect` a timeout.
    has_connect_timeout: bool,
    closing: Option<Box<closing::Closing>>,
    link: Link,
    secure: Option<Box<Secure>>,
    input: Input,
    delivery: Delivery,
    output: Output,
    deadlines: Deadlines,
    relays: Option<Box<Relays>>,
    consumer: Option<Box<Consumer>>,
    pull: Option<Box<Pull>>,
    waiters: Option<Box<Waiters>>,
    protocol: Option<Box<delivery::protocol::Hosted>>,
    error_state: ErrorState,
    pending: PendingCallbacks,
    /// Local and peer.
    addresses: Option<(Address, Address)>,
}

impl Stream {
    /// Whether it is closed or detached.
    #[inline]
    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    #[inline]
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    #[inline]
    fn is_healthy(&self) -> bool {
        matches!(self.error_state, ErrorState::None)
    }

    #[inline]
    fn check_not_closed(&self) -> Result<()> {
        if self.is_terminal() { refuse("stream is closed") } else { Ok(()) }
    }

    /// False for a stream that closed by itself, on which setters do nothing. Refuses one that the
    /// program closed.
    #[inline]
    pub fn check_live(&self) -> Result<bool> {
        if self.is_ended_by_program && !self.has_failed {
            self.check_not_closed()?;
        }
        Ok(!self.is_terminal())
    }

    /// Whether it is terminal by no act of the program.
    pub fn has_closed_by_itself(&self) -> bool {
        matches!(self.check_live(), Ok(false))
    }

    /// Whether the error needs no warning: a timeout that the program set, or what the peer of an
    /// accepted stream caused.
    pub fn is_error_routine(&self, kind: ErrorKind, operation: &str, errno: i32) -> bool {
        let is_peer_gone = matches!(
            Errno(errno),
            Errno::ECONNABORTED
                | Errno::ECONNRESET
                | Errno::EHOSTUNREACH
                | Errno::ENETUNREACH
                | Errno::ENOTCONN
                | Errno::EPIPE
                | Errno::ETIMEDOUT
        );
        match kind {
            ErrorKind::Timeout if operation == "connect" => self.has_connect_timeout,
            ErrorKind::Timeout => self.is_accepted || operation != "linger",
            ErrorKind::Framing | ErrorKind::Tls | ErrorKind::OutputLimit => self.is_accepted,
            _ => self.is_accepted && is_peer_gone,
        }
    }

    /// Runs a method by which the program ends output or the stream.
    pub fn end_by_program<R>(
        &mut self,
        cx: &mut Context<'_>,
        method: impl FnOnce(&mut Self, &mut Context<'_>) -> R,
    ) -> R {
        self.flush_corked(cx);
        self.is_ended_by_program |= !self.is_terminal() && self.is_healthy() && !self.output.is_broken;
        method(self, cx)
    }

    /// Reports an error, after which the stream closes.
    #[cold]
    pub fn fail(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        if self.is_terminal() || !self.is_healthy() {
            return;
        }
        (self.error_state, self.has_failed) = (ErrorState::Pending(error), true);
        self.flush_corked(cx);
        self.take_sink(cx, Self::close_when_sent);
        cx.request_callbacks();
    }

    /// Drops what is queued or buffered, and owes `on_close`.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        if !self.is_terminal() {
            self.flush_corked(cx);
            self.terminate(cx, ObjectState::Closed);
            self.pending.close = true;
            cx.request_callbacks();
        }
    }

    /// Refuses what `detach` cannot do, before the host makes the handles that it will return.
    pub fn prepare_detach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.flush_corked(cx);
        match self.phase {
            Phase::Ended(_) => refuse("stream is already closed"),
            Phase::Connecting(_) => refuse("stream is not established"),
            Phase::Open if self.secure.is_some() => refuse("cannot detach a non-plain transport"),
            Phase::Open if !self.output.queue.is_empty() => refuse("pending output must drain first"),
            Phase::Open => Ok(()),
        }
    }

    /// Ends without `on_close`, and leaves the handles open.
    pub fn detach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.prepare_detach(cx)?;
        self.is_ended_by_program = true;
        self.link.descriptors().for_each(Descriptor::disown);
        self.terminate(cx, ObjectState::Detached);
        self.release(cx);
        Ok(())
    }

    fn terminate(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        if let Phase::Connecting(mut connector) = std::mem::replace(&mut self.phase, Phase::Ended(state)) {
            connector.stop(cx);
        }
        (self.error_state, self.pending, self.secure) = (ErrorState::None, PendingCallbacks::default(), None);
        if self.is_pull() && (self.has_failed || self.input.side == input::Side::Eof) {
            self.input.is_paused = false;
            self.input.buffer.end_lease(cx.read_buffer());
        } else {
            self.input.discard(cx);
        }
        if self.is_pull() || self.waiters.is_some() {
            self.finish_read(cx);
            self.finish_waiters(cx);
        }
        self.output.discard();
        self.deadlines.stop();
        let _ = cx.set_alarm(None);
        self.link.close(cx);
        // After `detach` the unread input lives on, and so do its handles.
        drop(
            self.link
                .received_handles()
                .filter(|_| state != ObjectState::Detached)
                .map(|handles| handles.take()),
        );
        self.notify_sources(cx);
        self.take_sink(cx, |_, _| ());
        (self.relays, self.closing) = (None, None);
        cx.retire();
    }

    /// After any change of state: closes if both directions are done, or else brings interest up to date.
    #[inline]
    fn update_interest(&mut self, cx: &mut Context<'_>) {
        if !self.is_open() {
            return;
        }
        if self.waiters.is_some() {
            self.finish_waiters(cx);
        }
        if self.input.is_finished() && self.output.side != output::Side::Open && self.is_healthy() {
            if self.output.is_finished() && !self.must_linger(cx) {
                return self.close(cx);
            }
            if self.input.is_discarding {
                self.begin_linger(cx);
            }
        }
        if let Err(errno) = self.watch(cx) {
            self.fail(cx, Error::unwatchable(errno));
        }
    }

    #[inline]
    fn watch(&mut self, cx: &mut Context<'_>) -> crate::sys::Result<()> {
        let wanted = (self.wants_input() || self.input.is_discarding, self.output.is_waiting());
        let (read, write) = self.secure.as_ref().map_or(wanted, |secure| secure.interest(wanted));
        self.link.watch(cx, read, write)
    }

    /// The policy that `tune` would put in place, unless it would refuse.
    pub fn check_tuning(&self, tuning: Tuning) -> Result<Policy> {
        self.check_not_closed()?;
        if !self.is_open() {
            return refuse("stream must be established");
        }
        let policy = Policy { tuning, ..Policy::clone(&self.policy) };
        policy.check()?;
        self.consumer.iter().try_for_each(|consumer| consumer.check(&tuning))?;
        Ok(policy)
    }

    /// Changes this one object's tuning. `named` says which timeouts the program set.
    pub fn tune(&mut self, cx: &mut Context<'_>, tuning: Tuning, named: [bool; 3]) -> Result<()> {
        let policy = self.check_tuning(tuning)?;
        self.flush_corked(cx);
        self.input.skip_limit_until_read |= tuning.max_buffer < self.policy.tuning.max_buffer;
        let before = std::mem::replace(&mut self.policy, Rc::new(policy)).tuning.timeouts;
        self.choose_delivery();
        self.retime(cx, before, named);
        self.update_blocked(cx);
        self.pending.drain_now = self.pending.drain;
        self.redeliver_later(cx);
        cx.request_callbacks();
        Ok(())
    }

    /// Refuses a transition that would break a limit of the target.
    pub fn check_transition(&mut self, cx: &mut Context<'_>, target: &Policy, returned: usize) -> Result<()> {
        self.flush_corked(cx);
        self.check_not_closed()?;
        if !self.is_open() {
            refuse("stream must be established")
        } else if target.framer.is_some()
            && self.input.buffer.buffered().len() + returned > target.tuning.max_buffer
        {
            refuse("preserved input exceeds target max_buffer")
        } else if target.tuning.watermarks.forbids(self.output.queue.len()) {
            refuse("queued output exceeds target max_pending_bytes")
        } else {
            Ok(())
        }
    }

    /// Takes on another class's policy. `returned` goes behind the buffered input.
    pub fn transition(&mut self, cx: &mut Context<'_>, target: StreamPolicy, returned: &[u8]) -> Result<()> {
        self.check_transition(cx, &target.0, returned.len())?;
        let before = std::mem::replace(&mut self.policy, target.0).tuning.timeouts;
        self.keep_fixed_timeouts(cx, before);
        self.output.is_blocked = self.policy.tuning.watermarks.blocks(false, self.output.queue.len());
        self.pending.drain = false;
        self.call_next_source(cx);
        self.update_input_hold(cx);
        self.choose_delivery();
        self.consumer.iter_mut().for_each(|consumer| consumer.offer_again());
        self.preload(returned);
        self.redeliver_now(cx);
        Ok(())
    }
}
