//! The runtime's record of each resource, and the steps of its life.

use super::{AbandonReason, CallSite, Context, Resource, ResourceKind};
use crate::base::error::{Result, refuse, refuse_after_fork};
use crate::base::handle::{Handle, Owner};
use crate::engine::callback::ChangeFlags;
use crate::engine::operation::{SOURCE, closed_error};
use crate::engine::runtime::Runtime;
use crate::sys::fork::ForkEpoch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifecycle {
    Unattached,
    /// Terminal without ever having been attached; a last callback may be due.
    Withdrawn,
    Current,
    /// Terminal, and held by its Loop until its last callback has run.
    Retired,
    Released,
}

impl Lifecycle {
    pub fn is_member(self) -> bool {
        matches!(self, Self::Current | Self::Retired)
    }
}

pub(crate) struct Entry {
    pub owner: Owner,
    /// Out of its slot while it runs, so that it can be handed the rest of the runtime.
    pub body: Option<Box<dyn Resource>>,
    pub kind: Option<ResourceKind>,
    pub drops_data: bool,
    keeps_loop_busy: bool,
    pub lifecycle: Lifecycle,
    pub loop_id: Handle,
    /// Its index among the Loop's members.
    position: u32,
    /// The process that attached it.
    pub epoch: ForkEpoch,
    pub alarm: Handle,
    /// The newest of the pending operations that it has adopted.
    pub operations: Handle,
    /// The resource that made it, and how many it has made that are not yet released.
    pub parent: Handle,
    pub children: u32,
    pub watches_children: bool,
    /// How many of its callbacks are on the stack.
    pub calls: u32,
    /// A nested turn had to pass it over.
    pub was_skipped: bool,
    pub is_kept_by_loop: bool,
    pub is_queued: bool,
    /// The turn in which it last took a budget.
    pub budget_turn: u32,
    pub is_corked: bool,
    pub is_batched: bool,
}

impl Entry {
    pub fn is_ours(&self) -> bool {
        !self.lifecycle.is_member() || self.epoch.is_current()
    }
}

impl Runtime {
    /// Adds an unattached resource. One without an owner is freed when it is released.
    pub fn resource_new(&mut self, owner: Owner, body: impl Resource) -> Handle {
        self.resources.insert(Entry {
            owner,
            kind: body.kind(),
            drops_data: body.drops_data(),
            keeps_loop_busy: body.keeps_loop_busy(),
            body: Some(Box::new(body)),
            lifecycle: Lifecycle::Unattached,
            loop_id: Handle::NONE,
            position: 0,
            epoch: ForkEpoch::current(),
            alarm: Handle::NONE,
            operations: Handle::NONE,
            parent: Handle::NONE,
            children: 0,
            watches_children: false,
            calls: 0,
            was_skipped: false,
            is_kept_by_loop: true,
            is_queued: false,
            budget_turn: 0,
            is_corked: false,
            is_batched: false,
        })
    }

    /// A resource, to read.
    #[inline]
    pub fn get<T: Resource>(&self, handle: Handle) -> Option<&T> {
        self.resources.get(handle)?.body.as_deref()?.as_any().downcast_ref()
    }

    /// A resource of this process, for a method that needs nothing but the resource itself.
    #[inline(always)]
    pub fn get_mut<T: Resource>(&mut self, handle: Handle) -> Option<&mut T> {
        let entry = self.resources.get_mut(handle).filter(|entry| entry.epoch.is_current())?;
        entry.body.as_deref_mut()?.as_any_mut().downcast_mut()
    }

    /// Runs a method that the program called. A child of a plain fork may not, once it is attached.
    #[inline]
    pub fn command<T: Resource, R>(
        &mut self,
        handle: Handle,
        method: impl FnOnce(&mut T, &mut Context<'_>) -> Result<R>,
    ) -> Result<R> {
        match self.resources.get(handle) {
            Some(entry) if !entry.is_ours() => {
                refuse_after_fork(entry.kind.map_or("object", ResourceKind::title))
            }
            _ => self.command_anywhere(handle, method),
        }
    }

    /// As `command`, for a method that is harmless in a child of a plain fork.
    #[inline]
    pub fn command_anywhere<T: Resource, R>(
        &mut self,
        handle: Handle,
        method: impl FnOnce(&mut T, &mut Context<'_>) -> Result<R>,
    ) -> Result<R> {
        let outcome = self
            .with(handle, CallSite::Method, |body, cx| Some(method(body.as_any_mut().downcast_mut()?, cx)));
        if self.batch.is_full() {
            self.flush_batch();
        }
        outcome.flatten().unwrap_or_else(|| refuse("the object is not of this class"))
    }

    #[inline]
    pub(crate) fn with<R>(
        &mut self,
        handle: Handle,
        call_site: CallSite,
        work: impl FnOnce(&mut dyn Resource, &mut Context<'_>) -> R,
    ) -> Option<R> {
        let entry = self.resources.get_mut(handle)?;
        let (mut body, owner, loop_id) = (entry.body.take()?, entry.owner, entry.loop_id);
        let outcome = work(&mut *body, &mut Context { runtime: self, handle, owner, loop_id, call_site });
        if let Some(entry) = self.resources.get_mut(handle) {
            entry.body = Some(body);
        }
        Some(outcome)
    }

    /// The host's object for a resource.
    pub fn owner_of(&self, handle: Handle) -> Option<Owner> {
        self.resources.get(handle).map(|entry| entry.owner)
    }

    /// The host's object for the Loop that a resource was attached to, if that still exists.
    pub fn loop_of(&self, handle: Handle) -> Option<Owner> {
        self.loop_owner(self.resources.get(handle)?.loop_id)
    }

    /// Whether a Loop holds the resource: from attachment until its last callback has returned.
    pub fn is_retained(&self, handle: Handle) -> bool {
        self.resources.get(handle).is_some_and(|entry| entry.lifecycle.is_member())
    }

    pub(crate) fn resource_attach(&mut self, handle: Handle, loop_id: Handle) -> Result<()> {
        let event_loop = crate::engine::event_loop::usable(&mut self.loops, loop_id)?;
        let Some(entry) = self.resources.get_mut(handle) else {
            return refuse("object must support loop attachment");
        };
        if entry.lifecycle != Lifecycle::Unattached {
            return refuse(format!("{} is not unattached", entry.kind.map_or("object", ResourceKind::title)));
        }
        (entry.lifecycle, entry.loop_id, entry.epoch) = (Lifecycle::Current, loop_id, ForkEpoch::current());
        entry.position = event_loop.members.len() as u32;
        event_loop.members.push(handle);
        event_loop.busy_members += usize::from(entry.keeps_loop_busy);
        if let Some(kind) = entry.kind {
            event_loop.census[kind as usize] += 1;
        }
        self.changes.push(entry.owner, ChangeFlags::RETAIN);

        let outcome = self.with(handle, CallSite::Method, |body, cx| body.attach(cx)).unwrap_or(Ok(()));
        if outcome.is_err() {
            self.undo_attach(handle);
        }
        outcome
    }

    /// It may be tried again, unless it ended itself.
    fn undo_attach(&mut self, handle: Handle) {
        if self.resources.get(handle).is_some_and(|entry| entry.lifecycle == Lifecycle::Current) {
            self.retire(handle);
            self.leave_loop(handle);
            let entry = self.resources.at(handle.index());
            (entry.lifecycle, entry.loop_id, entry.is_queued) = (Lifecycle::Unattached, Handle::NONE, false);
        }
    }

    pub(super) fn retire(&mut self, handle: Handle) {
        let Some(entry) = self.resources.get_mut(handle) else { return };
        match entry.lifecycle {
            Lifecycle::Unattached => entry.lifecycle = Lifecycle::Withdrawn,
            Lifecycle::Current => {
                entry.lifecycle = Lifecycle::Retired;
                if let Some(kind) = entry.kind {
                    self.loops.at(entry.loop_id.index()).census[kind as usize] -= 1;
                }
            }
            Lifecycle::Withdrawn | Lifecycle::Retired | Lifecycle::Released => {}
        }
    }

    pub(super) fn release(&mut self, handle: Handle) {
        self.retire(handle);
        match self.resources.get(handle).map(|entry| entry.lifecycle) {
            Some(Lifecycle::Retired) => self.leave_loop(handle),
            Some(Lifecycle::Withdrawn) => {}
            _ => return,
        }
        let entry = self.resources.at(handle.index());
        entry.lifecycle = Lifecycle::Released;
        self.changes.push(
            entry.owner,
            ChangeFlags::DROP_CALLBACKS
                | if entry.drops_data { ChangeFlags::DROP_DATA } else { ChangeFlags::empty() },
        );
        let parent = entry.parent;
        if entry.operations != Handle::NONE {
            self.finish_operations_of(handle, |name| Err(closed_error(name).with(SOURCE, handle.0)));
        }
        let entry = self.resources.at(handle.index());
        if entry.owner == Owner::NOBODY {
            self.resources.remove(handle);
        }
        if let Some(entry) = self.resources.get_mut(parent) {
            entry.children -= 1;
            if entry.children == 0 && entry.watches_children {
                self.schedule_next_turn(parent);
            }
        }
    }

    fn leave_loop(&mut self, handle: Handle) {
        let _ = self.set_alarm(handle, None);
        let entry = self.resources.at(handle.index());
        let (event_loop, position) = (self.loops.at(entry.loop_id.index()), entry.position);
        if entry.is_kept_by_loop {
            self.changes.push(entry.owner, ChangeFlags::RELEASE);
        }
        event_loop.busy_members -= usize::from(entry.keeps_loop_busy);
        event_loop.members.swap_remove(position as usize);
        if let Some(moved) = event_loop.members.get(position as usize) {
            self.resources.at(moved.index()).position = position;
        }
    }

    pub(crate) fn abandon(&mut self, handle: Handle, why: AbandonReason) {
        self.with(handle, CallSite::Background, |body, cx| body.abandon(cx, why));
        self.release(handle);
    }

    pub(crate) fn resource_free(&mut self, handle: Handle) {
        let Some(entry) = self.resources.get(handle) else { return };
        if entry.lifecycle != Lifecycle::Released {
            let owner = entry.owner;
            self.abandon(handle, AbandonReason::Dropped);
            // Global destruction frees even what a Loop holds.
            for change in self.changes.0.iter_mut().filter(|change| change.owner == owner.0) {
                change.flags &= !ChangeFlags::RELEASE.bits();
            }
        }
        self.resources.remove(handle);
    }

    /// Gives an attached resource a place in the next turn.
    pub(crate) fn schedule_next_turn(&mut self, handle: Handle) {
        let Some(entry) = self.resources.get_mut(handle) else { return };
        if entry.lifecycle.is_member() && !std::mem::replace(&mut entry.is_queued, true) {
            let loop_id = entry.loop_id;
            self.loops.at(loop_id.index()).next_turn.push(handle);
            self.publish_readiness(loop_id);
        }
    }
}
