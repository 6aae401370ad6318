//! All that a resource may do to the world around it.

use super::{Entry, Lifecycle, Resource};
use crate::base::descriptor::Descriptor;
use crate::base::error::Result;
use crate::base::handle::{Handle, Owner};
use crate::base::value::{Lent, Value};
use crate::engine::callback::CallBytes;
use crate::engine::callback::{Arguments, Call, Callback, ChangeFlags};
use crate::engine::event_loop::Loop;

use crate::engine::operation::Completion;
use crate::engine::poller::Target;
use crate::engine::runtime::Runtime;
use crate::sys;
use crate::sys::epoll::Events;
use std::any::TypeId;
use std::os::fd::RawFd;

/// On whose behalf a resource is running, which decides when its callbacks can follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallSite {
    /// The program called one of its methods.
    Method,
    /// That method's callbacks are being pulled.
    MethodCallbacks,
    /// A turn is pulling its callbacks.
    Turn,
    /// The same, in a run that has been told to stop.
    StoppingTurn,
    /// Another resource or the runtime called it, so its callbacks wait for a turn.
    Background,
}

/// One resource's view of the runtime, for the length of one call.
pub struct Context<'a> {
    pub(super) runtime: &'a mut Runtime,
    pub(crate) handle: Handle,
    pub(crate) owner: Owner,
    pub(crate) loop_id: Handle,
    pub(crate) call_site: CallSite,
}

impl Context<'_> {
    #[inline]
    fn entry(&self) -> Option<&Entry> {
        self.runtime.resources.get(self.handle)
    }

    /// This interpreter's one `T`, which is made on first use.
    #[inline]
    pub fn shared<T: std::any::Any + Default>(&mut self) -> &mut T {
        self.runtime.shared()
    }

    /// The buffer that reads go into. It is empty while a resource has leased it.
    #[inline]
    pub fn read_buffer(&mut self) -> &mut Vec<u8> {
        &mut self.runtime.read_buffer
    }

    /// Memory for use within one call.
    #[inline]
    pub fn scratch(&mut self) -> &mut Vec<u8> {
        &mut self.runtime.scratch
    }

    /// Where the bytes for the next callback are named.
    #[inline]
    pub fn call_bytes(&mut self) -> &mut CallBytes {
        &mut self.runtime.call_bytes
    }

    /// Has `guard` called before every managed fork, which it may refuse.
    pub fn guard_forks(&mut self, guard: fn(&mut Runtime) -> Result<()>) {
        self.runtime.fork_guards.push(guard);
    }

    /// Another resource, to read.
    pub fn other<T: Resource>(&self, other: Handle) -> Option<&T> {
        self.runtime.get(other)
    }

    /// The host's object for another resource.
    pub fn owner_of(&self, other: Handle) -> Option<Owner> {
        self.runtime.owner_of(other)
    }

    /// Whether a Loop still keeps a resource alive.
    pub fn is_retained(&self, resource: Handle) -> bool {
        self.runtime.is_retained(resource)
    }

    /// Whether another resource is attached to the same Loop, and not terminal.
    pub fn is_beside(&self, other: Handle) -> bool {
        self.runtime.is_current_in(other, self.loop_id)
    }

    /// Gives another resource a place in the next turn.
    pub fn schedule_other(&mut self, other: Handle) {
        self.runtime.schedule_next_turn(other);
    }

    /// Tells another resource what has happened, and says whether to serve it now. One that is inside a
    /// callback gets a place in a later turn instead.
    pub(crate) fn notify(
        &mut self,
        other: Handle,
        tell: impl FnOnce(&mut dyn Resource, &mut Context<'_>),
    ) -> bool {
        let Some(entry) = self.runtime.resources.get_mut(other).filter(|it| it.lifecycle.is_member()) else {
            return false;
        };
        let is_free = entry.calls == 0;
        entry.was_skipped |= !is_free;
        let call_site = if is_free { self.call_site } else { CallSite::Background };
        self.runtime.with(other, call_site, tell);
        is_free
    }

    /// Attaches a resource that the host does not see to the same Loop. It is freed when it is released.
    pub fn start_helper(&mut self, helper: impl Resource) -> Result<Handle> {
        let handle = self.runtime.resource_new(Owner::NOBODY, helper);
        self.runtime.resource_attach(handle, self.loop_id).inspect_err(|_| self.runtime.free(handle))?;
        Ok(handle)
    }

    /// Its Loop's one `T`, or a handle that finds nothing.
    pub fn service<T: Resource>(&self) -> Handle {
        let services =
            self.runtime.loops.get(self.loop_id).map_or(&[][..], |event_loop| &event_loop.services);
        let found =
            services.iter().find(|&&(id, handle)| id == TypeId::of::<T>() && self.is_retained(handle));
        found.map_or(Handle::NONE, |&(_, handle)| handle)
    }

    /// Makes `service` its Loop's one `T`.
    pub fn start_service<T: Resource>(&mut self, service: T) -> Result<Handle> {
        let handle = self.start_helper(service)?;
        let services = &mut self.runtime.loops.at(self.loop_id.index()).services;
        services.retain(|&(id, _)| id != TypeId::of::<T>());
        services.push((TypeId::of::<T>(), handle));
        Ok(handle)
    }

    /// Has the host keep this object alive, or stop doing so, apart from any Loop.
    pub fn keep_alive(&mut self, is_kept: bool) {
        self.runtime
            .changes
            .push(self.owner, if is_kept { ChangeFlags::RETAIN } else { ChangeFlags::RELEASE });
    }

    /// Has its Loop keep it alive, as is usual, or not. One that can do nothing until the program calls it
    /// need not outlive the program's references.
    pub fn set_kept_by_loop(&mut self, is_kept: bool) {
        let entry = self.runtime.resources.at(self.handle.index());
        if entry.lifecycle.is_member() && std::mem::replace(&mut entry.is_kept_by_loop, is_kept) != is_kept {
            self.keep_alive(is_kept);
        }
    }

    /// The time that deadlines follow, in nanoseconds.
    #[inline]
    pub fn now(&self) -> u64 {
        self.runtime.clock.now()
    }

    /// A copy of the clock that `now` reads, good until the host runs again.
    #[inline]
    pub fn clock(&self) -> crate::base::clock::Clock {
        self.runtime.clock.clone()
    }

    /// Whether it is attached and not terminal.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.entry().is_some_and(|entry| entry.lifecycle == Lifecycle::Current)
    }

    /// False for an attached resource in a child of a plain fork, which must do no I/O.
    #[inline]
    pub fn is_ours(&self) -> bool {
        self.entry().is_none_or(Entry::is_ours)
    }

    /// Whether a turn, rather than a method, is asking for callbacks.
    #[inline]
    pub fn is_in_turn(&self) -> bool {
        matches!(self.call_site, CallSite::Turn | CallSite::StoppingTurn)
    }

    /// Whether it may take more work from the kernel: in a turn that has not been told to stop.
    #[inline]
    pub fn may_take_more(&self) -> bool {
        self.call_site == CallSite::Turn
    }

    /// Sets `left` to `per_turn`, where 0 is no limit, but only once in a turn that serves it twice.
    pub fn renew_budget(&mut self, left: &mut usize, per_turn: usize) {
        let turn = self.turn();
        if std::mem::replace(&mut self.runtime.resources.at(self.handle.index()).budget_turn, turn) != turn {
            *left = if per_turn == 0 { usize::MAX } else { per_turn };
        }
    }

    /// Tells one turn of its Loop from the next.
    pub fn turn(&self) -> u32 {
        self.runtime.loops.get(self.loop_id).map_or(0, |event_loop| event_loop.turn)
    }

    /// Works on its Loop's one `T`, which is made on first use. `None` without a Loop.
    pub fn with_service<T: Resource + Default, R>(
        &mut self,
        work: impl FnOnce(&mut T, &mut Context<'_>) -> R,
    ) -> Option<R> {
        let service = match self.service::<T>() {
            Handle::NONE => self.start_service(T::default()).ok()?,
            service => service,
        };
        self.with_other(service, work)
    }

    /// Whether its Loop is being driven.
    pub fn is_loop_running(&self) -> bool {
        self.runtime.loops.get(self.loop_id).is_some_and(|event_loop| event_loop.depth > 0)
    }

    /// Registers a descriptor, or changes its interest. Does nothing before attachment.
    #[inline]
    pub fn watch(&mut self, fd: RawFd, part: u32, interest: Events) -> sys::Result<()> {
        let target = Target { handle: self.handle, part };
        self.runtime
            .loops
            .get_mut(self.loop_id)
            .map_or(Ok(()), |loop_id| loop_id.poller.set(fd, target, interest))
    }

    /// Ends a registration, if there is one.
    pub fn unwatch(&mut self, fd: RawFd, part: u32) {
        if let Some(loop_id) = self.runtime.loops.get_mut(self.loop_id) {
            loop_id.poller.remove(fd, Target { handle: self.handle, part });
        }
    }

    /// Ends a descriptor's registration, and closes it or gives it back.
    pub fn release_descriptor(&mut self, descriptor: Descriptor, part: u32) {
        let fd = descriptor.fd();
        match descriptor {
            Descriptor::Own(_) => {
                if let Some(loop_id) = self.runtime.loops.get_mut(self.loop_id) {
                    loop_id.poller.remove_closing(fd, Target { handle: self.handle, part });
                }
            }
            Descriptor::Handle { owned, .. } => {
                self.unwatch(fd, part);
                sys::nonblocking::release_listener(fd);
                let change = if owned { ChangeFlags::CLOSE_HANDLE } else { ChangeFlags::RETURN_HANDLE };
                self.runtime.changes.push_for(self.owner, change, fd);
            }
        }
    }

    /// Sets or clears its one deadline. Does nothing unless its Loop holds it.
    pub fn set_alarm(&mut self, deadline: Option<u64>) -> sys::Result<()> {
        if self.runtime.is_retained(self.handle) {
            self.runtime.set_alarm(self.handle, deadline)
        } else {
            Ok(())
        }
    }

    /// Makes sure that a later `set_alarm` needs no new descriptor.
    pub fn prepare_alarm(&mut self) -> sys::Result<()> {
        self.runtime.loops.get_mut(self.loop_id).map_or(Ok(()), |loop_id| loop_id.prepare_timerfd())
    }

    /// It has callbacks to run at the first chance: before the method returns, or else in a turn.
    #[inline]
    pub fn request_callbacks(&mut self) {
        match self.call_site {
            CallSite::Method => self.runtime.follow_up = true,
            CallSite::Background => self.schedule_next_turn(),
            CallSite::MethodCallbacks | CallSite::Turn | CallSite::StoppingTurn => {}
        }
    }

    /// Asks for a place in the next turn, which then does not sleep.
    pub fn schedule_next_turn(&mut self) {
        self.runtime.schedule_next_turn(self.handle);
    }

    /// Asks for `flush` before the Loop waits, nests or is left.
    #[inline]
    pub fn cork_output(&mut self) {
        if !std::mem::replace(&mut self.runtime.resources.at(self.handle.index()).is_corked, true) {
            self.runtime.corked.push(self.handle);
        }
    }

    /// Asks for `flush` within a short time, if its output can share a system call with others'.
    /// Otherwise it should write now.
    #[inline]
    pub fn join_batch(&mut self) -> bool {
        let Runtime { loops, resources, batch, .. } = &mut *self.runtime;
        let should_batch = |event_loop: &mut Loop| event_loop.should_batch(self.handle, !batch.is_empty());
        let joins = loops.get_mut(self.loop_id).is_some_and(should_batch);
        if joins && !std::mem::replace(&mut resources.at(self.handle.index()).is_batched, true) {
            batch.add(self.handle);
        }
        joins
    }

    /// It has turned terminal: introspection no longer shows it.
    pub fn retire(&mut self) {
        self.runtime.retire(self.handle);
    }

    /// Its last callback has run: the Loop lets go of it, and the host of its callbacks.
    pub fn release(&mut self) {
        self.runtime.release(self.handle);
    }

    /// A callback that is passed the object alone.
    #[inline]
    pub fn call(&self, callback: Callback) -> Call {
        Call::new(callback, self.owner)
    }

    /// A callback that is passed the object and a byte string.
    #[inline]
    pub fn call_with_bytes(&mut self, callback: Callback, bytes: Lent) -> Call {
        self.runtime.call_bytes.bytes = bytes;
        self.call(callback).passing(Arguments::Bytes)
    }

    /// A callback that is passed the object and some values.
    #[inline]
    pub fn call_with(&mut self, callback: Callback, values: impl IntoIterator<Item = Value>) -> Call {
        self.runtime.arguments.clear();
        self.runtime.arguments.extend(values);
        self.call(callback).passing(Arguments::Values)
    }

    /// Takes on a new operation: it hears of a cancel, and its release fails the operation.
    #[inline]
    pub fn adopt_operation(&mut self, operation: Handle) -> Result<()> {
        self.runtime.adopt_operation(operation, self.handle)
    }

    /// Whether an operation has no result yet, and has not been cancelled.
    pub fn is_operation_pending(&self, operation: Handle) -> bool {
        self.runtime.is_operation_pending(operation)
    }

    /// Queues an operation's result for the next turn, unless it is over. It may have no lent bytes and no object.
    pub fn finish_operation(&mut self, operation: Handle, completion: Completion) {
        self.runtime.finish_operation(operation, completion);
    }

    /// As `finish_operation`, but it still hears of a cancel until the callback starts.
    pub fn offer_operation(&mut self, operation: Handle, completion: Completion) {
        self.runtime.offer_operation(operation, completion);
    }

    /// Whether an operation's callback has yet to start.
    pub fn is_operation_active(&self, operation: Handle) -> bool {
        self.runtime.is_operation_active(operation)
    }

    /// The callback of a pending operation, which `next` must return as [`Next::Reentrant`](super::Next).
    #[inline]
    pub fn deliver_operation(
        &mut self,
        operation: Handle,
        outcome: std::result::Result<Value, Box<crate::base::error::Error>>,
    ) -> Call {
        let arguments = &mut self.runtime.arguments;
        arguments.clear();
        match outcome {
            Ok(value) => arguments.extend([Value::Nothing, value]),
            Err(error) => arguments.push(error.into()),
        }
        self.runtime.start_operation(operation).passing(Arguments::Values)
    }

    /// The same, passing the packet in `call_bytes` in place of an Error and a result.
    pub fn deliver_packet(&mut self, operation: Handle) -> Call {
        self.runtime.start_operation(operation).passing(Arguments::Packet)
    }

    /// Works on another resource, whose callbacks then wait for a turn.
    pub fn with_other<T: Resource, R>(
        &mut self,
        other: Handle,
        work: impl FnOnce(&mut T, &mut Context<'_>) -> R,
    ) -> Option<R> {
        self.runtime
            .with(other, CallSite::Background, |body, cx| Some(work(body.as_any_mut().downcast_mut()?, cx)))?
    }

    /// The resources that it made and that are still current.
    pub fn children(&self) -> Vec<Handle> {
        self.runtime.children_of(self.handle)
    }

    /// How many resources it has made that are not yet released.
    pub fn child_count(&self) -> usize {
        self.entry().map_or(0, |entry| entry.children as usize)
    }

    /// Whether all that it made are released. If not, it gets a turn when they are.
    pub fn await_children(&mut self) -> bool {
        let entry = self.runtime.resources.at(self.handle.index());
        entry.watches_children = true;
        entry.children == 0
    }

    /// Closes one of the resources that it made.
    pub fn close_for_parent(&mut self, child: Handle) {
        self.runtime.with(child, CallSite::Background, |body, cx| body.close_for_parent(cx));
    }
}
