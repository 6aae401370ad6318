//! epoll(7).

use super::mask::{SignalSet, with_all_blocked};
use super::{Errno, Result, call, call_once, own};
use std::ops::{BitAnd, BitOr, BitOrAssign};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// In milliseconds.
const UNGUARDED_WAIT: i32 = 100;

/// A set of epoll flags: what is asked for, or what is ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Events(u32);

#[allow(missing_docs)]
impl Events {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self(libc::EPOLLIN as u32);
    pub const WRITE: Self = Self(libc::EPOLLOUT as u32);
    pub const URGENT: Self = Self(libc::EPOLLPRI as u32);
    pub const ERROR: Self = Self(libc::EPOLLERR as u32);
    pub const HANG_UP: Self = Self(libc::EPOLLHUP as u32);
    pub const PEER_DONE: Self = Self(libc::EPOLLRDHUP as u32);
    pub const EDGE: Self = Self(libc::EPOLLET as u32);
    pub const ONESHOT: Self = Self(libc::EPOLLONESHOT as u32);
    /// Of the sets that wait for a descriptor with this flag, an event wakes the one that added it first.
    pub const EXCLUSIVE: Self = Self(libc::EPOLLEXCLUSIVE as u32);
    /// The two that the kernel reports whether or not they were asked for.
    pub const BROKEN: Self = Self(Self::ERROR.0 | Self::HANG_UP.0);

    /// Both directions.
    pub const BOTH: Self = Self(Self::READ.0 | Self::WRITE.0);

    /// Whether any of `flags` is in the set.
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    /// These flags if the condition holds, otherwise none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// A hang-up is reported even without interest. Edge triggering reports it once, so nothing spins.
    pub fn or_quiet(self) -> Self {
        if self == Self::NONE { Self::EDGE } else { self }
    }
}

impl BitOr for Events {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Events {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Events {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// A change to an epoll set.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Control {
    Add,
    Modify,
    Delete,
}

/// What one wait returned.
#[derive(Default)]
pub struct Batch(Vec<libc::epoll_event>);

impl Batch {
    /// Each ready descriptor's key and flags.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Events)> + '_ {
        self.0.iter().map(|event| (event.u64, Events(event.events)))
    }
}

/// An epoll instance.
pub struct Epoll(Option<OwnedFd>);

impl Epoll {
    /// An empty, close-on-exec set.
    pub fn new() -> Result<Self> {
        // SAFETY: no pointers are passed, and the descriptor is new.
        unsafe { Ok(Self(Some(own(call("epoll_create1", || libc::epoll_create1(libc::EPOLL_CLOEXEC))?)))) }
    }

    /// Starts afresh. The old set closes first, so this works at the descriptor limit too.
    pub fn replace(&mut self) -> Result<()> {
        self.0 = None;
        *self = Self::new()?;
        Ok(())
    }

    /// Its descriptor number, or -1 after a `replace` that failed.
    pub fn fd(&self) -> RawFd {
        self.0.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    }

    /// Adds, changes or deletes one entry.
    pub fn control(&self, control: Control, fd: RawFd, events: Events, key: u64) -> Result<()> {
        // epoll_ctl(2): an exclusive entry can be neither one-shot nor modified.
        let events =
            if events.has(Events::ONESHOT) { Events(events.0 & !Events::EXCLUSIVE.0) } else { events };
        match (control, self.control_once(control, fd, events, key)) {
            (Control::Modify, Err(Errno(libc::EINVAL))) => {
                self.control_once(Control::Delete, fd, Events::NONE, 0)?;
                self.control_once(Control::Add, fd, events, key)
            }
            (_, outcome) => outcome,
        }
    }

    fn control_once(&self, control: Control, fd: RawFd, events: Events, key: u64) -> Result<()> {
        let operation = match control {
            Control::Add => libc::EPOLL_CTL_ADD,
            Control::Modify => libc::EPOLL_CTL_MOD,
            Control::Delete => libc::EPOLL_CTL_DEL,
        };
        let mut event = libc::epoll_event { events: events.0, u64: key };
        // SAFETY: `event` outlives the call.
        call("epoll_ctl", || unsafe { libc::epoll_ctl(self.fd(), operation, fd, &mut event) }).map(drop)
    }

    /// Waits for up to `capacity` entries; a negative timeout has no limit. `EINTR` is the caller's.
    ///
    /// A handler that sets `signals` just before the wait does not interrupt it. Closing that gap costs
    /// two more calls, so only a wait that has outlasted `UNGUARDED_WAIT` pays for it.
    #[inline]
    pub fn wait(
        &self,
        batch: &mut Batch,
        capacity: usize,
        milliseconds: i32,
        signals: &AtomicI32,
    ) -> Result<usize> {
        if (0..=UNGUARDED_WAIT).contains(&milliseconds) {
            return self.wait_under(None, batch, capacity, milliseconds);
        }
        let rest = if milliseconds < 0 { milliseconds } else { milliseconds - UNGUARDED_WAIT };
        match self.wait_under(None, batch, capacity, UNGUARDED_WAIT) {
            Ok(0) => with_all_blocked(|usual| match signals.load(Relaxed) {
                0 => self.wait_under(Some(usual), batch, capacity, rest),
                _ => Err(Errno::EINTR),
            }),
            outcome => outcome,
        }
    }

    #[inline]
    fn wait_under(
        &self,
        mask: Option<&SignalSet>,
        batch: &mut Batch,
        capacity: usize,
        milliseconds: i32,
    ) -> Result<usize> {
        batch.0.clear();
        batch.0.reserve(capacity);
        let (fd, room, capacity) = (self.fd(), batch.0.as_mut_ptr(), capacity as i32);
        // SAFETY: there is room for `capacity` entries, and the kernel has filled `count` of them.
        unsafe {
            let count = call_once("epoll_wait", || match mask {
                None => libc::epoll_wait(fd, room, capacity, milliseconds),
                Some(mask) => libc::epoll_pwait(fd, room, capacity, milliseconds, &mask.0),
            })?;
            batch.0.set_len(count);
            Ok(count)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_that_came_just_before_the_wait_ends_it() {
        let wait =
            |signals, limit| Epoll::new()?.wait(&mut Batch::default(), 1, limit, &AtomicI32::new(signals));
        assert_eq!(wait(1, 20_000), Err(Errno::EINTR));
        assert_eq!(wait(0, UNGUARDED_WAIT + 1), Ok(0));
    }
}
