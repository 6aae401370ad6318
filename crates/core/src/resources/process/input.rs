//! The child's stdin.

use super::pipe::PipeEnd;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::output_queue::{Front, OutputQueue, Watermarks};
use crate::engine::resource::Context;
use crate::sys::epoll::Events;
use crate::sys::{self, Errno, io};
use std::io::IoSlice;
use std::os::fd::OwnedFd;

/// After one of these, stdin is closed and its queue is gone.
type Written<T> = std::result::Result<T, Box<Error>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    NotPiped,
    Open,
    /// The pipe closes as soon as the queue is empty.
    Closing,
    /// An error or the child's exit has closed the pipe. Writes are discarded.
    Broken,
}

pub(super) struct Input {
    pipe: PipeEnd,
    state: State,
    queue: OutputQueue,
    marks: Watermarks,
    is_blocked: bool,
    is_drain_due: bool,
}

impl Input {
    /// `marks` is given if stdin is a pipe.
    pub fn new(marks: Option<Watermarks>) -> Self {
        Self {
            pipe: PipeEnd::new(super::STDIN),
            state: if marks.is_some() { State::Open } else { State::NotPiped },
            queue: OutputQueue::default(),
            marks: marks.unwrap_or(Watermarks { high: 0, low: 0, limit: 0 }),
            is_blocked: false,
            is_drain_due: false,
        }
    }

    pub fn open(&mut self, pipe: Option<OwnedFd>) {
        self.pipe.open(pipe);
    }

    pub fn pending(&self) -> u64 {
        self.queue.len()
    }

    pub fn take_drain(&mut self) -> bool {
        std::mem::take(&mut self.is_drain_due)
    }

    pub fn check_open(&self) -> Result<()> {
        match self.state {
            State::NotPiped => refuse("stdin is not configured as a pipe"),
            State::Closing => refuse("stdin is closing or closed"),
            State::Open | State::Broken => Ok(()),
        }
    }

    pub fn is_broken(&self) -> bool {
        self.state == State::Broken
    }

    /// Says whether the caller may go on writing.
    pub fn write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Written<bool> {
        if bytes.is_empty() {
            return Ok(true);
        }
        let sent = match self.pipe.fd().filter(|_| self.queue.is_empty()) {
            Some(fd) => unless_full(io::write_to_pipe(fd, &[IoSlice::new(bytes)])),
            None => Ok(0),
        };
        let sent = sent.map_err(|errno| self.fail(cx, errno))?;
        if sent < bytes.len() {
            let length = self.queue.len() + (bytes.len() - sent) as u64;
            if self.marks.forbids(length) {
                self.discard(cx);
                let limit = self.marks.limit;
                let message = format!("pending stdin would exceed {limit} bytes");
                let error = Error::new(ErrorKind::OutputLimit, "write_stdin", message);
                return Err(error.with("pending_bytes", length).with("limit", limit));
            }
            self.queue.push(&[bytes], sent);
            self.update_interest(cx)?;
        }
        Ok(!self.is_blocked)
    }

    /// Writes what the pipe takes. One call fills it, or comes near enough for a turn.
    pub fn flush(&mut self, cx: &mut Context<'_>) -> Written<()> {
        let Some(fd) = self.pipe.fd() else { return Ok(()) };
        if !self.queue.is_empty() {
            let sent = self.queue.offer(u64::MAX, |front| match front {
                Front::Bytes(parts) => unless_full(io::write_to_pipe(fd, parts)),
                Front::File(..) => unreachable!("no file is queued for stdin"),
            });
            sent.map_err(|errno| self.fail(cx, errno))?;
        }
        self.update_interest(cx)
    }

    /// Brings the verdict and the registration in line with the queue.
    fn update_interest(&mut self, cx: &mut Context<'_>) -> Written<()> {
        let was_blocked = self.is_blocked;
        self.is_blocked = self.marks.blocks(was_blocked, self.queue.len());
        self.is_drain_due |= was_blocked && !self.is_blocked;
        self.close_if_done(cx);
        self.pipe.watch(cx, Events::WRITE.when(!self.queue.is_empty())).map_err(|errno| self.fail(cx, errno))
    }

    /// Lets the queue go out, then closes.
    pub fn close(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.state == State::NotPiped {
            return self.check_open();
        }
        self.state = State::Closing;
        self.close_if_done(cx);
        Ok(())
    }

    fn close_if_done(&mut self, cx: &mut Context<'_>) {
        if self.state == State::Closing && self.queue.is_empty() {
            self.pipe.close(cx);
        }
    }

    /// Throws the queue away, and closes.
    pub fn discard(&mut self, cx: &mut Context<'_>) {
        self.queue.clear();
        self.is_blocked = false;
        self.pipe.close(cx);
        if self.state == State::Open {
            self.state = State::Broken;
        }
    }

    fn fail(&mut self, cx: &mut Context<'_>, errno: Errno) -> Box<Error> {
        self.discard(cx);
        Error::system(ErrorKind::ProcessIo, "write_stdin", errno)
    }
}

fn unless_full(sent: sys::Result<usize>) -> sys::Result<usize> {
    if sent == Err(Errno::AGAIN) { Ok(0) } else { sent }
}
