//! Corked output, and the batches in which the output of many sockets leaves in one system call.
//!
//! A flush has three steps: each resource prepares its bytes, the ring sends them all, and each
//! resource hears its result. Without a ring each resource writes for itself.

use crate::base::handle::Handle;
use crate::engine::event_loop::{Loop, Work};
use crate::engine::resource::CallSite;
use crate::engine::runtime::Runtime;
use crate::sys::socket;
use crate::sys::time::{SECOND, monotonic};
use crate::sys::uring::{MAX_BATCH, Ring, Transfer};
use std::io::IoSlice;
use std::mem::take;

/// A batch leaves at the first chance after it is this old.
const MAX_AGE: u64 = SECOND / 5000;

/// A batch this late was held up by a slow callback.
const LATE: u64 = SECOND / 200;

/// How many writes then leave at once. Beside slow callbacks a batch saves little and delays much.
const WRITES_AFTER_DELAY: u32 = 128;

/// How many writes leave at once before a ring that could not be had is tried again.
const WRITES_AFTER_SHORTAGE: u32 = 4096;

/// Once a turn has written to this many sockets, it is taken to be broadcasting.
const BROADCAST: u32 = 3;

/// The resources whose output waits for the next batch.
#[derive(Default)]
pub(crate) struct Batch {
    members: Vec<Handle>,
    /// On the kernel's clock.
    started_at: u64,
    transfers: Vec<Transfer>,
}

impl Batch {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.members.len() >= MAX_BATCH
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        monotonic() - self.started_at >= MAX_AGE
    }

    #[inline]
    pub fn add(&mut self, member: Handle) {
        if self.members.is_empty() {
            self.started_at = monotonic();
        }
        self.members.push(member);
    }
}

#[derive(Default)]
enum RingState {
    #[default]
    Untried,
    Ready(Box<Ring>),
    Unavailable,
}

/// A Loop's ring, and what decides whether a write waits for it.
#[derive(Default)]
pub(crate) struct Batching {
    ring: RingState,
    unbatched_writes_left: u32,
    /// The latest write's turn and socket, and how often the socket has changed in that turn.
    turn: u32,
    writer: Handle,
    writers: u32,
}

impl Batching {
    pub fn has_ring(&self) -> bool {
        matches!(self.ring, RingState::Ready(_))
    }

    /// Makes the ring on first need.
    #[inline]
    fn ring(&mut self) -> Option<&mut Ring> {
        if let RingState::Untried = self.ring {
            self.open_ring();
        }
        if let RingState::Ready(ring) = &mut self.ring { Some(ring) } else { None }
    }

    /// Says whether there is a ring, and it worked. One that fails is dropped.
    pub fn use_ring(&mut self, work: impl FnOnce(&mut Ring) -> crate::sys::Result<()>) -> bool {
        let outcome = self.ring().map(work);
        if let Some(Err(errno)) = outcome {
            self.give_up_ring(Ring::is_shortage(errno));
        }
        outcome == Some(Ok(()))
    }

    #[cold]
    fn open_ring(&mut self) {
        let is_wanted = std::env::var_os("LINUX_EVENT_IO_URING").is_none_or(|value| value != "0");
        match is_wanted.then(Ring::new) {
            Some(Ok(ring)) => self.ring = RingState::Ready(Box::new(ring)),
            Some(Err(errno)) => self.give_up_ring(Ring::is_shortage(errno)),
            None => self.give_up_ring(false),
        }
    }

    #[cold]
    fn give_up_ring(&mut self, may_retry: bool) {
        self.ring = if may_retry { RingState::Untried } else { RingState::Unavailable };
        self.unbatched_writes_left = WRITES_AFTER_SHORTAGE;
    }
}

impl Loop {
    /// Whether a write by this socket has others to share a system call with.
    #[inline]
    pub(crate) fn should_batch(&mut self, writer: Handle, has_batch_begun: bool) -> bool {
        let batching = &mut self.batching;
        if self.depth == 0 || matches!(batching.ring, RingState::Unavailable) {
            return false;
        }
        if batching.unbatched_writes_left > 0 {
            batching.unbatched_writes_left -= 1;
            return false;
        }
        if batching.turn != self.turn {
            (batching.turn, batching.writer, batching.writers) = (self.turn, Handle::NONE, 0);
        }
        batching.writers += u32::from(std::mem::replace(&mut batching.writer, writer) != writer);
        let has_company = has_batch_begun
            || matches!(self.ready.front(), Some(Work::Descriptor(_) | Work::Resource(_)))
            || batching.writers >= BROADCAST;
        has_company && batching.ring().is_some()
    }
}

impl Runtime {
    /// Writes all output that is corked, for whatever reason.
    #[inline]
    pub(crate) fn flush_corked_output(&mut self) {
        if !(self.corked.is_empty() && self.batch.is_empty()) {
            self.flush_all();
        }
    }

    fn flush_all(&mut self) {
        while !(self.corked.is_empty() && self.batch.is_empty()) {
            for handle in self.corked.drain(..) {
                if let Some(entry) = self.resources.get_mut(handle) {
                    entry.is_corked = false;
                    if !std::mem::replace(&mut entry.is_batched, true) {
                        self.batch.members.push(handle);
                    }
                }
            }
            self.flush_batch();
        }
    }

    /// To call between callbacks.
    #[inline]
    pub(crate) fn flush_batch_if_due(&mut self, loop_id: Handle) {
        if !self.batch.is_empty() {
            self.check_batch_age(loop_id);
        }
    }

    fn check_batch_age(&mut self, loop_id: Handle) {
        let age = monotonic() - self.batch.started_at;
        if age >= MAX_AGE || self.batch.is_full() {
            if let Some(event_loop) = self.loops.get_mut(loop_id).filter(|_| age >= LATE) {
                event_loop.batching.unbatched_writes_left = WRITES_AFTER_DELAY;
            }
            self.flush_batch();
        }
    }

    /// No resource may be running. One that fails may act on another, so all get their bytes back first.
    #[inline(never)]
    pub(crate) fn flush_batch(&mut self) {
        let (mut members, mut transfers) = (take(&mut self.batch.members), take(&mut self.batch.transfers));
        for group in members.chunks_mut(MAX_BATCH) {
            let may_batch = group.len() > 1;
            for index in 0..group.len() {
                if let Some(transfer) = self.prepare_send(group[index], may_batch) {
                    group.swap(transfers.len(), index);
                    transfers.push(transfer);
                }
            }
            self.send_together(group[0], &mut transfers);
            for (handle, Transfer { fd, bytes, outcome }) in group.iter_mut().zip(transfers.drain(..)) {
                let outcome = outcome.unwrap_or_else(|| socket::send(fd, &[IoSlice::new(&bytes)]));
                let is_done = self
                    .with(*handle, CallSite::Background, |body, cx| body.complete_send(cx, bytes, outcome));
                if is_done == Some(true) {
                    *handle = Handle::NONE;
                }
            }
            for &handle in group.iter().filter(|&&handle| handle != Handle::NONE) {
                self.with(handle, CallSite::Background, |body, cx| body.flush(cx));
            }
        }
        self.batch.transfers = transfers;
        if self.batch.members.is_empty() {
            members.clear();
            self.batch.members = members;
        }
    }

    #[inline]
    fn prepare_send(&mut self, handle: Handle, may_batch: bool) -> Option<Transfer> {
        let entry = self.resources.get_mut(handle)?;
        entry.is_batched = false;
        let has_ring = |event_loop: &mut Loop| event_loop.is_ours() && event_loop.batching.ring().is_some();
        (may_batch && self.loops.get_mut(entry.loop_id).is_some_and(has_ring)).then_some(())?;
        let (fd, bytes) = entry.body.as_mut()?.prepare_send()?;
        Some(Transfer { fd, bytes, outcome: None })
    }

    /// Uses the ring of `first`'s Loop. A transfer that is left without an outcome was not made.
    fn send_together(&mut self, first: Handle, transfers: &mut [Transfer]) {
        let entry = self.resources.get(first).filter(|_| transfers.len() > 1);
        let Some(event_loop) = entry.and_then(|entry| self.loops.get_mut(entry.loop_id)) else { return };
        if event_loop.batching.use_ring(|ring| ring.send(transfers)) {
            event_loop.poller.stats.io_uring_enter_calls += 1;
            event_loop.poller.stats.io_uring_sends += transfers.len() as u64;
        }
    }
}
