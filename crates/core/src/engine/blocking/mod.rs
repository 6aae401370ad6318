//! Work that may block, done on other threads.
//!
//! A resource starts a [`Job`] on a [`Queue`]. When the result is there, its `ready` is called with the
//! part that it chose, and it takes the result. Each Loop learns of finished jobs through one eventfd.

mod completions;
mod threads;

use crate::base::handle::Handle;
use crate::engine::resource::Context;
use crate::engine::runtime::Runtime;
use crate::sys;
use completions::{Completions, Mailbox};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use threads::{Task, Threads};

/// One kind of work. Each has threads of its own, so that a kind that hangs does not delay another.
pub struct Queue {
    /// Identifies it, and names its threads.
    pub name: &'static str,
    /// How many jobs run at once. Those whose [`Job`] was dropped do not count.
    pub concurrency: usize,
    /// How long a thread waits for another job before it ends.
    pub idle_time: Duration,
}

/// The threads of one interpreter, by queue.
#[derive(Default)]
struct Pool(Vec<Arc<Threads>>);

impl Pool {
    fn threads(&mut self, queue: &'static Queue) -> Arc<Threads> {
        // A forked child has none of its parent's threads, and one of them may have held the lock.
        self.0.retain(|threads| threads.epoch.is_current());
        if let Some(threads) = self.0.iter().find(|threads| threads.queue.name == queue.name) {
            return Arc::clone(threads);
        }
        let threads = Arc::new(Threads::new(queue));
        self.0.push(Arc::clone(&threads));
        threads
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.iter().filter(|threads| threads.epoch.is_current()).for_each(|threads| threads.end_idle());
    }
}

enum Stage<T> {
    Queued(Box<dyn FnOnce() -> T + Send>),
    Running,
    Done(T),
    /// The result was taken, or is not wanted.
    Over,
}

struct Slot<T> {
    stage: Mutex<Stage<T>>,
    mailbox: Weak<Mailbox>,
    waiter: (Handle, u32),
}

impl<T: Send> Task for Slot<T> {
    fn run(&self, threads: &Threads) {
        let mut stage = lock(&self.stage);
        let Stage::Queued(work) = std::mem::replace(&mut *stage, Stage::Running) else {
            drop(stage);
            return threads.note_finished(false);
        };
        drop(stage);
        let result = work();

        let mut stage = lock(&self.stage);
        let was_dropped = matches!(*stage, Stage::Over);
        // First, so that whoever has the result finds no job at work.
        threads.note_finished(was_dropped);
        *stage = Stage::Done(result);
        drop(stage);
        if let Some(mailbox) = self.mailbox.upgrade().filter(|_| !was_dropped) {
            mailbox.post(self.waiter);
        }
    }
}

/// Work that is queued, running or done. Dropping it skips work that has not begun, and discards the result.
pub struct Job<T> {
    slot: Arc<Slot<T>>,
    threads: Arc<Threads>,
}

impl<T: Send + 'static> Job<T> {
    /// Queues `work` for `cx`'s resource, which must be attached. Jobs with the same `sequence` run one
    /// at a time, in order. It fails if there is no descriptor or thread to be had.
    pub fn start(
        cx: &mut Context<'_>,
        queue: &'static Queue,
        part: u32,
        sequence: Option<u64>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> sys::Result<Self> {
        let (stage, mailbox) = (Mutex::new(Stage::Queued(Box::new(work))), Completions::mailbox(cx)?);
        let slot = Arc::new(Slot { stage, mailbox, waiter: (cx.handle, part) });
        let threads = cx.shared::<Pool>().threads(queue);
        threads.submit(slot.clone(), sequence)?;
        Ok(Self { slot, threads })
    }

    /// Takes the result, if it has come.
    pub fn take(&self) -> Option<T> {
        let mut stage = lock(&self.slot.stage);
        match std::mem::replace(&mut *stage, Stage::Over) {
            Stage::Done(result) => Some(result),
            unfinished => {
                *stage = unfinished;
                None
            }
        }
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if self.threads.epoch.is_current() {
            let mut stage = lock(&self.slot.stage);
            if let Stage::Running = std::mem::replace(&mut *stage, Stage::Over) {
                self.threads.note_dropped();
            }
        }
    }
}

impl Runtime {
    /// Ends a queue's threads and waits for them. Returns false, and does nothing, if it has work.
    pub fn join_threads(&mut self, queue: &'static Queue) -> bool {
        self.shared::<Pool>().threads(queue).join()
    }
}

/// No code that can panic runs under these locks.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
