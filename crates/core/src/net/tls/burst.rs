//! Gives memory back after a burst.
//!
//! OpenSSL allocates in many small pieces. malloc keeps their pages for as long as anything lies above
//! them, so the heap is trimmed when handshakes or connections have fallen well below their peak.

use crate::sys::heap;
use std::cell::Cell;

/// A smaller fall is not worth a walk through the heap.
const LEAST_FALL: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Load {
    Handshake,
    Connection,
    /// What the program can still ask about after the close, such as the peer's certificate.
    Session,
}

#[derive(Clone, Copy)]
struct Level {
    current: usize,
    /// Since the last trim.
    peak: usize,
    /// The rest of a burst is still to end.
    is_subsiding: bool,
}

impl Level {
    const IDLE: Self = Self { current: 0, peak: 0, is_subsiding: false };

    fn rise(&mut self) {
        self.current += 1;
        self.peak = self.peak.max(self.current);
    }

    /// Says whether to trim.
    fn fall(&mut self) -> bool {
        self.current = self.current.saturating_sub(1);
        let has_fallen = self.current <= self.peak / 4 && self.peak - self.current >= LEAST_FALL;
        let is_due = has_fallen || self.is_subsiding && self.current == 0;
        if is_due {
            (self.peak, self.is_subsiding) = (self.current, self.current > 0);
        }
        is_due
    }
}

thread_local! {
    static LEVELS: [Cell<Level>; 3] = const { [const { Cell::new(Level::IDLE) }; 3] };
}

fn change<T>(load: Load, step: fn(&mut Level) -> T) -> T {
    LEVELS.with(|levels| {
        let mut level = levels[load as usize].get();
        let outcome = step(&mut level);
        levels[load as usize].set(level);
        outcome
    })
}

/// Counts as one unit of load until it is dropped.
pub(super) struct Counted(Load);

impl Counted {
    pub fn new(load: Load) -> Self {
        change(load, Level::rise);
        Self(load)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        if change(self.0, Level::fall) {
            heap::trim();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_trimmed_a_few_times_and_light_load_never() {
        let mut level = Level::IDLE;
        let mut trims = |size: usize| {
            (0..size).for_each(|_| level.rise());
            (0..size).rev().filter(|_| level.fall()).collect::<Vec<_>>()
        };
        assert_eq!(trims(3000), [750, 187, 46, 0]);
        assert_eq!(trims(LEAST_FALL - 1), []);
    }
}
