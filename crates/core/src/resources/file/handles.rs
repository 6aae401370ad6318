//! The descriptors that threads use for the program's handles.
//!
//! A job works on a duplicate, so that closing the handle cannot send its bytes to another file. The jobs
//! of one handle share a duplicate, so that a long queue does not use up descriptors.

use crate::sys::file::Identity;
use crate::sys::fork::ForkEpoch;
use crate::sys::{self, io};
use rustc_hash::FxHashMap;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, Weak};

struct Entry {
    identity: Identity,
    /// The last job to end closes it, so that the Loop's thread does not wait for a flush.
    duplicate: Weak<OwnedFd>,
    epoch: ForkEpoch,
    operations: usize,
}

/// One interpreter's, by the number of the program's descriptor.
#[derive(Default)]
pub(super) struct OpenFiles(FxHashMap<RawFd, Entry>);

impl OpenFiles {
    /// Whether an earlier operation on this number has yet to report, or was cancelled and still runs.
    pub fn is_in_use(&self, fd: RawFd) -> bool {
        self.0.get(&fd).is_some_and(|entry| entry.operations > 0 || entry.duplicate.strong_count() > 0)
    }

    pub fn duplicate(&mut self, fd: RawFd) -> sys::Result<(Arc<OwnedFd>, Identity)> {
        let (identity, epoch) = (Identity::of(fd)?, ForkEpoch::current());
        let entry =
            self.0.entry(fd).or_insert(Entry { identity, duplicate: Weak::new(), epoch, operations: 0 });
        // The program may have closed the handle, and opened another under the same number.
        let is_same = entry.identity == identity && entry.epoch == epoch;
        let duplicate = match is_same.then(|| entry.duplicate.upgrade()).flatten() {
            Some(duplicate) => duplicate,
            None => Arc::new(io::duplicate(fd)?),
        };
        *entry = Entry { identity, duplicate: Arc::downgrade(&duplicate), epoch, ..*entry };
        Ok((duplicate, identity))
    }

    /// A job was started with what `duplicate` gave.
    pub fn begin_operation(&mut self, fd: RawFd) {
        self.0.entry(fd).and_modify(|entry| entry.operations += 1);
    }

    pub fn end_operation(&mut self, fd: RawFd) {
        self.0.entry(fd).and_modify(|entry| entry.operations -= 1);
        if !self.is_in_use(fd) {
            self.0.remove(&fd);
        }
    }
}
