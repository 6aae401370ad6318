//! One Loop's deadlines, in order. It is given the time and makes no system call.

use super::heap::{Entry, Heap, Positions};
use super::in_order::InOrderQueue;
use super::{QueueSlot, Timer};
use crate::base::handle::Table;

/// The most timers that one turn delivers.
pub(crate) const BATCH: u32 = 1024;

impl Positions for Table<Timer> {
    #[inline]
    fn place(&mut self, timer: u32, position: u32) {
        self.at(timer).position = position;
    }
}

#[derive(Default)]
pub(crate) struct TimerQueue {
    heap: Heap,
    in_order: InOrderQueue,
    /// Scheduled during this turn and already due: they join the heap when the turn ends.
    held: Vec<u32>,
    /// The time by which the turn in progress judges what is due.
    batch_time: Option<u64>,
    pub budget: u32,
    next_sequence: u32,
    /// The Timers whose callbacks are on the stack.
    pub running: Vec<u32>,
    /// Timers in the `active` state. Private deadlines are not among them.
    pub active: usize,
}

impl TimerQueue {
    #[inline]
    pub fn len(&self) -> usize {
        self.heap.entries().len() + self.in_order.len() + self.held.len()
    }

    pub fn capacity(&self) -> usize {
        self.heap.capacity() + self.in_order.capacity()
    }

    /// Every timer that belongs to this Loop, each once.
    pub fn timers(&self, timers: &mut Table<Timer>) -> Vec<u32> {
        let unplaced =
            self.running.iter().copied().filter(|&index| {
                !matches!(timers.at(index).place, QueueSlot::Heap | QueueSlot::InOrderQueue)
            });
        let mut all: Vec<u32> = unplaced.filter(|index| !self.held.contains(index)).collect();
        all.extend(&self.held);
        all.extend(self.heap.entries().iter().chain(self.in_order.iter()).map(|entry| entry.timer));
        all
    }

    /// Puts a timer behind all others of the same deadline, wherever it was before.
    #[inline(always)]
    pub fn schedule(&mut self, timers: &mut Table<Timer>, index: u32, deadline: u64) {
        if self.next_sequence == u32::MAX {
            self.renumber(timers);
        }
        let entry = Entry { deadline, sequence: self.next_sequence, timer: index };
        self.next_sequence += 1;
        let timer = timers.at(index);
        let postponed = deadline >= timer.deadline;
        (timer.deadline, timer.sequence) = (deadline, entry.sequence);

        let (place, position) = (timer.place, timer.position);
        // An entry that stays too early costs nothing until `first` meets it.
        match place {
            QueueSlot::Nowhere => return self.insert(timers, index),
            _ if self.batch_time.is_some_and(|now| deadline <= now) => {}
            QueueSlot::Heap | QueueSlot::InOrderQueue if postponed => return,
            QueueSlot::Heap if deadline >= self.heap.entries()[position as usize].deadline => return,
            QueueSlot::Heap => return self.heap.replace(position, entry, timers),
            QueueSlot::InOrderQueue | QueueSlot::Held | QueueSlot::Overdue => {}
        }
        self.unschedule(timers, index);
        self.insert(timers, index);
    }

    /// Inserts a timer that is in no queue, with its present deadline and sequence.
    #[inline(always)]
    pub fn insert(&mut self, timers: &mut Table<Timer>, index: u32) {
        let timer = timers.at(index);
        if self.batch_time.is_some_and(|now| timer.deadline <= now) {
            (timer.place, timer.position) = (QueueSlot::Held, self.held.len() as u32);
            self.held.push(index);
        } else {
            self.file(timers, index);
        }
    }

    #[inline(always)]
    fn file(&mut self, timers: &mut Table<Timer>, index: u32) {
        let timer = timers.at(index);
        let entry = Entry { deadline: timer.deadline, sequence: timer.sequence, timer: index };
        if let Some(position) = self.in_order.push(entry) {
            (timer.place, timer.position) = (QueueSlot::InOrderQueue, position);
        } else {
            timer.place = QueueSlot::Heap;
            self.heap.push(entry, timers);
        }
    }

    #[inline(always)]
    pub fn unschedule(&mut self, timers: &mut Table<Timer>, index: u32) {
        let timer = timers.at(index);
        let position = timer.position;
        match std::mem::replace(&mut timer.place, QueueSlot::Nowhere) {
            QueueSlot::Heap => self.heap.remove(position, timers),
            QueueSlot::InOrderQueue => self.in_order.remove(position, timers),
            QueueSlot::Held => {
                self.held.swap_remove(position as usize);
                if let Some(&moved) = self.held.get(position as usize) {
                    timers.place(moved, position);
                }
            }
            QueueSlot::Nowhere | QueueSlot::Overdue => {}
        }
    }

    /// The earliest entry, after moving postponed ones out of its way.
    #[inline]
    pub fn first(&mut self, timers: &mut Table<Timer>) -> Option<Entry> {
        loop {
            let first = match (self.in_order.front(), self.heap.entries().first()) {
                (Some(front), Some(root)) if root.key() < front.key() => *root,
                (front, root) => *front.or(root)?,
            };
            if timers.at(first.timer).sequence == first.sequence {
                return Some(first);
            }
            self.refile(timers, first.timer);
        }
    }

    #[inline(never)]
    fn refile(&mut self, timers: &mut Table<Timer>, index: u32) {
        self.unschedule(timers, index);
        self.file(timers, index);
    }

    pub fn begin_batch(&mut self, now: u64) {
        self.batch_time = Some(now);
        self.budget = BATCH;
    }

    /// The next timer of the batch. The caller moves or removes it.
    #[inline]
    pub fn next_due(&mut self, timers: &mut Table<Timer>) -> Option<u32> {
        let now = self.batch_time.filter(|_| self.budget > 0)?;
        let due = self.first(timers).filter(|root| root.deadline <= now)?;
        self.budget -= 1;
        Some(due.timer)
    }

    #[inline]
    pub fn end_batch(&mut self, timers: &mut Table<Timer>) {
        self.batch_time = None;
        while let Some(index) = self.held.pop() {
            self.insert(timers, index);
        }
    }

    /// Sequence numbers are narrow to keep the heap small, so once in 2^32 they start again.
    #[cold]
    fn renumber(&mut self, timers: &mut Table<Timer>) {
        let mut order: Vec<u32> = self.heap.take().iter().map(|entry| entry.timer).collect();
        order.extend(std::mem::take(&mut self.in_order).iter().map(|entry| entry.timer));
        order.extend(&self.held);
        order.sort_by_cached_key(|&index| timers.at(index).sequence);
        self.next_sequence = 0;
        for index in order {
            let timer = timers.at(index);
            timer.sequence = self.next_sequence;
            self.next_sequence += 1;
            if timer.place != QueueSlot::Held {
                self.file(timers, index);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::handle::Kind;
    use crate::engine::timer::State;

    fn delivered(timer_queue: &mut TimerQueue, timers: &mut Table<Timer>, now: u64) -> Vec<u32> {
        timer_queue.begin_batch(now);
        let mut order = Vec::new();
        while let Some(index) = timer_queue.next_due(timers) {
            timer_queue.unschedule(timers, index);
            order.push(index);
        }
        order
    }

    fn table_of(count: u32) -> Table<Timer> {
        let mut timers = Table::new(Kind::Timer);
        for _ in 0..count {
            timers.insert(Timer::new(0, State::Active));
        }
        timers
    }

    #[test]
    fn equal_deadlines_keep_their_order_when_sequence_numbers_start_again() {
        let (mut timer_queue, mut timers) =
            (TimerQueue { next_sequence: u32::MAX - 3, ..TimerQueue::default() }, table_of(5));
        for index in [4, 2, 0, 3, 1, 2] {
            timer_queue.schedule(&mut timers, index, 7);
        }
        assert_eq!(delivered(&mut timer_queue, &mut timers, 7), [4, 0, 3, 1, 2]);
    }

    #[test]
    fn a_postponed_timer_waits_and_an_advanced_one_overtakes() {
        let (mut timer_queue, mut timers) = (TimerQueue::default(), table_of(3));
        for (index, deadline) in [(0, 10), (1, 20), (2, 30), (0, 90), (0, 40), (2, 5)] {
            timer_queue.schedule(&mut timers, index, deadline);
        }
        assert_eq!(delivered(&mut timer_queue, &mut timers, 39), [2, 1]);
        assert_eq!(delivered(&mut timer_queue, &mut timers, 40), [0]);
    }

    #[test]
    fn a_timer_scheduled_during_a_batch_waits_for_the_next() {
        let (mut timer_queue, mut timers) = (TimerQueue::default(), table_of(2));
        timer_queue.schedule(&mut timers, 0, 10);
        timer_queue.begin_batch(10);
        timer_queue.schedule(&mut timers, 1, 0);
        assert_eq!(delivered(&mut timer_queue, &mut timers, 10), [0]);
        timer_queue.end_batch(&mut timers);
        assert_eq!(delivered(&mut timer_queue, &mut timers, 10), [1]);
    }
}
