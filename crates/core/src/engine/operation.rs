//! One-shot operations: work that ends once, with a result or an Error, unless it is cancelled.
//!
//! The host makes an operation (`_Operation/Start.pm`) and passes its handle to a resource's method:
//!
//! 1. The method calls [`Context::adopt_operation`], and keeps the handle.
//! 2. Then or later it calls [`Context::finish_operation`]. The callback runs in the next turn. A blocking
//!    job's completion does the same, or calls [`Runtime::finish_operation`].
//! 3. If the program cancels first, or the timeout comes, the resource gets
//!    [`Resource::operation_cancelled`](crate::engine::resource::Resource::operation_cancelled).
//!    Finishing an operation that is over does nothing, so a resource may ignore that.
//! 4. What is still pending when the resource is released fails with a `closed` Error.
//!
//! A cancel drops a result that is still queued. Where that would lose input, the resource leaves the input
//! in place until `next`, and returns [`Context::deliver_operation`] from there.
//!
//! The Loop keeps an operation alive. It ends without a callback when the Loop is freed, and in the child
//! of a fork.

use crate::base::clock::seconds;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::handle::{Handle, Owner};
use crate::base::value::Value;
use crate::engine::callback::{Arguments, Call, Callback, ChangeFlags};
use crate::engine::event_loop::usable;
use crate::engine::resource::CallSite;
#[cfg(doc)]
use crate::engine::resource::Context;
use crate::engine::runtime::Runtime;
use std::borrow::Cow;
use std::collections::VecDeque;

/// The most results that one turn delivers from the queue, and the most that are taken without a turn.
const BATCH: usize = 1024;

/// The values of an operation's result, or its failure.
pub type Completion = std::result::Result<Vec<Value>, Box<Error>>;

enum State {
    Pending,
    /// Queued for a turn.
    Finished(Completion),
    /// Its callback is on the stack.
    Running,
}

pub(crate) struct Operation {
    owner: Owner,
    loop_id: Handle,
    name: Cow<'static, str>,
    state: State,
    alarm: Handle,
    /// Nanoseconds from its start to its alarm.
    delay: u64,
    /// The alarm is its result, and no timeout.
    is_sleep: bool,
    /// The resource that has adopted it, and its neighbours in that resource's list.
    subject: Handle,
    previous: Handle,
    next: Handle,
}

/// One Loop's operations.
#[derive(Default)]
pub(crate) struct Operations {
    /// Those whose callback has yet to start.
    pub active: usize,
    /// In order. A cancelled one stays here, and its handle finds nothing.
    finished: VecDeque<Handle>,
    /// A turn, and how many results have been taken at once since it began.
    taken: (u32, usize),
}

impl Operations {
    #[inline]
    pub fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    pub fn batch(&self) -> usize {
        self.finished.len().min(BATCH)
    }
}

impl Runtime {
    /// A pending operation. `name` is the method's, and `timeout` is in nanoseconds.
    #[inline]
    pub fn operation_new(
        &mut self,
        owner: Owner,
        loop_id: Handle,
        name: Cow<'static, str>,
        timeout: Option<u64>,
    ) -> Result<Handle> {
        let event_loop = usable(&mut self.loops, loop_id)?;
        if timeout.is_some() {
            event_loop.prepare_timerfd().map_err(Error::unwatchable)?;
        }
        event_loop.operations.active += 1;
        let handle = self.operations.insert(Operation {
            owner,
            loop_id,
            name,
            state: State::Pending,
            alarm: Handle::NONE,
            delay: u64::MAX,
            is_sleep: false,
            subject: Handle::NONE,
            previous: Handle::NONE,
            next: Handle::NONE,
        });
        if let Some(delay) = timeout {
            self.set_operation_alarm(handle, delay);
        }
        self.changes.push(owner, ChangeFlags::RETAIN);
        Ok(handle)
    }

    /// The Loop that a resource is or was attached to.
    #[inline]
    pub fn loop_to_wait_on(&self, resource: Handle) -> Result<Handle> {
        let loop_id = self.resources.get(resource).map(|entry| entry.loop_id);
        match loop_id.filter(|&loop_id| self.loops.get(loop_id).is_some()) {
            Some(loop_id) => Ok(loop_id),
            None => refuse("the object must be attached to a Loop"),
        }
    }

    /// Makes a new operation succeed after some nanoseconds, unless its timeout is shorter.
    pub fn operation_sleep(&mut self, handle: Handle, delay: u64) -> Result<()> {
        let Some(operation) = self.operations.get_mut(handle).filter(|operation| delay <= operation.delay)
        else {
            return Ok(());
        };
        self.loops.at(operation.loop_id.index()).prepare_timerfd().map_err(Error::unwatchable)?;
        operation.is_sleep = true;
        self.set_operation_alarm(handle, delay);
        Ok(())
    }

    fn set_operation_alarm(&mut self, handle: Handle, delay: u64) {
        let operation = self.operations.at(handle.index());
        operation.delay = delay;
        let (loop_id, earlier) = (operation.loop_id, operation.alarm);
        self.alarm_free(loop_id, earlier);
        let deadline = self.clock.now().saturating_add(delay);
        self.operations.at(handle.index()).alarm = self.alarm_new(loop_id, handle, deadline);
    }

    /// Whether it has no result yet, and has not been cancelled.
    #[inline]
    pub fn is_operation_pending(&self, handle: Handle) -> bool {
        self.operations.get(handle).is_some_and(|operation| matches!(operation.state, State::Pending))
    }

    /// Whether its callback has yet to start.
    pub fn is_operation_active(&self, handle: Handle) -> bool {
        self.operations.get(handle).is_some_and(|operation| !matches!(operation.state, State::Running))
    }

    /// The host's object for the Loop of an operation that is not over.
    pub fn operation_loop(&self, handle: Handle) -> Option<Owner> {
        self.loop_owner(self.operations.get(handle)?.loop_id)
    }

    /// The name of each active operation of a Loop, and the host's object for its resource.
    pub fn operations_of(&mut self, loop_id: Handle) -> Result<Vec<(Cow<'static, str>, Option<Owner>)>> {
        self.check_loop(loop_id)?;
        let active = self.active_operations(loop_id).into_iter().filter_map(|handle| {
            let operation = self.operations.get(handle)?;
            let subject = self.owner_of(operation.subject).filter(|&owner| owner != Owner::NOBODY);
            Some((operation.name.clone(), subject))
        });
        Ok(active.collect())
    }

    fn active_operations(&self, loop_id: Handle) -> Vec<Handle> {
        let mut all = self.operations.handles();
        all.retain(|&handle| {
            self.is_operation_active(handle)
                && self.operations.get(handle).is_some_and(|operation| operation.loop_id == loop_id)
        });
        all
    }

    #[inline]
    pub(crate) fn adopt_operation(&mut self, handle: Handle, subject: Handle) -> Result<()> {
        let pair = self.operations.get_mut(handle).zip(self.resources.get_mut(subject));
        let Some((operation @ Operation { state: State::Pending, subject: Handle::NONE, .. }, entry)) = pair
        else {
            return refuse("the operation is not new");
        };
        let next = std::mem::replace(&mut entry.operations, handle);
        (operation.subject, operation.next) = (subject, next);
        if let Some(next) = self.operations.get_mut(next) {
            next.previous = handle;
        }
        Ok(())
    }

    /// Takes an operation from its resource and from the timer queue. Returns the resource.
    #[inline]
    fn unlink_operation(&mut self, handle: Handle) -> Handle {
        use std::mem::take;
        let operation = self.operations.at(handle.index());
        let (subject, previous, next) =
            (take(&mut operation.subject), take(&mut operation.previous), take(&mut operation.next));
        let (loop_id, alarm) = (operation.loop_id, take(&mut operation.alarm));
        self.alarm_free(loop_id, alarm);
        if let Some(next) = self.operations.get_mut(next) {
            next.previous = previous;
        }
        if let Some(previous) = self.operations.get_mut(previous) {
            previous.next = next;
        } else if let Some(entry) = self.resources.get_mut(subject) {
            entry.operations = next;
        }
        subject
    }

    /// Queues the result for the next turn. Does nothing unless the operation is pending.
    pub fn finish_operation(&mut self, handle: Handle, completion: Completion) {
        if self.is_operation_pending(handle) {
            self.unlink_operation(handle);
            self.offer_operation(handle, completion);
        }
    }

    /// As `finish_operation`, but its resource still hears of a cancel.
    pub(crate) fn offer_operation(&mut self, handle: Handle, completion: Completion) {
        if self.is_operation_pending(handle) {
            let operation = self.operations.at(handle.index());
            operation.state = State::Finished(completion);
            let (loop_id, alarm) = (operation.loop_id, std::mem::take(&mut operation.alarm));
            self.alarm_free(loop_id, alarm);
            self.loops.at(loop_id.index()).operations.finished.push_back(handle);
            self.publish_readiness(loop_id);
        }
    }

    /// Ends an operation that has a result already, and returns its callback's arguments. Once in a while
    /// it gives nothing, so that a program that never has to wait still lets the Loop turn.
    pub fn operation_take(&mut self, handle: Handle) -> Option<Vec<Value>> {
        let operation = self.operations.get_mut(handle)?;
        let State::Finished(completion) = &mut operation.state else { return None };
        let event_loop = self.loops.at(operation.loop_id.index());
        let Operations { finished, taken, .. } = &mut event_loop.operations;
        *taken = (event_loop.turn, if taken.0 == event_loop.turn { taken.1 + 1 } else { 1 });
        if taken.1 > BATCH {
            return None;
        }
        if finished.back() == Some(&handle) {
            finished.pop_back();
        }
        let (loop_id, completion) = (operation.loop_id, std::mem::replace(completion, Ok(Vec::new())));
        self.start_operation(handle);
        self.operation_end(handle);
        self.publish_readiness(loop_id);
        Some(arguments_of(completion).collect())
    }

    /// The program cancels it. Says whether work that was started for it should be stopped: not if it had
    /// a result already, and not in the child of a fork.
    pub fn cancel_operation(&mut self, handle: Handle) -> bool {
        let is_ours =
            self.operations.get(handle).is_some_and(|operation| self.is_loop_ours(operation.loop_id));
        let was_pending = self.is_operation_pending(handle);
        self.operation_cancel(handle);
        is_ours && was_pending
    }

    /// Ends it with no callback. Does nothing once the callback has started.
    pub(crate) fn operation_cancel(&mut self, handle: Handle) {
        if self.is_operation_active(handle) {
            self.withdraw_operation(handle);
            self.start_operation(handle);
            self.operation_end(handle);
        }
    }

    fn withdraw_operation(&mut self, handle: Handle) {
        let subject = self.unlink_operation(handle);
        self.with(subject, CallSite::Background, |body, cx| body.operation_cancelled(cx, handle));
    }

    pub(crate) fn operation_free(&mut self, handle: Handle) {
        // Only the interpreter's last sweep frees an object that its Loop holds.
        if let Some(operation) = self.operations.get_mut(handle) {
            operation.owner = Owner::NOBODY;
            self.operation_cancel(handle);
        }
    }

    pub(crate) fn cancel_operations(&mut self, loop_id: Handle) {
        if self.loops.at(loop_id.index()).operations.active > 0 {
            self.active_operations(loop_id).into_iter().for_each(|handle| self.operation_cancel(handle));
        }
        self.loops.at(loop_id.index()).operations.finished.clear();
    }

    /// Finishes all that a resource has adopted, oldest first.
    pub(crate) fn finish_operations_of(&mut self, subject: Handle, completion: impl Fn(&str) -> Completion) {
        let newest = self.resources.get(subject).map_or(Handle::NONE, |entry| entry.operations);
        let all = std::iter::successors(Some(newest), |&handle| Some(self.operations.get(handle)?.next));
        for handle in all.filter(|&handle| handle != Handle::NONE).collect::<Vec<_>>().into_iter().rev() {
            let completion = completion(&self.operations.at(handle.index()).name);
            self.finish_operation(handle, completion);
        }
    }

    /// Returns the callback of an active operation, which the caller gives its arguments.
    #[inline]
    pub(crate) fn start_operation(&mut self, handle: Handle) -> Call {
        self.unlink_operation(handle);
        let operation = self.operations.at(handle.index());
        operation.state = State::Running;
        self.loops.at(operation.loop_id.index()).operations.active -= 1;
        Call::new(Callback::Operation, operation.owner)
    }

    pub(crate) fn start_operation_with(&mut self, handle: Handle, completion: Completion) -> Call {
        self.arguments.clear();
        self.arguments.extend(arguments_of(completion));
        self.start_operation(handle).passing(Arguments::Values)
    }

    /// The callback has returned or died.
    #[inline]
    pub(crate) fn operation_end(&mut self, handle: Handle) {
        if let Some(operation) = self.operations.remove(handle) {
            self.changes.push(operation.owner, ChangeFlags::END);
        }
    }

    /// The next queued result of a batch of which `left` remain.
    pub(crate) fn operation_next(&mut self, loop_id: Handle, left: &mut usize) -> Option<(Handle, Call)> {
        loop {
            *left = left.checked_sub(1)?;
            let handle = self.loops.get_mut(loop_id)?.operations.finished.pop_front()?;
            if let Some(Operation { state: State::Finished(completion), .. }) =
                self.operations.get_mut(handle)
            {
                let completion = std::mem::replace(completion, Ok(Vec::new()));
                return Some((handle, self.start_operation_with(handle, completion)));
            }
        }
    }

    /// The callback runs among the Timers, so sleeps and Timers keep their order.
    pub(crate) fn operation_alarm(&mut self, handle: Handle) -> Call {
        let operation = self.operations.at(handle.index());
        let completion = if operation.is_sleep {
            Ok(Vec::new())
        } else {
            let error = Error::new(ErrorKind::Timeout, operation.name.clone(), "the operation timed out");
            Err(error.with("timeout", seconds(operation.delay)).with(SOURCE, operation.subject.0))
        };
        self.withdraw_operation(handle);
        self.start_operation_with(handle, completion)
    }
}

/// The private field of an Error that has the handle of the resource whose operation failed.
pub const SOURCE: &str = "source_id";

/// The Error of an operation whose object closed first.
pub fn closed_error(name: &str) -> Box<Error> {
    Error::new(ErrorKind::Closed, name.to_owned(), "the object was closed")
}

fn arguments_of(completion: Completion) -> impl Iterator<Item = Value> {
    let (error, values) = match completion {
        Ok(values) => (Value::Nothing, values),
        Err(error) => (error.into(), Vec::new()),
    };
    std::iter::once(error).chain(values)
}
