//! A counter that other threads and processes add to, to wake a Loop.

use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::state::ObjectState;
use crate::engine::callback::Callback;
use crate::engine::resource::{AbandonReason, Context, Next, Resource, ResourceKind};
use crate::sys::epoll::Events;
use crate::sys::fork::ForkEpoch;
use crate::sys::io::EventFd;
use std::sync::{Arc, Weak};

/// The most that an eventfd holds.
const MAX_COUNT: u64 = u64::MAX - 1;

const CANCELLED: &str = "Event is cancelled";

enum State {
    Unattached(Arc<EventFd>),
    Active(Arc<EventFd>),
    Ended(ObjectState),
    /// A thread's copy. The link is weak, so that the owner's `cancel` closes the descriptor.
    ThreadCopy(Weak<EventFd>),
    /// A thread's copy of one that had ended.
    EndedThreadCopy,
    /// A thread's return value, as the thread that joined it gets it. It can do nothing.
    Joined {
        was_terminal: bool,
    },
}

/// An eventfd, and a callback for its count.
pub struct Event {
    state: State,
    creator: ForkEpoch,
    is_readable: bool,
}

impl Event {
    /// An unattached Event with a counter of its own.
    pub fn new() -> Result<Self> {
        let counter = EventFd::new().map_err(|errno| Error::system(ErrorKind::Setup, "eventfd", errno))?;
        Ok(Self::in_state(State::Unattached(Arc::new(counter))))
    }

    fn in_state(state: State) -> Self {
        Self { state, creator: ForkEpoch::current(), is_readable: false }
    }

    /// What another interpreter gets: a new thread, or the one that joins this one.
    pub fn copy(&self, is_for_join: bool) -> Self {
        Self::in_state(match &self.state {
            &State::Joined { was_terminal } => State::Joined { was_terminal },
            _ if is_for_join => State::Joined { was_terminal: self.is_terminal() },
            State::Unattached(counter) | State::Active(counter) => State::ThreadCopy(Arc::downgrade(counter)),
            State::ThreadCopy(counter) => State::ThreadCopy(counter.clone()),
            State::Ended(_) | State::EndedThreadCopy => State::EndedThreadCopy,
        })
    }

    /// Adds to the counter. It is the one thing that a copy or a forked child may do.
    pub fn signal(&self, amount: u64) -> Result<()> {
        let outcome = match (&self.state, amount) {
            (State::Joined { .. }, _) => return refuse("Event belongs to another interpreter"),
            (State::Ended(_) | State::EndedThreadCopy, _) => return refuse(CANCELLED),
            (_, 0) => return refuse("increment must be a positive integer"),
            (_, u64::MAX) => {
                return refuse(format!("increment exceeds the supported eventfd range, 1 to {MAX_COUNT}"));
            }
            (State::Unattached(counter) | State::Active(counter), _) => counter.add(amount),
            (State::ThreadCopy(counter), _) => {
                counter.upgrade().map_or(Ok(()), |counter| counter.add(amount))
            }
        };
        outcome.or_else(|errno| match errno {
            crate::sys::Errno::AGAIN => {
                refuse(format!("eventfd write failed: the count would pass {MAX_COUNT}"))
            }
            _ => refuse(format!("eventfd write failed: {errno}")),
        })
    }

    /// Whether it has ended; for a copy, whether it had when it was copied.
    pub fn is_terminal(&self) -> bool {
        matches!(self.state, State::Ended(_) | State::EndedThreadCopy | State::Joined { was_terminal: true })
    }

    /// The `state` method's answer. Like all but `signal`, it is refused to a copy and a forked child.
    pub fn state(&self) -> Result<ObjectState> {
        match self.state {
            State::Unattached(_) if self.creator.is_current() => Ok(ObjectState::Unattached),
            State::Active(_) if self.creator.is_current() => Ok(ObjectState::Active),
            State::Ended(state) if self.creator.is_current() => Ok(state),
            _ => refuse("an Event can be managed only by its creating interpreter"),
        }
    }

    /// Refuses `data` to a copy, and to an Event that has ended and so has dropped it.
    pub fn check_data(&self) -> Result<()> {
        self.state()?;
        if self.is_terminal() { refuse(CANCELLED) } else { Ok(()) }
    }

    /// Ends it, and discards a count that was not delivered.
    pub fn cancel(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.state()?;
        self.end(cx, ObjectState::Cancelled);
        cx.release();
        Ok(())
    }

    fn end(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        if let State::Unattached(counter) | State::Active(counter) = &self.state {
            cx.unwatch(counter.fd(), 0);
            *self = Self::in_state(State::Ended(state));
        }
    }
}

impl Resource for Event {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Event)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.state()?;
        if let State::Unattached(counter) = &self.state {
            cx.watch(counter.fd(), 0, Events::READ).map_err(Error::unwatchable)?;
            self.state = State::Active(Arc::clone(counter));
        }
        Ok(())
    }

    fn ready(&mut self, _cx: &mut Context<'_>, _part: u32, ready: Events) {
        self.is_readable = ready.has(Events::READ);
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        let (State::Active(counter), true) = (&self.state, std::mem::take(&mut self.is_readable)) else {
            return None;
        };
        let count = counter.take().ok()?;
        Some(Next::Call(cx.call_with(Callback::OnEvent, [count.into()])))
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        // A child of a plain fork may drop the Loop that it inherited, and go on signalling.
        if why != AbandonReason::LoopGone || self.creator.is_current() {
            self.end(cx, why.state(ObjectState::Cancelled));
        }
    }

    fn drops_data(&self) -> bool {
        true
    }
}
