//! Where a stream's input goes.
//!
//! A new destination is a variant of [`Delivery`], a file in this folder, and an arm in each `match`
//! here. The fast paths name the variant that they serve, so they pass over a new one.

pub(super) mod consumer;
mod frames;
pub(super) mod protocol;
pub(super) mod pull;
mod raw;
pub(super) mod relay;

use super::Stream;
use crate::engine::callback::Call;
use crate::engine::resource::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    /// To `on_data`.
    Raw,
    /// To `on_message`.
    Frames,
    /// To `on_messages`.
    Batches,
    /// To the program's reads.
    Pull,
    /// To another stream's output.
    Relay,
    /// To a state machine in native code.
    Protocol,
    /// To another extension's C functions.
    Consumer,
}

impl Stream {
    /// To call after a change to anything that it looks at. Frames are then cut afresh.
    pub(super) fn choose_delivery(&mut self) {
        self.input.forget_frames();
        self.delivery = match &self.policy.framer {
            _ if self.is_relaying() => Delivery::Relay,
            _ if self.protocol.is_some() => Delivery::Protocol,
            _ if self.consumer.is_some() => Delivery::Consumer,
            _ if self.pull.is_some() => Delivery::Pull,
            None => Delivery::Raw,
            Some(_) if self.policy.tuning.message_batch_size == 0 => Delivery::Frames,
            Some(_) => Delivery::Batches,
        };
    }

    /// Whether the destination wants no input for now.
    #[inline]
    pub(super) fn is_destination_full(&self) -> bool {
        match self.delivery {
            Delivery::Raw | Delivery::Frames | Delivery::Batches => false,
            Delivery::Pull => self.is_pull_full(),
            Delivery::Relay => self.is_relay_stalled(),
            Delivery::Protocol => self.protocol.as_ref().is_some_and(|hosted| hosted.is_paused),
            Delivery::Consumer => self.consumer.as_ref().is_some_and(|consumer| consumer.withholds_input()),
        }
    }

    /// Passes input on, reading as far as the turn allows, until a callback is needed.
    #[inline]
    pub(super) fn next_for_destination(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        match self.delivery {
            Delivery::Relay => {
                self.relay_input(cx);
                None
            }
            Delivery::Protocol => self.next_for_protocol(cx),
            _ if !(self.input_flows() && self.is_attached) => None,
            Delivery::Raw => self.next_data(cx),
            Delivery::Pull => self.next_pulled(cx),
            Delivery::Frames => self.next_message(cx),
            Delivery::Batches => self.next_batch(cx, self.policy.tuning.message_batch_size),
            Delivery::Consumer => self.next_delivery(cx),
        }
    }

    /// Whether the destination could use the buffered input, of which there is some, with no more added.
    pub(super) fn can_deliver_buffered(&mut self) -> bool {
        match self.delivery {
            Delivery::Raw | Delivery::Relay => true,
            Delivery::Pull => self.is_end_withheld(),
            Delivery::Protocol => self.can_protocol_use_input(),
            Delivery::Consumer if self.policy.framer.is_none() => {
                self.consumer.as_ref().is_some_and(|consumer| !consumer.is_starved())
            }
            Delivery::Frames | Delivery::Batches | Delivery::Consumer => self.has_frame(),
        }
    }
}
