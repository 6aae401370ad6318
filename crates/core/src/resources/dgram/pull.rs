//! Packets for the `recv` of a `pull` object.

use super::Dgram;
use super::receive::on_error;
use crate::base::error::{Error, Result, refuse};
use crate::base::handle::Handle;
use crate::base::value::Value;
use crate::engine::callback::{Arguments, Call, Callback};
use crate::engine::operation::closed_error;
use crate::engine::resource::Context;
use crate::sys::address::Address;

impl Dgram {
    #[inline]
    pub(super) fn is_asked(&self) -> bool {
        !self.policy.is_pull || self.read != Handle::NONE
    }

    #[inline]
    pub(super) fn wants_packets(&self) -> bool {
        !self.is_paused && self.is_asked()
    }

    /// Makes `operation` the pending `recv`.
    pub fn recv(&mut self, cx: &mut Context<'_>, operation: Handle) -> Result<()> {
        if !self.policy.is_pull {
            return refuse("requires an object made with pull => 1: this one's packets go to on_datagram");
        }
        if cx.is_operation_pending(self.read) {
            return refuse("a read is already pending");
        }
        cx.adopt_operation(operation)?;
        if !cx.is_retained(cx.handle) {
            // What had been read before `detach` is still there.
            let packet = self.input.take().filter(|packet| packet.length <= self.policy.max_datagram_size);
            let result = packet
                .map(|packet| vec![packet.payload.to_vec().into(), Address::from_packed(packet.from).into()]);
            cx.finish_operation(operation, result.ok_or_else(|| closed_error("recv")));
            return Ok(());
        }
        self.read = operation;
        self.update_interest(cx);
        if !self.input.is_empty() || (self.has_backlog && self.is_edge) {
            cx.schedule_next_turn();
        }
        Ok(())
    }

    #[inline]
    pub(super) fn packet_call(&self, cx: &mut Context<'_>) -> Call {
        if self.policy.is_pull {
            cx.deliver_packet(self.read)
        } else {
            cx.call(Callback::OnDatagram).passing(Arguments::Packet)
        }
    }

    /// Calls `on_error`. A pending `recv` fails too if the Dgram has, or if its one peer cannot be reached.
    /// Nothing that a stranger sends makes it fail.
    #[cold]
    pub(super) fn report(&mut self, cx: &mut Context<'_>, mut error: Box<Error>) -> Call {
        let ends_read = self.has_failed() || (self.is_connected && error.errno().is_some());
        if ends_read && cx.is_operation_pending(self.read) {
            cx.finish_operation(std::mem::take(&mut self.read), Err(error.clone()));
            error = error.with("is_received", Value::from(true));
        }
        on_error(cx, error)
    }
}
