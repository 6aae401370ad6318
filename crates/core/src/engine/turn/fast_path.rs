//! From one callback straight to the next, for the longest runs of them: the frames of one read, the
//! packets of one batch, Timers that are due, and descriptors that are simply readable.
//!
//! After a system call little of our code is left in the processor's caches, so the cost is in the
//! amount that runs. Each step here either does what [`Run::next`] would, or leaves the rest to it.

use super::source::Source;
use super::{Run, Stage, Step};
use crate::base::handle::{Handle, Kind, Table};
use crate::engine::callback::Call;
use crate::engine::event_loop::Work;
use crate::engine::poller::Target;
use crate::engine::resource::{CallSite, Entry, FastPath};
use crate::engine::runtime::Runtime;
use crate::sys::io::UninitBuf;

/// Reading the clock after every one of these callbacks would cost too much.
const CALLBACKS_PER_AGE_CHECK: u8 = 4;

impl Run {
    /// To try first when a callback has returned. It leaves the host no changes to make.
    #[inline(always)]
    pub fn next_watch(&mut self, runtime: &mut Runtime) -> Option<Call> {
        let (handle, _) = self.running.filter(|(handle, _)| {
            handle.kind() == Kind::Watch && self.is_between_sources() && runtime.batch.is_empty()
        })?;
        let (next, call) = runtime.watch_pass_on(self.loop_id, handle)?;
        Some(self.hand_out(next, call))
    }

    #[inline(always)]
    fn is_between_sources(&self) -> bool {
        matches!(self.source, Source::None) && !self.is_unwinding
    }

    /// The host makes the changes of one Timer's end before the next Timer is chosen.
    #[inline(always)]
    pub fn next_timer(&mut self, runtime: &mut Runtime) -> Option<Step> {
        if let Some((handle, _)) = self.running {
            (handle.kind() == Kind::Timer).then_some(())?;
            self.running = None;
            runtime.timer_finish(handle);
            if !runtime.changes().is_empty() {
                return Some(Step::Changes);
            }
        }
        let event_loop = runtime
            .loops
            .get(self.loop_id)
            .filter(|event_loop| !event_loop.stopping && event_loop.is_ours())?;
        let is_their_turn =
            matches!(self.stage, Stage::Dispatch) && event_loop.ready.front() == Some(&Work::Timers);
        (is_their_turn && self.is_between_sources() && runtime.batch.is_empty())
            .then(|| self.take_timer(runtime))?
            .map(Step::Call)
    }

    /// For a resource's callback.
    #[inline(always)]
    pub fn next_of_run(&mut self, runtime: &mut Runtime, room: &mut UninitBuf) -> Option<Call> {
        let (handle, callback) = self.running?;
        if !runtime.batch.is_empty() {
            self.repeats = self.repeats.wrapping_add(1);
            if self.repeats % CALLBACKS_PER_AGE_CHECK == 0 && runtime.batch.is_due() {
                return None;
            }
        }
        let entry = runtime.resources.get_mut(handle).filter(|entry| entry.epoch.is_current())?;
        match entry.body.as_mut()?.fast_path(callback, &mut runtime.call_bytes) {
            FastPath::Repeat(arguments) => Some(Call::new(callback, entry.owner).passing(arguments)),
            FastPath::Done if !entry.was_skipped => {
                entry.calls -= 1;
                (self.running, self.source) = (None, Source::None);
                self.next_reader(runtime, room)
            }
            FastPath::Done | FastPath::Fallback => None,
        }
    }

    #[inline(always)]
    fn next_reader(&mut self, runtime: &mut Runtime, room: &mut UninitBuf) -> Option<Call> {
        let event_loop = runtime.loops.get_mut(self.loop_id).filter(|event_loop| !event_loop.stopping)?;
        let &Work::Descriptor(fd) = event_loop.ready.front()? else { return None };
        let target =
            event_loop.poller.readable(fd).filter(|&target| may_start_reading(&runtime.resources, target))?;
        event_loop.poller.take_readable(fd);
        event_loop.ready.pop_front();
        self.start_reading(runtime, target.handle, room)
    }

    /// Makes a readable resource the source. None of its callbacks may be on the stack.
    #[inline(always)]
    pub(super) fn start_reading(
        &mut self,
        runtime: &mut Runtime,
        handle: Handle,
        room: &mut UninitBuf,
    ) -> Option<Call> {
        self.source = Source::Resource { handle, then: Handle::NONE };
        let call = runtime.with(handle, CallSite::Turn, |body, cx| body.read_into(cx, room))??;
        runtime.resources.at(handle.index()).calls += 1;
        Some(self.hand_out(handle, call))
    }
}

#[inline(always)]
pub(super) fn may_start_reading(resources: &Table<Entry>, target: Target) -> bool {
    target.part == 0 && resources.get(target.handle).is_some_and(|entry| entry.calls == 0)
}
