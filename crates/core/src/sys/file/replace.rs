//! Replacing a file's content so that a reader, or a crash, finds either all the old or all the new.

use super::{FileStat, OFlag, open, rename, stat, sync, unlink, write_at};
use crate::sys::{Errno, Result, call};
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::Mode;
use nix::unistd::fchown;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// Writes a temporary file, syncs it, renames it over `path` and syncs the directory. `permissions` is
/// for a file that does not exist yet. Anything but a regular file gives `EISDIR` or `ENODEV`.
pub fn replace(path: &Path, bytes: &[u8], permissions: u32) -> Result<()> {
    // Through the kernel first, which refuses links that fs.protected_symlinks forbids following.
    let old = match stat(path, true) {
        Ok(old) if old.st_mode & libc::S_IFMT == libc::S_IFREG => Some(old),
        Ok(old) => {
            return Err(if old.st_mode & libc::S_IFMT == libc::S_IFDIR {
                Errno::EISDIR
            } else {
                Errno::ENODEV
            });
        }
        Err(Errno::ENOENT) if !path.as_os_str().as_bytes().ends_with(b"/") => None,
        Err(errno) => return Err(errno),
    };
    let target = follow_links(path)?;
    let parent = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let directory = open(parent, OFlag::O_RDONLY | OFlag::O_DIRECTORY, 0)?;

    let name = parent.join(format!(".{:016x}.tmp", RandomState::new().hash_one(std::process::id())));
    let content = Content { bytes, old, permissions: if old.is_some() { 0o600 } else { permissions } };
    if !content.write_unnamed(parent, &name)? {
        content.write_named(&name)?;
    }
    rename(&name, &target).inspect_err(|_| remove_temporary(&name))?;
    match sync(directory.as_raw_fd()) {
        // This file system has no such thing as syncing a directory.
        Err(Errno::EINVAL) => Ok(()),
        outcome => outcome,
    }
}

/// The error that led to this is the one to report.
fn remove_temporary(name: &Path) {
    let _ = unlink(name);
}

/// The file that `path` leads to, which need not exist.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        match call("readlink", || nix::fcntl::readlink(&path)) {
            Ok(target) => path = path.parent().unwrap_or(Path::new("")).join(target),
            Err(Errno::EINVAL | Errno::ENOENT) => return Ok(path),
            Err(errno) => return Err(errno),
        }
    }
    Err(Errno::ELOOP)
}

struct Content<'a> {
    bytes: &'a [u8],
    old: Option<FileStat>,
    permissions: u32,
}

impl Content<'_> {
    /// The file gets its name only when it is complete, so a kill leaves nothing behind. False if the
    /// file system lacks `O_TMPFILE`, or `/proc` is not there to link it from.
    fn write_unnamed(&self, directory: &Path, name: &Path) -> Result<bool> {
        let file = match open(directory, OFlag::O_TMPFILE | OFlag::O_WRONLY, self.permissions) {
            Err(Errno::EOPNOTSUPP | Errno::EISDIR | Errno::EINVAL) => return Ok(false),
            outcome => outcome?,
        };
        self.fill(&file)?;
        let (unnamed, how) =
            (format!("/proc/thread-self/fd/{}", file.as_raw_fd()), AtFlags::AT_SYMLINK_FOLLOW);
        match call("linkat", || nix::unistd::linkat(AT_FDCWD, unnamed.as_str(), AT_FDCWD, name, how)) {
            Err(Errno::ENOENT | Errno::EPERM | Errno::EOPNOTSUPP) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn write_named(&self, name: &Path) -> Result<()> {
        let file = open(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, self.permissions)?;
        self.fill(&file).inspect_err(|_| remove_temporary(name))
    }

    fn fill(&self, file: &OwnedFd) -> Result<()> {
        write_at(file.as_raw_fd(), 0, self.bytes)?;
        if let Some(old) = &self.old {
            copy_ownership_and_mode(old, file)?;
        }
        sync(file.as_raw_fd())
    }
}

/// Only root can give a file away. A set-ID bit is kept only with the owner or group that it was for.
fn copy_ownership_and_mode(old: &FileStat, file: &OwnedFd) -> Result<()> {
    let mut mode = Mode::from_bits_truncate(old.st_mode);
    if call("fchown", || fchown(file, None, Some(old.st_gid.into()))).is_err() {
        mode -= Mode::S_ISGID;
    }
    if call("fchown", || fchown(file, Some(old.st_uid.into()), None)).is_err() {
        mode -= Mode::S_ISUID;
    }
    call("fchmod", || nix::sys::stat::fchmod(file, mode))
}
