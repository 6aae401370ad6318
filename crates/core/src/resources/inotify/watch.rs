//! One subscription to a path. It is a resource so that it can outlive its Inotify, but no Loop lists it.

use super::Inotify;
use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::resource::Resource;
use crate::engine::runtime::Runtime;
use crate::sys::inotify::{IN_ALL_EVENTS, IN_ATTRIB, IN_IGNORED, IN_UNMOUNT};
use crate::sys::inotify::{IN_CREATE, IN_DELETE, IN_MOVE_SELF, IN_MOVED_FROM, IN_MOVED_TO};
use crate::sys::inotify::{IN_DONT_FOLLOW, IN_EXCL_UNLINK, IN_ONLYDIR};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

/// The records by which a recursive Watch keeps track of its folders.
const TREE_CHANGES: u32 = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_MOVE_SELF | IN_ATTRIB;

/// What a Watch asks for.
#[derive(Clone)]
pub struct Request {
    pub(super) path: Rc<CStr>,
    pub(super) interest: u32,
    /// `IN_ONLYDIR`, `IN_DONT_FOLLOW` and `IN_EXCL_UNLINK`.
    pub(super) flags: u32,
    pub(super) follows_path: bool,
    /// For a recursive Watch, the names of the folders that it does not enter.
    pub(super) excluded: Option<Rc<[Vec<u8>]>>,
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
        let interest = match named & IN_ALL_EVENTS {
            0 if has_on_event => IN_ALL_EVENTS,
            0 => return refuse("at least one monitorable callback is required"),
            interest => interest,
        };
        let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
        let follows_path = flags.follows_path;
        let flags = bit(flags.only_dir, IN_ONLYDIR)
            | bit(flags.dont_follow, IN_DONT_FOLLOW)
            | bit(flags.excl_unlink, IN_EXCL_UNLINK);
        Ok(Self { path: path.into(), interest, flags, follows_path, excluded: None })
    }

    /// Also covers the folders below the path, except those with these names.
    pub fn recursive(self, excluded: Vec<Vec<u8>>) -> Self {
        Self { flags: self.flags | IN_ONLYDIR, follows_path: false, excluded: Some(excluded.into()), ..self }
    }

    /// What to ask of the kernel. While a replaced file is still open or linked somewhere, the change
    /// of its link count is the only sign of the replacement.
    pub(super) fn kernel_mask(&self) -> u32 {
        let needs_link_count =
            self.follows_path && !Path::new(OsStr::from_bytes(self.path.to_bytes())).is_dir();
        let tree_changes = if self.excluded.is_some() { TREE_CHANGES } else { 0 };
        self.interest | self.flags | tree_changes | if needs_link_count { IN_ATTRIB } else { 0 }
    }

    /// The kernel reports the union of an inode's interests, so each Watch picks its own.
    pub(super) fn wants(&self, mask: u32) -> bool {
        mask & (self.interest | IN_UNMOUNT | IN_IGNORED) != 0
    }

    pub(super) fn excludes_unlinked(&self) -> bool {
        self.flags & IN_EXCL_UNLINK != 0
    }
}

/// The state of one `Linux::Event::Kernel::Inotify::Watch`.
pub struct Watch {
    pub(super) request: Request,
    pub(super) parent: Handle,
    /// Its place in its parent's order of creation.
    pub(super) serial: u64,
    pub(super) terminal_state: Option<ObjectState>,
}

impl Resource for Watch {}

impl Watch {
    /// A Watch for [`Inotify::add`].
    pub fn new(request: Request) -> Self {
        Self { request, parent: Handle::NONE, serial: 0, terminal_state: None }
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
        self.terminal_state
            .unwrap_or_else(|| if is_installed() { ObjectState::Active } else { ObjectState::Pending })
    }

    /// Ends a Watch, unless it has ended. No callback of it follows.
    pub fn cancel(runtime: &mut Runtime, handle: Handle) -> Result<()> {
        let Some(&Self { parent, serial, terminal_state: None, .. }) = runtime.get(handle) else {
            return Ok(());
        };
        runtime.command(parent, |inotify: &mut Inotify, cx| {
            inotify.remove_watch(cx, serial, ObjectState::Cancelled);
            Ok(())
        })
    }
}
