//! `io` handles: any number of watchers on one descriptor, as other frameworks expect.

use crate::base::error::{Result, refuse};
use crate::base::handle::{Handle, Kind, Owner};
use crate::engine::callback::{Arguments, Call, Callback, ChangeFlags};
use crate::engine::event_loop::Work;
use crate::engine::poller::Target;
use crate::engine::runtime::Runtime;
use crate::engine::watch::refuse_descriptor;
use crate::sys::epoll::Events;
use crate::sys::{self, Errno};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::os::fd::RawFd;

/// The spellings of an interest.
const INTERESTS: [(&str, Events); 6] = [
    ("r", Events::READ),
    ("w", Events::WRITE),
    ("rw", Events::BOTH),
    ("h", Events::HANG_UP),
    ("p", Events::URGENT),
    ("", Events::NONE),
];

fn rank(interest: Events) -> usize {
    INTERESTS.iter().position(|&(_, events)| events == interest).unwrap_or(INTERESTS.len() - 1)
}

fn parse(spelling: &[u8]) -> Result<Events> {
    match INTERESTS.into_iter().find(|(name, _)| name.as_bytes() == spelling) {
        Some((_, events)) => Ok(events),
        None => refuse("events must be 'r', 'w', 'rw', 'h', 'p' or ''"),
    }
}

pub(crate) struct Io {
    owner: Owner,
    /// `NONE` once it is cancelled.
    loop_id: Handle,
    fd: RawFd,
    wanted: Events,
    ready: Events,
    /// Where it is in its group.
    position: usize,
}

/// The handles of one descriptor.
#[derive(Default)]
struct Group {
    /// Oldest first. A cancelled one leaves `NONE`, until those are the majority.
    slots: Vec<Handle>,
    /// How many have each of `INTERESTS`.
    counts: [u32; INTERESTS.len()],
}

impl Group {
    fn len(&self) -> usize {
        self.counts.iter().sum::<u32>() as usize
    }

    fn handles(&self) -> impl DoubleEndedIterator<Item = Handle> + '_ {
        self.slots.iter().copied().filter(|&handle| handle != Handle::NONE)
    }

    fn interest(&self) -> Events {
        let counted = INTERESTS.iter().zip(self.counts);
        counted.fold(Events::NONE, |sum, (&(_, events), count)| sum | events.when(count > 0))
    }
}

/// One Loop's `io` handles, by descriptor.
#[derive(Default)]
pub(crate) struct Groups {
    by_fd: FxHashMap<RawFd, Group>,
    /// Descriptors with interest that epoll refuses, because they are always ready.
    pub files: BTreeSet<RawFd>,
    pub count: usize,
}

impl Groups {
    pub fn descriptors(&self) -> impl Iterator<Item = (RawFd, usize)> + '_ {
        self.by_fd.iter().map(|(&fd, group)| (fd, group.len()))
    }
}

impl Runtime {
    /// Adds a watcher beside any others of the descriptor.
    pub fn io_new(&mut self, owner: Owner, loop_id: Handle, fd: RawFd, events: &[u8]) -> Result<Handle> {
        let event_loop = crate::engine::event_loop::usable(&mut self.loops, loop_id)?;
        let group = event_loop.io.by_fd.entry(fd).or_default();
        let (wanted, position) = (Events::NONE, group.slots.len());
        let handle =
            self.ios.insert(Io { owner: Owner::NOBODY, loop_id, fd, wanted, ready: Events::NONE, position });
        group.slots.push(handle);
        group.counts[rank(wanted)] += 1;
        event_loop.io.count += 1;
        if let Err(failure) = self.io_set_events(handle, events) {
            self.io_free(handle);
            return Err(failure);
        }
        self.ios.at(handle.index()).owner = owner;
        self.changes.push(owner, ChangeFlags::RETAIN);
        Ok(handle)
    }

    /// Changes a watcher's interest. Does nothing once it is cancelled.
    pub fn io_set_events(&mut self, handle: Handle, events: &[u8]) -> Result<()> {
        let wanted = parse(events)?;
        let Some(io) =
            self.ios.get_mut(handle).filter(|io| io.loop_id != Handle::NONE && io.wanted != wanted)
        else {
            return Ok(());
        };
        let (before, loop_id, fd) = (io.wanted, io.loop_id, io.fd);
        self.io_want(handle, wanted);
        self.io_register(loop_id, fd, wanted != Events::NONE).or_else(|errno| {
            self.io_want(handle, before);
            refuse_descriptor(fd, errno)
        })
    }

    fn io_want(&mut self, handle: Handle, wanted: Events) {
        let io = self.ios.at(handle.index());
        let group = self.loops.at(io.loop_id.index()).io.by_fd.entry(io.fd).or_default();
        group.counts[rank(std::mem::replace(&mut io.wanted, wanted))] -= 1;
        group.counts[rank(wanted)] += 1;
    }

    /// A watcher's interest, as `io` takes it.
    pub fn io_events(&self, handle: Handle) -> &'static str {
        let wanted = self.ios.get(handle).map_or(Events::NONE, |io| io.wanted);
        INTERESTS[rank(wanted)].0
    }

    /// Gives the poller the sum of a descriptor's interests. New interest always reaches the kernel,
    /// since older watchers may be left over from a closed file of the same number.
    fn io_register(&mut self, loop_id: Handle, fd: RawFd, has_new_interest: bool) -> sys::Result<()> {
        let event_loop = self.loops.at(loop_id.index());
        let interest = event_loop.io.by_fd.get(&fd).map_or(Events::NONE, Group::interest);
        let (poller, target) =
            (&mut event_loop.poller, Target { handle: Handle::of_kind(Kind::Io), part: fd as u32 });
        event_loop.io.files.remove(&fd);
        let outcome = match interest {
            Events::NONE => {
                poller.remove_lazily(fd, target);
                Ok(())
            }
            _ if has_new_interest => poller.renew(fd, target, interest),
            _ => poller.set(fd, target, interest),
        };
        if outcome.is_err() {
            poller.remove(fd, target);
        }
        let is_file = outcome == Err(Errno::EPERM);
        if is_file && interest.has(Events::BOTH) {
            event_loop.io.files.insert(fd);
        }
        self.publish_readiness(loop_id);
        if has_new_interest && !is_file { outcome } else { Ok(()) }
    }

    /// After a fork: registers every descriptor again. One that the child has closed stays silent.
    pub(crate) fn io_rejoin(&mut self, loop_id: Handle) {
        let descriptors: Vec<RawFd> = self.loops.at(loop_id.index()).io.by_fd.keys().copied().collect();
        for fd in descriptors {
            let _ = self.io_register(loop_id, fd, false);
        }
    }

    pub(crate) fn io_cancel(&mut self, handle: Handle) {
        let Some(io) = self.ios.get_mut(handle).filter(|io| io.loop_id != Handle::NONE) else { return };
        let (loop_id, fd) = (std::mem::take(&mut io.loop_id), io.fd);
        let (wanted, position) = (std::mem::take(&mut io.wanted), io.position);
        self.changes.push(io.owner, ChangeFlags::END);
        let groups = &mut self.loops.at(loop_id.index()).io;
        groups.count -= 1;
        let group = groups.by_fd.entry(fd).or_default();
        group.counts[rank(wanted)] -= 1;
        group.slots[position] = Handle::NONE;
        if group.len() == 0 {
            groups.by_fd.remove(&fd);
        } else if 2 * group.len() < group.slots.len() {
            group.slots.retain(|&handle| handle != Handle::NONE);
            for (position, handle) in group.slots.iter().enumerate() {
                self.ios.at(handle.index()).position = position;
            }
        }
        let _ = self.io_register(loop_id, fd, false);
    }

    pub(crate) fn io_cancel_all(&mut self, loop_id: Handle) {
        let groups = self.loops.get(loop_id).into_iter().flat_map(|event_loop| event_loop.io.by_fd.values());
        for handle in groups.flat_map(Group::handles).collect::<Vec<_>>() {
            self.io_cancel(handle);
        }
    }

    pub(crate) fn io_free(&mut self, handle: Handle) {
        if let Some(io) = self.ios.get_mut(handle) {
            io.owner = Owner::NOBODY;
            self.io_cancel(handle);
            self.ios.remove(handle);
        }
    }

    /// Shares an event out, by putting the descriptor's watchers at the front of the ready queue.
    #[inline]
    pub(crate) fn io_ready(&mut self, loop_id: Handle, fd: RawFd, ready: Events) {
        // A hang-up or an error wakes readers and writers alike.
        let ready = ready | (Events::BOTH | Events::HANG_UP | Events::URGENT).when(ready.has(Events::BROKEN));
        let event_loop = self.loops.at(loop_id.index());
        for handle in event_loop.io.by_fd.get(&fd).into_iter().flat_map(Group::handles).rev() {
            self.ios.at(handle.index()).ready = ready;
            event_loop.ready.push_front(Work::Io(handle));
        }
    }

    /// The next callback of the event that was shared out last.
    #[inline]
    pub(crate) fn io_next(&mut self, loop_id: Handle) -> Option<Call> {
        let queue = &mut self.loops.get_mut(loop_id)?.ready;
        while let Some(&Work::Io(handle)) = queue.front() {
            queue.pop_front();
            if let Some(io) = self.ios.get(handle).filter(|io| io.ready.has(io.wanted)) {
                let ready = io.ready & io.wanted;
                let flags = Arguments::Flags(ready.has(Events::READ), ready.has(Events::WRITE));
                return Some(Call::new(Callback::Io, io.owner).passing(flags));
            }
        }
        None
    }
}
