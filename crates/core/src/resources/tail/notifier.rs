//! One inotify instance that wakes all the Tails of a Loop, since a user may have only 128 instances.

use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, Result};
use crate::base::handle::Handle;
use crate::codec::inotify_record;
use crate::engine::resource::{AbandonReason, Context, Resource};
use crate::sys::epoll::Events;
use crate::sys::inotify::{self, IN_ATTRIB, IN_CREATE, IN_MASK_ADD, IN_MODIFY, IN_MOVED_TO, IN_Q_OVERFLOW};
use crate::sys::io;
use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const READ_SIZE: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Notifier {
    descriptor: Option<OwnedFd>,
    /// By watch descriptor.
    tails: HashMap<i32, HashSet<Handle>>,
}

/// The watch descriptors that wake one Tail.
#[derive(Default)]
pub(super) struct Subscription(HashSet<i32>);

impl Subscription {
    /// Has `cx`'s Tail woken by new names in these folders, and by writes to these files. What cannot
    /// be watched is left to polling.
    pub fn renew(&mut self, cx: &mut Context<'_>, folders: &[&Path], files: &[RawFd]) {
        let folders = folders
            .iter()
            .map(|path| (path.as_os_str().as_bytes().to_vec(), IN_CREATE | IN_MOVED_TO | IN_ATTRIB));
        let files = files.iter().map(|fd| (format!("/proc/self/fd/{fd}").into_bytes(), IN_MODIFY));
        let (tail, old) = (cx.handle, std::mem::take(&mut self.0));
        cx.with_service(|notifier: &mut Notifier, cx| {
            self.0 = folders.chain(files).filter_map(|(path, mask)| notifier.add(tail, path, mask)).collect();
            notifier.remove(cx, tail, old.difference(&self.0).copied());
        });
    }

    pub fn cancel(&mut self, cx: &mut Context<'_>) {
        let tail = cx.handle;
        cx.with_other(cx.service::<Notifier>(), |notifier: &mut Notifier, cx| {
            notifier.remove(cx, tail, self.0.drain())
        });
    }
}

impl Notifier {
    fn fd(&self) -> Option<RawFd> {
        self.descriptor.as_ref().map(AsRawFd::as_raw_fd)
    }

    fn add(&mut self, tail: Handle, path: Vec<u8>, mask: u32) -> Option<i32> {
        let wd = inotify::add_watch(self.fd()?, &CString::new(path).ok()?, mask | IN_MASK_ADD).ok()?;
        self.tails.entry(wd).or_default().insert(tail);
        Some(wd)
    }

    fn remove(&mut self, cx: &mut Context<'_>, tail: Handle, wds: impl Iterator<Item = i32>) {
        for wd in wds {
            if self.tails.get_mut(&wd).is_some_and(|tails| tails.remove(&tail) && tails.is_empty()) {
                self.tails.remove(&wd);
                // The kernel may have ended it first.
                let _ = self.fd().filter(|_| cx.is_ours()).map(|fd| inotify::remove_watch(fd, wd));
            }
        }
        if self.tails.is_empty() {
            self.abandon(cx, AbandonReason::Dropped);
            cx.release();
        }
    }
}

impl Resource for Notifier {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let descriptor = inotify::create().map_err(Error::unwatchable)?;
        cx.watch(descriptor.as_raw_fd(), 0, Events::READ).map_err(Error::unwatchable)?;
        self.descriptor = Some(descriptor);
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, _ready: Events) {
        let mut bytes = Vec::new();
        // After a failure the Tails' polling finds the changes.
        let _ = self.fd().map(|fd| io::read(fd, &mut bytes, READ_SIZE));
        let (mut rest, mut changed) = (&bytes[..], HashSet::new());
        while let Some((record, size)) = inotify_record::parse(rest) {
            match record.mask & IN_Q_OVERFLOW {
                0 => changed.extend([record.wd]),
                _ => changed.extend(self.tails.keys().copied()),
            }
            rest = &rest[size..];
        }
        changed
            .iter()
            .filter_map(|wd| self.tails.get(wd))
            .flatten()
            .for_each(|&tail| cx.schedule_other(tail));
    }

    fn abandon(&mut self, cx: &mut Context<'_>, _why: AbandonReason) {
        if let Some(descriptor) = self.descriptor.take() {
            cx.release_descriptor(Descriptor::Own(descriptor), 0);
        }
    }
}
