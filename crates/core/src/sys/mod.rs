//! The only module that talks to the kernel, and the only one with `unsafe`.
#![allow(unsafe_code)]

pub mod address;
pub mod environment;
pub mod epoll;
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
pub mod x509;

use std::borrow::Cow;
use std::ffi::CStr;
use std::fmt;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

/// The error number of a failed system call. Displays as the system's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

/// The outcome of a system call.
pub type Result<T> = std::result::Result<T, Errno>;

impl Errno {
    /// The call would have had to wait.
    pub const AGAIN: Self = Self(libc::EAGAIN);

    fn last() -> Self {
        std::io::Error::last_os_error().into()
    }
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EINVAL))
    }
}

impl Errno {
    /// The system's text. It is kept, since finding it takes locks and a server may meet it all the time.
    pub fn text(self) -> Cow<'static, str> {
        static TEXTS: [OnceLock<String>; 134] = [const { OnceLock::new() }; 134];
        let find = || {
            let mut text = [0u8; 128];
            // SAFETY: strerror_r writes at most the given length, and the last byte stays NUL.
            unsafe { libc::strerror_r(self.0, text.as_mut_ptr().cast(), text.len() - 1) };
            CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
        };
        TEXTS
            .get(self.0 as usize)
            .map_or_else(|| find().into(), |text| text.get_or_init(find).as_str().into())
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text())
    }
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
            Err(Errno(libc::EINTR)) => {}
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
