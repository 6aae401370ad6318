//! Raw registrations: `watch` and `watch_fd`.

use crate::base::error::{Result, refuse};
use crate::base::handle::{Handle, Owner};
use crate::engine::callback::{Arguments, Call, Callback, ChangeFlags};
use crate::engine::event_loop::Work;
use crate::engine::poller::Target;
use crate::engine::runtime::Runtime;
use crate::sys::Errno;
use crate::sys::epoll::Events;
use std::os::fd::RawFd;

/// What `watch` was asked for.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct WatchOptions {
    pub has_read: bool,
    pub has_write: bool,
    pub has_error: bool,
    pub no_args: bool,
    pub lean: bool,
    pub edge_triggered: bool,
    pub oneshot: bool,
}

/// What a registration's accessors report while it is live.
#[allow(missing_docs)]
pub struct WatchView {
    pub fd: RawFd,
    pub lean: bool,
    pub loop_id: Handle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Armed,
    /// A oneshot that has fired.
    Spent,
    /// Ended by a callback of the turn in progress.
    Ended,
    Inert,
}

pub(crate) struct Watch {
    owner: Owner,
    loop_id: Handle,
    fd: RawFd,
    options: WatchOptions,
    /// The directions that are on and have a callback.
    wanted: Events,
    state: State,
    running: bool,
    was_skipped: bool,
}

impl Watch {
    fn callbacks(&self) -> Events {
        Events::READ.when(self.options.has_read) | Events::WRITE.when(self.options.has_write)
    }

    fn interest(&self) -> Events {
        (self.wanted | Events::PEER_DONE.when(self.options.has_error)).or_quiet()
            | Events::EDGE.when(self.options.edge_triggered)
            | Events::ONESHOT.when(self.options.oneshot)
    }

    fn is_live(&self) -> bool {
        matches!(self.state, State::Armed | State::Spent)
    }

    #[inline]
    fn call(&self, callback: Callback) -> Call {
        Call::new(callback, self.owner).passing(if self.options.no_args {
            Arguments::None
        } else {
            Arguments::Object
        })
    }

    /// The callbacks that an event leads to, with `ERROR` standing for `error`.
    #[inline]
    fn due(&self, ready: Events) -> Events {
        let due = ready & self.wanted;
        if !ready.has(Events::BROKEN | Events::PEER_DONE) {
            due
        } else if self.options.has_error {
            due | Events::ERROR
        } else if self.wanted.has(Events::READ) {
            due | Events::READ
        } else {
            self.wanted
        }
    }
}

fn target(handle: Handle) -> Target {
    Target { handle, part: 0 }
}

/// For a descriptor that the poller did not take.
#[cold]
pub(super) fn refuse_descriptor<T>(fd: RawFd, errno: Errno) -> Result<T> {
    let hint = if errno == Errno::EPERM { "; epoll does not take regular files, but io() does" } else { "" };
    refuse(format!("cannot watch descriptor {fd}: {errno}{hint}"))
}

impl Runtime {
    /// Registers a descriptor, in place of its earlier registration if it has one.
    pub fn watch_new(
        &mut self,
        owner: Owner,
        loop_id: Handle,
        fd: RawFd,
        options: WatchOptions,
    ) -> Result<Handle> {
        let (wanted, state) = (Events::NONE, State::Armed);
        let mut watch =
            Watch { owner, loop_id, fd, options, wanted, state, running: false, was_skipped: false };
        watch.wanted = watch.callbacks();
        let interest = watch.interest();
        self.unwatch_fd(loop_id, fd)?;
        let (handle, event_loop) = (self.watches.insert(watch), self.loops.at(loop_id.index()));
        if let Err(errno) = event_loop.poller.set(fd, target(handle), interest) {
            self.watches.remove(handle);
            return refuse_descriptor(fd, errno);
        }
        event_loop.watches.insert(fd, handle);
        let unkept = if options.lean { ChangeFlags::DROP_DATA } else { ChangeFlags::empty() };
        self.changes.push(owner, ChangeFlags::RETAIN | unkept);
        Ok(handle)
    }

    /// Cancels a descriptor's registration, if it has one.
    pub fn unwatch_fd(&mut self, loop_id: Handle, fd: RawFd) -> Result<()> {
        if let Some(&handle) = self.usable_loop(loop_id)?.watches.get(&fd) {
            self.watch_cancel(handle);
        }
        Ok(())
    }

    /// Turns interest in one direction on or off.
    pub fn watch_want(&mut self, handle: Handle, direction: Events, on: bool) -> Result<()> {
        let Some(watch) = self.watches.get_mut(handle).filter(|watch| watch.is_live()) else { return Ok(()) };
        let other = if direction == Events::READ { Events::WRITE } else { Events::READ };
        watch.wanted = (watch.wanted & other | direction.when(on)) & watch.callbacks();
        let poller = &mut self.loops.at(watch.loop_id.index()).poller;
        let outcome = match watch.state {
            State::Spent if !on => Ok(()),
            State::Spent => {
                watch.state = State::Armed;
                poller.renew(watch.fd, target(handle), watch.interest())
            }
            _ => poller.set(watch.fd, target(handle), watch.interest()),
        };
        match outcome {
            Err(errno) if on => refuse_descriptor(watch.fd, errno),
            Err(_) => {
                // The program has closed the descriptor, and the old interest must not linger.
                poller.remove(watch.fd, target(handle));
                Ok(())
            }
            Ok(()) => Ok(()),
        }
    }

    /// What the registration's accessors report, or `None` once it is inert.
    pub fn watch_view(&self, handle: Handle) -> Option<WatchView> {
        let watch = self.watches.get(handle).filter(|watch| watch.state != State::Inert)?;
        Some(WatchView { fd: watch.fd, lean: watch.options.lean, loop_id: watch.loop_id })
    }

    pub(crate) fn watch_cancel(&mut self, handle: Handle) {
        let Some(watch) = self.watches.get_mut(handle).filter(|watch| watch.is_live()) else { return };
        let event_loop = self.loops.at(watch.loop_id.index());
        event_loop.poller.remove_lazily(watch.fd, target(handle));
        event_loop.watches.remove(&watch.fd);
        event_loop.ended_watches.push(handle);
        (watch.state, watch.wanted) = (State::Ended, Events::NONE);
        if event_loop.depth == 0 {
            let loop_id = watch.loop_id;
            self.release_ended_watches(loop_id);
            self.publish_readiness(loop_id);
        }
    }

    #[inline]
    pub(crate) fn release_ended_watches(&mut self, loop_id: Handle) {
        let Some(event_loop) = self.loops.get_mut(loop_id) else { return };
        while let Some(handle) = event_loop.ended_watches.pop() {
            // One that is inside its callback, under a nested turn, is listed again when that returns.
            let is_due = |watch: &&mut Watch| watch.state == State::Ended && !watch.running;
            if let Some(watch) = self.watches.get_mut(handle).filter(is_due) {
                watch.state = State::Inert;
                self.changes.push(watch.owner, ChangeFlags::END);
            }
        }
    }

    pub(crate) fn watch_free(&mut self, handle: Handle) {
        if let Some(watch) = self.watches.get_mut(handle) {
            watch.owner = Owner::NOBODY;
            self.watch_cancel(handle);
            self.watches.remove(handle);
        }
    }

    /// The callbacks that an event leads to. `number` is the one that it is registered under.
    #[inline]
    pub(crate) fn watch_ready(&mut self, handle: Handle, number: RawFd, ready: Events) -> Events {
        let Some(watch @ Watch { state: State::Armed, .. }) = self.watches.get_mut(handle) else {
            return Events::NONE;
        };
        if watch.running {
            watch.was_skipped = true;
            self.loops.at(watch.loop_id.index()).poller.park(number);
            return Events::NONE;
        }
        if watch.options.oneshot {
            watch.state = State::Spent;
        }
        watch.due(ready)
    }

    /// Takes the next callback out of `due`.
    #[inline]
    pub(crate) fn watch_next(&mut self, handle: Handle, due: &mut Events) -> Option<Call> {
        if *due == Events::NONE {
            return None;
        }
        let watch = self.watches.get_mut(handle).filter(|watch| watch.is_live())?;
        let stats = &mut self.loops.at(watch.loop_id.index()).poller.stats;
        let (callback, calls, rest) = if due.has(Events::ERROR) {
            (Callback::Error, &mut stats.error_callback_calls, Events::READ | Events::WRITE)
        } else if due.has(Events::READ & watch.wanted) {
            (Callback::Read, &mut stats.read_callback_calls, Events::WRITE)
        } else if due.has(Events::WRITE & watch.wanted) {
            (Callback::Write, &mut stats.write_callback_calls, Events::NONE)
        } else {
            return None;
        };
        *calls += 1;
        *due &= rest;
        watch.running = true;
        Some(watch.call(callback))
    }

    #[inline]
    pub(crate) fn watch_finish(&mut self, handle: Handle) {
        let Some(watch) = self.watches.get_mut(handle) else { return };
        watch.running = false;
        if std::mem::take(&mut watch.was_skipped) {
            self.loops.at(watch.loop_id.index()).poller.unpark(handle);
        }
        if watch.state == State::Ended {
            self.loops.at(watch.loop_id.index()).ended_watches.push(handle);
        }
    }

    /// `watch_finish`, `watch_ready` and `watch_next` in one, if nothing is out of the ordinary and the
    /// front of the ready queue is a readable registration. Otherwise those three must follow.
    #[inline(always)]
    pub(crate) fn watch_pass_on(&mut self, loop_id: Handle, finished: Handle) -> Option<(Handle, Call)> {
        let watch = self
            .watches
            .get_mut(finished)
            .filter(|watch| (watch.state == State::Armed) & !watch.was_skipped)?;
        watch.running = false;
        let event_loop =
            self.loops.get_mut(loop_id).filter(|event_loop| !event_loop.stopping && event_loop.is_ours())?;
        let &Work::Descriptor(fd) = event_loop.ready.front()? else { return None };
        let handle = event_loop.poller.readable(fd)?.handle;
        let watch = self.watches.get_mut(handle)?;
        let is_free = (watch.state == State::Armed) & !watch.running;
        (is_free & watch.wanted.has(Events::READ) & !watch.options.oneshot).then_some(())?;
        event_loop.ready.pop_front();
        event_loop.poller.take_readable(fd);
        event_loop.poller.stats.read_callback_calls += 1;
        watch.running = true;
        Some((handle, watch.call(Callback::Read)))
    }

    /// An exception cut an event short. The kernel does not repeat an edge, so the rest is kept.
    pub(crate) fn watch_interrupt(&mut self, handle: Handle, due: Events) {
        let Some(watch) = self.watches.get_mut(handle).filter(|watch| watch.is_live()) else { return };
        if due != Events::NONE && (watch.options.edge_triggered || watch.options.oneshot) {
            watch.state = State::Armed;
            let event_loop = self.loops.at(watch.loop_id.index());
            let unqueued = event_loop.poller.put_back(watch.fd, target(handle), due);
            unqueued.into_iter().for_each(|number| event_loop.ready.push_front(Work::Descriptor(number)));
        }
    }
}
