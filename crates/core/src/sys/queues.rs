//! What the kernel holds for a descriptor, asked without reading or writing.

use super::{Result, call};
use std::os::fd::RawFd;

/// The output of a socket or terminal that its far end has yet to take.
pub fn unsent_bytes(fd: RawFd) -> Result<usize> {
    let mut count = 0i32;
    // SAFETY: `count` is writable.
    call("ioctl", || unsafe { libc::ioctl(fd, libc::TIOCOUTQ, &mut count) })?;
    Ok(count as usize)
}

/// Nanoseconds since a TCP socket last sent data, to within a tick of the kernel.
pub fn since_data_was_sent(fd: RawFd) -> Result<u64> {
    let mut info = std::mem::MaybeUninit::<libc::tcp_info>::zeroed();
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: `info` has `length` writable bytes.
    call("getsockopt", || unsafe {
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, info.as_mut_ptr().cast(), &mut length)
    })?;
    // SAFETY: it holds only integers, and was zeroed.
    Ok(u64::from(unsafe { info.assume_init() }.tcpi_last_data_sent) * 1_000_000)
}

/// Whether a read would find bytes, the end or an error.
pub fn is_readable(fd: RawFd) -> bool {
    is_ready(fd, libc::POLLIN)
}

/// Whether a write would be taken, or fail.
pub fn is_writable(fd: RawFd) -> bool {
    is_ready(fd, libc::POLLOUT)
}

fn is_ready(fd: RawFd, events: i16) -> bool {
    let mut entry = libc::pollfd { fd, events, revents: 0 };
    // SAFETY: there is one entry.
    call("poll", || unsafe { libc::poll(&mut entry, 1, 0) }) == Ok(1)
}
