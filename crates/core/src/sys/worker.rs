//! What a forked worker or its supervisor does to its own process.

use super::{Result, call, own};
use std::ffi::CStr;
use std::fs;
use std::os::fd::{AsRawFd, RawFd};

/// Has the kernel kill this process when its parent ends. A change of user undoes it.
pub fn die_with_parent() -> Result<()> {
    // SAFETY: this request takes one integer.
    call("prctl", || unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) }).map(drop)
}

/// Changes the group for good, and the user if one is given. The supplementary groups become that user's.
pub fn change_identity(user: Option<(&CStr, u32)>, gid: u32) -> Result<()> {
    // SAFETY: the name ends in a zero byte, and the list has the one entry that is claimed.
    unsafe {
        match user {
            Some((name, _)) => call("initgroups", || libc::initgroups(name.as_ptr(), gid))?,
            None => call("setgroups", || libc::setgroups(1, &gid))?,
        };
        call("setresgid", || libc::setresgid(gid, gid, gid))?;
        user.map_or(Ok(0), |(_, uid)| call("setresuid", || libc::setresuid(uid, uid, uid))).map(drop)
    }
}

/// Lets go of every socket, pipe, terminal and kernel object but the standard three and `kept`.
///
/// Each number stays taken, by a descriptor on which I/O fails with `EBADF`, since inherited objects
/// still name it and must not reach a file that is opened later.
pub fn disconnect_descriptors(kept: &[RawFd]) -> Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.collect::<std::io::Result<Vec<_>>>()?;
    let open: Vec<RawFd> = names.into_iter().filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    let connections: Vec<RawFd> =
        open.into_iter().filter(|fd| *fd > 2 && !kept.contains(fd) && is_connection(*fd)).collect();
    // SAFETY: the path ends in a zero byte, and the descriptor is new.
    let dead = unsafe { own(call("open", || libc::open(c"/".as_ptr(), libc::O_PATH | libc::O_CLOEXEC))?) };
    for fd in connections {
        // SAFETY: the number stays open, so its owner may still close it.
        call("dup3", || unsafe { libc::dup3(dead.as_raw_fd(), fd, libc::O_CLOEXEC) })?;
    }
    Ok(())
}

fn is_connection(fd: RawFd) -> bool {
    use std::os::unix::fs::FileTypeExt;
    let is_kernel_object =
        |target: std::path::PathBuf| target.as_os_str().as_encoded_bytes().starts_with(b"anon_inode:");
    let path = format!("/proc/self/fd/{fd}");
    fs::metadata(&path).is_ok_and(|file| file.file_type().is_socket() || file.file_type().is_fifo())
        || fs::read_link(&path).is_ok_and(is_kernel_object)
        // SAFETY: the call only asks about the number.
        || unsafe { libc::isatty(fd) } == 1
}

/// How many processors this process may use, within its affinity and its cgroup's quota.
pub fn cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
