//! What a Loop can say about itself.

use crate::base::error::Result;
use crate::base::handle::{Handle, Kind, Owner};
use crate::base::state::ObjectState;
use crate::base::value::Value;
use crate::engine::resource::{Lifecycle, ResourceKind};
use crate::engine::runtime::Runtime;
use crate::engine::stats::Stats;
use std::os::fd::RawFd;

impl Runtime {
    /// The public kind of a resource, in any state.
    pub fn kind_of(&self, handle: Handle) -> Option<ResourceKind> {
        if handle.kind() == Kind::Timer {
            Some(ResourceKind::Timer)
        } else {
            self.resources.get(handle)?.kind
        }
    }

    /// Whether a resource is attached to this Loop and not terminal.
    pub fn is_current_in(&self, handle: Handle, loop_id: Handle) -> bool {
        let entry = self.resources.get(handle);
        entry.is_some_and(|entry| {
            entry.lifecycle == Lifecycle::Current && entry.loop_id == loop_id && entry.kind.is_some()
        }) || self
            .timer_view(handle)
            .is_some_and(|timer| timer.state == ObjectState::Active && timer.loop_id == Some(loop_id))
    }

    /// The number of current resources of each kind.
    pub fn census(&mut self, loop_id: Handle) -> Result<impl Iterator<Item = (&'static str, usize)> + use<>> {
        let event_loop = self.usable_loop(loop_id)?;
        let mut counts = event_loop.census;
        counts[ResourceKind::Timer as usize] = event_loop.timer_queue.active;
        Ok(ResourceKind::ALL.iter().map(|kind| kind.name()).zip(counts))
    }

    /// Every current resource.
    pub fn objects(&mut self, loop_id: Handle) -> Result<Vec<Owner>> {
        let members = self.usable_loop(loop_id)?.members.clone();
        let timers = self.timers_of(loop_id).into_iter().map(|(_, owner)| owner);
        let current = members.into_iter().filter(|&member| self.is_current_in(member, loop_id));
        Ok(current.filter_map(|member| self.owner_of(member)).chain(timers).collect())
    }

    /// The current resources that `parent` made.
    pub fn children_of(&self, parent: Handle) -> Vec<Handle> {
        let event_loop = self.resources.get(parent).and_then(|entry| self.loops.get(entry.loop_id));
        let is_child = |member: &Handle| {
            self.resources
                .get(*member)
                .is_some_and(|entry| entry.parent == parent && entry.lifecycle == Lifecycle::Current)
        };
        event_loop.into_iter().flat_map(|event_loop| &event_loop.members).copied().filter(is_child).collect()
    }

    /// How many things could still lead to a callback, Signals aside.
    pub fn alive(&mut self, loop_id: Handle) -> Result<usize> {
        Ok(self.usable_loop(loop_id)?.alive())
    }

    /// The descriptor of each raw registration and `io` handle, ascending.
    pub fn registrations(&mut self, loop_id: Handle) -> Result<Vec<RawFd>> {
        let event_loop = self.usable_loop(loop_id)?;
        let shared = event_loop.io.descriptors().flat_map(|(fd, count)| std::iter::repeat_n(fd, count));
        let mut all: Vec<RawFd> = event_loop.watches.keys().copied().chain(shared).collect();
        all.sort_unstable();
        Ok(all)
    }

    /// Deferred calls and fork requests that are waiting.
    pub fn pending_deferred(&mut self, loop_id: Handle) -> Result<usize> {
        let event_loop = self.usable_loop(loop_id)?;
        Ok(event_loop.deferred.pending() + event_loop.fork_requests.pending())
    }

    /// The Loop's descriptors and storage.
    pub fn resource_report(&mut self, loop_id: Handle) -> Result<Value> {
        let (public, pending) = (self.registrations(loop_id)?, self.pending_deferred(loop_id)?);
        let event_loop = self.usable_loop(loop_id)?;
        let (poller, wakeup) = (&event_loop.poller, &event_loop.wakeup);
        let notifier = wakeup.notifier.as_ref().filter(|_| event_loop.deferred.was_used());
        Ok(Value::record([
            ("timer_fd", wakeup.timerfd.as_ref().map(|timerfd| timerfd.fd()).into()),
            ("defer_fd", notifier.map(|notifier| notifier.fd()).into()),
            ("public_registrations", public.len().into()),
            ("internal_registrations", poller.internal().into()),
            ("registered_fds", (public.len() + poller.internal()).into()),
            ("public_registration_fds", Value::list(public)),
            ("active_timers", event_loop.timer_queue.len().into()),
            ("pending_deferred", pending.into()),
            ("event_capacity", event_loop.event_capacity.into()),
            ("registry_capacity", poller.capacity().into()),
            ("timer_heap_capacity", event_loop.timer_queue.capacity().into()),
        ]))
    }

    /// Counters and gauges, by name.
    pub fn stats(&mut self, loop_id: Handle) -> Result<Vec<(&'static str, u64)>> {
        let event_loop = self.usable_loop(loop_id)?;
        let stats = &event_loop.poller.stats;
        let raw_calls = stats.read_callback_calls + stats.write_callback_calls + stats.error_callback_calls;
        let mut all = stats.counters();
        all.extend([
            ("callback_calls", raw_calls + stats.timer_callback_calls),
            ("active_timers", event_loop.timer_queue.len() as u64),
            ("event_capacity", event_loop.event_capacity as u64),
            ("profile_enabled", stats.profiling.into()),
            ("io_uring", event_loop.batching.has_ring().into()),
        ]);
        Ok(all)
    }

    /// Zeroes the counters.
    pub fn reset_stats(&mut self, loop_id: Handle) -> Result<()> {
        let event_loop = self.usable_loop(loop_id)?;
        let (profiling, timer_heap_max_size) =
            (event_loop.poller.stats.profiling, event_loop.timer_queue.len() as u64);
        event_loop.poller.stats = Stats { profiling, timer_heap_max_size, ..Stats::default() };
        Ok(())
    }

    /// Turns the timing counters on or off.
    pub fn profile(&mut self, loop_id: Handle, enabled: bool) -> Result<()> {
        self.usable_loop(loop_id)?.poller.stats.profiling = enabled;
        Ok(())
    }
}
