//! The Loop's own descriptors: the timerfd, and the notifier that tells a foreign loop of other work.

use super::Loop;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::handle::{Handle, Kind, Table};
use crate::engine::poller::Target;
use crate::engine::runtime::Runtime;
use crate::engine::timer::Timer;
use crate::engine::timer::wall_clock::WallClock;
use crate::sys;
use crate::sys::epoll::Events;
use crate::sys::io::EventFd;
use crate::sys::time::TimerFd;
use std::os::fd::RawFd;

#[derive(Default)]
pub(crate) struct Wakeup {
    pub timerfd: Option<TimerFd>,
    /// The kernel time that the timerfd is set for, until its expiry has been seen.
    pub armed_for: Option<u64>,
    /// Exists once `poll_fd` has been given out.
    pub notifier: Option<EventFd>,
    is_notified: bool,
    pub wall_clock: Option<WallClock>,
}

impl Wakeup {
    pub const TIMERFD: Target = Target { handle: Handle::of_kind(Kind::Loop), part: 0 };
    const NOTIFIER: Target = Target { handle: Handle::of_kind(Kind::Loop), part: 1 };
    pub const WALL_CLOCK: Target = Target { handle: Handle::of_kind(Kind::Loop), part: 2 };

    /// Neither call can fail: the counter is only ever 0 or 1.
    #[inline]
    pub fn notify(&mut self, notified: bool) {
        if let Some(notifier) = self.notifier.as_ref().filter(|_| notified != self.is_notified) {
            let _ = if notified { notifier.add(1) } else { notifier.take().map(drop) };
            self.is_notified = notified;
        }
    }
}

impl Loop {
    #[inline]
    pub fn prepare_timerfd(&mut self) -> sys::Result<()> {
        if self.wakeup.timerfd.is_some() { Ok(()) } else { self.create_timerfd() }
    }

    #[cold]
    fn create_timerfd(&mut self) -> sys::Result<()> {
        let timerfd = TimerFd::new()?;
        // Edge-triggered, so that an expiry need not be read.
        self.poller.set(timerfd.fd(), Wakeup::TIMERFD, Events::READ | Events::EDGE)?;
        self.poller.stats.timerfd_create_calls += 1;
        self.wakeup.timerfd = Some(timerfd);
        Ok(())
    }

    pub fn arm(&mut self, real_time: Option<u64>) {
        let Some(timerfd) = self.wakeup.timerfd.as_ref().filter(|_| self.wakeup.armed_for != real_time)
        else {
            return;
        };
        self.poller.stats.timerfd_settime_calls += 1;
        self.wakeup.armed_for = timerfd.set(real_time).ok().and(real_time);
    }

    #[inline(always)]
    pub fn schedule(&mut self, timers: &mut Table<Timer>, clock: &Clock, index: u32, deadline: u64) {
        self.timer_queue.schedule(timers, index, deadline);
        let peak = &mut self.poller.stats.timer_heap_max_size;
        *peak = (*peak).max(self.timer_queue.len() as u64);
        self.publish_readiness(timers, clock);
    }

    #[inline(always)]
    pub fn unschedule(&mut self, timers: &mut Table<Timer>, clock: &Clock, index: u32) {
        self.timer_queue.unschedule(timers, index);
        self.publish_readiness(timers, clock);
    }

    /// Our own drivers arm just before they wait. A foreign loop may wait at any moment.
    #[inline]
    pub fn publish_readiness(&mut self, timers: &mut Table<Timer>, clock: &Clock) {
        if self.wakeup.notifier.is_some() && self.depth == 0 && self.is_ours() {
            self.publish_exactly(timers, clock);
        }
    }

    #[inline(never)]
    fn publish_exactly(&mut self, timers: &mut Table<Timer>, clock: &Clock) {
        let first = self.timer_queue.first(timers).map(|root| root.deadline);
        // A timerfd set to a past time is not ready at once, and the notifier is.
        let is_due = first.is_some_and(|deadline| deadline <= clock.now());
        self.wakeup.notify(is_due || self.has_work());
        if !is_due {
            self.arm(first.and_then(|deadline| clock.real_time_of(deadline)));
        }
    }

    fn create_notifier(&mut self) -> sys::Result<()> {
        let notifier = EventFd::new()?;
        self.poller.set(notifier.fd(), Wakeup::NOTIFIER, Events::READ)?;
        self.wakeup.notifier = Some(notifier);
        Ok(())
    }
}

impl Runtime {
    /// A descriptor that is readable whenever a turn has work.
    pub fn poll_fd(&mut self, loop_id: Handle) -> Result<RawFd> {
        let event_loop = self.usable_loop(loop_id)?;
        let fd = event_loop.poller.outer_fd().map_err(Error::unwatchable)?;
        if event_loop.wakeup.notifier.is_none() {
            event_loop.create_notifier().map_err(Error::unwatchable)?;
            self.publish_readiness(loop_id);
        }
        Ok(fd)
    }
}
