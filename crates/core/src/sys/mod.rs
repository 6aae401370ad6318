//! The only module that talks to the kernel, and the only one with `unsafe`.
#![allow(unsafe_code)]

pub mod address;
pub mod environment;
pub mod epoll;
mod errno;
#[cfg(feature = "faults")]
mod faults;
pub mod fork;
pub mod heap;
pub mod inotify;
pub mod io;
pub mod lookup;
pub mod mask;
pub mod nonblocking;
pub mod packets;
pub mod pktinfo;
pub mod process;
pub mod queues;
pub mod reaper;
pub mod signal;
pub mod socket;
pub mod spawn;
pub mod ssl;
pub mod time;
pub mod uring;
pub mod worker;
pub mod x509;

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};

pub use errno::Errno;

/// The outcome of a system call.
pub type Result<T> = std::result::Result<T, Errno>;

/// The seam for calls made through nix. Repeats after `EINTR`: none of these calls sleeps.
#[inline(always)]
#[allow(dead_code)]
fn call_nix<T>(_name: &'static str, mut call: impl FnMut() -> nix::Result<T>) -> Result<T> {
    loop {
        #[cfg(feature = "faults")]
        match faults::strike(_name) {
            Err(Errno::EINTR) => continue,
            outcome => outcome?,
        }
        match call() {
            Err(nix::Error::EINTR) => {}
            outcome => return Ok(outcome?),
        }
    }
}

/// Lends a descriptor number to nix, which wants a `BorrowedFd`.
#[inline(always)]
#[allow(dead_code)]
fn borrow<'a>(fd: RawFd) -> BorrowedFd<'a> {
    // -1 is not a valid `BorrowedFd`; any other negative number gets the same `EBADF`.
    // SAFETY: the value is used for one system call, and the caller holds the descriptor open.
    unsafe { BorrowedFd::borrow_raw(if fd == -1 { -2 } else { fd }) }
}

/// The seam that every system call passes through.
#[inline(always)]
fn call_once<T: Into<Returned>>(_name: &'static str, call: impl FnOnce() -> T) -> Result<usize> {
    #[cfg(feature = "faults")]
    faults::strike(_name)?;
    usize::try_from(call().into().0).map_err(|_| Errno::last())
}

/// As [`call_once`], and again after `EINTR`: none of these calls sleeps.
#[inline(always)]
fn call<T: Into<Returned>>(name: &'static str, mut call: impl FnMut() -> T) -> Result<usize> {
    loop {
        match call_once(name, &mut call) {
            Err(Errno::EINTR) => {}
            outcome => return outcome,
        }
    }
}

/// Takes ownership of what a call that makes a descriptor returned.
///
/// # Safety
/// `fd` is open and nothing else owns it.
unsafe fn own(fd: usize) -> OwnedFd {
    // SAFETY: the caller's promise.
    unsafe { OwnedFd::from_raw_fd(fd as RawFd) }
}

/// A return value of any width, negative on failure.
struct Returned(i64);

impl From<i32> for Returned {
    fn from(value: i32) -> Self {
        Self(value.into())
    }
}

impl From<i64> for Returned {
    fn from(value: i64) -> Self {
        Self(value)
    }
}

impl From<isize> for Returned {
    fn from(value: isize) -> Self {
        Self(value as i64)
    }
}
