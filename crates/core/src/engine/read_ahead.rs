//! Receiving from many ready sockets in one system call, before their callbacks run.
//!
//! What arrives becomes each resource's buffered input at once, so it survives a pause, `stop`, an
//! exception and a fork as any other does.

use crate::base::handle::Handle;
use crate::engine::event_loop::Work;
use crate::engine::resource::CallSite;
use crate::engine::runtime::Runtime;
use crate::sys::uring::{MAX_BATCH, Transfer};

/// The most that one such receive takes.
pub const READ_AHEAD_SIZE: usize = 2048;

/// Fewer sockets than this are not worth a call. The search also ends after this many that do not want it.
const MIN_SOCKETS: usize = 8;

/// Input that is read much earlier than its callback has left the processor's cache by then.
const MAX_SOCKETS: usize = 4 * MAX_BATCH;

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// Their buffers are kept from turn to turn.
    transfers: Vec<Transfer>,
    /// Each transfer's place in the ready queue, and its resource.
    members: Vec<(usize, Handle)>,
}

impl Runtime {
    /// To call after a wait. It waits for sends to have made the Loop's ring.
    #[inline]
    pub(crate) fn read_ahead(&mut self, loop_id: Handle) {
        let event_loop = self.loops.at(loop_id.index());
        if event_loop.ready.len() >= MIN_SOCKETS && event_loop.batching.has_ring() {
            let (mut state, mut start) = (std::mem::take(self.shared::<ReadAhead>()), 0);
            while start < MAX_SOCKETS {
                start = self.choose_receivers(loop_id, start, &mut state);
                if state.members.len() < MIN_SOCKETS || !self.receive_together(loop_id, &mut state) {
                    break;
                }
            }
            *self.shared() = state;
        }
    }

    /// Looks at the ready queue from `start`, and returns where it stopped.
    fn choose_receivers(&mut self, loop_id: Handle, start: usize, state: &mut ReadAhead) -> usize {
        let event_loop = self.loops.at(loop_id.index());
        state.members.clear();
        for (place, &work) in event_loop.ready.iter().enumerate().skip(start) {
            let count = state.members.len();
            if count == MAX_BATCH || place - start >= 2 * count + MIN_SOCKETS {
                return place;
            }
            let Work::Descriptor(fd) = work else { continue };
            let Some(target) = event_loop.poller.readable(fd) else { continue };
            let entry =
                self.resources.get(target.handle).filter(|entry| entry.calls == 0 && !entry.is_queued);
            if entry.and_then(|entry| entry.body.as_ref()).is_some_and(|body| body.wants_read_ahead()) {
                if count == state.transfers.len() {
                    state.transfers.push(Transfer { fd, bytes: vec![0; READ_AHEAD_SIZE], outcome: None });
                }
                (state.transfers[count].fd, state.transfers[count].outcome) = (fd, None);
                state.members.push((place, target.handle));
            }
        }
        event_loop.ready.len()
    }

    /// Says whether the ring still works. A socket that it did not serve stays in the queue as it was.
    fn receive_together(&mut self, loop_id: Handle, state: &mut ReadAhead) -> bool {
        let transfers = &mut state.transfers[..state.members.len()];
        let event_loop = self.loops.at(loop_id.index());
        let has_worked = event_loop.batching.use_ring(|ring| ring.receive(transfers));
        event_loop.poller.stats.io_uring_enter_calls += u64::from(has_worked);
        for (&(place, handle), transfer) in state.members.iter().zip(transfers) {
            let Some(outcome) = transfer.outcome else { continue };
            let event_loop = self.loops.at(loop_id.index());
            event_loop.poller.take_readable(transfer.fd);
            event_loop.poller.stats.io_uring_receives += 1;
            // Taking it from the queue counts it again.
            event_loop.poller.stats.dispatch_events -= 1;
            event_loop.ready[place] = Work::Resource(handle);
            self.resources.at(handle.index()).is_queued = true;
            let received = outcome.map(|count| &transfer.bytes[..count]);
            self.with(handle, CallSite::Background, |body, cx| body.take_read_ahead(cx, received));
        }
        has_worked
    }
}
