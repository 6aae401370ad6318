//! The ways in which a Dgram ends.

use super::{Dgram, Immediate, Phase, SOCKET_PART};
use crate::base::error::{Error, Result, refuse};
use crate::base::state::ObjectState;
use crate::base::value::Value;
use crate::engine::resource::Context;
use crate::net::socket_file::SocketFile;

fn is_of_send(error: &Error) -> bool {
    error
        .fields()
        .iter()
        .any(|field| matches!(field, ("operation", Value::Bytes(name)) if **name == *b"send"))
}

impl Dgram {
    /// Stops for good; `on_close` follows.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        if !self.is_terminal() {
            self.flush_before_end(cx);
            self.end(cx, ObjectState::Closed);
            self.immediate.push_back(Immediate::Close);
            cx.request_callbacks();
        }
        self.drop_input(cx);
    }

    /// Stops for good without `on_close`. The handle stays open and the path stays. Packets that have
    /// been read are still delivered.
    pub fn detach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.flush_before_end(cx);
        let Some(socket) = &mut self.socket else { return refuse("Datagram has no active socket") };
        socket.disown();
        self.file.iter_mut().for_each(SocketFile::leave);
        self.end(cx, ObjectState::Detached);
        if self.input.is_empty() && self.immediate.is_empty() {
            cx.release()
        } else {
            cx.schedule_next_turn()
        }
        Ok(())
    }

    /// The errors of corked packets are reported inside the method, as there will be no later turn.
    fn flush_before_end(&mut self, cx: &mut Context<'_>) {
        self.flush_corked(cx);
        for error in std::mem::take(&mut self.errors).into_iter().filter(|error| is_of_send(error)) {
            self.report_now(cx, error);
        }
    }

    /// Setup has failed; `on_error` follows.
    pub fn fail(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        if !self.is_terminal() {
            self.end(cx, ObjectState::Failed);
            self.report_now(cx, error.fatal());
        }
    }

    /// Setup has failed inside `new`, which throws the reason itself.
    pub fn abort(&mut self, cx: &mut Context<'_>) {
        self.end(cx, ObjectState::Failed);
        cx.release();
    }

    pub(super) fn end(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        if self.is_terminal() {
            return;
        }
        self.flush_corked(cx);
        if let Phase::Connecting(mut connecting) = std::mem::replace(&mut self.phase, Phase::Ended(state)) {
            connecting.connector.stop(cx);
        }
        // A failed setup removes the path that it made, whatever `unlink_on_close` says.
        if let Some(mut file) = self.file.take().filter(|_| state != ObjectState::Failed) {
            file.mark_established();
        }
        if let Some(socket) = self.socket.take() {
            cx.release_descriptor(socket, SOCKET_PART);
        }
        self.input.end_lease(cx.shared());
        self.queue.discard();
        self.errors.clear();
        cx.retire();
    }

    pub(super) fn drop_input(&mut self, cx: &mut Context<'_>) {
        std::mem::take(&mut self.input).end_lease(cx.shared());
    }
}
