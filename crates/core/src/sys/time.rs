//! The monotonic clock, and timerfd_create(2).

use super::{Result, call, own};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;

const ZERO: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 0 };

/// `CLOCK_MONOTONIC`, in nanoseconds.
#[inline]
pub fn monotonic() -> u64 {
    let mut now = ZERO;
    // SAFETY: `now` is writable. The call cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * SECOND + now.tv_nsec as u64
}

/// A one-shot kernel timer on the monotonic clock.
pub struct TimerFd(OwnedFd);

impl TimerFd {
    /// A disarmed timer.
    pub fn new() -> Result<Self> {
        let flags = libc::TFD_NONBLOCK | libc::TFD_CLOEXEC;
        // SAFETY: no pointers are passed, and the descriptor is new.
        unsafe {
            Ok(Self(own(call("timerfd_create", || libc::timerfd_create(libc::CLOCK_MONOTONIC, flags))?)))
        }
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Arms it for an absolute time, or disarms it. Either forgets an expiry that was not read.
    pub fn set(&self, deadline: Option<u64>) -> Result<()> {
        // A zero time would disarm.
        let at = deadline.map_or(0, |at| at.max(1));
        let it_value = libc::timespec { tv_sec: (at / SECOND) as _, tv_nsec: (at % SECOND) as _ };
        let setting = libc::itimerspec { it_interval: ZERO, it_value };
        // SAFETY: `setting` outlives the call, and the old value is not asked for.
        call("timerfd_settime", || unsafe {
            libc::timerfd_settime(self.fd(), libc::TFD_TIMER_ABSTIME, &setting, std::ptr::null_mut())
        })
        .map(drop)
    }
}
