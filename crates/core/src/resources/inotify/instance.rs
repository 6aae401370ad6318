//! A kernel instance, and which Watches share each of its inodes.
//!
//! An inode's mask only grows until its last Watch ends. The kernel changes a mask by path, and by then
//! the path may name another file.

use super::watch::Request;
use crate::base::error::{Failure, Result, refuse};
use crate::sys::{self, Errno, inotify};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// How often a path may change under one installation.
const MAX_TRIES: usize = 8;

struct Inode {
    excludes_unlinked: bool,
    serials: BTreeSet<u64>,
}

pub(super) struct Instance {
    pub descriptor: OwnedFd,
    inodes: HashMap<i32, Inode>,
    wd_of: HashMap<u64, i32>,
}

impl Instance {
    pub fn new() -> Result<Self> {
        let descriptor =
            inotify::create().map_err(|errno| Failure::Message(format!("inotify_init1: {errno}")))?;
        Ok(Self { descriptor, inodes: HashMap::new(), wd_of: HashMap::new() })
    }

    pub fn fd(&self) -> RawFd {
        self.descriptor.as_raw_fd()
    }

    pub fn install(&mut self, serial: u64, request: &Request) -> Result<()> {
        let wd = self.add_watch(request).map_err(|errno| {
            let hint = if errno == Errno::ENOSPC { " (see fs.inotify.max_user_watches)" } else { "" };
            Failure::Message(format!("inotify_add_watch {}: {errno}{hint}", request.path.to_string_lossy()))
        })?;
        let excludes_unlinked = request.excludes_unlinked();
        let inode = self.inodes.entry(wd).or_insert(Inode { excludes_unlinked, serials: BTreeSet::new() });
        if inode.excludes_unlinked != excludes_unlinked {
            return refuse("excl_unlink must match the other Watches of the same inode");
        }
        inode.serials.insert(serial);
        self.wd_of.insert(serial, wd);
        Ok(())
    }

    /// `IN_EXCL_UNLINK` would stick to an inode that others watch, so it goes only to a new one.
    fn add_watch(&self, request: &Request) -> sys::Result<i32> {
        let add = |mask| inotify::add_watch(self.fd(), &request.path, mask);
        let mask = request.kernel_mask();
        if !request.excludes_unlinked() {
            return add(mask | sys::inotify::IN_MASK_ADD);
        }
        for _ in 0..MAX_TRIES {
            match add(mask | sys::inotify::IN_MASK_CREATE) {
                Err(Errno::EEXIST) => {}
                outcome => return outcome,
            }
            let wd = add(mask & !sys::inotify::IN_EXCL_UNLINK | sys::inotify::IN_MASK_ADD)?;
            if self.inodes.contains_key(&wd) {
                return Ok(wd);
            }
            let _ = inotify::remove_watch(self.fd(), wd);
        }
        Err(Errno::AGAIN)
    }

    /// Moves a Watch to the inode that its path names now. False if that is the same one, or none.
    pub fn relocate(&mut self, serial: u64, request: &Request) -> bool {
        let Some(&old) = self.wd_of.get(&serial) else { return false };
        let has_moved = self.install(serial, request).is_ok() && self.wd_of.get(&serial) != Some(&old);
        if has_moved && self.leave(old, serial).is_some() {
            // The kernel may have ended it first.
            let _ = inotify::remove_watch(self.fd(), old);
        }
        has_moved
    }

    /// The watch descriptors that we use and the kernel has ended, in ascending order.
    pub fn ended_watches(&self) -> BTreeSet<i32> {
        let Some(live) = inotify::live_watches(self.fd()) else { return BTreeSet::new() };
        self.inodes.keys().copied().filter(|wd| !live.contains(wd)).collect()
    }

    /// Returns the watch descriptor if this was its last Watch.
    pub fn forget(&mut self, serial: u64) -> Option<i32> {
        let wd = self.wd_of.remove(&serial)?;
        self.leave(wd, serial)
    }

    fn leave(&mut self, wd: i32, serial: u64) -> Option<i32> {
        let serials = &mut self.inodes.get_mut(&wd)?.serials;
        serials.remove(&serial);
        serials.is_empty().then(|| self.inodes.remove(&wd)).map(|_| wd)
    }

    /// The oldest Watch of an inode among `serials`.
    pub fn first_watch(&self, wd: i32, serials: Range<u64>) -> Option<u64> {
        self.inodes.get(&wd)?.serials.range(serials).next().copied()
    }
}
