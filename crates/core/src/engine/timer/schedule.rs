//! The grammar of `after`, `at`, `at_epoch` and `every`.

use crate::base::clock::nanoseconds;
use crate::base::error::{Result, refuse};

/// When a Timer is first due, and how often after that.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub(super) first: u64,
    pub(super) is_relative: bool,
    /// `first` is a time on the wall clock.
    pub(super) is_epoch: bool,
    pub(super) interval: Option<u64>,
}

impl Schedule {
    /// Checks seconds as the program gave them. NaN stands for anything that is not a number.
    #[inline(always)]
    pub fn new(after: Option<f64>, at: Option<f64>, every: Option<f64>) -> Result<Self> {
        if after.is_some() && at.is_some() {
            return refuse("after and at are mutually exclusive");
        }
        let interval = every.map(interval).transpose()?;
        let (first, is_relative) = match (after, at, interval) {
            (Some(after), ..) => (time("after", after)?, true),
            (_, Some(at), _) => (time("at", at)?, false),
            (.., Some(interval)) => (interval, true),
            _ => return refuse("one of after, at, or every is required"),
        };
        Ok(Self { first, is_relative, is_epoch: false, interval })
    }

    /// The same for `at_epoch`. `has_other_start` says that `after` or `at` was given too.
    #[cold]
    pub fn at_epoch(epoch: f64, every: Option<f64>, has_other_start: bool) -> Result<Self> {
        if has_other_start {
            return refuse("at_epoch, after and at are mutually exclusive");
        }
        let interval = every.map(interval).transpose()?;
        Ok(Self { first: time("at_epoch", epoch)?, is_relative: false, is_epoch: true, interval })
    }

    /// For frameworks, which take any number: a negative delay is none, and a vast one is about 300 years.
    /// Only a positive `every` repeats.
    #[inline]
    pub fn clamped(after: f64, every: f64) -> Self {
        let clamp = |seconds: f64| nanoseconds(seconds.clamp(0.0, 1e10)).unwrap_or(0);
        Self {
            first: clamp(after),
            is_relative: true,
            is_epoch: false,
            interval: (every > 0.0).then(|| clamp(every).max(1)),
        }
    }

    #[inline]
    pub(super) fn deadline(&self, now: impl FnOnce() -> u64) -> Result<u64> {
        if self.is_relative { after(self.first, now()) } else { Ok(self.first) }
    }
}

#[inline]
pub(super) fn after(delay: u64, now: u64) -> Result<u64> {
    now.checked_add(delay).map_or_else(|| refuse("the deadline would overflow the clock"), Ok)
}

#[inline]
fn time(key: &str, seconds: f64) -> Result<u64> {
    nanoseconds(seconds).map_or_else(|| refuse_time(key, seconds), Ok)
}

#[cold]
fn refuse_time(key: &str, seconds: f64) -> Result<u64> {
    if seconds.is_finite() && seconds > 0.0 {
        return refuse(format!("{key} is too large"));
    }
    refuse(format!("{key} must be a non-negative number of seconds"))
}

fn interval(seconds: f64) -> Result<u64> {
    if !(seconds.is_finite() && seconds > 0.0) {
        return refuse("every must be a positive number of seconds");
    }
    if seconds < 1e-9 {
        return refuse("every is below the timer resolution of one nanosecond");
    }
    time("every", seconds)
}
