//! The monotonic clock, and timerfd_create(2).

use super::{Result, call};
use nix::sys::timerfd::{self, Expiration, TimerFlags, TimerSetTimeFlags};
use nix::time::{ClockId, clock_gettime};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;

/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;

/// `CLOCK_MONOTONIC`, in nanoseconds.
#[inline]
pub fn monotonic() -> u64 {
    // The call cannot fail for this clock.
    clock_gettime(ClockId::CLOCK_MONOTONIC)
        .map_or(0, |now| now.tv_sec() as u64 * SECOND + now.tv_nsec() as u64)
}

/// The wall clock as file systems stamp it, which lags by up to one tick of the kernel.
pub fn file_time() -> std::time::SystemTime {
    let now = clock_gettime(ClockId::CLOCK_REALTIME_COARSE).map_or(Duration::ZERO, Duration::from);
    std::time::UNIX_EPOCH + now
}

/// A one-shot kernel timer on the monotonic clock.
pub struct TimerFd(timerfd::TimerFd);

impl TimerFd {
    /// A disarmed timer.
    pub fn new() -> Result<Self> {
        let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
        call("timerfd_create", || timerfd::TimerFd::new(timerfd::ClockId::CLOCK_MONOTONIC, flags)).map(Self)
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    /// Arms it for an absolute time, or disarms it. Either forgets an expiry that was not read.
    pub fn set(&self, deadline: Option<u64>) -> Result<()> {
        // A zero time disarms.
        let at = Expiration::OneShot(Duration::from_nanos(deadline.map_or(0, |at| at.max(1))).into());
        call("timerfd_settime", || self.0.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME))
    }
}

/// The wall clock less the monotonic one, in nanoseconds. It changes only when the wall clock is set or
/// the machine wakes. The time between the two readings makes it too low, so this takes the best of three.
pub fn wall_clock_offset() -> i128 {
    let wall =
        || clock_gettime(ClockId::CLOCK_REALTIME).map_or(0, |now| Duration::from(now).as_nanos() as i128);
    (0..3).map(|_| wall() - i128::from(monotonic())).max().unwrap_or(0)
}

/// A timerfd that never expires, and becomes ready each time [`wall_clock_offset`] changes.
pub struct ClockChanges(timerfd::TimerFd);

impl ClockChanges {
    /// It reports changes from now on.
    pub fn new() -> Result<Self> {
        let flags = TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC;
        let changes =
            Self(call("timerfd_create", || timerfd::TimerFd::new(timerfd::ClockId::CLOCK_REALTIME, flags))?);
        changes.rearm().map(|()| changes)
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    /// Forgets the changes so far. timerfd_create(2): that it then fails with `ECANCELED` is no failure.
    pub fn rearm(&self) -> Result<()> {
        let never = Expiration::OneShot(Duration::from_nanos(i64::MAX as u64).into());
        let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
        match call("timerfd_settime", || self.0.set(never, flags)) {
            Err(super::Errno::ECANCELED) => Ok(()),
            outcome => outcome,
        }
    }
}
