//! The Loop's own descriptors: the timerfd, and the bell that tells a foreign loop of other work.

use super::Loop;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::handle::{Handle, Kind, Table};
use crate::engine::poller::Target;
use crate::engine::runtime::Runtime;
use crate::engine::timer::Timer;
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
    pub bell: Option<EventFd>,
    is_ringing: bool,
}

impl Wakeup {
    pub const TIMERFD: Target = Target { handle: Handle::of_kind(Kind::Loop), part: 0 };
    const BELL: Target = Target { handle: Handle::of_kind(Kind::Loop), part: 1 };

    /// Neither call can fail: the counter is only ever 0 or 1.
    #[inline]
    pub fn ring(&mut self, ringing: bool) {
        if let Some(bell) = self.bell.as_ref().filter(|_| ringing != self.is_ringing) {
            let _ = if ringing { bell.add(1) } else { bell.take().map(drop) };
            self.is_ringing = ringing;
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

    #[inline]
    pub fn schedule(&mut self, timers: &mut Table<Timer>, clock: &Clock, index: u32, deadline: u64) {
        self.agenda.schedule(timers, index, deadline);
        let peak = &mut self.poller.stats.timer_heap_max_size;
        *peak = (*peak).max(self.agenda.len() as u64);
        self.publish_readiness(timers, clock);
    }

    #[inline]
    pub fn unschedule(&mut self, timers: &mut Table<Timer>, clock: &Clock, index: u32) {
        self.agenda.unschedule(timers, index);
        self.publish_readiness(timers, clock);
    }

    /// Our own drivers arm just before they wait. A foreign loop may wait at any moment.
    #[inline]
    pub fn publish_readiness(&mut self, timers: &mut Table<Timer>, clock: &Clock) {
        if self.wakeup.bell.is_some() && self.depth == 0 && self.is_ours() {
            self.publish_exactly(timers, clock);
        }
    }

    #[inline(never)]
    fn publish_exactly(&mut self, timers: &mut Table<Timer>, clock: &Clock) {
        let first = self.agenda.first(timers).map(|root| root.deadline);
        // A timerfd set to a past time is not ready at once, and the bell is.
        let is_due = first.is_some_and(|deadline| deadline <= clock.now());
        self.wakeup.ring(is_due || self.has_work());
        if !is_due {
            self.arm(first.and_then(|deadline| clock.real_time_of(deadline)));
        }
    }

    fn create_bell(&mut self) -> sys::Result<()> {
        let bell = EventFd::new()?;
        self.poller.set(bell.fd(), Wakeup::BELL, Events::READ)?;
        self.wakeup.bell = Some(bell);
        Ok(())
    }
}

impl Runtime {
    /// A descriptor that is readable whenever a turn has work.
    pub fn poll_fd(&mut self, home: Handle) -> Result<RawFd> {
        let event_loop = self.usable_loop(home)?;
        let fd = event_loop.poller.outer_fd().map_err(Error::unwatchable)?;
        if event_loop.wakeup.bell.is_none() {
            event_loop.create_bell().map_err(Error::unwatchable)?;
            self.publish_readiness(home);
        }
        Ok(fd)
    }
}
