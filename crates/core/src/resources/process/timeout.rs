//! TERM at the timeout and KILL later, for a process or for what is left of its group.

use crate::engine::resource::{Context, Resource};
use crate::sys;
use crate::sys::Errno;
use crate::sys::process::PidFd;
use crate::sys::time::SECOND;

/// In nanoseconds.
#[derive(Clone, Copy)]
pub struct Timeout {
    /// From attachment to TERM.
    pub term_after: u64,
    /// From TERM to KILL.
    pub kill_after: u64,
}

/// Which signal comes next, and when.
#[derive(Clone, Copy, Default)]
pub(super) enum Countdown {
    #[default]
    Off,
    Term {
        at: u64,
        kill_after: u64,
    },
    Kill {
        at: u64,
    },
    Finished,
}

impl Countdown {
    pub fn start(timeout: Timeout, now: u64) -> Self {
        Self::Term { at: now.saturating_add(timeout.term_after), kill_after: timeout.kill_after }
    }

    pub fn deadline(self) -> Option<u64> {
        match self {
            Self::Term { at, .. } | Self::Kill { at } => Some(at),
            Self::Off | Self::Finished => None,
        }
    }

    pub fn has_timed_out(self) -> bool {
        matches!(self, Self::Kill { .. } | Self::Finished)
    }

    /// Takes the signal that is due, if one is.
    pub fn take_signal(&mut self, now: u64) -> Option<i32> {
        self.deadline().filter(|&at| at <= now)?;
        let (signal, next) = match *self {
            Self::Term { kill_after, .. } => {
                (sys::signal::SIGTERM, Self::Kill { at: now.saturating_add(kill_after) })
            }
            _ => (sys::signal::SIGKILL, Self::Finished),
        };
        *self = next;
        Some(signal)
    }
}

/// Continues a countdown for a group whose leader has exited. The kernel does not report that a group
/// is empty, so it is polled, at growing intervals.
pub(super) struct GroupTimeout {
    leader: PidFd,
    countdown: Countdown,
    interval: u64,
}

impl GroupTimeout {
    const FIRST_INTERVAL: u64 = SECOND / 200;

    pub fn start(cx: &mut Context<'_>, leader: PidFd, countdown: Countdown) {
        if countdown.deadline().is_some() && leader.signal_group(0) != Err(Errno::ESRCH) {
            let helper = Self { leader, countdown, interval: Self::FIRST_INTERVAL };
            let _ = cx.start_helper(helper);
        }
    }

    fn schedule(&mut self, cx: &mut Context<'_>) {
        let next = self.countdown.deadline().map(|at| at.min(cx.now().saturating_add(self.interval)));
        self.interval = SECOND.min(2 * self.interval);
        if next.is_none() || cx.set_alarm(next).is_err() {
            cx.release();
        }
    }
}

impl Resource for GroupTimeout {
    /// After TERM, `run_until_idle` waits until the group is empty or has been sent KILL.
    fn keeps_loop_busy(&self) -> bool {
        self.countdown.has_timed_out()
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> crate::base::error::Result<()> {
        self.schedule(cx);
        Ok(())
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        match self.leader.signal_group(self.countdown.take_signal(cx.now()).unwrap_or(0)) {
            Err(Errno::ESRCH) => cx.release(),
            _ => self.schedule(cx),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grace_period_counts_from_the_moment_that_term_is_sent() {
        let mut countdown = Countdown::start(Timeout { term_after: 10, kill_after: 5 }, 100);
        assert_eq!((countdown.take_signal(109), countdown.has_timed_out()), (None, false));
        assert_eq!(
            (countdown.take_signal(200), countdown.has_timed_out()),
            (Some(sys::signal::SIGTERM), true)
        );
        assert_eq!(countdown.take_signal(204), None);
        assert_eq!(countdown.take_signal(205), Some(sys::signal::SIGKILL));
        assert_eq!((countdown.take_signal(u64::MAX), countdown.deadline()), (None, None));
    }
}
