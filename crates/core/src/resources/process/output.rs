//! The child's stdout or stderr.

use super::pipe::PipeEnd;
use crate::base::error::{Error, ErrorKind};
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::sys::epoll::Events;
use crate::sys::{self, Errno, io};
use std::collections::VecDeque;
use std::os::fd::OwnedFd;

/// The most that a pipe holds, unless root has raised the limit. No read needs more room.
const LARGEST_PIPE: usize = 1 << 20;

/// How a pipe is read.
#[derive(Clone, Copy, Default)]
pub struct ReadBudget {
    /// The most bytes in one callback.
    pub read_size: usize,
    /// The most reads in one turn.
    pub reads_per_turn: u64,
}

/// How much may be read now.
#[derive(Clone, Copy)]
enum Allowance {
    Reads(u64),
    /// The process has ended, and the pipe ends after this many bytes, whoever else writes to it.
    Last(usize),
}

pub(super) struct Output {
    pipe: PipeEnd,
    pace: ReadBudget,
    allowance: Allowance,
    on_data: Callback,
    on_eof: Callback,
    operation: &'static str,
}

impl Output {
    pub fn both(pace: ReadBudget) -> [Self; 2] {
        [
            (super::STDOUT, Callback::OnStdout, Callback::OnStdoutEof, "read_stdout"),
            (super::STDERR, Callback::OnStderr, Callback::OnStderrEof, "read_stderr"),
        ]
        .map(|(part, on_data, on_eof, operation)| Self {
            pipe: PipeEnd::new(part),
            pace,
            allowance: Allowance::Reads(0),
            on_data,
            on_eof,
            operation,
        })
    }

    pub fn open(&mut self, pipe: Option<OwnedFd>) {
        self.pipe.open(pipe);
    }

    pub fn is_open(&self) -> bool {
        self.pipe.fd().is_some()
    }

    /// Whether more may yet be written to the pipe.
    pub fn has_writer(&self) -> bool {
        self.pipe.fd().is_some_and(sys::spawn::has_writer)
    }

    pub fn close(&mut self, cx: &mut Context<'_>) {
        self.pipe.close(cx);
    }

    pub fn set_reading(&mut self, cx: &mut Context<'_>, is_reading: bool) -> sys::Result<()> {
        self.rest();
        self.pipe.watch(cx, Events::READ.when(is_reading))
    }

    /// The pipe is readable in this turn.
    pub fn ready(&mut self) {
        self.allow(self.pace.reads_per_turn);
    }

    /// No more reads until the kernel reports the pipe again.
    pub fn rest(&mut self) {
        self.allow(0);
    }

    fn allow(&mut self, reads: u64) {
        if let Allowance::Reads(left) = &mut self.allowance {
            *left = reads;
        }
    }

    /// From now on, delivers what the pipe holds at this moment, and then its end.
    pub fn wind_up(&mut self) {
        let held = self.pipe.fd().map_or(Ok(0), io::unread_bytes);
        self.allowance = Allowance::Last(held.unwrap_or(LARGEST_PIPE));
    }

    /// Skips the rest, if it was this pipe's callback that died in the final drain.
    pub fn give_up_after(&mut self, cx: &mut Context<'_>, died: Callback) {
        if died == self.on_data {
            self.close(cx);
        }
    }

    pub fn next(&mut self, cx: &mut Context<'_>, errors: &mut VecDeque<Box<Error>>) -> Option<Call> {
        let fd = self.pipe.fd()?;
        let size = self.pace.read_size.min(LARGEST_PIPE);
        loop {
            let limit = match self.allowance {
                Allowance::Reads(0) => return None,
                Allowance::Reads(_) => size,
                Allowance::Last(0) => break,
                Allowance::Last(left) => size.min(left),
            };
            // The host copies the bytes before anything else can use the buffer.
            let buffer = cx.read_buffer();
            buffer.clear();
            match (io::read(fd, buffer, limit), &mut self.allowance) {
                (Ok(0), _) => break,
                (Ok(count), allowance) => {
                    match allowance {
                        Allowance::Reads(left) => *left = if count < limit { 0 } else { *left - 1 },
                        Allowance::Last(left) => *left -= count,
                    }
                    let bytes = buffer.as_slice().into();
                    return Some(cx.call_with_bytes(self.on_data, bytes));
                }
                (Err(Errno::AGAIN), Allowance::Reads(left)) => *left = 0,
                (Err(Errno::AGAIN), Allowance::Last(left)) => {
                    *left = io::unread_bytes(fd).unwrap_or(0).min(*left);
                }
                (Err(errno), _) => {
                    errors.push_back(Error::system(ErrorKind::ProcessIo, self.operation, errno));
                    break;
                }
            }
        }
        self.close(cx);
        Some(cx.call(self.on_eof))
    }
}
