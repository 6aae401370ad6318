//! Which of the provider's functions is due, and its place among the stream's callbacks.

use super::{Ending, LentInput, Stage};
use crate::base::error::Error;
use crate::base::state::ObjectState;
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::resources::stream::input::Side;
use crate::resources::stream::{Phase, Stream};
use std::mem::{replace, take};

impl Stream {
    /// The next `message` or `input`.
    #[inline(never)]
    pub(in crate::resources::stream) fn next_delivery(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let call = if self.policy.framer.is_some() {
            Call { callback: Callback::ConsumerMessage, ..self.next_message(cx)? }
        } else {
            self.lend_input(cx)?
        };
        let consumer = self.consumer.as_mut()?;
        consumer.owes_flush = consumer.provider.wants_flush;
        self.enter_provider(call)
    }

    fn lend_input(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let (held, limit) = (self.input.buffer.buffered().len(), self.policy.tuning.max_buffer);
        if held == 0 || self.consumer.as_ref()?.is_starved {
            if held >= limit {
                return self.reject(cx, &format_args!("unconsumed input exceeds max_buffer={limit}"));
            }
            self.read(cx).then_some(())?;
        }
        let consumer = self.consumer.as_mut()?;
        let buffer = take(&mut self.input.buffer);
        consumer.loan = Some(LentInput { buffer, consumed: 0, was_plain: self.secure.is_none() });
        consumer.is_starved = true;
        Some(cx.call(Callback::ConsumerInput))
    }

    /// The unread rest goes in front of whatever a transition gave back meanwhile.
    fn end_loan(&mut self, cx: &mut Context<'_>) {
        let has_ended = self.is_terminal() || self.input.is_finished();
        let Some(consumer) = &mut self.consumer else { return };
        let Some(LentInput { mut buffer, consumed, was_plain }) = consumer.loan.take() else { return };
        consumer.is_starved &= consumed == 0 && !self.input.is_paused;
        buffer.consume(consumed);
        let returned = replace(&mut self.input.buffer, buffer);
        // After `start_tls` the rest is not plaintext.
        if let Some(secure) = self.secure.as_mut().filter(|_| was_plain) {
            secure.take_back(self.input.buffer.buffered());
            self.input.discard(cx);
        } else if has_ended {
            self.input.discard(cx);
        } else {
            self.preload(returned.buffered());
        }
    }

    pub(in crate::resources::stream) fn next_flush(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let consumer = self.consumer.as_mut().filter(|consumer| consumer.swap.is_none())?;
        take(&mut consumer.owes_flush).then(|| self.enter_provider(cx.call(Callback::ConsumerFlush)))?
    }

    /// Whatever must precede the stream's other callbacks: `create`, the ending, or a swap.
    #[inline(never)]
    pub(in crate::resources::stream) fn next_for_consumer(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let (ending, is_open, is_healthy) = (self.ending(), self.is_open(), self.is_healthy());
        let consumer = self.consumer.as_mut()?;
        let may_swap =
            is_open && consumer.calls == 0 && consumer.swap.as_ref().is_some_and(|swap| !swap.is_retained);
        let ending = ending.filter(|_| consumer.stage == Stage::Listening);
        let call = if consumer.stage == Stage::Unborn && is_open {
            consumer.stage = Stage::Creating;
            cx.call(Callback::ConsumerCreate).guarded()
        } else if (ending.is_some() || may_swap) && take(&mut consumer.owes_flush) {
            Call { guarded: ending.is_some(), ..cx.call(Callback::ConsumerFlush) }
        } else if let Some(ending) = ending {
            let (code, errno, text) = consumer.fault.clone().unwrap_or((ending, 0, String::new()));
            consumer.stage = Stage::Done;
            cx.call_with(Callback::ConsumerEvent, [(code as u32).into(), errno.into(), text.into()]).guarded()
        } else if consumer.calls == 0 && take(&mut consumer.owes_eof) && is_open && is_healthy {
            return Some(cx.call(Callback::OnEof).guarded());
        } else if may_swap {
            self.swap_consumer(cx);
            cx.call(Callback::ConsumerSwap)
        } else {
            if consumer.owes_release && (cx.is_in_turn() || !consumer.lingers) {
                consumer.owes_release = false;
                cx.release();
            }
            return None;
        };
        self.enter_provider(call)
    }

    fn ending(&self) -> Option<Ending> {
        match (&self.consumer.as_ref()?.fault, self.input.side, &self.phase) {
            (Some((ending, ..)), _, _) => Some(*ending),
            (_, Side::Eof, _) => Some(Ending::Eof),
            (_, Side::Closed, _) => Some(Ending::ReadClosed),
            (_, _, Phase::Ended(ObjectState::Detached)) => Some(Ending::Detached),
            (_, _, Phase::Ended(_)) => Some(Ending::Closed),
            _ => None,
        }
    }

    fn swap_consumer(&mut self, cx: &mut Context<'_>) {
        self.consumer = self.consumer.take().and_then(|mut consumer| {
            consumer.provider = consumer.swap.take()?.successor?;
            (consumer.is_paused, consumer.is_starved) = (consumer.provider.starts_paused, false);
            Some(consumer)
        });
        self.choose_delivery();
        self.rearm(cx);
    }

    fn enter_provider(&mut self, call: Call) -> Option<Call> {
        let is_delivery = call.callback != Callback::ConsumerEvent;
        self.input.is_delivering |= is_delivery;
        if let Some(consumer) = &mut self.consumer {
            consumer.calls += 1;
            consumer.deliveries += u32::from(is_delivery);
        }
        Some(call)
    }

    pub(in crate::resources::stream) fn leave_provider(
        &mut self,
        cx: &mut Context<'_>,
        callback: Callback,
        died: bool,
    ) {
        let is_terminal = self.is_terminal();
        let Some(consumer) = &mut self.consumer else {
            self.input.is_delivering = false;
            return;
        };
        consumer.calls -= 1;
        consumer.deliveries -= u32::from(callback != Callback::ConsumerEvent);
        self.input.is_delivering = consumer.deliveries > 0;
        match callback {
            Callback::ConsumerMessage | Callback::ConsumerInput => {
                consumer.owes_flush &= !died;
                self.end_loan(cx);
            }
            Callback::ConsumerCreate if died || is_terminal => {
                consumer.stage = Stage::Done;
                self.close(cx);
                // A constructor that fails runs no callback.
                if !self.is_attached && take(&mut self.pending.close) {
                    cx.release();
                }
            }
            Callback::ConsumerCreate => consumer.stage = Stage::Listening,
            _ => {}
        }
    }

    /// Fails for a reason that a consumer hears of before `on_error` does.
    #[cold]
    pub(in crate::resources::stream) fn fail_input(
        &mut self,
        cx: &mut Context<'_>,
        ending: Ending,
        error: Box<Error>,
    ) {
        let is_first = self.is_healthy();
        if let Some(consumer) = self.consumer.as_mut().filter(|_| is_first) {
            consumer.fault = Some((ending, error.errno().map_or(0, |errno| errno.0), error.message().into()));
        }
        self.fail(cx, error);
    }

    /// Input has reached its end: a consumer hears first, and then `on_eof` runs.
    pub(in crate::resources::stream) fn announce_eof(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let Some(consumer) = &mut self.consumer else { return Some(cx.call(Callback::OnEof).guarded()) };
        consumer.owes_eof = true;
        self.next_for_consumer(cx)
    }

    /// The stream has no callback left, but its consumer may have.
    pub(in crate::resources::stream) fn release(&mut self, cx: &mut Context<'_>) {
        let Some(consumer) = &mut self.consumer else { return cx.release() };
        consumer.lingers = consumer.is_resuming && cx.is_retained(cx.handle);
        consumer.owes_release = consumer.lingers || consumer.stage == Stage::Listening;
        if !consumer.owes_release {
            return cx.release();
        }
        if consumer.lingers {
            cx.schedule_next_turn();
        }
        cx.request_callbacks();
    }
}
