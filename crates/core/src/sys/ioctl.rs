//! The ioctl(2) requests that answer with one integer. nix has no safe wrappers for them.

use super::{Result, call};
use std::os::fd::RawFd;

#[derive(Clone, Copy)]
pub(super) enum Query {
    UnreadBytes,
    UnsentBytes,
    /// Only the master of a pseudoterminal answers.
    PtyNumber,
    /// Only a serial port answers.
    ModemBits,
    TerminalDevice,
}

pub(super) fn ask(fd: RawFd, query: Query) -> Result<u32> {
    let request = match query {
        Query::UnreadBytes => libc::FIONREAD,
        Query::UnsentBytes => libc::TIOCOUTQ,
        Query::PtyNumber => libc::TIOCGPTN,
        Query::ModemBits => libc::TIOCMGET,
        Query::TerminalDevice => libc::TIOCGDEV,
    };
    let mut answer = 0u32;
    // SAFETY: each of these requests writes one integer.
    call("ioctl", || unsafe { libc::ioctl(fd, request, &mut answer) }).map(|_| answer)
}
