//! The child's stdin: a Stream's queue and watermarks, with the states and errors of a Process.

use super::pipe::PipeEnd;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::output_queue::{Front, OutputQueue, Watermarks};
use crate::engine::resource::Context;
use crate::sys::epoll::Events;
use crate::sys::{Errno, terminal};

/// After an error, stdin is closed and its queue is gone.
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

pub(super) struct Stdin {
    pub pipe: PipeEnd,
    state: State,
    queue: OutputQueue,
    marks: Watermarks,
    is_blocked: bool,
    is_drain_due: bool,
    is_in_mid_line: bool,
}

impl Stdin {
    /// `marks` is given if stdin is a pipe or a terminal.
    pub fn new(marks: Option<Watermarks>, is_terminal: bool) -> Self {
        Self {
            pipe: PipeEnd::new(super::STDIN, is_terminal),
            state: if marks.is_some() { State::Open } else { State::NotPiped },
            queue: OutputQueue::default(),
            marks: marks.unwrap_or(Watermarks { high: 0, low: 0, limit: 0 }),
            is_blocked: false,
            is_drain_due: false,
            is_in_mid_line: false,
        }
    }

    pub fn pending(&self) -> u64 {
        self.queue.len()
    }

    pub fn take_drain(&mut self) -> bool {
        std::mem::take(&mut self.is_drain_due)
    }

    /// False if writes are discarded. Refuses a stdin that the program has closed, or never had.
    pub fn check_writable(&self) -> Result<bool> {
        match self.state {
            State::NotPiped => refuse("stdin is not configured as a pipe"),
            State::Closing => refuse("stdin is closing or closed"),
            state => Ok(state == State::Open),
        }
    }

    /// Says whether the caller may go on writing.
    pub fn write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Written<bool> {
        let Some(last) = bytes.last() else { return Ok(true) };
        let was_empty = self.queue.is_empty();
        self.is_in_mid_line = !b"\r\n".contains(last);
        self.queue.push(&[bytes], 0);
        if was_empty {
            self.write_queue(cx)?;
        }
        let (length, limit) = (self.queue.len(), self.marks.limit);
        if self.marks.forbids(length) {
            self.discard(cx);
            let message = format!("pending stdin would exceed {limit} bytes");
            let error = Error::new(ErrorKind::OutputLimit, "write_stdin", message);
            return Err(error.with("pending_bytes", length).with("limit", limit));
        }
        self.update_interest(cx).map(|()| !self.is_blocked)
    }

    /// Makes one write, which is enough to fill a pipe.
    pub fn flush(&mut self, cx: &mut Context<'_>) -> Written<()> {
        self.write_queue(cx).and_then(|()| self.update_interest(cx))
    }

    fn write_queue(&mut self, cx: &mut Context<'_>) -> Written<()> {
        if self.queue.is_empty() || self.pipe.fd().is_none() {
            return Ok(());
        }
        let sent = self.queue.offer(u64::MAX, |front| match front {
            Front::Bytes(parts) => self.pipe.write(parts),
            _ => unreachable!("only bytes are queued for stdin"),
        });
        match sent {
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(errno) => Err(self.fail(cx, errno)),
        }
    }

    /// Brings `is_blocked` and the registration in line with the queue.
    fn update_interest(&mut self, cx: &mut Context<'_>) -> Written<()> {
        let was_blocked = self.is_blocked;
        self.is_blocked = self.marks.blocks(was_blocked, self.queue.len());
        self.is_drain_due |= was_blocked && !self.is_blocked;
        if self.state == State::Closing && self.queue.is_empty() {
            self.pipe.close(cx);
        }
        self.pipe.watch(cx, Events::WRITE.when(!self.queue.is_empty())).map_err(|errno| self.fail(cx, errno))
    }

    /// Closes once the queue is written. A terminal cannot be closed one way, so it is typed its EOF key.
    pub fn close(&mut self, cx: &mut Context<'_>) -> Result<Written<()>> {
        if self.state == State::NotPiped {
            self.check_writable()?;
        }
        if std::mem::replace(&mut self.state, State::Closing) == State::Open && self.pipe.is_terminal {
            self.queue.push(&[&terminal::end_of_file_keys(self.pipe.fd(), self.is_in_mid_line)], 0);
        }
        Ok(self.update_interest(cx))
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
