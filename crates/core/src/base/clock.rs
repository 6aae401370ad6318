//! The time that deadlines follow: the monotonic clock, unless a test has frozen it.

use crate::base::error::{Result, refuse};
use crate::sys::time::{SECOND, monotonic};

/// Nanoseconds as seconds.
pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / SECOND as f64
}

/// Seconds as nanoseconds; `None` if negative, not a number, or 2^64 ns or more.
#[inline]
pub fn nanoseconds(seconds: f64) -> Option<u64> {
    const LIMIT: f64 = u64::MAX as f64;
    let scaled = seconds * SECOND as f64;
    (0.0..LIMIT).contains(&scaled).then_some((scaled + 0.5) as u64)
}

/// One interpreter's clock.
#[derive(Clone, Default)]
pub struct Clock {
    /// How far earlier freezes have left it ahead of the kernel's.
    lead: u64,
    frozen_at: Option<u64>,
    jumps_when_idle: bool,
}

impl Clock {
    /// The time, in nanoseconds.
    #[inline]
    pub fn now(&self) -> u64 {
        self.frozen_at.unwrap_or_else(|| monotonic().saturating_add(self.lead))
    }

    /// When, on the kernel's clock, this one will reach `deadline`; never while frozen.
    pub(crate) fn real_time_of(&self, deadline: u64) -> Option<u64> {
        self.frozen_at.is_none().then(|| deadline.saturating_sub(self.lead))
    }

    pub(crate) fn jumps_when_idle(&self) -> bool {
        self.jumps_when_idle
    }

    pub(crate) fn freeze(&mut self, jumps_when_idle: bool) -> Result<()> {
        if self.frozen_at.is_some() {
            return refuse("another Clock is already active");
        }
        self.frozen_at = Some(self.now());
        self.jumps_when_idle = jumps_when_idle;
        Ok(())
    }

    pub(crate) fn move_to(&mut self, time: u64) {
        self.frozen_at = self.frozen_at.map(|now| now.max(time));
    }

    pub(crate) fn thaw(&mut self) {
        if let Some(time) = self.frozen_at.take() {
            self.lead = self.lead.max(time.saturating_sub(monotonic()));
        }
        self.jumps_when_idle = false;
    }
}
