//! A queue beside the heap, for deadlines that arrive in order, as those of equal delays do.
//!
//! Joining and leaving it take constant time. An entry that leaves from the middle becomes a gap.

use super::heap::{Entry, Positions};
use std::collections::VecDeque;

const GAP: u32 = u32::MAX;

/// Neither end is ever a gap.
#[derive(Default)]
pub(crate) struct InOrderQueue {
    entries: VecDeque<Entry>,
    /// The position of the front. Positions wrap round.
    start: u32,
    gaps: usize,
}

impl InOrderQueue {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len() - self.gaps
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.timer != GAP)
    }

    #[inline]
    pub fn front(&self) -> Option<&Entry> {
        self.entries.front()
    }

    #[inline]
    pub fn at(&mut self, position: u32) -> &mut Entry {
        &mut self.entries[position.wrapping_sub(self.start) as usize]
    }

    /// Gives the entry a position, unless it would be out of order.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> Option<u32> {
        if self.entries.back().is_some_and(|last| entry.key() < last.key()) {
            return None;
        }
        self.entries.push_back(entry);
        Some(self.start.wrapping_add(self.entries.len() as u32 - 1))
    }

    #[inline]
    pub fn remove(&mut self, position: u32, positions: &mut impl Positions) {
        if position == self.start {
            self.pop_front();
        } else {
            self.at(position).timer = GAP;
            self.gaps += 1;
        }
        if self.gaps > 0 {
            self.close_gaps(positions);
        }
    }

    #[inline]
    fn pop_front(&mut self) {
        self.entries.pop_front();
        self.start = self.start.wrapping_add(1);
    }

    fn close_gaps(&mut self, positions: &mut impl Positions) {
        let is_gap = |entry: &Entry| entry.timer == GAP;
        while self.entries.front().is_some_and(is_gap) {
            self.pop_front();
            self.gaps -= 1;
        }
        while self.entries.back().is_some_and(is_gap) {
            self.entries.pop_back();
            self.gaps -= 1;
        }
        // Waiting until most are gaps keeps the cost of each removal constant on average.
        if self.gaps > 2 * self.len() {
            self.entries.retain(|entry| !is_gap(entry));
            (self.start, self.gaps) = (0, 0);
            self.entries.iter().zip(0..).for_each(|(entry, position)| positions.place(entry.timer, position));
        }
    }
}
