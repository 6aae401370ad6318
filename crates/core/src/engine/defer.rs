//! Deferred calls, and fork requests, which are deferred calls that run between turns.

use crate::base::error::Result;
use crate::base::handle::{Handle, Owner};
use crate::engine::callback::{Arguments, Call, Callback, ChangeFlags};
use crate::engine::event_loop::Loop;
use crate::engine::event_loop::Work;
use crate::engine::runtime::Runtime;
use std::collections::VecDeque;

/// The most deferred calls that one turn runs.
const BATCH: usize = 1024;

/// When a deferred call runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// In a turn, among other work.
    InTurn,
    /// While no callback is running, so that it may fork.
    BetweenTurns,
}

pub(crate) struct Deferred {
    owner: Owner,
    /// `NONE` once it has started or been cancelled.
    loop_id: Handle,
    moment: Moment,
}

/// Calls in order. A cancelled one leaves a gap, which is cheaper than a search.
#[derive(Default)]
pub(crate) struct Queue {
    calls: VecDeque<(u64, Handle)>,
    pending: usize,
    queued_so_far: u64,
}

/// Marks the end of the calls that were queued when a batch began.
#[derive(Clone, Copy)]
pub(crate) struct Batch(u64);

impl Queue {
    #[inline]
    pub fn pending(&self) -> usize {
        self.pending
    }

    pub fn was_used(&self) -> bool {
        self.queued_so_far > 0
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> + '_ {
        self.calls.iter().map(|&(_, handle)| handle)
    }

    pub fn batch(&self) -> Batch {
        Batch(self.calls.get(BATCH).map_or(self.queued_so_far, |&(number, _)| number))
    }
}

impl Loop {
    fn queue(&mut self, moment: Moment) -> &mut Queue {
        match moment {
            Moment::InTurn => &mut self.deferred,
            Moment::BetweenTurns => &mut self.fork_requests,
        }
    }
}

impl Runtime {
    /// Queues one call.
    #[inline]
    pub fn defer(&mut self, owner: Owner, loop_id: Handle, moment: Moment) -> Result<Handle> {
        let queue = crate::engine::event_loop::usable(&mut self.loops, loop_id)?.queue(moment);
        let handle = self.deferred.insert(Deferred { owner, loop_id, moment });
        queue.calls.push_back((queue.queued_so_far, handle));
        queue.queued_so_far += 1;
        queue.pending += 1;
        self.changes.push(owner, ChangeFlags::RETAIN);
        self.publish_readiness(loop_id);
        Ok(handle)
    }

    /// From a callback: gives the deferred calls a place at the end of this turn, if they have none.
    pub fn hasten_deferred(&mut self, loop_id: Handle) -> Result<()> {
        let ready = &mut crate::engine::event_loop::usable(&mut self.loops, loop_id)?.ready;
        if !ready.iter().rev().any(|&work| work == Work::Deferred) {
            ready.push_back(Work::Deferred);
        }
        Ok(())
    }

    /// Whether the call is still waiting.
    pub fn is_deferred(&self, handle: Handle) -> bool {
        self.deferred.get(handle).is_some_and(|call| call.loop_id != Handle::NONE)
    }

    pub(crate) fn defer_cancel(&mut self, handle: Handle) {
        let Some(call) = self.deferred.get_mut(handle).filter(|call| call.loop_id != Handle::NONE) else {
            return;
        };
        let loop_id = std::mem::take(&mut call.loop_id);
        self.changes.push(call.owner, ChangeFlags::END);
        let queue = self.loops.at(loop_id.index()).queue(call.moment);
        queue.pending -= 1;
        if queue.calls.len() > 2 * queue.pending {
            queue.calls.retain(|&(_, handle)| {
                self.deferred.get(handle).is_some_and(|call| call.loop_id != Handle::NONE)
            });
        }
        self.publish_readiness(loop_id);
    }

    pub(crate) fn defer_free(&mut self, handle: Handle) {
        if let Some(call) = self.deferred.get_mut(handle) {
            call.owner = Owner::NOBODY;
            self.defer_cancel(handle);
            self.deferred.remove(handle);
        }
    }

    #[inline]
    pub(crate) fn defer_next(
        &mut self,
        loop_id: Handle,
        moment: Moment,
        batch: Batch,
    ) -> Option<(Handle, Call)> {
        let queue = self.loops.get_mut(loop_id)?.queue(moment);
        loop {
            let &(_, handle) = queue.calls.front().filter(|&&(number, _)| number < batch.0)?;
            queue.calls.pop_front();
            if let Some(call) = self.deferred.get_mut(handle).filter(|call| call.loop_id != Handle::NONE) {
                call.loop_id = Handle::NONE;
                queue.pending -= 1;
                return Some((handle, Call::new(Callback::Deferred, call.owner).passing(Arguments::None)));
            }
        }
    }

    #[inline]
    pub(crate) fn defer_finish(&mut self, handle: Handle) {
        if let Some(call) = self.deferred.get(handle) {
            self.changes.push(call.owner, ChangeFlags::END);
        }
    }
}
