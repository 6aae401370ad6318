//! Closing without loss: discarding input until the peer has the reply, and ending after an EOF that
//! the program does not handle.

use super::input::Side as InputSide;

use super::Stream;
use crate::base::clock::seconds;
use crate::base::error::{Error, ErrorKind};
use crate::engine::resource::Context;
use crate::net::transport::{Halt, Received};
use crate::sys::epoll::Events;
use crate::sys::time::SECOND;

/// How long a stream with no `on_eof` stays open with nothing written.
const IDLE_AFTER_EOF: u64 = 60 * SECOND;
/// How long a lingering stream waits for a peer that takes nothing.
const LINGER: u64 = 30 * SECOND;
/// No event announces an acknowledgement, so the kernel is asked, less and less often.
const FIRST_INTERVAL: u64 = SECOND / 1000;
const DISCARD_SIZE: usize = 64 << 10;
/// The most reads that one turn discards.
const DISCARD_BUDGET: usize = 16;

pub(super) struct Closing {
    pub check_at: u64,
    wait: Wait,
}

enum Wait {
    /// For the program to read from a pull object, or to let go of it.
    Reader,
    /// For the program to let go of the stream, or to stop writing.
    Program { busy_at: u64 },
    /// For the peer to take `unsent` bytes.
    Peer { unsent: u64, progress_at: u64, interval: u64 },
}

impl Stream {
    /// Finishes both directions, and closes once the peer has all the output.
    pub fn close_when_sent(&mut self, cx: &mut Context<'_>) {
        if self.is_terminal() {
            return;
        }
        self.take_sink(cx, |_, _| ());
        if !self.input.is_finished() {
            self.finish_input(cx, InputSide::Closed);
        }
        self.end_output(cx);
        self.update_interest(cx);
        self.begin_linger(cx);
    }

    /// Input has ended and there is no `on_eof`. The host says whether the program can still write.
    pub fn note_unhandled_eof(&mut self, cx: &mut Context<'_>, is_referenced: bool) {
        if !self.input.is_finished() {
            if !is_referenced && !self.has_sources() && self.is_waiting_for_reader() {
                self.close_when_sent(cx);
            }
            return;
        }
        if !(self.link.is_socket() && self.is_output_open()) {
            return;
        }
        if !is_referenced && !self.has_sources() {
            self.closing = None;
            return self.end_output(cx);
        }
        if self.closing.as_ref().is_none_or(|closing| matches!(closing.wait, Wait::Reader)) {
            let now = cx.now();
            self.closing =
                Some(Box::new(Closing { check_at: now + SECOND, wait: Wait::Program { busy_at: now } }));
            self.rearm(cx);
        }
    }

    /// Unread input would keep the stream open for ever, so the host is asked whether it can still be read.
    pub(super) fn watch_for_reader(&mut self, cx: &mut Context<'_>) {
        if self.closing.is_none() {
            self.closing = Some(Box::new(Closing { check_at: cx.now() + SECOND, wait: Wait::Reader }));
            self.rearm(cx);
        }
    }

    /// Whether closing now could reset the connection, and so destroy output on its way.
    pub(super) fn must_linger(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.input.is_discarding {
            return false;
        }
        self.discard_input(cx);
        // TCP counts its FIN as one byte.
        self.input.is_discarding && self.link.unsent() > 1
    }

    pub(super) fn begin_linger(&mut self, cx: &mut Context<'_>) {
        let is_waiting = matches!(self.closing.as_deref(), Some(Closing { wait: Wait::Peer { .. }, .. }));
        if !is_waiting && !self.is_terminal() && self.link.is_socket() {
            let now = cx.now();
            let wait = Wait::Peer { unsent: u64::MAX, progress_at: now, interval: FIRST_INTERVAL };
            self.closing = Some(Box::new(Closing { check_at: now + FIRST_INTERVAL, wait }));
            self.rearm(cx);
        }
    }

    /// Reads and drops what has arrived, so that the peer never waits for us to read.
    pub(super) fn discard_input(&mut self, cx: &mut Context<'_>) {
        if !(self.is_transport_ready() && cx.is_ours()) {
            return;
        }
        for _ in 0..DISCARD_BUDGET {
            let room = cx.read_buffer();
            room.clear();
            let outcome = match &mut self.secure {
                Some(secure) => secure.read(room, DISCARD_SIZE),
                None => {
                    let fd = self.link.read_fd().unwrap_or(-1);
                    super::link::received(crate::sys::socket::receive(fd, room, DISCARD_SIZE), DISCARD_SIZE)
                }
            };
            match outcome {
                Ok(Received::Bytes { .. }) => continue,
                Err(Halt::WantsRead | Halt::WantsWrite) => return,
                // A reset matters only while output is still to be written.
                Err(Halt::Failed(error)) if error.errno().is_some() && !self.output.is_finished() => {
                    self.break_output(cx, error.with("operation", "socket"));
                }
                Ok(Received::End) | Err(Halt::Failed(_)) => {}
            }
            (self.input.is_discarding, self.input.budget.readiness) = (false, Events::NONE);
            return;
        }
    }

    /// Runs at `check_at`.
    pub(super) fn check_closing(&mut self, cx: &mut Context<'_>) {
        let (now, queued) = (cx.now(), self.output.queue.len());
        let Some(closing) = self.closing.as_deref_mut() else { return };
        match &mut closing.wait {
            Wait::Reader => {
                (self.closing, self.pending.reference_check) = (None, self.is_waiting_for_reader())
            }
            Wait::Program { busy_at } => {
                if queued > 0 {
                    *busy_at = now;
                }
                let end_at = self.deadlines.last_written().max(*busy_at) + IDLE_AFTER_EOF;
                closing.check_at = end_at.min(now + SECOND);
                self.pending.reference_check = true;
                if end_at <= now {
                    self.closing = None;
                    self.end_output(cx);
                }
            }
            Wait::Peer { unsent, progress_at, interval } => {
                let left = queued + self.link.unsent();
                if left < std::mem::replace(unsent, left) {
                    *progress_at = now;
                }
                *interval = SECOND.min(2 * *interval);
                closing.check_at = (now + *interval).min(*progress_at + LINGER);
                if closing.check_at <= now {
                    let error =
                        Error::new(ErrorKind::Timeout, "linger", "the peer did not take the last output");
                    return self.fail(cx, error.with("timeout", seconds(LINGER)));
                }
                self.update_interest(cx);
            }
        }
        self.rearm(cx);
    }
}
