//! Our end of one of the child's pipes, or one direction of its terminal.

use crate::engine::resource::Context;
use crate::sys::epoll::Events;
use crate::sys::{self, Errno, io};
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

pub(super) struct PipeEnd {
    /// Also the descriptor's number in the child.
    part: u32,
    fd: Option<OwnedFd>,
    pub is_terminal: bool,
}

impl PipeEnd {
    pub fn new(part: u32, is_terminal: bool) -> Self {
        Self { part, fd: None, is_terminal }
    }

    /// Takes its descriptor from our ends of a new child's.
    pub fn open(&mut self, ends: &mut Vec<(RawFd, OwnedFd)>) {
        let position = ends.iter().position(|&(number, _)| number as u32 == self.part);
        self.fd = position.map(|position| ends.swap_remove(position).1);
    }

    pub fn fd(&self) -> Option<RawFd> {
        self.fd.as_ref().map(AsRawFd::as_raw_fd)
    }

    pub fn read(&self, buffer: &mut Vec<u8>, limit: usize) -> sys::Result<usize> {
        match io::read(self.fd().unwrap_or(-1), buffer, limit) {
            // This is how a master learns that nobody has the terminal open.
            Err(Errno::EIO) if self.is_terminal => Ok(0),
            outcome => outcome,
        }
    }

    pub fn write(&self, parts: &[IoSlice<'_>]) -> sys::Result<usize> {
        let fd = self.fd().unwrap_or(-1);
        match if self.is_terminal { io::write(fd, parts) } else { io::write_to_pipe(fd, parts) } {
            // A terminal that nobody has open stays full, and reports no error.
            Err(Errno::AGAIN) if self.is_terminal && !sys::spawn::has_writer(fd) => Err(Errno::EPIPE),
            outcome => outcome,
        }
    }

    /// With no interest it leaves the epoll set, which would otherwise go on reporting a hang-up.
    pub fn watch(&self, cx: &mut Context<'_>, interest: Events) -> sys::Result<()> {
        match self.fd() {
            Some(fd) if interest == Events::NONE => cx.unwatch(fd, self.part),
            Some(fd) => cx.watch(fd, self.part, interest)?,
            None => {}
        }
        Ok(())
    }

    pub fn close(&mut self, cx: &mut Context<'_>) {
        if let Some(fd) = self.fd.take() {
            cx.unwatch(fd.as_raw_fd(), self.part);
        }
    }
}
