//! Native consumers: input that goes to another extension's C functions, not to callbacks.
//!
//! The core decides which of the provider's functions is due. The host holds the provider's
//! context, makes each call, and destroys the context when the stream is released.

mod calls;

use crate::base::buffer::Buffer;
use crate::base::error::{Result, refuse};
use crate::engine::resource::Context;
use crate::resources::stream::{Stream, Tuning};
use std::mem::replace;

/// What a provider's flags ask for. It takes raw input if the class has no framer.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Provider {
    pub starts_paused: bool,
    pub wants_flush: bool,
}

/// The codes of the provider's `event`.
#[derive(Clone, Copy)]
pub(in crate::resources::stream) enum Ending {
    Eof = 1,
    ReadError = 2,
    FramingError = 3,
    Closed = 4,
    Detached = 5,
    ReadClosed = 6,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// The stream has no descriptor yet.
    #[default]
    Unborn,
    Creating,
    Listening,
    /// It has had its one event, or will never have it.
    Done,
}

/// The input buffer, while `input` runs. It is out of the stream, where nothing can move its bytes.
struct LentInput {
    buffer: Buffer,
    consumed: usize,
    was_plain: bool,
}

struct Swap {
    successor: Option<Provider>,
    is_retained: bool,
}

#[derive(Default)]
pub(in crate::resources::stream) struct Consumer {
    provider: Provider,
    stage: Stage,
    is_paused: bool,
    /// It has seen all the buffered bytes, and took none.
    is_starved: bool,
    loan: Option<LentInput>,
    swap: Option<Swap>,
    /// A failure of input, with its errno and text.
    fault: Option<(Ending, i32, String)>,
    /// Calls on the stack, and those of them that hold back further input.
    calls: u32,
    deliveries: u32,
    owes_flush: bool,
    owes_eof: bool,
    owes_release: bool,
    is_resuming: bool,
    /// It ended inside `resume`, whose caller may still use the context: only a turn releases it.
    lingers: bool,
}

impl Consumer {
    pub fn withholds_input(&self) -> bool {
        self.is_paused || self.swap.is_some()
    }

    pub fn is_starved(&self) -> bool {
        self.is_starved
    }

    /// The stream ends without callbacks.
    pub fn silence(&mut self) {
        (self.stage, self.owes_flush, self.owes_release) = (Stage::Done, false, false);
    }

    /// Makes the buffered bytes worth offering again.
    pub fn offer_again(&mut self) {
        self.is_starved = false;
    }

    /// Refuses batching, which a consumer does for itself.
    pub fn check(&self, tuning: &Tuning) -> Result<()> {
        match self.swap {
            Some(Swap { successor: None, .. }) => Ok(()),
            _ if tuning.read_batch_bytes > 0 => {
                refuse("a native consumer cannot be combined with read_batch_bytes")
            }
            _ if tuning.message_batch_size > 0 => {
                refuse("a native consumer cannot be combined with message_batch_size")
            }
            _ => Ok(()),
        }
    }
}

/// What the host does on the provider's behalf.
impl Stream {
    /// Gives a new stream its consumer, whose `create` is due once there is a descriptor.
    pub fn add_consumer(&mut self, cx: &mut Context<'_>, provider: Provider) {
        let consumer = Consumer { provider, is_paused: provider.starts_paused, ..Consumer::default() };
        self.consumer = Some(Box::new(consumer));
        self.choose_delivery();
        cx.request_callbacks();
    }

    /// Ahead of a transition: names the next consumer, if any. Input waits for the swap.
    pub fn replace_consumer(&mut self, successor: Option<Provider>, is_retained: bool) {
        if let Some(consumer) = &mut self.consumer {
            consumer.swap = Some(Swap { successor, is_retained });
        }
    }

    /// The provider has released its last retain.
    pub fn release_consumer(&mut self, cx: &mut Context<'_>) {
        if let Some(swap) = self.consumer.as_mut().and_then(|consumer| consumer.swap.as_mut()) {
            swap.is_retained = false;
            self.redeliver_now(cx);
        }
    }

    /// Sets or lifts the consumer's own pause. False if input has ended, or a swap is waiting.
    pub fn pause_consumer(&mut self, cx: &mut Context<'_>, is_paused: bool) -> bool {
        let Some(consumer) = self.active_consumer() else { return false };
        if replace(&mut consumer.is_paused, is_paused) != is_paused {
            if is_paused {
                self.rearm(cx)
            } else {
                self.restart_read_clock(cx)
            }
            // A pause that `flush` lifts again should cost no system call.
            if !self.input.is_delivering {
                self.update_interest(cx);
            }
        }
        true
    }

    /// The provider's `resume`. [`Self::end_resume`] follows the deliveries that it causes.
    pub fn resume_consumer(&mut self, cx: &mut Context<'_>) {
        let is_delivering = self.input.is_delivering;
        let Some(consumer) = self.active_consumer() else { return };
        if !is_delivering || (consumer.is_paused && consumer.loan.is_none()) {
            consumer.offer_again();
        }
        consumer.is_resuming |= !is_delivering;
        self.pause_consumer(cx, false);
        if !is_delivering {
            self.redeliver_now(cx);
        }
    }

    /// Whether input is flowing.
    pub fn end_resume(&mut self) -> bool {
        if let Some(consumer) = self.consumer.as_mut().filter(|consumer| consumer.deliveries == 0) {
            consumer.is_resuming = false;
        }
        self.active_consumer().is_some() && !self.is_input_withheld()
    }

    /// The bytes for the `input` call that is due. They stay put until that call has finished.
    pub fn lent_input(&self) -> &[u8] {
        let loan = self.consumer.as_ref().and_then(|consumer| consumer.loan.as_ref());
        loan.map_or(&[], |loan| loan.buffer.buffered())
    }

    /// How many of those bytes the provider took. A count that cannot be true is ignored.
    pub fn note_consumed(&mut self, count: usize) {
        let loan = self.consumer.as_mut().and_then(|consumer| consumer.loan.as_mut());
        if let Some(loan) = loan.filter(|loan| count <= loan.buffer.buffered().len()) {
            loan.consumed = count;
        }
    }

    fn active_consumer(&mut self) -> Option<&mut Consumer> {
        let has_ended = self.is_terminal() || self.input.is_finished();
        self.consumer.as_deref_mut().filter(|it| !has_ended && it.swap.is_none() && it.fault.is_none())
    }
}
