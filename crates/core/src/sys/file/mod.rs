//! Calls on files. They may block for long, so they are for blocking threads, except where one says otherwise.

mod replace;

pub use nix::fcntl::OFlag;
pub use nix::sys::stat::FileStat;
pub use replace::replace;

use super::io::{above_standard, status_flags};
use super::{Errno, Result, borrow, call};
use nix::sys::stat::Mode;
use nix::unistd::Whence;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

/// How much more room a read takes when it does not know what to expect.
const READ_STEP: usize = 64 << 10;

/// Lets a call of the standard library pass through [`call`].
fn as_nix<T>(outcome: std::io::Result<T>) -> nix::Result<T> {
    outcome.map_err(|error| nix::Error::from_raw(Errno::from(error).0))
}

/// The descriptor is close-on-exec, and clear of the three standard numbers.
pub fn open(path: &Path, flags: OFlag, permissions: u32) -> Result<OwnedFd> {
    let (flags, mode) = (flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, Mode::from_bits_truncate(permissions));
    above_standard(call("open", || nix::fcntl::open(path, flags, mode))?)
}

/// stat(2), or lstat(2).
pub fn stat(path: &Path, follows_link: bool) -> Result<FileStat> {
    call("stat", || if follows_link { nix::sys::stat::stat(path) } else { nix::sys::stat::lstat(path) })
}

/// The names in a directory, sorted, without `.` and `..`.
pub fn list(path: &Path) -> Result<Vec<Vec<u8>>> {
    let names = || std::fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().into_vec())).collect();
    let mut names: Vec<_> = call("getdents", || as_nix(names()))?;
    names.sort_unstable();
    Ok(names)
}

/// rename(2).
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    call("rename", || as_nix(std::fs::rename(from, to)))
}

/// unlink(2).
pub fn unlink(path: &Path) -> Result<()> {
    call("unlink", || nix::unistd::unlink(path))
}

/// mkdir(2).
pub fn make_directory(path: &Path, permissions: u32) -> Result<()> {
    call("mkdir", || nix::unistd::mkdir(path, Mode::from_bits_truncate(permissions)))
}

/// rmdir(2).
pub fn remove_directory(path: &Path) -> Result<()> {
    call("rmdir", || as_nix(std::fs::remove_dir(path)))
}

/// All of a file, whatever size it claims; `EFBIG` if that is more than `max_size`.
pub fn read_whole(path: &Path, max_size: usize) -> Result<Vec<u8>> {
    let file = open(path, OFlag::O_RDONLY, 0)?;
    let status = call("fstat", || nix::sys::stat::fstat(&file))?;
    let is_regular = status.st_mode & libc::S_IFMT == libc::S_IFREG;
    let size = if is_regular { usize::try_from(status.st_size).unwrap_or(usize::MAX) } else { 0 };
    if size > max_size {
        return Err(Errno::EFBIG);
    }
    // One byte more than its size leaves room for the read that finds the end.
    let first = if size == 0 { READ_STEP } else { size + 1 };
    let read = |room: &mut [u8], _| call("read", || nix::unistd::read(&file, room));
    let bytes = read_until_end(first, max_size.saturating_add(1), read)?;
    if bytes.len() > max_size { Err(Errno::EFBIG) } else { Ok(bytes) }
}

/// `length` bytes, or fewer at the end of the file.
pub fn read_at(fd: RawFd, offset: i64, length: usize) -> Result<Vec<u8>> {
    read_until_end(READ_STEP, length, |room, done| {
        call("pread", || nix::sys::uio::pread(borrow(fd), room, offset.saturating_add(done as i64)))
    })
}

fn read_until_end(
    first: usize,
    limit: usize,
    read: impl Fn(&mut [u8], usize) -> Result<usize>,
) -> Result<Vec<u8>> {
    let (mut bytes, mut filled) = (Vec::new(), 0);
    while filled < limit {
        if filled == bytes.len() {
            let more = first.max(filled).min(limit - filled);
            bytes.try_reserve_exact(more).map_err(|_| Errno::ENOMEM)?;
            bytes.resize(filled + more, 0);
        }
        match read(&mut bytes[filled..], filled)? {
            0 => break,
            count => filled += count,
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

/// Never blocks: gives the bytes only if all of them are in the page cache.
pub fn read_cached(fd: RawFd, offset: i64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let count =
        super::io::append(&mut bytes, length, |room| super::io::read_without_waiting(fd, room, offset));
    (count == Ok(length)).then_some(bytes)
}

/// Writes all the bytes.
pub fn write_at(fd: RawFd, offset: i64, bytes: &[u8]) -> Result<()> {
    write_all(bytes, |rest| {
        let offset = offset.saturating_add((bytes.len() - rest.len()) as i64);
        call("pwrite", || nix::sys::uio::pwrite(borrow(fd), rest, offset))
    })
}

/// Writes all the bytes at the end, as if the file were open with `O_APPEND`.
pub fn append(fd: RawFd, bytes: &[u8]) -> Result<()> {
    write_all(bytes, |rest| {
        let outcome = super::io::write_with_flags(fd, &[std::io::IoSlice::new(rest)], libc::RWF_APPEND);
        if !super::io::is_unsupported(&outcome) {
            return outcome;
        }
        // Some devices take no flags. One that cannot seek either has no end to go to.
        let _ = call("lseek", || nix::unistd::lseek(borrow(fd), 0, Whence::SeekEnd));
        call("write", || nix::unistd::write(borrow(fd), rest))
    })
}

fn write_all(mut rest: &[u8], write: impl Fn(&[u8]) -> Result<usize>) -> Result<()> {
    while !rest.is_empty() {
        match write(rest)? {
            0 => return Err(Errno::EIO),
            count => rest = &rest[count..],
        }
    }
    Ok(())
}

/// fsync(2).
pub fn sync(fd: RawFd) -> Result<()> {
    call("fsync", || nix::unistd::fsync(borrow(fd)))
}

/// The path that an open file has now, if `/proc` tells.
pub fn path_of(file: &OwnedFd) -> Option<std::path::PathBuf> {
    std::fs::read_link(format!("/proc/thread-self/fd/{}", file.as_raw_fd())).ok()
}

/// A file and the way in which it is open. Two descriptors with the same identity read and write alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    device: (u32, u32),
    inode: u64,
    /// Its access mode and status flags.
    pub flags: OFlag,
}

impl Identity {
    /// Never blocks: it does not ask a file server, as fstat(2) would.
    pub fn of(fd: RawFd) -> Result<Self> {
        let how = libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC;
        // SAFETY: a zeroed record is valid and writable, and the path ends in NUL. nix has no statx.
        let found = unsafe {
            let mut found: libc::statx = std::mem::zeroed();
            call("statx", || libc::statx(fd, c"".as_ptr(), how, libc::STATX_INO, &mut found))?;
            found
        };
        let device = (found.stx_dev_major, found.stx_dev_minor);
        Ok(Self { device, inode: found.stx_ino, flags: status_flags(fd)? })
    }
}
