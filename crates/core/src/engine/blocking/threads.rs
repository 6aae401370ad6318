//! The threads of one queue. They start on demand, with every signal blocked, and nobody waits for them
//! at exit.

use super::{Queue, lock};
use crate::sys::fork::ForkEpoch;
use crate::sys::{self, mask};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

/// A job that hangs keeps its thread even after it is dropped. This bounds their number.
const MAX_THREADS: usize = 64;

pub(super) trait Task: Send + Sync {
    /// Must call [`Threads::note_finished`] once.
    fn run(&self, threads: &Threads);
}

#[derive(Default)]
struct State {
    runnable: VecDeque<(Arc<dyn Task>, Option<u64>)>,
    /// For each sequence with a task that is runnable or running, the tasks behind that one.
    sequences: HashMap<u64, VecDeque<Arc<dyn Task>>>,
    handles: Vec<JoinHandle<()>>,
    threads: usize,
    /// Threads inside a task, and those among them whose job was dropped.
    busy: usize,
    dropped: usize,
    /// Threads that wait for a task, and those among them that have been woken.
    sleeping: usize,
    woken: usize,
    /// Threads are to end as soon as they have nothing to do.
    is_ending: bool,
}

pub(super) struct Threads {
    pub queue: &'static Queue,
    pub epoch: ForkEpoch,
    state: Mutex<State>,
    wakeup: Condvar,
}

impl Threads {
    pub fn new(queue: &'static Queue) -> Self {
        Self { queue, epoch: ForkEpoch::current(), state: Mutex::default(), wakeup: Condvar::new() }
    }

    pub fn submit(self: &Arc<Self>, task: Arc<dyn Task>, sequence: Option<u64>) -> sys::Result<()> {
        let mut state = lock(&self.state);
        if let Some(waiting) = sequence.and_then(|key| state.sequences.get_mut(&key)) {
            waiting.push_back(task);
            return Ok(());
        }
        let demand = state.runnable.len() + 1;
        if let Err(errno) = self.grow(&mut state, demand) {
            if state.threads == state.dropped {
                return Err(errno);
            }
        }
        state.runnable.push_back((task, sequence));
        state.sequences.extend(sequence.map(|key| (key, VecDeque::new())));
        if state.claim_sleeper() {
            drop(state);
            self.wakeup.notify_one();
        }
        Ok(())
    }

    /// Starts one more thread, if `demand` tasks need it and the limits allow it.
    fn grow(self: &Arc<Self>, state: &mut State, demand: usize) -> sys::Result<()> {
        let limit = MAX_THREADS.min(self.queue.concurrency + state.dropped);
        if demand > state.threads - state.busy && state.threads < limit {
            let (this, builder) = (Arc::clone(self), thread::Builder::new().name(self.queue.name.into()));
            state.handles.retain(|handle| !handle.is_finished());
            state.handles.push(mask::with_all_blocked(|_| builder.spawn(move || this.serve()))?);
            (state.threads, state.is_ending) = (state.threads + 1, false);
        }
        Ok(())
    }

    /// A running job was dropped, perhaps because it hangs. Another thread may take its place.
    pub fn note_dropped(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        state.dropped += 1;
        self.add_capacity(&mut state);
    }

    fn add_capacity(self: &Arc<Self>, state: &mut State) {
        // Without a new thread, the tasks wait for one of the others.
        let _ = self.grow(state, state.runnable.len());
        if state.claim_sleeper() {
            self.wakeup.notify_one();
        }
    }

    pub fn note_finished(&self, was_dropped: bool) {
        let mut state = lock(&self.state);
        state.busy -= 1;
        state.dropped -= usize::from(was_dropped);
    }

    pub fn end_idle(&self) {
        lock(&self.state).is_ending = true;
        self.wakeup.notify_all();
    }

    /// False if there is work.
    pub fn join(&self) -> bool {
        let mut state = lock(&self.state);
        if state.busy > 0 || !state.runnable.is_empty() || state.sequences.values().any(|it| !it.is_empty()) {
            return false;
        }
        let handles = std::mem::take(&mut state.handles);
        drop(state);
        self.end_idle();
        handles.into_iter().for_each(|handle| drop(handle.join()));
        true
    }

    fn serve(self: &Arc<Self>) {
        let (mut state, mut has_idled) = (lock(&self.state), self.queue.idle_time.is_zero());
        loop {
            if let Some((task, sequence)) = state.runnable.pop_front() {
                state.busy += 1;
                drop(state);
                task.run(self);
                drop(task);
                (state, has_idled) = (lock(&self.state), self.queue.idle_time.is_zero());
                if sequence.is_some_and(|key| state.advance(key)) {
                    self.add_capacity(&mut state);
                }
            } else if has_idled || state.is_ending {
                state.threads -= 1;
                return;
            } else {
                state.sleeping += 1;
                let woke = self.wakeup.wait_timeout(state, self.queue.idle_time);
                let (relocked, wait) = woke.unwrap_or_else(PoisonError::into_inner);
                (state, has_idled) = (relocked, wait.timed_out());
                (state.sleeping, state.woken) = (state.sleeping - 1, state.woken.saturating_sub(1));
            }
        }
    }
}

impl State {
    /// Whether a sleeping thread must be woken, as those that are awake and free are too few.
    fn claim_sleeper(&mut self) -> bool {
        let asleep = self.sleeping - self.woken;
        let is_needed = asleep > 0 && self.runnable.len() > self.threads - self.busy - asleep;
        self.woken += usize::from(is_needed);
        is_needed
    }

    /// Makes the next task of a sequence runnable, and says whether there was one.
    fn advance(&mut self, sequence: u64) -> bool {
        let Some(task) = self.sequences.get_mut(&sequence).and_then(VecDeque::pop_front) else {
            self.sequences.remove(&sequence);
            return false;
        };
        self.runnable.push_back((task, Some(sequence)));
        true
    }
}

impl Drop for Threads {
    /// In a forked child the handles name threads that do not exist.
    fn drop(&mut self) {
        if !self.epoch.is_current() {
            let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
            state.handles.drain(..).for_each(std::mem::forget);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;
    use std::time::Duration;

    static QUEUE: Queue = Queue { name: "test", concurrency: 3, idle_time: Duration::from_secs(600) };

    struct Call<F>(F);

    impl<F: Fn() + Send + Sync> Task for Call<F> {
        fn run(&self, threads: &Threads) {
            (self.0)();
            threads.note_finished(false);
        }
    }

    #[test]
    fn each_sequence_keeps_its_order_and_idle_threads_can_be_joined() {
        let (threads, (sender, receiver)) = (Arc::new(Threads::new(&QUEUE)), mpsc::channel());
        for number in 0..3000 {
            let sender = sender.clone();
            let task = Call(move || sender.send(number).unwrap());
            threads.submit(Arc::new(task), Some(number % 5)).unwrap();
        }
        let order: Vec<u64> = receiver.iter().take(3000).collect();
        assert!((0..5).all(|key| order.iter().filter(|&number| number % 5 == key).is_sorted()));
        assert!(lock(&threads.state).threads <= QUEUE.concurrency);
        while !threads.join() {
            thread::yield_now();
        }
        assert_eq!(lock(&threads.state).threads, 0);
    }
}
