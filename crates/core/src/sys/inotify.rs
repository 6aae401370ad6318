//! inotify(7). Watches are added and removed raw: nix cannot make its watch descriptor from a number.

use super::{Result, call};
use nix::sys::inotify::{InitFlags, Inotify};
use std::collections::HashSet;
use std::ffi::CStr;
use std::os::fd::{OwnedFd, RawFd};

pub use libc::{IN_ACCESS, IN_CLOSE_NOWRITE, IN_OPEN};
pub use libc::{IN_ALL_EVENTS, IN_ATTRIB, IN_CLOSE_WRITE, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MODIFY};
pub use libc::{IN_DONT_FOLLOW, IN_EXCL_UNLINK, IN_MASK_ADD, IN_MASK_CREATE, IN_ONLYDIR};
pub use libc::{IN_IGNORED, IN_ISDIR, IN_MOVE_SELF, IN_MOVED_FROM, IN_MOVED_TO, IN_Q_OVERFLOW, IN_UNMOUNT};

/// A nonblocking, close-on-exec instance.
pub fn create() -> Result<OwnedFd> {
    Ok(call("inotify_init1", || Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC))?.into())
}

/// Returns the watch descriptor of the path's inode.
pub fn add_watch(fd: RawFd, path: &CStr, mask: u32) -> Result<i32> {
    // SAFETY: `path` ends in NUL.
    call("inotify_add_watch", || unsafe { libc::inotify_add_watch(fd, path.as_ptr(), mask) })
        .map(|wd| wd as i32)
}

/// Fails only if the kernel has already ended the watch.
pub fn remove_watch(fd: RawFd, wd: i32) -> Result<()> {
    // SAFETY: no pointers are passed.
    call("inotify_rm_watch", || unsafe { libc::inotify_rm_watch(fd, wd) }).map(drop)
}

/// The instance's watch descriptors, as proc_pid_fdinfo(5) lists them; `None` without `/proc`.
pub fn live_watches(fd: RawFd) -> Option<HashSet<i32>> {
    let listing = std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
    let entries = listing.lines().filter_map(|line| line.strip_prefix("inotify wd:"));
    entries.map(|entry| i32::from_str_radix(entry.split(' ').next()?, 16).ok()).collect()
}
