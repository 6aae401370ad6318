//! What a forked worker or its supervisor does to its own process.

use super::{Result, call};
use nix::fcntl::{OFlag, open};
use nix::sys::{prctl, signal::Signal, stat::Mode};
use nix::unistd::{self, Gid, Uid};
use std::ffi::CStr;
use std::fs;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;

/// Has the kernel kill this process when its parent ends. A change of user undoes it.
pub fn die_with_parent() -> Result<()> {
    call("prctl", || prctl::set_pdeathsig(Signal::SIGKILL))
}

/// Changes the group for good, and the user if one is given. The supplementary groups become that user's.
pub fn change_identity(user: Option<(&CStr, u32)>, gid: u32) -> Result<()> {
    let gid = Gid::from_raw(gid);
    match user {
        Some((name, _)) => call("initgroups", || unistd::initgroups(name, gid))?,
        None => call("setgroups", || unistd::setgroups(&[gid]))?,
    }
    call("setresgid", || unistd::setresgid(gid, gid, gid))?;
    let Some(uid) = user.map(|(_, uid)| Uid::from_raw(uid)) else { return Ok(()) };
    call("setresuid", || unistd::setresuid(uid, uid, uid))
}

/// Lets go of every socket, pipe, terminal and kernel object but the standard three and `kept`.
///
/// Each number stays taken, by a descriptor on which I/O fails with `EBADF`, since inherited objects
/// still name it and must not reach a file that is opened later.
pub fn disconnect_descriptors(kept: &[RawFd]) -> Result<()> {
    let entries = fs::read_dir("/proc/self/fd")?;
    let open_now = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let connections: Vec<RawFd> =
        open_now.filter(|fd| *fd > 2 && !kept.contains(fd) && is_connection(*fd)).collect();
    let dead = call("open", || open("/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()))?;
    for fd in connections {
        // SAFETY: the number stays open, so its owner may still close it. nix's dup3 wants to own it.
        call("dup3", || unsafe { libc::dup3(dead.as_raw_fd(), fd, libc::O_CLOEXEC) })?;
    }
    Ok(())
}

fn is_connection(fd: RawFd) -> bool {
    let path = format!("/proc/self/fd/{fd}");
    fs::metadata(&path).is_ok_and(|file| file.file_type().is_socket() || file.file_type().is_fifo())
        || fs::read_link(&path).is_ok_and(|target| target.to_string_lossy().starts_with("anon_inode:"))
        || unistd::isatty(super::borrow(fd)) == Ok(true)
}

/// How many processors this process may use, within its affinity and its cgroup's quota.
pub fn cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
