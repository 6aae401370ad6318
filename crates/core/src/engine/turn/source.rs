//! The second half of a turn: take ready sources one by one, and hand out their callbacks.

use super::fast_path::may_start_reading;
use super::{Run, RunMode};
use crate::base::handle::{Handle, Kind};
use crate::engine::callback::{Call, Callback};
use crate::engine::defer::{Batch, Moment};
use crate::engine::event_loop::Work;
use crate::engine::resource::{CallSite, Context, Next, Resource};
use crate::engine::runtime::Runtime;
use crate::engine::timer::Due;
use crate::sys::epoll::Events;
use crate::sys::io::UninitBuf;
use std::os::fd::RawFd;

/// The source whose callbacks are being handed out. `stop` lets it finish.
#[derive(Clone, Copy)]
pub(super) enum Source {
    None,
    Watch {
        handle: Handle,
        due: Events,
    },
    Io,
    Deferred(Batch),
    /// With how many results are left in the batch.
    Operations(usize),
    Resource {
        handle: Handle,
        then: Handle,
    },
}

impl Run {
    #[inline]
    pub(super) fn hand_out(&mut self, handle: Handle, call: Call) -> Call {
        self.running = Some((handle, call.callback));
        call
    }

    #[inline]
    fn start_watch(
        &mut self,
        runtime: &mut Runtime,
        handle: Handle,
        fd: RawFd,
        ready: Events,
    ) -> Option<Call> {
        let mut due = runtime.watch_ready(handle, fd, ready);
        let call = runtime.watch_next(handle, &mut due)?;
        if due != Events::NONE {
            self.source = Source::Watch { handle, due };
        }
        Some(self.hand_out(handle, call))
    }

    /// Starts on the front of the ready queue; `None` if it is empty. A timer gives its call at once.
    #[inline]
    pub(super) fn take_work(&mut self, runtime: &mut Runtime, room: &mut UninitBuf) -> Option<Option<Call>> {
        let event_loop = runtime.loops.at(self.loop_id.index());
        let work = *event_loop.ready.front()?;
        if work == Work::Timers {
            return Some(self.take_timer(runtime));
        }
        if let Work::Io(_) = work {
            self.source = Source::Io;
            return Some(None);
        }
        event_loop.ready.pop_front();
        match work {
            Work::Descriptor(fd) => return Some(self.take_descriptor(runtime, fd, room)),
            Work::Resource(handle) => {
                event_loop.poller.stats.dispatch_events += 1;
                if let Some(entry) =
                    runtime.resources.get_mut(handle).filter(|entry| entry.loop_id == self.loop_id)
                {
                    entry.is_queued = false;
                    self.serve(runtime, handle, |body, cx| body.ready(cx, 0, Events::NONE));
                }
            }
            Work::File(fd) => {
                event_loop.poller.stats.count_dispatch(Events::READ | Events::WRITE);
                runtime.io_ready(self.loop_id, fd, Events::READ | Events::WRITE);
            }
            Work::Deferred => {
                event_loop.poller.stats.dispatch_events += 1;
                self.source = Source::Deferred(event_loop.deferred.batch());
            }
            Work::Operations => {
                event_loop.poller.stats.dispatch_events += 1;
                self.source = Source::Operations(event_loop.operations.batch());
            }
            Work::Timers | Work::Io(_) => {}
        }
        Some(None)
    }

    /// Timers stay at the front of the queue until their batch is done.
    #[inline]
    pub(super) fn take_timer(&mut self, runtime: &mut Runtime) -> Option<Call> {
        match runtime.timer_next_due(self.loop_id) {
            Some(Due::Timer(handle, call)) => return Some(self.hand_out(handle, call)),
            Some(Due::Alarm(handle)) if handle.kind() == Kind::Operation => {
                return Some(self.hand_out(handle, runtime.operation_alarm(handle)));
            }
            Some(Due::Alarm(handle)) => drop(self.serve(runtime, handle, |body, cx| body.alarm(cx))),
            None => {
                let event_loop = runtime.loops.at(self.loop_id.index());
                event_loop.ready.pop_front();
                event_loop.poller.stats.dispatch_events += 1;
            }
        }
        None
    }

    #[inline]
    fn take_descriptor(&mut self, runtime: &mut Runtime, fd: RawFd, room: &mut UninitBuf) -> Option<Call> {
        let poller = &mut runtime.loops.at(self.loop_id.index()).poller;
        let (target, ready) = poller.take(fd)?;
        let (handle, part) = (target.handle, target.part);
        match handle.kind() {
            Kind::Watch => return self.start_watch(runtime, handle, fd, ready),
            Kind::Io => runtime.io_ready(self.loop_id, part as RawFd, ready),
            _ if ready == Events::READ && may_start_reading(&runtime.resources, target) => {
                return self.start_reading(runtime, handle, room);
            }
            _ => {
                let is_served = self.serve(runtime, handle, |body, cx| {
                    body.ready(cx, part, if cx.is_in_turn() { ready } else { ready & Events::WRITE });
                });
                if !is_served {
                    runtime.loops.at(self.loop_id.index()).poller.park(fd);
                }
            }
        }
        None
    }

    /// Tells a resource what happened and makes it the source, unless it is inside a callback.
    #[inline]
    fn serve(
        &mut self,
        runtime: &mut Runtime,
        handle: Handle,
        tell: impl FnOnce(&mut dyn Resource, &mut Context<'_>),
    ) -> bool {
        let Some(entry) = runtime.resources.get_mut(handle) else { return true };
        let is_free = entry.calls == 0;
        if is_free {
            self.source = Source::Resource { handle, then: Handle::NONE };
            runtime.with(handle, CallSite::Turn, tell);
        } else {
            // It is scheduled when its callback returns. Scheduling it now would make the nested turn spin.
            let was_queued = std::mem::replace(&mut entry.is_queued, true);
            entry.was_skipped = true;
            runtime.with(handle, CallSite::Background, tell);
            if let Some(entry) = runtime.resources.get_mut(handle) {
                entry.is_queued = was_queued;
            }
        }
        is_free
    }

    #[inline]
    fn call_site(&self, stopping: bool) -> CallSite {
        match self.mode {
            RunMode::MethodCallbacks => CallSite::MethodCallbacks,
            _ if stopping || self.is_unwinding => CallSite::StoppingTurn,
            _ => CallSite::Turn,
        }
    }

    #[inline]
    pub(super) fn next_of_source(&mut self, runtime: &mut Runtime, stopping: bool) -> Option<Call> {
        let next = match &mut self.source {
            Source::None => return None,
            Source::Watch { handle, due } => runtime.watch_next(*handle, due).map(|call| (*handle, call)),
            Source::Io => runtime.io_next(self.loop_id).map(|call| (Handle::NONE, call)),
            Source::Deferred(batch) => runtime.defer_next(self.loop_id, Moment::InTurn, *batch),
            Source::Operations(left) => runtime.operation_next(self.loop_id, left),
            Source::Resource { .. } => self.next_of_resource(runtime, stopping),
        };
        let Some((handle, call)) = next else {
            self.source = Source::None;
            return None;
        };
        Some(self.hand_out(handle, call))
    }

    #[inline]
    fn next_of_resource(&mut self, runtime: &mut Runtime, stopping: bool) -> Option<(Handle, Call)> {
        let call_site = self.call_site(stopping);
        while let Source::Resource { handle, then } = self.source {
            self.source = match runtime.with(handle, call_site, |body, cx| body.next(cx)).flatten() {
                Some(Next::Call(call)) => {
                    if let Some(entry) = runtime.resources.get_mut(handle) {
                        entry.calls += 1;
                    }
                    return Some((handle, call));
                }
                Some(Next::Reentrant(operation, call)) => return Some((operation, call)),
                Some(Next::Serve(other)) => Source::Resource { handle: other, then: handle },
                None if then == Handle::NONE => break,
                None => Source::Resource { handle: then, then: Handle::NONE },
            };
        }
        None
    }

    #[inline]
    pub(super) fn finish_callback(&mut self, runtime: &mut Runtime, died: bool) {
        let Some((handle, callback)) = self.running.take() else { return };
        match handle.kind() {
            Kind::Timer => runtime.timer_finish(handle),
            Kind::Watch => runtime.watch_finish(handle),
            Kind::Deferred => runtime.defer_finish(handle),
            Kind::Operation => runtime.operation_end(handle),
            Kind::Resource => runtime.resource_finish(handle, self.call_site(false), callback, died),
            Kind::Nothing | Kind::Loop | Kind::Io => {}
        }
    }

    /// The run is being left in the middle of a source.
    pub(super) fn interrupt_source(&mut self, runtime: &mut Runtime) {
        match std::mem::replace(&mut self.source, Source::None) {
            Source::Watch { handle, due } => runtime.watch_interrupt(handle, due),
            Source::Resource { handle, then } => {
                for handle in [handle, then] {
                    runtime.with(handle, CallSite::Background, |body, cx| body.interrupt(cx));
                    runtime.schedule_next_turn(handle);
                }
            }
            Source::None | Source::Io | Source::Deferred(_) | Source::Operations(_) => {}
        }
    }
}

impl Runtime {
    #[inline]
    fn resource_finish(&mut self, handle: Handle, call_site: CallSite, callback: Callback, died: bool) {
        let Some(entry) = self.resources.get_mut(handle) else { return };
        entry.calls -= 1;
        if entry.calls == 0 && std::mem::take(&mut entry.was_skipped) {
            if let Some(event_loop) = self.loops.get_mut(entry.loop_id) {
                event_loop.poller.unpark(handle);
            }
            self.schedule_next_turn(handle);
        }
        self.with(handle, call_site, |body, cx| body.finish(cx, callback, died));
    }
}
