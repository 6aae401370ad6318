//! The only module that talks to the kernel, and the only one with `unsafe`.
//!
//! Calls go through nix. Each raw `libc` call says why nix does not serve.
#![allow(unsafe_code)]

pub mod address;
pub mod environment;
pub mod epoll;
mod errno;
#[cfg(feature = "faults")]
mod faults;
pub mod file;
pub mod fork;
pub mod heap;
pub mod inotify;
pub mod io;
mod ioctl;
pub mod lookup;
pub mod mask;
pub mod multicast;
pub mod nonblocking;
pub mod outbox;
pub mod packets;
pub mod pktinfo;
pub mod process;
pub mod queues;
pub mod reaper;
pub mod rights;
pub mod signal;
pub mod socket;
pub mod sockopt;
pub mod spawn;
pub mod ssl;
pub mod terminal;
pub mod time;
pub mod uring;
pub mod worker;
pub mod x509;

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};

pub use errno::Errno;

/// The outcome of a system call.
pub type Result<T> = std::result::Result<T, Errno>;

/// Lends a descriptor number to nix, which wants a `BorrowedFd`.
#[inline(always)]
fn borrow<'a>(fd: RawFd) -> BorrowedFd<'a> {
    // -1 is not a valid `BorrowedFd`; any other negative number gets the same `EBADF`.
    // SAFETY: the value is used for one system call, and the caller holds the descriptor open.
    unsafe { BorrowedFd::borrow_raw(if fd == -1 { -2 } else { fd }) }
}

/// The seam that every system call passes through, so that tests can make it fail.
#[inline(always)]
fn call_once<T: Returned>(_name: &'static str, call: impl FnOnce() -> T) -> Result<T::Value> {
    #[cfg(feature = "faults")]
    faults::strike(_name)?;
    call().into_result()
}

/// As [`call_once`], and again after `EINTR`.
#[inline(always)]
fn call<T: Returned>(name: &'static str, mut call: impl FnMut() -> T) -> Result<T::Value> {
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

/// What a system call returns: nix's result, or libc's integer that is negative on failure.
trait Returned {
    type Value;
    fn into_result(self) -> Result<Self::Value>;
}

impl<T> Returned for nix::Result<T> {
    type Value = T;
    #[inline(always)]
    fn into_result(self) -> Result<T> {
        Ok(self?)
    }
}

macro_rules! returned_integers {
    ($($integer:ty)*) => {$(
        impl Returned for $integer {
            type Value = usize;
            #[inline(always)]
            fn into_result(self) -> Result<usize> {
                usize::try_from(self).map_err(|_| Errno::last())
            }
        }
    )*};
}

returned_integers!(i32 i64 isize);
