//! Making a Loop the child's own after a fork. The host does the forking and the handshake.

use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::handle::{Handle, Kind};
use crate::engine::poller::Poller;
use crate::engine::resource::{AbandonReason, CallSite, Disposition, ResourceKind};
use crate::engine::runtime::Runtime;
use crate::sys::fork::ForkEpoch;
use std::collections::{HashMap, HashSet};

/// The resources that a managed fork lists, each with its list.
pub type Plan = [(Handle, Disposition)];

impl Disposition {
    fn name(self) -> &'static str {
        match self {
            Self::Share => "share",
            Self::Clone => "clone",
            Self::Move => "move",
        }
    }
}

impl Runtime {
    /// In the parent, before the fork: refuses what cannot work, and brings the Loop to rest.
    pub fn fork_prepare(&mut self, loop_id: Handle, plan: &Plan) -> Result<()> {
        if self.is_running(loop_id)? {
            return refuse("Loop must be quiescent; from a callback, use defer_fork()");
        }
        let mut seen = HashSet::new();
        for &(handle, disposition) in plan {
            let Some(kind) = self.kind_of(handle).filter(|_| self.is_current_in(handle, loop_id)) else {
                return refuse("a listed object is not current in this Loop");
            };
            if !seen.insert(handle) {
                return refuse("an object may appear in only one disposition list");
            }
            if !self.dispositions(handle, kind).contains(&disposition) {
                return refuse(format!("{} does not support '{}'", kind.title(), disposition.name()));
            }
        }
        for &member in &self.loops.at(loop_id.index()).members {
            self.resources.at(member.index()).body.as_ref().map_or(Ok(()), |body| body.check_fork())?;
        }
        self.fork_guards.clone().iter().try_for_each(|guard| guard(self))?;
        self.flush_corked_output();
        Ok(())
    }

    fn dispositions(&self, handle: Handle, kind: ResourceKind) -> &'static [Disposition] {
        if kind == ResourceKind::Timer {
            return &[Disposition::Clone, Disposition::Move];
        }
        self.resources
            .get(handle)
            .and_then(|entry| entry.body.as_ref())
            .map_or(&[], |body| body.dispositions())
    }

    /// In the child of a managed fork: keeps what the plan lists, and ends the rest.
    pub fn fork_child(&mut self, loop_id: Handle, plan: &Plan) -> Result<()> {
        let listed: HashMap<Handle, Disposition> = plan.iter().copied().collect();
        self.io_cancel_all(loop_id);
        for (timer, _) in self.timers_of(loop_id).into_iter().filter(|(timer, _)| !listed.contains_key(timer))
        {
            self.timer_abandon(timer);
        }
        self.take_over(loop_id, |member| listed.contains_key(&member))?;
        for &(handle, disposition) in plan {
            if let Some(entry) = self.resources.get_mut(handle) {
                entry.epoch = ForkEpoch::current();
                self.with(handle, CallSite::Background, |body, cx| body.rejoin(cx, disposition))
                    .transpose()?;
            }
        }
        Ok(())
    }

    /// In the parent, once the child is ready: gives up what was moved.
    pub fn fork_commit(&mut self, plan: &Plan) {
        for &(handle, _) in plan.iter().filter(|(_, disposition)| *disposition == Disposition::Move) {
            match handle.kind() {
                Kind::Timer => self.timer_abandon(handle),
                _ => self.abandon(handle, AbandonReason::Moved),
            }
        }
    }

    /// In the child of a plain fork: keeps Timers and `io` handles, and ends the rest.
    pub fn after_fork(&mut self, loop_id: Handle) -> Result<()> {
        if self.loops.get(loop_id).is_some_and(|event_loop| !event_loop.is_ours()) {
            self.take_over(loop_id, |_| false)?;
            self.io_rejoin(loop_id);
        }
        Ok(())
    }

    /// In a forked worker that never returns to the program: ends the resources of every Loop. The host is
    /// not told to let go of anything, so none of the parent's destructors runs.
    pub fn drop_inherited_loops(&mut self) {
        for loop_id in self.loops.handles() {
            self.io_cancel_all(loop_id);
            self.timers_of(loop_id).into_iter().for_each(|(timer, _)| self.timer_abandon(timer));
            self.abandon_members(loop_id, AbandonReason::NotInherited, |_| false);
        }
        self.changes.0.clear();
    }

    /// Whether the Loop belongs to this process.
    pub fn is_loop_ours(&self, loop_id: Handle) -> bool {
        self.loops.get(loop_id).is_some_and(|event_loop| event_loop.is_ours())
    }

    /// Gives the Loop a new epoll set. Members end first, while the old poller still makes no system call.
    fn take_over(&mut self, loop_id: Handle, kept: impl Fn(Handle) -> bool) -> Result<()> {
        let mut poller =
            Poller::new().map_err(|errno| Error::system(ErrorKind::Setup, "epoll_create1", errno))?;
        self.abandon_members(loop_id, AbandonReason::NotInherited, kept);
        let event_loop = self.loops.at(loop_id.index());
        poller.stats.profiling = event_loop.poller.stats.profiling;
        poller.stats.timer_heap_max_size = event_loop.timer_queue.len() as u64;
        poller.stats.timer_schedule_calls = event_loop.timer_queue.active as u64;
        event_loop.poller = poller;
        let wall_clock = std::mem::take(&mut event_loop.wakeup).wall_clock;
        event_loop.batching = Default::default();
        event_loop.ready.clear();
        event_loop.next_turn.clear();
        for member in &event_loop.members {
            self.resources.at(member.index()).is_queued = false;
        }
        if event_loop.timer_queue.len() + event_loop.timer_queue.active > 0 {
            event_loop.prepare_timerfd().map_err(Error::unwatchable)?;
            if let Some(inherited) = wall_clock {
                event_loop.inherit_wall_clock(&mut self.timers, inherited).map_err(Error::unwatchable)?;
            }
        }
        Ok(())
    }
}
