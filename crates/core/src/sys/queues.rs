//! What the kernel holds for a descriptor, asked without reading or writing.

use super::ioctl::{Query, ask};
use super::{Result, borrow, call, sockopt};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::RawFd;

/// The output of a socket or terminal that its far end has yet to take.
pub fn unsent_bytes(fd: RawFd) -> Result<usize> {
    Ok(ask(fd, Query::UnsentBytes)? as usize)
}

/// Nanoseconds since a TCP socket last sent data, to within a tick of the kernel.
pub fn since_data_was_sent(fd: RawFd) -> Result<u64> {
    Ok(u64::from(sockopt::tcp_info(fd)?.tcpi_last_data_sent) * 1_000_000)
}

/// Whether a read would find bytes, the end or an error.
pub fn is_readable(fd: RawFd) -> bool {
    is_ready(fd, PollFlags::POLLIN)
}

/// Whether a read, or an accept, is sure to find nothing. Unlike `!is_readable`, false if the call fails.
pub fn is_drained(fd: RawFd) -> bool {
    count_ready(fd, PollFlags::POLLIN) == Ok(0)
}

/// Whether a write would be taken, or fail.
pub fn is_writable(fd: RawFd) -> bool {
    is_ready(fd, PollFlags::POLLOUT)
}

/// A hang-up or an error counts as ready, whatever `events` holds.
pub(super) fn is_ready(fd: RawFd, events: PollFlags) -> bool {
    count_ready(fd, events) == Ok(1)
}

fn count_ready(fd: RawFd, events: PollFlags) -> Result<i32> {
    call("poll", || poll(&mut [PollFd::new(borrow(fd), events)], PollTimeout::ZERO))
}
