//! A Loop: what is attached to it, and what is ready.

mod wakeup;

use crate::base::error::{Error, ErrorKind, Result, refuse, refuse_after_fork};
use crate::base::handle::{Handle, Owner, Table};
use crate::engine::batch::Batching;
use crate::engine::defer::Queue;
use crate::engine::io::Groups;
use crate::engine::operation::Operations;
use crate::engine::poller::Poller;
use crate::engine::resource::{AbandonReason, ResourceKind};
use crate::engine::runtime::Runtime;
use crate::engine::timer::queue::TimerQueue;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::os::fd::RawFd;
pub(crate) use wakeup::Wakeup;

const DEFAULT_EVENT_CAPACITY: usize = 8192;
const TUNING_LIMIT: u64 = 1 << 20;

/// One entry of the ready queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    Descriptor(RawFd),
    /// A resource with work held in user space.
    Resource(Handle),
    /// A descriptor that epoll refuses, and that `io` treats as always ready.
    File(RawFd),
    /// One `io` handle of a descriptor whose event is being shared out.
    Io(Handle),
    Timers,
    Deferred,
    /// The operations whose results are queued.
    Operations,
}

pub(crate) struct Loop {
    pub owner: Owner,
    pub poller: Poller,
    pub wakeup: Wakeup,
    pub batching: Batching,
    pub timer_queue: TimerQueue,
    /// The turn's work. What a `stop` or an exception leaves here goes first in the next turn.
    pub ready: VecDeque<Work>,
    /// Resources that asked for a place in the next turn.
    pub next_turn: Vec<Handle>,
    pub members: Vec<Handle>,
    pub census: [usize; ResourceKind::ALL.len()],
    /// Members that keep `run_until_idle` going.
    pub busy_members: usize,
    pub watches: FxHashMap<RawFd, Handle>,
    /// Registrations that a callback ended; their accessors answer until the turn ends.
    pub ended_watches: Vec<Handle>,
    pub io: Groups,
    /// Members of which a Loop has at most one, made on first use.
    pub services: Vec<(std::any::TypeId, Handle)>,
    pub deferred: Queue,
    pub fork_requests: Queue,
    pub operations: Operations,
    /// Runs on the stack, except one that is running a fork request.
    pub depth: u32,
    pub stopping: bool,
    /// Tells one turn from the next.
    pub turn: u32,
    pub event_capacity: usize,
}

impl Loop {
    /// False in a child of a plain fork.
    #[inline]
    pub fn is_ours(&self) -> bool {
        self.poller.epoch.is_current()
    }

    /// Whether the next turn has something to do that no descriptor will announce, timers aside.
    #[inline]
    pub fn has_work(&self) -> bool {
        let is_live = |work: &Work| match *work {
            Work::Descriptor(fd) => self.poller.is_pending(fd),
            Work::Resource(_) => true,
            Work::File(_) | Work::Io(_) | Work::Timers | Work::Deferred | Work::Operations => false,
        };
        !self.next_turn.is_empty()
            || self.deferred.pending() > 0
            || self.operations.has_finished()
            || !self.io.files.is_empty()
            || (self.depth <= 1 && self.fork_requests.pending() > 0)
            || self.ready.iter().any(is_live)
    }

    pub fn alive(&self) -> usize {
        let queued = self.deferred.pending() + self.fork_requests.pending() + self.operations.active;
        self.busy_members + self.timer_queue.active + self.watches.len() + self.io.count + queued
    }
}

/// The Loop, unless it belongs to an ancestor process.
#[inline]
pub(crate) fn usable(loops: &mut Table<Loop>, loop_id: Handle) -> Result<&mut Loop> {
    match loops.get_mut(loop_id) {
        Some(event_loop) if event_loop.is_ours() => Ok(event_loop),
        Some(_) => refuse_after_fork("Loop"),
        None => refuse("loop must be an object of class Linux::Event::Loop"),
    }
}

impl Runtime {
    /// A Loop with nothing attached.
    pub fn loop_new(&mut self, owner: Owner) -> Result<Handle> {
        let poller =
            Poller::new().map_err(|errno| Error::system(ErrorKind::Setup, "epoll_create1", errno))?;
        Ok(self.loops.insert(Loop {
            owner,
            poller,
            wakeup: Wakeup::default(),
            batching: Batching::default(),
            timer_queue: TimerQueue::default(),
            ready: VecDeque::new(),
            next_turn: Vec::new(),
            members: Vec::new(),
            census: Default::default(),
            busy_members: 0,
            watches: FxHashMap::default(),
            ended_watches: Vec::new(),
            io: Groups::default(),
            services: Vec::new(),
            deferred: Queue::default(),
            fork_requests: Queue::default(),
            operations: Operations::default(),
            depth: 0,
            stopping: false,
            turn: 0,
            event_capacity: DEFAULT_EVENT_CAPACITY,
        }))
    }

    #[inline]
    pub(crate) fn usable_loop(&mut self, loop_id: Handle) -> Result<&mut Loop> {
        usable(&mut self.loops, loop_id)
    }

    /// Refuses a Loop that belongs to an ancestor process.
    pub fn check_loop(&mut self, loop_id: Handle) -> Result<()> {
        self.usable_loop(loop_id).map(drop)
    }

    /// The host's object for a Loop that still exists.
    pub fn loop_owner(&self, loop_id: Handle) -> Option<Owner> {
        self.loops.get(loop_id).map(|event_loop| event_loop.owner)
    }

    /// Ends the run in progress, if there is one.
    pub fn stop(&mut self, loop_id: Handle) -> Result<()> {
        self.usable_loop(loop_id)?.stopping = true;
        Ok(())
    }

    /// Whether a driver is on the stack.
    pub fn is_running(&mut self, loop_id: Handle) -> Result<bool> {
        Ok(self.usable_loop(loop_id)?.depth > 0)
    }

    /// Sets the most descriptors that one wait collects.
    pub fn set_event_capacity(&mut self, loop_id: Handle, capacity: u64) -> Result<()> {
        let event_loop = self.usable_loop(loop_id)?;
        match capacity {
            _ if event_loop.depth > 0 => {
                return refuse("not allowed while the Loop is running or dispatching");
            }
            0 => return refuse("capacity must be >= 1"),
            1..=TUNING_LIMIT => event_loop.event_capacity = capacity as usize,
            _ => return refuse(format!("capacity is too large; the most is {TUNING_LIMIT}")),
        }
        Ok(())
    }

    /// Writes every Loop's corked output, because the process is about to fork, exec or end.
    pub fn prepare_to_depart(&mut self) {
        self.flush_corked_output();
    }

    /// Ends, without callbacks, everything but Timers and `io` handles, and the members in `kept`.
    pub(crate) fn abandon_members(
        &mut self,
        loop_id: Handle,
        why: AbandonReason,
        kept: impl Fn(Handle) -> bool,
    ) {
        let Some(event_loop) = self.loops.get_mut(loop_id) else { return };
        let watches = event_loop.watches.values().copied();
        let calls = event_loop.deferred.handles().chain(event_loop.fork_requests.handles());
        let (handles, members): (Vec<_>, _) = (watches.chain(calls).collect(), event_loop.members.clone());
        for member in members.into_iter().filter(|&member| !kept(member)) {
            self.abandon(member, why);
        }
        for handle in handles {
            self.watch_cancel(handle);
            self.defer_cancel(handle);
        }
        self.cancel_operations(loop_id);
        self.release_ended_watches(loop_id);
    }

    pub(crate) fn loop_free(&mut self, loop_id: Handle) {
        self.flush_corked_output();
        self.abandon_members(loop_id, AbandonReason::LoopGone, |_| false);
        self.io_cancel_all(loop_id);
        if let Some(event_loop) = self.loops.remove(loop_id) {
            self.timers_orphaned(&event_loop.timer_queue);
        }
    }
}
