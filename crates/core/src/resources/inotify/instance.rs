//! A kernel instance, and which Watches share each of its inodes.
//!
//! An inode's mask only grows until its last Watch ends. The kernel changes a mask by path, and by then
//! the path may name another file.

use super::watch::Request;
use crate::base::error::{Failure, Result, refuse};
use crate::sys::inotify::{IN_EXCL_UNLINK, IN_MASK_ADD, IN_MASK_CREATE};
use crate::sys::{self, Errno, inotify};
use std::collections::{BTreeSet, HashMap};
use std::ffi::CStr;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// How often a path may change under one installation.
const MAX_TRIES: usize = 8;

/// Each removal queues an `IN_IGNORED` record, so removing a large tree at once would overflow the queue.
const REMOVALS_PER_TURN: usize = 128;

struct Inode {
    excludes_unlinked: bool,
    serials: BTreeSet<u64>,
}

pub(super) struct Instance {
    pub descriptor: OwnedFd,
    inodes: HashMap<i32, Inode>,
    /// The inode that each Watch's own path names.
    wd_of: HashMap<u64, i32>,
    /// Kernel watches of folders that have left a tree, and are yet to be removed.
    unused: Vec<i32>,
}

impl Instance {
    pub fn new() -> Result<Self> {
        let descriptor =
            inotify::create().map_err(|errno| Failure::Message(format!("inotify_init1: {errno}")))?;
        Ok(Self { descriptor, inodes: HashMap::new(), wd_of: HashMap::new(), unused: Vec::new() })
    }

    pub fn fd(&self) -> RawFd {
        self.descriptor.as_raw_fd()
    }

    /// Returns the watch descriptor.
    pub fn install(&mut self, serial: u64, request: &Request) -> Result<i32> {
        let wd = self
            .add_watch(&request.path, request.kernel_mask())
            .map_err(|errno| Failure::Message(describe_failure(request.path.to_bytes(), errno)))?;
        let excludes_unlinked = request.excludes_unlinked();
        let inode = self.inodes.entry(wd).or_insert(Inode { excludes_unlinked, serials: BTreeSet::new() });
        if inode.excludes_unlinked != excludes_unlinked {
            return refuse("excl_unlink must match the other Watches of the same inode");
        }
        inode.serials.insert(serial);
        self.wd_of.insert(serial, wd);
        Ok(wd)
    }

    /// Adds a folder below a recursive Watch's path.
    pub fn add_folder(&mut self, serial: u64, path: &CStr, mask: u32) -> sys::Result<i32> {
        let wd = self.add_watch(path, mask)?;
        let excludes_unlinked = mask & IN_EXCL_UNLINK != 0;
        let inode = self.inodes.entry(wd).or_insert(Inode { excludes_unlinked, serials: BTreeSet::new() });
        inode.serials.insert(serial);
        Ok(wd)
    }

    pub fn remove_folder(&mut self, serial: u64, wd: i32) {
        if self.leave(wd, serial).is_some() {
            self.remove_later(wd);
        }
    }

    /// Has a later turn remove a kernel watch, unless a Watch uses it then.
    pub fn remove_later(&mut self, wd: i32) {
        self.unused.push(wd);
    }

    pub fn has_unused(&self) -> bool {
        !self.unused.is_empty()
    }

    /// Removes one turn's share of the unused kernel watches.
    pub fn remove_unused(&mut self) {
        let batch = self.unused.split_off(self.unused.len().saturating_sub(REMOVALS_PER_TURN));
        for wd in batch.into_iter().filter(|wd| !self.inodes.contains_key(wd)) {
            // The kernel may have ended it first.
            let _ = inotify::remove_watch(self.fd(), wd);
        }
    }

    fn add_watch(&mut self, path: &CStr, mask: u32) -> sys::Result<i32> {
        loop {
            match self.try_add_watch(path, mask) {
                Err(Errno::ENOSPC) if self.has_unused() => self.remove_unused(),
                outcome => return outcome,
            }
        }
    }

    /// `IN_EXCL_UNLINK` would stick to an inode that others watch, so it goes only to a new one.
    fn try_add_watch(&self, path: &CStr, mask: u32) -> sys::Result<i32> {
        let add = |mask| inotify::add_watch(self.fd(), path, mask);
        if mask & IN_EXCL_UNLINK == 0 {
            return add(mask | IN_MASK_ADD);
        }
        for _ in 0..MAX_TRIES {
            match add(mask | IN_MASK_CREATE) {
                Err(Errno::EEXIST) => {}
                outcome => return outcome,
            }
            let wd = add(mask & !IN_EXCL_UNLINK | IN_MASK_ADD)?;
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

    /// The Watches of an inode.
    pub fn watches_of(&self, wd: i32) -> impl Iterator<Item = u64> {
        self.inodes.get(&wd).into_iter().flat_map(|inode| inode.serials.iter().copied())
    }

    /// The oldest Watch of an inode among `serials`.
    pub fn first_watch(&self, wd: i32, serials: Range<u64>) -> Option<u64> {
        self.inodes.get(&wd)?.serials.range(serials).next().copied()
    }
}

/// Why a path could not be watched.
pub(super) fn describe_failure(path: &[u8], errno: Errno) -> String {
    let hint = if errno == Errno::ENOSPC { " (see fs.inotify.max_user_watches)" } else { "" };
    format!("inotify_add_watch {}: {errno}{hint}", String::from_utf8_lossy(path))
}
