//! One subscription to a path. It is a resource so that it can outlive its Inotify, but no Loop lists it.

use super::Inotify;
use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::resource::Resource;
use crate::engine::runtime::Runtime;
use crate::sys;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

/// What a Watch asks for.
#[derive(Clone)]
pub struct Request {
    pub(super) path: Rc<CStr>,
    pub(super) interest: u32,
    /// `IN_ONLYDIR`, `IN_DONT_FOLLOW` and `IN_EXCL_UNLINK`.
    pub(super) flags: u32,
    pub(super) follows_path: bool,
}

/// How a path is watched.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Flags {
    pub only_dir: bool,
    pub dont_follow: bool,
    pub excl_unlink: bool,
    /// Move to the file that replaces the watched one.
    pub follows_path: bool,
}

impl Request {
    /// `named` has the bits that have a callback of their own. Without any, `on_event` means all.
    pub fn new(path: Vec<u8>, named: u32, has_on_event: bool, flags: Flags) -> Result<Self> {
        let Ok(path) = CString::new(path) else { return refuse("path must not contain NUL") };
        let interest = match named & sys::inotify::IN_ALL_EVENTS {
            0 if has_on_event => sys::inotify::IN_ALL_EVENTS,
            0 => return refuse("at least one monitorable callback is required"),
            interest => interest,
        };
        let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
        let follows_path = flags.follows_path;
        let flags = bit(flags.only_dir, sys::inotify::IN_ONLYDIR)
            | bit(flags.dont_follow, sys::inotify::IN_DONT_FOLLOW)
            | bit(flags.excl_unlink, sys::inotify::IN_EXCL_UNLINK);
        Ok(Self { path: path.into(), interest, flags, follows_path })
    }

    /// What to ask of the kernel. While a replaced file is still open or linked somewhere, the change
    /// of its link count is the only sign of the replacement.
    pub(super) fn kernel_mask(&self) -> u32 {
        let needs_link_count =
            self.follows_path && !Path::new(OsStr::from_bytes(self.path.to_bytes())).is_dir();
        self.interest | self.flags | if needs_link_count { sys::inotify::IN_ATTRIB } else { 0 }
    }

    /// The kernel reports the union of an inode's interests, so each Watch picks its own.
    pub(super) fn wants(&self, mask: u32) -> bool {
        mask & (self.interest | sys::inotify::IN_UNMOUNT | sys::inotify::IN_IGNORED) != 0
    }

    pub(super) fn excludes_unlinked(&self) -> bool {
        self.flags & sys::inotify::IN_EXCL_UNLINK != 0
    }
}

/// See the module.
pub struct Watch {
    pub(super) request: Request,
    pub(super) parent: Handle,
    /// Its place in its parent's order of creation.
    pub(super) serial: u64,
    pub(super) ending: Option<ObjectState>,
}

impl Resource for Watch {}

impl Watch {
    /// A Watch for [`Inotify::add`].
    pub fn new(request: Request) -> Self {
        Self { request, parent: Handle::NONE, serial: 0, ending: None }
    }

    /// The absolute path.
    pub fn path(&self) -> &[u8] {
        self.request.path.to_bytes()
    }

    /// Its Inotify, which may be gone.
    pub fn parent(&self) -> Handle {
        self.parent
    }

    /// The `state` method's answer.
    pub fn state(&self, runtime: &Runtime) -> ObjectState {
        let is_installed = || runtime.get(self.parent).and_then(Inotify::fd).is_some();
        self.ending.unwrap_or_else(|| if is_installed() { ObjectState::Active } else { ObjectState::Pending })
    }

    /// Ends a Watch, unless it has ended. No callback of it follows.
    pub fn cancel(runtime: &mut Runtime, handle: Handle) -> Result<()> {
        let Some(&Self { parent, serial, ending: None, .. }) = runtime.get(handle) else { return Ok(()) };
        runtime.command(parent, |inotify: &mut Inotify, cx| {
            inotify.cancel(cx, serial);
            Ok(())
        })
    }
}
