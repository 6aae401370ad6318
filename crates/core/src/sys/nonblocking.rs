//! Never blocking on a descriptor that the program gave us, without changing it for others.
//!
//! `O_NONBLOCK` belongs to the open file description, which other processes may share. Sockets have
//! `MSG_DONTWAIT`; this module is for the calls that do not.

use super::Result;
use super::fork::ForkEpoch;
use super::io::{self, UninitBuf};
use super::ioctl::{Query, ask};
use nix::fcntl::OFlag;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Returns whether that was a change.
fn set_nonblocking(fd: RawFd, is_on: bool) -> Result<bool> {
    let found = io::status_flags(fd)?;
    let wanted = if is_on { found | OFlag::O_NONBLOCK } else { found - OFlag::O_NONBLOCK };
    if wanted != found {
        io::set_status_flags(fd, wanted)?;
    }
    Ok(wanted != found)
}

/// The last resort: sets the flag for the length of one call.
pub fn briefly<T>(fd: RawFd, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_blocking = set_nonblocking(fd, true)?;
    let outcome = work();
    if was_blocking {
        let _ = set_nonblocking(fd, false);
    }
    outcome
}

/// How one descriptor of a pipe or terminal is read and written.
///
/// A pipe takes `RWF_NOWAIT` until the kernel refuses it. Then, as for a terminal, the file is opened
/// again, which gives a description of our own.
#[derive(Default)]
pub struct Access(OnceCell<Option<OwnedFd>>);

impl Access {
    /// Returns the part of `room` that it filled.
    pub fn read<'a>(&self, fd: RawFd, is_pipe: bool, room: &'a mut UninitBuf) -> Result<&'a [u8]> {
        let read = |room: &mut UninitBuf| {
            if is_pipe && self.0.get().is_none() {
                let outcome = io::read_without_waiting(fd, room, -1).map(<[u8]>::len);
                if !io::is_unsupported(&outcome) {
                    return outcome;
                }
            }
            self.with_flag(fd, |fd| io::read_into(fd, room).map(<[u8]>::len))
        };
        let count = read(room)?;
        // SAFETY: either read has just filled that many bytes at the start of the room.
        Ok(unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), count) })
    }

    /// Raises no `SIGPIPE`.
    pub fn write(&self, fd: RawFd, is_pipe: bool, parts: &[IoSlice<'_>]) -> Result<usize> {
        if is_pipe && self.0.get().is_none() {
            let outcome = io::write_to_pipe_with(fd, parts, libc::RWF_NOWAIT);
            if !io::is_unsupported(&outcome) {
                return outcome;
            }
        }
        self.with_flag(fd, |fd| if is_pipe { io::write_to_pipe(fd, parts) } else { io::write(fd, parts) })
    }

    fn with_flag(&self, fd: RawFd, work: impl FnOnce(RawFd) -> Result<usize>) -> Result<usize> {
        match self.0.get_or_init(|| reopen(fd)) {
            Some(private) => work(private.as_raw_fd()),
            None => briefly(fd, || work(fd)),
        }
    }
}

/// `None` where a second open fails, gives another file, or does harm.
#[cold]
fn reopen(fd: RawFd) -> Option<OwnedFd> {
    // Opening a pseudoterminal's master makes a new one, and opening a serial port raises DTR.
    if ask(fd, Query::PtyNumber).is_ok() || ask(fd, Query::ModemBits).is_ok() {
        return None;
    }
    let mode = io::status_flags(fd).ok()? & (OFlag::O_ACCMODE | OFlag::O_DIRECT);
    let opened = io::open_again(fd, mode).ok()?;
    // `/dev/tty` may name another terminal by now.
    (ask(opened.as_raw_fd(), Query::TerminalDevice) == ask(fd, Query::TerminalDevice)).then_some(())?;
    io::above_standard(opened).ok()
}

#[derive(Default)]
struct AdoptedListener {
    users: usize,
    /// The process that found it blocking, and so must make it so again.
    changed_by: Option<ForkEpoch>,
}

thread_local! {
    /// accept(2) has no flag of its own. Workers race for each connection, so `briefly` would let one
    /// clear the flag under another: it stays set until the Listener ends.
    static LISTENERS: RefCell<BTreeMap<RawFd, AdoptedListener>> = const { RefCell::new(BTreeMap::new()) };
}

/// Makes a listening socket nonblocking until [`release_listener`].
pub fn adopt_listener(fd: RawFd) -> Result<()> {
    io::set_close_on_exec(fd, true)?;
    LISTENERS.with_borrow_mut(|listeners| listeners.entry(fd).or_default().users += 1);
    renew_listener(fd);
    Ok(())
}

/// Sets an adopted socket's flag again, since another process clears it when its own Listener ends.
#[inline]
pub(super) fn renew_listener(fd: RawFd) {
    LISTENERS.with_borrow_mut(|listeners| {
        if let Some(listener) = listeners.get_mut(&fd).filter(|_| set_nonblocking(fd, true) == Ok(true)) {
            listener.changed_by = Some(ForkEpoch::current());
        }
    });
}

/// Undoes [`adopt_listener`]. Does nothing for any other descriptor.
pub fn release_listener(fd: RawFd) {
    // The interpreter may outlast this thread's storage.
    let _ = LISTENERS.try_with(|listeners| {
        let mut listeners = listeners.borrow_mut();
        let Some(listener) = listeners.get_mut(&fd) else { return };
        listener.users -= 1;
        if listener.users == 0 {
            listener.restore(fd);
            listeners.remove(&fd);
        }
    });
}

/// Restores the flags of all adopted sockets, for a process that is about to end.
pub fn restore_listeners() {
    let _ = LISTENERS.try_with(|all| all.borrow_mut().iter_mut().for_each(|(&fd, one)| one.restore(fd)));
}

impl AdoptedListener {
    fn restore(&mut self, fd: RawFd) {
        if self.changed_by.take().is_some_and(|process| process.is_current()) {
            let _ = set_nonblocking(fd, false);
        }
    }
}
