//! Our end of one of the child's pipes.

use crate::engine::resource::Context;
use crate::sys;
use crate::sys::epoll::Events;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

pub(super) struct PipeEnd {
    /// Also the descriptor's number in the child.
    part: u32,
    fd: Option<OwnedFd>,
}

impl PipeEnd {
    pub fn new(part: u32) -> Self {
        Self { part, fd: None }
    }

    pub fn open(&mut self, fd: Option<OwnedFd>) {
        self.fd = fd;
    }

    pub fn fd(&self) -> Option<RawFd> {
        self.fd.as_ref().map(AsRawFd::as_raw_fd)
    }

    /// With no interest it leaves the epoll set, so that a hang-up waits until it matters.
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
