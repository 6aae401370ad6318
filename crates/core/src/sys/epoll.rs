//! epoll(7).

use super::mask::{SignalSet, with_all_blocked};
use super::{Errno, Result, borrow, call, call_once};
use nix::sys::epoll::{self, EpollCreateFlags, EpollEvent, EpollFlags};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The longest wait, in milliseconds, during which a signal that came just before it may go unnoticed.
const UNGUARDED_WAIT: i32 = 100;

bitflags::bitflags! {
    /// A set of epoll flags: what is asked for, or what is ready.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Events: u32 {
        /// `EPOLLIN`
        const READ = libc::EPOLLIN as u32;
        /// `EPOLLOUT`
        const WRITE = libc::EPOLLOUT as u32;
        /// `EPOLLPRI`
        const URGENT = libc::EPOLLPRI as u32;
        /// `EPOLLERR`
        const ERROR = libc::EPOLLERR as u32;
        /// `EPOLLHUP`
        const HANG_UP = libc::EPOLLHUP as u32;
        /// `EPOLLRDHUP`
        const PEER_DONE = libc::EPOLLRDHUP as u32;
        /// `EPOLLET`
        const EDGE = libc::EPOLLET as u32;
        /// `EPOLLONESHOT`
        const ONESHOT = libc::EPOLLONESHOT as u32;
        /// Of the sets that wait for a descriptor with this flag, an event wakes the one that added it first.
        const EXCLUSIVE = libc::EPOLLEXCLUSIVE as u32;
        /// The two that the kernel reports whether or not they were asked for.
        const BROKEN = Self::ERROR.bits() | Self::HANG_UP.bits();
        /// Both directions.
        const BOTH = Self::READ.bits() | Self::WRITE.bits();
    }
}

impl Events {
    /// The empty set, for use in patterns.
    pub const NONE: Self = Self::empty();

    /// Whether any of `flags` is in the set.
    pub fn has(self, flags: Self) -> bool {
        self.intersects(flags)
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

/// A change to an epoll set.
#[derive(Clone, Copy)]
pub enum Control {
    /// `EPOLL_CTL_ADD`
    Add,
    /// `EPOLL_CTL_MOD`
    Modify,
    /// `EPOLL_CTL_DEL`
    Delete,
}

/// What one wait returned.
#[derive(Default)]
pub struct Batch(Vec<libc::epoll_event>);

impl Batch {
    /// Each ready descriptor's key and flags.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Events)> + '_ {
        self.0.iter().map(|event| (event.u64, Events::from_bits_retain(event.events)))
    }
}

/// An epoll instance.
pub struct Epoll(Option<epoll::Epoll>);

impl Epoll {
    /// An empty, close-on-exec set.
    pub fn new() -> Result<Self> {
        Ok(Self(Some(call("epoll_create1", || epoll::Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))?)))
    }

    /// Starts afresh. The old set closes first, so this works at the descriptor limit too.
    pub fn replace(&mut self) -> Result<()> {
        self.0 = None;
        *self = Self::new()?;
        Ok(())
    }

    /// Its descriptor number, or -1 after a `replace` that failed.
    pub fn fd(&self) -> RawFd {
        self.0.as_ref().map_or(-1, |epoll| epoll.0.as_raw_fd())
    }

    /// Adds, changes or deletes one entry.
    pub fn control(&self, control: Control, fd: RawFd, events: Events, key: u64) -> Result<()> {
        // epoll_ctl(2): an exclusive entry can be neither one-shot nor modified.
        let events = if events.has(Events::ONESHOT) { events - Events::EXCLUSIVE } else { events };
        match (control, self.control_once(control, fd, events, key)) {
            (Control::Modify, Err(Errno::EINVAL)) => {
                self.control_once(Control::Delete, fd, Events::NONE, 0)?;
                self.control_once(Control::Add, fd, events, key)
            }
            (_, outcome) => outcome,
        }
    }

    fn control_once(&self, control: Control, fd: RawFd, events: Events, key: u64) -> Result<()> {
        let epoll = self.0.as_ref().ok_or(Errno::EBADF)?;
        let mut event = EpollEvent::new(EpollFlags::from_bits_retain(events.bits() as i32), key);
        call("epoll_ctl", || match control {
            Control::Add => epoll.add(borrow(fd), event),
            Control::Modify => epoll.modify(borrow(fd), &mut event),
            Control::Delete => epoll.delete(borrow(fd)),
        })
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

    /// Raw, since nix lacks epoll_pwait(2) and fills only initialised memory.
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
                Some(mask) => libc::epoll_pwait(fd, room, capacity, milliseconds, mask.0.as_ref()),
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
