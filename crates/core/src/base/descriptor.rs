//! A descriptor that a resource uses, and who closes it.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Release it through `Context::release_descriptor`, which also ends its registration.
pub enum Descriptor {
    /// Only the core knows of it.
    Own(OwnedFd),
    /// It belongs to one of the host's handles, which the host keeps pinned until it is released.
    Handle {
        /// Its number.
        fd: RawFd,
        /// Whether releasing it closes the handle.
        owned: bool,
    },
}

impl Descriptor {
    /// Its number.
    #[inline]
    pub fn fd(&self) -> RawFd {
        match self {
            Self::Own(fd) => fd.as_raw_fd(),
            Self::Handle { fd, .. } => *fd,
        }
    }

    /// The host has made a handle for it, and will close it from now on.
    pub fn pass_to_handle(&mut self) {
        let fd = self.fd();
        if let Self::Own(_) = self {
            std::mem::forget(std::mem::replace(self, Self::Handle { fd, owned: true }));
        }
    }

    /// Its handle will stay open when it is released.
    pub fn disown(&mut self) {
        if let Self::Handle { owned, .. } = self {
            *owned = false;
        }
    }
}
