//! What only a TTY has: its window's size, and raw mode.

use super::Stream;
use super::link::io_error;
use crate::base::error::{Result, refuse};
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::engine::signal_hub::SignalHub;
use crate::sys::signal::SIGWINCH;
use crate::sys::terminal::{self, RawMode, Size};
use std::os::fd::RawFd;

#[derive(Default)]
pub(super) struct Terminal {
    raw_mode: Option<RawMode>,
    has_resize_callback: bool,
    subscription: Option<u64>,
    /// The size that the program knows of.
    size: Option<Size>,
}

impl Terminal {
    pub fn close(&mut self, cx: &mut Context<'_>) {
        self.raw_mode = None;
        self.unsubscribe(cx);
    }

    pub fn unsubscribe(&mut self, cx: &mut Context<'_>) {
        if let Some(order) = self.subscription.take() {
            SignalHub::unsubscribe(cx, &[SIGWINCH], order);
        }
    }
}

impl Stream {
    fn terminal_fd(&self) -> Option<RawFd> {
        self.link.write_fd().or(self.link.read_fd())
    }

    /// The size of a TTY's window, unless it has closed.
    pub fn window_size(&self) -> Result<Option<Size>> {
        Ok(self.terminal_fd().map(terminal::size).transpose().map_err(|errno| io_error("size", errno))?)
    }

    /// Whether this TTY keeps its terminal in raw mode.
    pub fn is_raw(&self) -> bool {
        self.link.terminal().is_some_and(|terminal| terminal.raw_mode.is_some())
    }

    /// Enters raw mode, or restores the mode from before.
    pub fn set_raw(&mut self, cx: &mut Context<'_>, is_raw: bool) -> Result<()> {
        // What was written so far is to be translated under the old mode.
        self.flush_corked(cx);
        let fd = self.link.read_fd().or(self.link.write_fd());
        let Some(fd) = fd.filter(|_| !self.is_terminal()) else { return self.check_live().map(drop) };
        let Some(terminal) = self.link.terminal_mut() else { return refuse("the object is not a TTY") };
        let entered = is_raw.then(|| RawMode::enter(fd)).transpose();
        terminal.raw_mode = entered.map_err(|errno| io_error("raw_mode", errno))?;
        Ok(())
    }

    /// Says whether the TTY has `on_resize`, which needs `SIGWINCH` from attachment on.
    pub fn set_resize_callback(&mut self, cx: &mut Context<'_>, is_present: bool) -> Result<()> {
        self.link.terminal_mut().into_iter().for_each(|terminal| terminal.has_resize_callback = is_present);
        if cx.is_current() { self.follow_resizes(cx) } else { Ok(()) }
    }

    pub(super) fn follow_resizes(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let fd = self.terminal_fd();
        let Some((terminal, fd)) = self.link.terminal_mut().zip(fd) else { return Ok(()) };
        if !terminal.has_resize_callback {
            terminal.unsubscribe(cx);
        } else if terminal.subscription.is_none() {
            terminal.subscription = Some(SignalHub::subscribe(cx, &[SIGWINCH])?);
            terminal.size = terminal::size(fd).ok();
        }
        Ok(())
    }

    /// The signal does not say which terminal changed, or whether any did.
    #[cold]
    pub(super) fn next_resize(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let size = terminal::size(self.terminal_fd()?).ok()?;
        let is_new = self.link.terminal_mut()?.size.replace(size) != Some(size);
        is_new.then(|| cx.call_with(Callback::OnResize, [size.rows.into(), size.columns.into()]))
    }
}
