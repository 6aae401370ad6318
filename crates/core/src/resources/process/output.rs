//! The child's stdout or stderr: a Stream's buffer, read budget and `Line` framer, with the callbacks of
//! a Process.

use super::pipe::PipeEnd;
use super::{STDERR, STDOUT};
use crate::base::buffer::Buffer;
use crate::base::error::{Error, ErrorKind};
use crate::base::read_budget::ReadBudget;
use crate::base::value::Lent;
use crate::codec::framer::{Format, Frame, Framer, Scan};
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::sys::epoll::Events;
use crate::sys::{self, Errno, io};
use std::collections::VecDeque;

/// The most that a pipe holds, unless root has raised the limit.
const LARGEST_PIPE: usize = 1 << 20;

/// How the child's output is read.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// The most bytes in one read.
    pub read_size: usize,
    /// The most reads from one pipe in one turn.
    pub reads_per_turn: usize,
    /// Whether stdout, and stderr, is delivered by lines.
    pub by_lines: [bool; 2],
    /// A longer line is delivered in pieces of this size.
    pub max_line: usize,
}

struct Lines {
    framer: Framer,
    scan: Scan,
    max_line: usize,
}

impl Lines {
    fn new(max_line: usize) -> Self {
        let format = Format::Line { terminator: Vec::new(), last_line: None };
        Self { framer: Framer::new(format, Some(max_line as u64)), scan: Scan::default(), max_line }
    }

    fn cut(&mut self, buffered: &[u8]) -> Option<Frame> {
        self.framer.cut(buffered, &mut self.scan, usize::MAX).unwrap_or_else(|_too_long| {
            self.scan = Scan::default();
            Some(Frame { message: 0..self.max_line, wire_len: self.max_line })
        })
    }
}

pub(super) struct Output {
    pub pipe: PipeEnd,
    buffer: Buffer,
    budget: ReadBudget,
    lines: Option<Lines>,
    read_size: usize,
    bytes_per_turn: usize,
    is_paused: bool,
    /// The process has ended, so the pipe ends with the budget, whoever else writes to it.
    is_final: bool,
    /// The pipe is closed, and its EOF callback follows what is buffered.
    is_eof_due: bool,
    failure: Option<Errno>,
    on_data: Callback,
    on_eof: Callback,
}

impl Output {
    /// Stdout and stderr.
    pub fn both(reading: Reading, has_terminal: bool) -> [Self; 2] {
        use Callback::{OnStderr, OnStderrEof, OnStderrLine, OnStdout, OnStdoutEof, OnStdoutLine};
        let callbacks =
            [(STDOUT, OnStdout, OnStdoutLine, OnStdoutEof), (STDERR, OnStderr, OnStderrLine, OnStderrEof)];
        callbacks.map(|(part, on_bytes, on_line, on_eof)| {
            let by_lines = reading.by_lines[part as usize - 1];
            // One read can make a callback of each byte, which is enough for a turn.
            let reads = if by_lines { 1 } else { reading.reads_per_turn };
            Self {
                pipe: PipeEnd::new(part, has_terminal && part == STDOUT),
                buffer: Buffer::default(),
                budget: ReadBudget::default(),
                lines: by_lines.then(|| Lines::new(reading.max_line)),
                read_size: reading.read_size,
                bytes_per_turn: reading.read_size.saturating_mul(reads),
                is_paused: false,
                is_final: false,
                is_eof_due: false,
                failure: None,
                on_data: if by_lines { on_line } else { on_bytes },
                on_eof,
            }
        })
    }

    /// Whether its EOF callback is still to come.
    pub fn is_open(&self) -> bool {
        self.pipe.fd().is_some() || self.is_eof_due
    }

    /// Whether more may yet be written to the pipe.
    pub fn has_writer(&self) -> bool {
        self.pipe.fd().is_some_and(sys::spawn::has_writer)
    }

    /// Ends with no further callback.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        self.pipe.close(cx);
        self.is_eof_due = false;
        self.buffer.discard();
        self.end_run(cx);
    }

    pub fn set_reading(&mut self, cx: &mut Context<'_>, is_reading: bool) -> sys::Result<()> {
        self.budget.clear();
        self.is_paused = !is_reading;
        if is_reading && (self.is_eof_due || !self.buffer.buffered().is_empty()) {
            cx.schedule_next_turn();
        }
        self.pipe.watch(cx, Events::READ.when(is_reading))
    }

    /// The pipe is readable in this turn.
    pub fn ready(&mut self) {
        if !self.is_final {
            self.budget.grant(Events::READ, self.bytes_per_turn);
        }
    }

    /// This turn's callbacks are over.
    pub fn end_run(&mut self, cx: &mut Context<'_>) {
        self.buffer.end_lease(cx.read_buffer());
        if !self.is_final {
            self.budget.clear();
        }
    }

    /// From now on, delivers what the pipe holds at this moment, and then its end.
    pub fn begin_final_drain(&mut self) {
        // A terminal does not count what is still on its way to the line discipline.
        let unread = self.pipe.fd().filter(|_| !self.pipe.is_terminal).map(io::unread_bytes);
        let bytes = unread.and_then(Result::ok).unwrap_or(LARGEST_PIPE);
        self.budget = ReadBudget { readiness: Events::READ | Events::HANG_UP, bytes };
        (self.is_final, self.is_paused) = (true, false);
    }

    /// In the final drain: skips the rest, if the callback that died was this pipe's.
    pub fn skip_rest_after(&mut self, cx: &mut Context<'_>, died: Callback) {
        if died == self.on_data {
            self.close(cx);
        }
    }

    /// A failed read is added to `errors` with the EOF callback, and so is reported after it.
    pub fn next(&mut self, cx: &mut Context<'_>, errors: &mut VecDeque<Box<Error>>) -> Option<Call> {
        while !self.is_paused {
            if let Some(bytes) = self.take_buffered() {
                return Some(cx.call_with_bytes(self.on_data, bytes));
            }
            if self.is_eof_due {
                let operation =
                    if self.on_eof == Callback::OnStdoutEof { "read_stdout" } else { "read_stderr" };
                errors
                    .extend(self.failure.map(|errno| Error::system(ErrorKind::ProcessIo, operation, errno)));
                self.close(cx);
                return Some(cx.call(self.on_eof));
            }
            match self.pipe.fd() {
                Some(_) if self.is_final && !self.budget.allows_read() => self.end_input(cx, None),
                Some(_) if self.is_final || (self.budget.allows_read() && cx.may_take_more()) => {
                    self.read(cx)
                }
                _ => break,
            }
        }
        self.end_run(cx);
        None
    }

    fn take_buffered(&mut self) -> Option<Lent> {
        let buffered = Some(self.buffer.buffered()).filter(|bytes| !bytes.is_empty())?;
        let frame = match &mut self.lines {
            Some(lines) => lines.cut(buffered)?,
            None => Frame { message: 0..buffered.len(), wire_len: buffered.len() },
        };
        let bytes = buffered[frame.message].into();
        self.buffer.consume(frame.wire_len);
        Some(bytes)
    }

    fn read(&mut self, cx: &mut Context<'_>) {
        let limit = self.budget.limit(self.read_size);
        match self.buffer.fill(cx.read_buffer(), |room| self.pipe.read(room, limit)) {
            Ok(0) => self.end_input(cx, None),
            Ok(count) => self.budget.spend(count, count == limit),
            Err(Errno::AGAIN) => {
                let has_more = || self.pipe.fd().is_some_and(|fd| io::unread_bytes(fd).is_ok_and(|n| n > 0));
                if !(self.is_final && has_more()) {
                    self.budget.clear();
                }
            }
            Err(errno) => self.end_input(cx, Some(errno)),
        }
    }

    fn end_input(&mut self, cx: &mut Context<'_>, failure: Option<Errno>) {
        self.pipe.close(cx);
        (self.is_eof_due, self.failure) = (true, failure);
        // What is left is a last line without its newline.
        if !self.buffer.buffered().is_empty() {
            self.buffer.append(b"\n");
        }
    }
}
