//! From one callback straight to the next, for the longest runs of them: the frames of one read, the
//! packets of one batch, and descriptors that are simply readable.
//!
//! After a system call little of our code is left in the processor's caches, so the cost is in the
//! amount that runs. Each step here either does what [`Drive::next`] would, or leaves the rest to it.

use super::Drive;
use super::source::Source;
use crate::Runtime;
use crate::callback::Call;
use crate::event_loop::Work;
use crate::handle::{Handle, Kind, Table};
use crate::poller::Target;
use crate::resource::{Entry, Origin, Sequel};
use crate::sys::io::Room;

impl Drive {
    /// To try before [`Drive::next`], when a callback has returned.
    #[inline(always)]
    pub fn next_of_run(&mut self, runtime: &mut Runtime, room: &mut Room) -> Option<Call> {
        let (handle, callback) = self.running?;
        if handle.kind() == Kind::Watch {
            (matches!(self.source, Source::None) && !self.is_unwinding).then_some(())?;
            let (next, call) = runtime.watch_pass_on(self.home, handle)?;
            return Some(self.hand_out(next, call));
        }
        let entry = runtime.resources.get_mut(handle).filter(|entry| entry.process.is_current())?;
        match entry.body.as_mut()?.sequel(callback, &mut runtime.loan) {
            Sequel::Again(arguments) => Some(Call::new(callback, entry.owner).passing(arguments)),
            Sequel::Rest if !entry.was_passed_over => {
                entry.calls -= 1;
                (self.running, self.source) = (None, Source::None);
                self.next_reader(runtime, room)
            }
            Sequel::Rest | Sequel::Unknown => None,
        }
    }

    #[inline(always)]
    fn next_reader(&mut self, runtime: &mut Runtime, room: &mut Room) -> Option<Call> {
        let event_loop = runtime.loops.get_mut(self.home).filter(|event_loop| !event_loop.stopping)?;
        let &Work::Descriptor(fd) = event_loop.ready.front()? else { return None };
        let target = event_loop.poller.readable(fd).filter(|&target| may_start_reading(&runtime.resources, target))?;
        event_loop.poller.take_readable(fd);
        event_loop.ready.pop_front();
        self.start_reading(runtime, target.handle, room)
    }

    /// Makes a readable resource the source. None of its callbacks may be on the stack.
    #[inline(always)]
    pub(super) fn start_reading(&mut self, runtime: &mut Runtime, handle: Handle, room: &mut Room) -> Option<Call> {
        self.source = Source::Resource { handle, then: Handle::NONE };
        let call = runtime.with(handle, Origin::Turn, |body, cx| body.read_into(cx, room))??;
        runtime.resources.at(handle.index()).calls += 1;
        Some(self.hand_out(handle, call))
    }
}

#[inline(always)]
pub(super) fn may_start_reading(resources: &Table<Entry>, target: Target) -> bool {
    target.part == 0 && resources.get(target.handle).is_some_and(|entry| entry.calls == 0)
}
