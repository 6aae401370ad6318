//! Reading, writing and flags, on any kind of descriptor.

use super::mask::without_sigpipe;
use super::{Errno, Result, borrow, call, ioctl, own};
use nix::fcntl::{FcntlArg, FdFlag, OFlag};
use nix::sys::eventfd::{self, EfdFlags};
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use libc::{STDERR_FILENO, STDIN_FILENO};

/// pwritev2(2): report `EPIPE` without raising the signal.
const RWF_NOSIGNAL: i32 = 0x100;

static KERNEL_LACKS_NOSIGNAL: AtomicBool = AtomicBool::new(false);

/// One more than the highest number that a descriptor may have.
pub fn descriptor_limit() -> RawFd {
    let limit = nix::unistd::sysconf(nix::unistd::SysconfVar::OPEN_MAX).ok().flatten();
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(RawFd::MAX)
}

/// Memory for a read to fill.
pub type UninitBuf = [MaybeUninit<u8>];

/// Appends at most `limit` bytes to `buffer`.
pub fn read(fd: RawFd, buffer: &mut Vec<u8>, limit: usize) -> Result<usize> {
    append(buffer, limit, |room| read_into(fd, room))
}

/// Returns the part of `room` that it filled. Raw, since nix reads only into initialised memory.
pub fn read_into(fd: RawFd, room: &mut UninitBuf) -> Result<&[u8]> {
    // SAFETY: read(2) stays within the length, and fills as many bytes as it returns.
    unsafe { fill(room, |start, length| call("read", || libc::read(fd, start, length))) }
}

/// Fails with `EAGAIN` rather than wait. An offset of -1 is the file's position. nix lacks preadv2(2).
pub(super) fn read_without_waiting(fd: RawFd, room: &mut UninitBuf, offset: i64) -> Result<&[u8]> {
    // SAFETY: the one part is the room, and the call fills as many bytes as it returns.
    unsafe {
        fill(room, |iov_base, iov_len| {
            call("preadv2", || {
                libc::preadv2(fd, &libc::iovec { iov_base, iov_len }, 1, offset, libc::RWF_NOWAIT)
            })
        })
    }
}

/// # Safety
/// `write` stays within the length, and initialises as many bytes as it returns.
#[inline(always)]
pub(super) unsafe fn fill(
    room: &mut UninitBuf,
    write: impl FnOnce(*mut libc::c_void, usize) -> Result<usize>,
) -> Result<&[u8]> {
    let count = write(room.as_mut_ptr().cast(), room.len())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) })
}

/// Appends the bytes that `read` returns, which must be the start of the room that it was given.
#[inline(always)]
pub fn append(
    buffer: &mut Vec<u8>,
    limit: usize,
    read: impl FnOnce(&mut UninitBuf) -> Result<&[u8]>,
) -> Result<usize> {
    buffer.reserve(limit);
    let room = &mut buffer.spare_capacity_mut()[..limit];
    let start = room.as_ptr().cast();
    let filled = read(room)?;
    let count = filled.len();
    assert!(count == 0 || filled.as_ptr() == start && count <= limit);
    // SAFETY: `filled` is initialised, and was just seen to be the start of the spare capacity.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// Writes to something that cannot raise `SIGPIPE`, such as a terminal.
pub fn write(fd: RawFd, parts: &[IoSlice<'_>]) -> Result<usize> {
    call("writev", || nix::sys::uio::writev(borrow(fd), parts))
}

/// Writes to a pipe without raising `SIGPIPE`.
pub fn write_to_pipe(fd: RawFd, parts: &[IoSlice<'_>]) -> Result<usize> {
    write_to_pipe_with(fd, parts, 0)
}

/// The same, with flags for pwritev2(2).
pub(super) fn write_to_pipe_with(fd: RawFd, parts: &[IoSlice<'_>], flags: i32) -> Result<usize> {
    #[cfg(feature = "faults")]
    let parts = &super::faults::shorten(parts)[..];
    if !KERNEL_LACKS_NOSIGNAL.load(Relaxed) {
        let outcome = write_with_flags(fd, parts, flags | RWF_NOSIGNAL);
        if !is_unsupported(&outcome) {
            return outcome;
        }
    }
    let outcome = write_with_sigpipe_blocked(fd, parts, flags);
    if !is_unsupported(&outcome) {
        KERNEL_LACKS_NOSIGNAL.store(true, Relaxed);
    }
    outcome
}

/// Whether the kernel, or a filter in front of it, has refused a newer call or flag.
pub(super) fn is_unsupported(outcome: &Result<usize>) -> bool {
    matches!(outcome, Err(Errno::EOPNOTSUPP | Errno::ENOSYS | Errno::EPERM))
}

/// Raw, since nix lacks pwritev2(2).
pub(super) fn write_with_flags(fd: RawFd, parts: &[IoSlice<'_>], flags: i32) -> Result<usize> {
    if flags == 0 {
        return write(fd, parts);
    }
    // SAFETY: `IoSlice` has the layout of `iovec`.
    call("pwritev2", || unsafe { libc::pwritev2(fd, parts.as_ptr().cast(), parts.len() as i32, -1, flags) })
}

fn write_with_sigpipe_blocked(fd: RawFd, parts: &[IoSlice<'_>], flags: i32) -> Result<usize> {
    without_sigpipe(parts.iter().map(|part| part.len()).sum(), || write_with_flags(fd, parts, flags))
}

/// Sends part of a file, leaving its position alone and raising no `SIGPIPE`.
pub fn send_file(socket: RawFd, file: RawFd, offset: u64, length: usize) -> Result<usize> {
    let mut offset = offset as libc::off_t;
    without_sigpipe(length, || {
        call("sendfile", || {
            nix::sys::sendfile::sendfile(borrow(socket), borrow(file), Some(&mut offset), length)
        })
    })
}

/// How much input waits in a pipe or socket.
pub fn unread_bytes(fd: RawFd) -> Result<usize> {
    Ok(ioctl::ask(fd, ioctl::Query::UnreadBytes)? as usize)
}

/// A close-on-exec duplicate, clear of the three standard numbers.
pub fn duplicate(fd: RawFd) -> Result<OwnedFd> {
    let copy = call("fcntl", || nix::fcntl::fcntl(borrow(fd), FcntlArg::F_DUPFD_CLOEXEC(3)))?;
    // SAFETY: the descriptor is new.
    Ok(unsafe { own(copy as usize) })
}

/// The flags of the open file description.
pub(super) fn status_flags(fd: RawFd) -> Result<OFlag> {
    call("fcntl", || nix::fcntl::fcntl(borrow(fd), FcntlArg::F_GETFL)).map(OFlag::from_bits_retain)
}

pub(super) fn set_status_flags(fd: RawFd, flags: OFlag) -> Result<()> {
    call("fcntl", || nix::fcntl::fcntl(borrow(fd), FcntlArg::F_SETFL(flags))).map(drop)
}

pub(super) fn is_close_on_exec(fd: RawFd) -> Result<bool> {
    let flags = call("fcntl", || nix::fcntl::fcntl(borrow(fd), FcntlArg::F_GETFD))?;
    Ok(FdFlag::from_bits_retain(flags).contains(FdFlag::FD_CLOEXEC))
}

/// Returns whether it was set before.
pub fn set_close_on_exec(fd: RawFd, is_on: bool) -> Result<bool> {
    let was_on = is_close_on_exec(fd)?;
    if was_on != is_on {
        let flags = if is_on { FdFlag::FD_CLOEXEC } else { FdFlag::empty() };
        call("fcntl", || nix::fcntl::fcntl(borrow(fd), FcntlArg::F_SETFD(flags)))?;
    }
    Ok(was_on)
}

/// Opens the descriptor's file again, nonblocking and close-on-exec, as a description of our own.
pub(super) fn open_again(fd: RawFd, mode: OFlag) -> Result<OwnedFd> {
    let path = format!("/proc/thread-self/fd/{fd}");
    let flags = mode | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    call("open", || nix::fcntl::open(path.as_str(), flags, nix::sys::stat::Mode::empty()))
}

/// Moves a descriptor off the three standard numbers, if it has one of them.
pub(super) fn above_standard(fd: OwnedFd) -> Result<OwnedFd> {
    if fd.as_raw_fd() > STDERR_FILENO { Ok(fd) } else { duplicate(fd.as_raw_fd()) }
}

/// Makes a descriptor that nobody else has nonblocking and close-on-exec.
pub fn prepare(fd: RawFd) -> Result<()> {
    set_status_flags(fd, status_flags(fd)? | OFlag::O_NONBLOCK)?;
    set_close_on_exec(fd, true).map(drop)
}

/// eventfd(2): a counter that is readable while it is not zero.
pub struct EventFd(eventfd::EventFd);

impl EventFd {
    /// A nonblocking, close-on-exec counter at zero.
    pub fn new() -> Result<Self> {
        let flags = EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC;
        call("eventfd", || eventfd::EventFd::from_flags(flags)).map(Self)
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Adds to the counter; `EAGAIN` if it would overflow.
    pub fn add(&self, amount: u64) -> Result<()> {
        call("eventfd_write", || self.0.write(amount)).map(drop)
    }

    /// Reads and zeroes the counter; `EAGAIN` if it is zero.
    pub fn take(&self) -> Result<u64> {
        call("eventfd_read", || self.0.read())
    }
}

/// Opens a path for reading, without waiting if it turns out to be a FIFO or a device.
pub fn open_without_waiting(path: &std::path::Path) -> Result<std::fs::File> {
    use nix::fcntl::{OFlag, open};
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    call("open", || open(path, flags, nix::sys::stat::Mode::empty())).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::mask::SignalSet;

    /// A thread that blocks the signal sees it stay pending if a write raises it.
    fn raises_sigpipe(write: fn(RawFd, &[IoSlice<'_>]) -> Result<usize>) -> bool {
        let (sigpipe, (_, writer)) = (SignalSet::of([libc::SIGPIPE]), nix::unistd::pipe().unwrap());
        sigpipe.block();
        assert_eq!(write(writer.as_raw_fd(), &[IoSlice::new(b"x")]), Err(Errno::EPIPE));
        sigpipe.take_pending()
    }

    #[test]
    fn neither_way_of_writing_to_a_pipe_raises_sigpipe() {
        assert!(raises_sigpipe(write));
        assert!(!raises_sigpipe(write_to_pipe));
        assert!(!raises_sigpipe(|fd, parts| write_with_sigpipe_blocked(fd, parts, 0)));
    }
}
