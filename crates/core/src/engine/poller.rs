//! The epoll set, and a record by descriptor number of who asked for what.
//!
//! The record makes a collected event vanish with its registration, and lets the set be rebuilt
//! when the kernel keeps an entry that can no longer be deleted: an orphan.
//!
//! A rebuild for each orphan would be quadratic. So a large set is rebuilt with one-shot entries that
//! are armed again after each event, and a later orphan falls silent by itself. The set goes back to
//! normal once enough events have passed without one to pay for that rebuild.
//!
//! A program mostly closes a descriptor, or watches it again, soon after it cancels. Either makes deleting
//! the entry needless, so `remove_lazily` leaves it until it reports an event.

use crate::base::handle::{Handle, Kind};
use crate::engine::stats::Stats;
use crate::sys::epoll::{Batch, Control, Epoll, Events};
use crate::sys::fork::{self, ForkEpoch};
use crate::sys::{self, Errno, io};
use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicI32;

/// Up to this many descriptor numbers, a rebuild is cheap enough to repeat.
const SMALL_SET: usize = 64;

/// Who registered a descriptor, and which of theirs it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub handle: Handle,
    pub part: u32,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    target: Target,
    interest: Events,
    /// Collected and not yet handed out.
    pending: Events,
    /// Tells this registration from earlier ones of the same number. Zero when vacant.
    stamp: u32,
    forks_at_start: u32,
    /// When vacant: the stamp of an entry that `remove_lazily` left in the kernel, or zero.
    undeleted: u32,
    /// The number is on the Loop's ready queue.
    queued: bool,
    /// Its owner cannot be called now, so only output is watched.
    parked: bool,
}

impl Entry {
    fn kernel_interest(&self) -> Events {
        if self.parked { self.interest & Events::WRITE | Events::EDGE } else { self.interest }
    }

    fn is_level_triggered(&self) -> bool {
        !self.kernel_interest().has(Events::EDGE | Events::ONESHOT)
    }

    fn armed(&self, is_one_shot: bool) -> Events {
        self.kernel_interest() | Events::ONESHOT.when(is_one_shot && self.is_level_triggered())
    }

    fn key(&self, fd: RawFd) -> u64 {
        u64::from(self.stamp) << 32 | fd as u64
    }
}

pub(crate) struct Poller {
    epoll: Epoll,
    /// What `poll_fd` gives out. It contains `epoll`, and so survives a rebuild.
    outer: Option<Epoll>,
    pub epoch: ForkEpoch,
    pub stats: Stats,
    entries: Vec<Entry>,
    /// epoll takes a number once, so a second party to a descriptor is registered under a duplicate.
    aliases: HashMap<(RawFd, Target), OwnedFd>,
    parked: Vec<RawFd>,
    batch: Batch,
    last_stamp: u32,
    needs_rebuild: bool,
    /// How many more events the set stays one-shot for.
    one_shot_events: usize,
    /// Cleared for good by the first orphan, since an undeleted entry may become one.
    may_delete_lazily: bool,
    /// The last number that was added over an undeleted entry still named the same file.
    expects_same_file: bool,
}

impl Poller {
    pub fn new() -> sys::Result<Self> {
        Ok(Self {
            epoll: Epoll::new()?,
            outer: None,
            epoch: ForkEpoch::current(),
            stats: Stats::default(),
            entries: Vec::new(),
            aliases: HashMap::new(),
            parked: Vec::new(),
            batch: Batch::default(),
            last_stamp: 0,
            needs_rebuild: false,
            one_shot_events: 0,
            may_delete_lazily: true,
            expects_same_file: false,
        })
    }

    /// How many descriptors are registered for resources and for the Loop itself.
    pub fn internal(&self) -> usize {
        self.entries
            .iter()
            .filter(|entry| matches!(entry.target.handle.kind(), Kind::Resource | Kind::Loop))
            .count()
    }

    pub fn capacity(&self) -> usize {
        self.entries.capacity()
    }

    pub fn outer_fd(&mut self) -> sys::Result<RawFd> {
        if let Some(outer) = &self.outer {
            return Ok(outer.fd());
        }
        let outer = Epoll::new()?;
        outer.control(Control::Add, self.epoll.fd(), Events::READ, 0)?;
        // An undeleted entry could make it readable with nothing to do.
        self.may_delete_lazily = false;
        for fd in 0..self.entries.len() {
            if std::mem::take(&mut self.entries[fd].undeleted) != 0 {
                let _ = self.control(Control::Delete, fd as RawFd, &Entry::default());
            }
        }
        Ok(self.outer.insert(outer).fd())
    }

    /// Registers a descriptor or changes its interest. No system call if nothing changes.
    #[inline]
    pub fn set(&mut self, fd: RawFd, target: Target, interest: Events) -> sys::Result<()> {
        match self.find(fd, target) {
            Some(fd) if self.entries[fd as usize].interest == interest => Ok(()),
            _ => self.renew(fd, target, interest),
        }
    }

    /// As `set`, but always tells the kernel: to re-arm, or as the number may name a new file.
    pub fn renew(&mut self, fd: RawFd, target: Target, interest: Events) -> sys::Result<()> {
        let Some(fd) = self.find(fd, target) else { return self.add(fd, target, interest) };
        let entry = Entry { interest, ..self.entries[fd as usize] };
        match self.control(Control::Modify, fd, &entry) {
            Err(Errno::ENOENT) => self.add(fd, target, interest),
            outcome => outcome.map(|()| self.entries[fd as usize] = entry),
        }
    }

    fn add(&mut self, fd: RawFd, target: Target, interest: Events) -> sys::Result<()> {
        self.last_stamp = self.last_stamp.checked_add(1).unwrap_or(1);
        let (stamp, forks_at_start) = (self.last_stamp, fork::count());
        let entry = Entry { target, interest, stamp, forks_at_start, ..Entry::default() };
        let former = self.entries.get(fd as usize).copied().unwrap_or_default();
        let taken = former.stamp != 0;
        let added = if former.undeleted == 0 {
            self.control(Control::Add, fd, &entry)
        } else {
            self.add_again(fd, &entry)
        };
        match added {
            Err(Errno::EEXIST) if taken => {
                let alias = io::duplicate(fd)?;
                self.add(alias.as_raw_fd(), target, interest)?;
                self.aliases.insert((fd, target), alias);
                return Ok(());
            }
            Err(Errno::EEXIST) => self.control(Control::Modify, fd, &entry)?,
            outcome => outcome?,
        }
        if self.entries.len() <= fd as usize {
            self.entries.resize(fd as usize + 1, Entry::default());
        }
        // If the number was taken, its file was closed behind our back, and that registration is void.
        let slot = &mut self.entries[fd as usize];
        *slot = Entry { queued: slot.queued, ..entry };
        Ok(())
    }

    /// The kernel has the undeleted entry unless its file was closed. Tries first what worked last time.
    fn add_again(&mut self, fd: RawFd, entry: &Entry) -> sys::Result<()> {
        if self.expects_same_file && self.control(Control::Modify, fd, entry).is_ok() {
            return Ok(());
        }
        let outcome = self.control(Control::Add, fd, entry);
        self.expects_same_file = outcome == Err(Errno::EEXIST);
        outcome
    }

    /// As `remove`, for a program's descriptor. It deletes at once if an event is sure to come, as for
    /// output, or if a forked child has a copy, which would keep the entry after a close.
    pub fn remove_lazily(&mut self, fd: RawFd, target: Target) {
        match self.entries.get_mut(fd as usize).filter(|entry| entry.target == target) {
            Some(entry)
                if self.may_delete_lazily
                    && !entry.interest.has(Events::WRITE)
                    && entry.forks_at_start == fork::count() =>
            {
                *entry = Entry { queued: entry.queued, undeleted: entry.stamp, ..Entry::default() };
            }
            _ => self.remove(fd, target),
        }
    }

    /// Ends a registration, and drops any event collected for it.
    pub fn remove(&mut self, fd: RawFd, target: Target) {
        let Some(number) = self.find(fd, target) else { return };
        // This fails if the program closed the descriptor first. `collect` sees to any orphan.
        let _ = self.control(Control::Delete, number, &Entry::default());
        self.vacate(number);
        if number != fd {
            self.aliases.remove(&(fd, target));
        }
    }

    /// As `remove`, for a descriptor of our own that is about to close: closing the only copy
    /// deletes the kernel's entry, which saves a call.
    pub fn remove_closing(&mut self, fd: RawFd, target: Target) {
        let is_only_copy = self.find(fd, target) == Some(fd)
            && self.aliases.is_empty()
            && self.entries[fd as usize].forks_at_start == fork::count();
        if is_only_copy { self.vacate(fd) } else { self.remove(fd, target) }
    }

    fn vacate(&mut self, fd: RawFd) {
        let entry = &mut self.entries[fd as usize];
        *entry = Entry { queued: entry.queued, ..Entry::default() };
    }

    /// The number under which `target` has `fd` registered.
    #[inline]
    fn find(&self, fd: RawFd, target: Target) -> Option<RawFd> {
        if self.entries.get(fd as usize).is_some_and(|entry| entry.target == target) {
            return Some(fd);
        }
        if self.aliases.is_empty() { None } else { self.aliases.get(&(fd, target)).map(AsRawFd::as_raw_fd) }
    }

    fn control(&mut self, control: Control, fd: RawFd, entry: &Entry) -> sys::Result<()> {
        if !self.epoch.is_current() {
            return Ok(());
        }
        let (stopwatch, stats) = (self.stats.stopwatch(), &mut self.stats);
        let outcome = self.epoll.control(control, fd, entry.armed(self.one_shot_events > 0), entry.key(fd));
        let (calls, time) = match control {
            Control::Add => (&mut stats.epoll_ctl_add_calls, &mut stats.epoll_ctl_add_ns),
            Control::Modify => (&mut stats.epoll_ctl_mod_calls, &mut stats.epoll_ctl_mod_ns),
            Control::Delete => (&mut stats.epoll_ctl_del_calls, &mut stats.epoll_ctl_del_ns),
        };
        *calls += 1;
        *time += stopwatch.elapsed();
        outcome
    }

    /// Keeps a nested turn from spinning on a descriptor whose owner is inside a callback.
    pub fn park(&mut self, fd: RawFd) {
        let entry = self.entries[fd as usize];
        if entry.stamp != 0 && !entry.parked {
            self.parked.push(fd);
            self.set_parked(fd, true);
        }
    }

    /// Undoes `park`. The kernel then reports again whatever is still ready.
    pub fn unpark(&mut self, handle: Handle) {
        for fd in std::mem::take(&mut self.parked) {
            match self.entries[fd as usize] {
                Entry { parked: false, .. } => {}
                Entry { target, .. } if target.handle == handle => self.set_parked(fd, false),
                _ => self.parked.push(fd),
            }
        }
    }

    fn set_parked(&mut self, fd: RawFd, parked: bool) {
        self.entries[fd as usize].parked = parked;
        // This fails only for a descriptor that the program has closed, which then reports nothing.
        let _ = self.control(Control::Modify, fd, &self.entries[fd as usize].clone());
    }

    /// Waits, and returns how many descriptors are ready. `collect` follows.
    pub fn wait(&mut self, capacity: usize, milliseconds: i32, signals: &AtomicI32) -> sys::Result<usize> {
        if self.needs_rebuild {
            self.rebuild()?;
        }
        let stopwatch = self.stats.stopwatch();
        let outcome = self.epoll.wait(&mut self.batch, capacity, milliseconds, signals);
        self.stats.epoll_wait_ns += stopwatch.elapsed();
        outcome
    }

    /// Records what the wait found. `enqueue` gets each descriptor that is not yet queued, and says
    /// whether it queued it. Returns whether the wait found undeleted entries, and nothing else.
    #[inline]
    pub fn collect(&mut self, mut enqueue: impl FnMut(RawFd, Target) -> bool) -> bool {
        let mut unknown = Vec::new();
        for (key, ready) in self.batch.iter() {
            let fd = key as u32 as RawFd;
            match self.entries.get_mut(fd as usize).filter(|entry| entry.key(fd) == key) {
                Some(entry) => {
                    entry.pending |= ready;
                    entry.queued = entry.queued || enqueue(fd, entry.target);
                }
                None => unknown.push(key),
            }
        }
        let found = unknown.len();
        unknown.retain(|&key| !self.delete_undeleted(key));
        let has_orphan = !unknown.is_empty();
        if has_orphan || self.one_shot_events > 0 {
            self.contain_orphans(has_orphan);
        }
        found > 0 && !has_orphan && found == self.batch.iter().count()
    }

    /// Deletes the entry behind an event, if `remove_lazily` left it and its number still names its file.
    #[cold]
    fn delete_undeleted(&mut self, key: u64) -> bool {
        let (fd, stamp) = (key as u32 as RawFd, (key >> 32) as u32);
        let entry = self.entries.get_mut(fd as usize).filter(|entry| entry.undeleted == stamp);
        entry.map(|entry| entry.undeleted = 0).is_some()
            && self.control(Control::Delete, fd, &Entry::default()).is_ok()
    }

    #[cold]
    fn contain_orphans(&mut self, has_orphan: bool) {
        self.may_delete_lazily = false;
        let was_one_shot = self.one_shot_events > 0;
        for (key, _) in self.batch.iter().filter(|_| was_one_shot) {
            let fd = key as u32 as RawFd;
            let entry = self.entries.get(fd as usize).filter(|entry| entry.key(fd) == key);
            if let Some(entry) = entry.filter(|entry| entry.is_level_triggered()) {
                // This fails only for a descriptor that the program has closed, which then reports nothing.
                let _ = self.epoll.control(Control::Modify, fd, entry.armed(true), key);
                self.one_shot_events = self.one_shot_events.saturating_sub(1);
            }
        }
        if has_orphan && self.entries.len() > SMALL_SET {
            self.one_shot_events = 4 * self.entries.len();
        }
        self.needs_rebuild = !was_one_shot || self.one_shot_events == 0;
    }

    /// Takes the event of a descriptor that has left the ready queue, unless it has lapsed.
    #[inline]
    pub fn take(&mut self, fd: RawFd) -> Option<(Target, Events)> {
        let entry = self.entries.get_mut(fd as usize)?;
        entry.queued = false;
        let ready = std::mem::take(&mut entry.pending);
        (ready != Events::NONE).then(|| self.stats.count_dispatch(ready))?;
        Some((entry.target, ready))
    }

    /// Whose descriptor it is, if its event is plain readability.
    #[inline(always)]
    pub fn readable(&self, fd: RawFd) -> Option<Target> {
        self.entries.get(fd as usize).filter(|entry| entry.pending == Events::READ).map(|entry| entry.target)
    }

    /// As `take`, for such a descriptor.
    #[inline(always)]
    pub fn take_readable(&mut self, fd: RawFd) {
        let entry = &mut self.entries[fd as usize];
        (entry.pending, entry.queued) = (Events::NONE, false);
        self.stats.count_dispatch(Events::READ);
    }

    /// Undoes part of a `take`. Returns the number, if it must go on the ready queue again.
    pub fn put_back(&mut self, fd: RawFd, target: Target, ready: Events) -> Option<RawFd> {
        let number = self.find(fd, target)?;
        let entry = &mut self.entries[number as usize];
        entry.pending |= ready;
        (!std::mem::replace(&mut entry.queued, true)).then_some(number)
    }

    pub fn is_pending(&self, fd: RawFd) -> bool {
        self.entries[fd as usize].pending != Events::NONE
    }

    /// Forgets an event left from an earlier turn if the kernel will repeat it while it is true.
    pub fn expire(&mut self, fd: RawFd) {
        let entry = &mut self.entries[fd as usize];
        if entry.is_level_triggered() {
            entry.pending = Events::NONE;
        }
    }

    /// An entry whose number was closed while a copy lives can only go with the whole set.
    #[cold]
    fn rebuild(&mut self) -> sys::Result<()> {
        if let Some(outer) = &self.outer {
            // It is absent after a rebuild that failed.
            let _ = outer.control(Control::Delete, self.epoll.fd(), Events::NONE, 0);
        }
        self.epoll.replace()?;
        let epoll = &self.epoll;
        for (entry, fd) in self.entries.iter().zip(0..).filter(|(entry, _)| entry.stamp != 0) {
            // Any other failure is one more descriptor that the program has closed.
            let added = epoll.control(Control::Add, fd, entry.armed(self.one_shot_events > 0), entry.key(fd));
            if let Err(errno @ (Errno::ENOMEM | Errno::ENOSPC)) = added {
                return Err(errno);
            }
        }
        if let Some(outer) = &self.outer {
            outer.control(Control::Add, epoll.fd(), Events::READ, 0)?;
        }
        self.needs_rebuild = false;
        Ok(())
    }
}
