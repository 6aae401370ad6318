//! A stream's use of a transport: the handshake before input and output, and the shutdown after.

use super::Stream;
use super::handshakes::Handshakes;
use super::output::Side;
use crate::base::error::{Error, Result, refuse};
use crate::engine::resource::Context;
use crate::net::transport::{Attempt, Halt, Received, Transport, TransportPhase};
use crate::sys::epoll::Events;
use crate::sys::time::{SECOND, monotonic};
use std::os::fd::RawFd;

enum Stage {
    /// Not started: the socket is not usable yet, or `cleartext` bytes of the queue go first.
    Waiting {
        cleartext: u64,
        received: Vec<u8>,
    },
    Handshake,
    Established,
    ShuttingDown,
}

pub(super) struct Secure {
    pub transport: Box<dyn Transport>,
    stage: Stage,
    pub deadline: Option<u64>,
    /// The handshake cannot go on until the socket is writable.
    wants_write: bool,
    /// A write cannot go on until more has been read.
    wants_read: bool,
    /// False after `start_tls`, since `on_ready` has run already.
    announces_ready: bool,
    /// The handshake waits for the Loop's budget.
    is_postponed: bool,
}

impl Secure {
    #[inline]
    pub fn is_established(&self) -> bool {
        matches!(self.stage, Stage::Established | Stage::ShuttingDown)
    }

    /// What to wait for, given what a plain stream would.
    pub fn interest(&self, (read, write): (bool, bool)) -> (bool, bool) {
        match self.stage {
            Stage::Waiting { cleartext, .. } => (false, cleartext > 0),
            Stage::Handshake if self.is_postponed => (false, false),
            Stage::Handshake => (!self.wants_write, self.wants_write),
            Stage::Established => (read, write && !self.wants_read),
            Stage::ShuttingDown => (read, !self.wants_read),
        }
    }

    /// How much of the queue may leave now.
    pub fn may_write(&self) -> u64 {
        match self.stage {
            Stage::Waiting { cleartext, .. } => cleartext,
            Stage::Handshake => 0,
            Stage::Established | Stage::ShuttingDown => u64::MAX,
        }
    }

    pub fn note_written(&mut self, count: usize) {
        if let Stage::Waiting { cleartext, .. } = &mut self.stage {
            *cleartext -= count as u64;
        }
    }

    /// Adds input that a consumer had been lent when the transport was put in place.
    pub fn take_back(&mut self, bytes: &[u8]) {
        if let Stage::Waiting { received, .. } = &mut self.stage {
            received.splice(..0, bytes.iter().copied());
        }
    }

    pub fn has_plaintext(&self) -> bool {
        self.is_established() && self.transport.has_plaintext()
    }

    pub fn read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Attempt<Received> {
        self.wants_read = false;
        self.transport.read(buffer, limit)
    }

    /// Writes record after record, until the socket is full.
    pub fn write(&mut self, bytes: &[u8]) -> Attempt<usize> {
        let mut sent = self
            .transport
            .write(bytes)
            .inspect_err(|halt| self.wants_read = matches!(halt, Halt::WantsRead))?;
        while sent < bytes.len() {
            match self.transport.write(&bytes[sent..]) {
                Ok(count) => sent += count,
                Err(Halt::Failed(error)) => return Err(Halt::Failed(error)),
                Err(Halt::WantsRead | Halt::WantsWrite) => break,
            }
        }
        Ok(sent)
    }

    /// Starts the handshake's clock, unless output has still to leave in the clear. A handshake with no
    /// limit of its own gets the shutdown's once output has ended.
    pub fn begin(&mut self, fd: RawFd, now: u64, has_output_ended: bool) {
        if let Stage::Waiting { cleartext: 0, received } = &self.stage {
            self.transport.start(fd, received);
            self.enter(Stage::Handshake, TransportPhase::Handshake, now);
        }
        if has_output_ended && matches!(self.stage, Stage::Handshake) && self.deadline.is_none() {
            self.enter(Stage::Handshake, TransportPhase::Shutdown, now);
        }
    }

    fn enter(&mut self, stage: Stage, phase: TransportPhase, now: u64) {
        let limit = self.transport.time_limit(phase);
        (self.stage, self.deadline) = (stage, (limit > 0).then(|| now.saturating_add(limit)));
    }
}

impl Stream {
    /// Whether application bytes can pass: it is established, and past any handshake.
    #[inline]
    pub fn is_transport_ready(&self) -> bool {
        self.is_open() && self.secure.as_ref().is_none_or(|secure| secure.is_established())
    }

    /// Refuses a stream that cannot take a transport now.
    pub fn check_upgrade(&self) -> Result<()> {
        self.check_not_closed()?;
        if self.secure.is_some() {
            refuse("the stream already has a non-plain transport")
        } else if !self.is_open() {
            refuse("stream is not established")
        } else if self.input.is_finished() || self.output.side != Side::Open {
            refuse("both directions of the stream must be open")
        } else {
            Ok(())
        }
    }

    /// Puts a transport under the stream. `is_upgrade` is for one that has been in use: its queue
    /// leaves in the clear first. Input that was read and not delivered goes to the transport.
    pub fn secure(
        &mut self,
        cx: &mut Context<'_>,
        transport: Box<dyn Transport>,
        is_upgrade: bool,
    ) -> Result<()> {
        if is_upgrade {
            self.flush_corked(cx);
            self.check_upgrade()?;
        }
        let stage = Stage::Waiting {
            cleartext: self.output.queue.len(),
            received: self.input.buffer.buffered().to_vec(),
        };
        self.input.discard(cx);
        self.input.forget_end();
        let announces_ready = std::mem::take(&mut self.pending.ready) || !is_upgrade;
        self.secure = Some(Box::new(Secure {
            transport,
            stage,
            deadline: None,
            wants_write: false,
            wants_read: false,
            announces_ready,
            is_postponed: false,
        }));
        cx.schedule_next_turn();
        self.update_interest(cx);
        Ok(())
    }

    pub(super) fn ready_when_secure(&mut self, cx: &mut Context<'_>) {
        self.advance_handshake(cx);
        if self.secure.as_ref().is_some_and(|secure| secure.has_plaintext()) {
            self.input.note(Events::READ, self.policy.tuning.read_budget_bytes);
        }
    }

    /// Starts the handshake when its time has come, and carries it on.
    pub(super) fn advance_handshake(&mut self, cx: &mut Context<'_>) {
        self.begin_handshake(cx);
        let is_healthy = self.is_healthy();
        let is_due =
            |secure: &&mut Box<Secure>| matches!(secure.stage, Stage::Handshake) && !secure.is_postponed;
        let Some(secure) = self.secure.as_mut().filter(|_| is_healthy).filter(is_due) else { return };
        if Handshakes::admit(cx) {
            let started = monotonic();
            self.step_handshake(cx);
            Handshakes::charge(cx, started);
        } else {
            secure.is_postponed = true;
            self.rearm(cx);
        }
    }

    pub(super) fn begin_handshake(&mut self, cx: &mut Context<'_>) {
        if let Some((secure, fd)) = self.secure.as_mut().zip(self.link.read_fd()) {
            secure.begin(fd, cx.now(), self.output.side != Side::Open);
        }
    }

    /// Takes the step that the Loop's budget had postponed.
    pub(super) fn resume_handshake(&mut self, cx: &mut Context<'_>) {
        let is_healthy = self.is_healthy();
        if self.secure.as_mut().is_some_and(|secure| std::mem::take(&mut secure.is_postponed)) && is_healthy {
            self.step_handshake(cx);
        }
    }

    fn step_handshake(&mut self, cx: &mut Context<'_>) {
        let Some(secure) = &mut self.secure else { return };
        match secure.transport.handshake() {
            Err(Halt::Failed(error)) => return self.fail(cx, error),
            Err(halt) => {
                secure.wants_write = matches!(halt, Halt::WantsWrite);
                self.rearm(cx);
            }
            Ok(()) => {
                (secure.stage, secure.deadline) = (Stage::Established, None);
                (self.pending.transport_ready, self.pending.ready) = (true, secure.announces_ready);
                if let Err(errno) = self.start_clocks(cx) {
                    return self.fail(cx, Error::unwatchable(errno));
                }
                self.catch_up(cx);
                cx.request_callbacks();
            }
        }
        if !cx.is_in_turn() {
            self.update_interest(cx);
        }
    }

    /// The queue is empty after `end`.
    pub(super) fn shut_down_transport(&mut self, cx: &mut Context<'_>) {
        let Some(secure) = &mut self.secure else { return };
        let outcome = secure.transport.shutdown();
        secure.wants_read = matches!(outcome, Err(Halt::WantsRead));
        match outcome {
            Err(Halt::Failed(error)) => return self.fail(cx, error),
            Err(_) if matches!(secure.stage, Stage::ShuttingDown) => return,
            Err(_) => secure.enter(Stage::ShuttingDown, TransportPhase::Shutdown, cx.now()),
            Ok(()) => {
                (secure.stage, secure.deadline, self.output.side) = (Stage::Established, None, Side::Shut)
            }
        }
        self.rearm(cx);
    }

    pub(super) fn time_out_transport(&mut self, cx: &mut Context<'_>) {
        if let Some(secure) = &mut self.secure {
            if secure.is_postponed {
                // Our own budget delayed it, so the peer gets more time.
                secure.deadline = Some(cx.now().saturating_add(SECOND));
                return self.rearm(cx);
            }
            let is_handshake =
                !secure.is_established() && secure.transport.time_limit(TransportPhase::Handshake) > 0;
            let phase = if is_handshake { TransportPhase::Handshake } else { TransportPhase::Shutdown };
            let error = secure.transport.timed_out(phase);
            self.fail(cx, error);
        }
    }
}
