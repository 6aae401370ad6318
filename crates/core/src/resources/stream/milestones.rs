//! The operations `ready`, `drained` and `closed`.

use super::Stream;
use crate::base::error::{Error, Result};
use crate::base::handle::Handle;
use crate::base::words::Word;
use crate::engine::operation::{Completion, SOURCE, closed_error};
use crate::engine::resource::Context;

crate::words! {
    /// What an operation waits for.
    pub enum Milestone {
        Ready = "ready",
        Drained = "drained",
        Closed = "closed",
    }
}

#[derive(Default)]
pub(super) struct Waiters(Vec<(Handle, Milestone)>);

impl Stream {
    /// Finishes `operation` at the milestone, or now if that is past.
    pub fn wait_for(&mut self, cx: &mut Context<'_>, milestone: Milestone, operation: Handle) -> Result<()> {
        cx.adopt_operation(operation)?;
        self.waiters.get_or_insert_default().0.push((operation, milestone));
        self.finish_waiters(cx);
        if milestone == Milestone::Closed && self.is_pull() {
            self.redeliver_later(cx);
        }
        Ok(())
    }

    pub(super) fn is_close_awaited(&self) -> bool {
        self.waiters.iter().flat_map(|waiters| &waiters.0).any(|waiter| waiter.1 == Milestone::Closed)
    }

    fn completion(&self, milestone: Milestone) -> Option<Completion> {
        let is_reached = match milestone {
            Milestone::Closed => self.is_terminal(),
            _ if self.is_terminal() => return Some(Err(closed_error(milestone.name()))),
            _ if !self.is_healthy() => false,
            Milestone::Ready => self.is_transport_ready(),
            // The Error itself waits behind unread input, which a writer may never read.
            Milestone::Drained if self.output.is_broken => return self.input.failure.clone().map(Err),
            Milestone::Drained => !self.output.is_blocked,
        };
        is_reached.then(|| Ok(Vec::new()))
    }

    #[inline(never)]
    pub(super) fn finish_waiters(&mut self, cx: &mut Context<'_>) {
        self.finish_waiters_with(cx, Self::completion);
    }

    pub(super) fn fail_waiters(&mut self, cx: &mut Context<'_>, error: &Error) {
        self.finish_waiters_with(cx, |_, _| Some(Err(Box::new(error.clone()))));
    }

    fn finish_waiters_with(
        &mut self,
        cx: &mut Context<'_>,
        completion: impl Fn(&Self, Milestone) -> Option<Completion>,
    ) {
        let Some(mut waiters) = self.waiters.take() else { return };
        waiters.0.retain(|&(operation, milestone)| {
            let Some(completion) = completion(self, milestone) else { return true };
            self.is_error_received |= completion.is_err();
            cx.finish_operation(operation, completion.map_err(|error| error.with(SOURCE, cx.handle.0)));
            false
        });
        self.waiters = Some(waiters).filter(|waiters| !waiters.0.is_empty());
    }

    pub(super) fn cancel_waiter(&mut self, operation: Handle) {
        self.waiters.iter_mut().for_each(|waiters| waiters.0.retain(|waiter| waiter.0 != operation));
    }

    /// Whether an operation was given the Error that closed the stream.
    pub fn is_error_received(&self) -> bool {
        self.is_error_received
    }
}
