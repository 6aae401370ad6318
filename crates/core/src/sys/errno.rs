//! Error numbers.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

/// The error number of a failed system call. Displays as the system's text.
///
/// nix's enum is not used: it drops numbers that it does not know, and its texts differ from `$!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

macro_rules! constants {
    ($($name:ident)*) => {
        impl Errno {
            $(#[doc = "As in errno(3)."] pub const $name: Self = Self(libc::$name);)*
        }
    };
}

constants! {
    E2BIG EACCES EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EAGAIN EBADF EBUSY ECANCELED ECHILD ECONNABORTED
    ECONNREFUSED ECONNRESET EDESTADDRREQ EDQUOT EEXIST EFBIG EHOSTUNREACH EINPROGRESS EINTR EINVAL EIO
    EISDIR ELOOP EMFILE EMSGSIZE ENAMETOOLONG ENETUNREACH ENFILE ENOBUFS ENODEV ENOENT ENOMEM ENOSPC
    ENOSYS ENOTCONN ENOTDIR ENOTEMPTY ENOTSOCK ENOTTY ENXIO EOPNOTSUPP EPERM EPIPE EPROTO EROFS ESPIPE
    ESRCH ETIMEDOUT ETOOMANYREFS EXDEV
}

impl Errno {
    /// The call would have had to wait.
    pub const AGAIN: Self = Self::EAGAIN;

    pub(super) fn last() -> Self {
        Self(nix::Error::last_raw())
    }

    /// The system's text. It is cached, since strerror(3) takes locks.
    pub fn text(self) -> Cow<'static, str> {
        static TEXTS: [OnceLock<String>; 134] = [const { OnceLock::new() }; 134];
        let find = || {
            let text = std::io::Error::from_raw_os_error(self.0).to_string();
            text.rsplit_once(" (os error").map_or(&text[..], |(text, _)| text).to_owned()
        };
        TEXTS
            .get(self.0 as usize)
            .map_or_else(|| find().into(), |text| text.get_or_init(find).as_str().into())
    }
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        error.raw_os_error().map_or(Self::EINVAL, Self)
    }
}

impl From<nix::Error> for Errno {
    #[inline]
    fn from(error: nix::Error) -> Self {
        Self(error as i32)
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text())
    }
}
