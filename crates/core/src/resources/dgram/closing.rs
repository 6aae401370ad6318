//! The ways in which a Dgram ends.

use super::{Dgram, Immediate, Phase, SOCKET_PART};
use crate::base::error::{Error, Result, refuse};
use crate::base::state::ObjectState;
use crate::engine::resource::Context;
use crate::net::socket_file::SocketFile;

impl Dgram {
    /// Stops for good; `on_close` follows.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        if !self.is_terminal() {
            self.end(cx, ObjectState::Closed);
            self.immediate = Some(Immediate::Close);
            cx.request_callbacks();
        }
        self.drop_input(cx);
    }

    /// Stops for good without `on_close`. The handle stays open and the path stays. Packets that have
    /// been read are still delivered.
    pub fn detach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(socket) = &mut self.socket else { return refuse("Datagram has no active socket") };
        socket.disown();
        self.file.iter_mut().for_each(SocketFile::leave);
        self.end(cx, ObjectState::Detached);
        if self.input.is_empty() {
            cx.release()
        } else {
            cx.schedule_next_turn()
        }
        Ok(())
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
