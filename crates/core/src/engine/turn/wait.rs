//! The first half of a turn: wait, and queue what is ready.

use super::{Limit, Run, Stage};
use crate::base::clock::Clock;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::handle::Kind;
use crate::base::handle::Table;
use crate::engine::event_loop::{Loop, Wakeup, Work};
use crate::engine::runtime::Runtime;
use crate::engine::timer::Timer;
use crate::engine::timer::queue;
use crate::sys::Errno;
use crate::sys::time::monotonic;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const FOREVER: i32 = -1;

impl Run {
    /// Waits once. Says whether the host has signal handlers to run.
    #[inline(never)]
    pub(super) fn wait(&mut self, runtime: &mut Runtime, signals: &AtomicI32) -> Result<bool> {
        runtime.flush_corked_output();
        let mut timeout = self.prepare(runtime);
        let jump =
            if timeout != 0 && runtime.clock.jumps_when_idle() { self.jump_target(runtime) } else { None };
        let event_loop = runtime.loops.at(self.loop_id.index());
        let mut interrupted = signals.load(Relaxed) != 0;
        if interrupted || jump.is_some() {
            timeout = 0;
        }
        match event_loop.poller.wait(event_loop.event_capacity, timeout, signals) {
            Ok(_) => {}
            Err(Errno::EINTR) => interrupted = true,
            Err(errno) => return Err(Error::system(ErrorKind::Setup, "epoll_wait", errno).into()),
        }

        event_loop.turn = event_loop.turn.wrapping_add(1);
        let had_leftovers = !event_loop.ready.is_empty();
        // Cancelled descriptors may have filled the batch, and kept live ones out of it.
        if event_loop.collect(&mut runtime.timers, had_leftovers)
            && event_loop.ready.is_empty()
            && !interrupted
        {
            return Ok(false);
        }
        if let Some(time) = jump.filter(|_| !interrupted && event_loop.ready_count(had_leftovers) == 0) {
            runtime.clock.move_to(time);
        }
        let first = event_loop.timer_queue.first(&mut runtime.timers);
        let due_at =
            first.map(|root| (root.deadline, runtime.clock.now())).filter(|(deadline, now)| deadline <= now);
        event_loop.queue_timers(due_at.map(|(_, now)| now), had_leftovers);

        self.ready_count = event_loop.ready_count(had_leftovers);
        event_loop.poller.stats.count_wait(self.ready_count, event_loop.event_capacity);
        // A wake-up with nothing ready, as from a timer that has since been cancelled, is not a turn.
        let is_turn = self.ready_count > 0 || interrupted || event_loop.has_work();
        if is_turn || self.limit.milliseconds(&runtime.clock) == 0 {
            self.stage = Stage::Dispatch;
            self.dispatch_time = event_loop.poller.stats.stopwatch();
            runtime.read_ahead(self.loop_id);
        }
        Ok(interrupted)
    }

    /// Arms the timerfd if the wait would outlast the first deadline, and returns the timeout.
    fn prepare(&self, runtime: &mut Runtime) -> i32 {
        let event_loop = runtime.loops.at(self.loop_id.index());
        event_loop.timer_queue.end_batch(&mut runtime.timers);
        event_loop.keep_valid_leftovers();
        event_loop.wakeup.notify(false);
        let timeout = if event_loop.has_work() { 0 } else { self.limit.milliseconds(&runtime.clock) };
        let Some(first) = event_loop.timer_queue.first(&mut runtime.timers).filter(|_| timeout != 0) else {
            return timeout;
        };
        let real_time = runtime.clock.real_time_of(first.deadline);
        if real_time.zip(event_loop.wakeup.armed_for).is_none_or(|(needed, armed)| needed < armed) {
            if first.deadline <= runtime.clock.now() {
                return 0;
            }
            event_loop.arm(real_time);
        }
        timeout
    }

    /// Where a test clock goes if this wait finds nothing.
    #[cold]
    fn jump_target(&self, runtime: &mut Runtime) -> Option<u64> {
        let event_loop = runtime.loops.at(self.loop_id.index());
        let first = event_loop.timer_queue.first(&mut runtime.timers).map(|root| root.deadline);
        let limit = if let Limit::Clock(deadline) = self.limit { Some(deadline) } else { None };
        let mut bodies =
            event_loop.members.iter().filter_map(|&member| runtime.resources.get(member)?.body.as_ref());
        first.into_iter().chain(limit).min().filter(|_| !bodies.any(|body| body.awaits_real_time()))
    }
}

impl Limit {
    /// The time left, rounded up so that no wait ends early.
    fn milliseconds(self, clock: &Clock) -> i32 {
        let left = match self {
            Self::None => return FOREVER,
            Self::NoWait => 0,
            Self::Real(deadline) => deadline.saturating_sub(monotonic()),
            Self::Clock(deadline) => match deadline.saturating_sub(clock.now()) {
                left if left > 0 && clock.real_time_of(deadline).is_none() => return FOREVER,
                left => left,
            },
        };
        left.div_ceil(1_000_000).min(i32::MAX as u64) as i32
    }
}

impl Loop {
    /// Leftovers keep their place, so that a callback that always stops or dies starves nobody.
    /// What may have ceased to be true is forgotten, and found again by the next wait.
    #[inline]
    pub(super) fn keep_valid_leftovers(&mut self) {
        if self.ready.is_empty() {
            return;
        }
        self.ready.retain(|&work| match work {
            Work::Descriptor(fd) => {
                self.poller.expire(fd);
                true
            }
            Work::Resource(_) | Work::Deferred | Work::Operations => true,
            Work::Timers => self.timer_queue.budget == queue::BATCH,
            Work::File(_) | Work::Io(_) => false,
        });
    }

    /// Says whether the wait found only cancelled descriptors.
    fn collect(&mut self, timers: &mut Table<Timer>, had_leftovers: bool) -> bool {
        let mut has_clock_changed = false;
        let (ready, wakeup) = (&mut self.ready, &mut self.wakeup);
        let found_only_cancelled = self.poller.collect(|fd, target| {
            let is_our_own = target.handle.kind() == Kind::Loop;
            if !is_our_own {
                ready.push_back(Work::Descriptor(fd));
            } else if target == Wakeup::TIMERFD {
                wakeup.armed_for = None;
            } else if target == Wakeup::WALL_CLOCK {
                has_clock_changed = true;
            }
            !is_our_own
        });
        if has_clock_changed {
            self.follow_wall_clock(timers);
        }
        let ready = &mut self.ready;
        ready.extend(self.next_turn.drain(..).map(Work::Resource));
        ready.extend(self.io.files.iter().copied().map(Work::File));
        self.queue_once(Work::Operations, self.operations.has_finished(), had_leftovers);
        self.queue_once(Work::Deferred, self.deferred.pending() > 0, had_leftovers);
        found_only_cancelled
    }

    fn queue_timers(&mut self, due_at: Option<u64>, had_leftovers: bool) {
        if let Some(now) = due_at {
            self.timer_queue.begin_batch(now);
        }
        self.queue_once(Work::Timers, due_at.is_some(), had_leftovers);
    }

    fn queue_once(&mut self, work: Work, is_needed: bool, had_leftovers: bool) {
        let position = if had_leftovers { self.ready.iter().position(|&other| other == work) } else { None };
        match position {
            None if is_needed => self.ready.push_back(work),
            Some(position) if !is_needed => drop(self.ready.remove(position)),
            _ => {}
        }
    }

    fn ready_count(&self, had_leftovers: bool) -> usize {
        let has_lapsed = |work: &&Work| matches!(work, Work::Descriptor(fd) if !self.poller.is_pending(*fd));
        self.ready.len() - if had_leftovers { self.ready.iter().filter(has_lapsed).count() } else { 0 }
    }
}
