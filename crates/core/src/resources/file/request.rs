//! What a thread does for each operation, and what comes back.

use super::Outcome;
use crate::base::error::{Error, ErrorKind};
use crate::base::value::Value;
use crate::sys::Errno;
use crate::sys::file::{self, FileStat, OFlag};
use std::borrow::Cow;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// An operation on a path. Each is the method of that name.
#[allow(missing_docs)]
pub enum PathRequest {
    ReadFile { max_size: usize },
    WriteFile { bytes: Vec<u8>, permissions: u32 },
    Open { flags: i32, permissions: u32 },
    Stat,
    Lstat,
    List,
    Rename { to: PathBuf },
    Unlink,
    Mkdir { permissions: u32 },
    Rmdir,
}

impl PathRequest {
    /// The method's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ReadFile { .. } => "read_file",
            Self::WriteFile { .. } => "write_file",
            Self::Open { .. } => "open",
            Self::Stat => "stat",
            Self::Lstat => "lstat",
            Self::List => "list",
            Self::Rename { .. } => "rename",
            Self::Unlink => "unlink",
            Self::Mkdir { .. } => "mkdir",
            Self::Rmdir => "rmdir",
        }
    }

    pub(super) fn run(self, location: &Location) -> Outcome {
        let (path, nothing) = (location.resolve(&location.path), |()| Reply::Nothing);
        let outcome = match &self {
            Self::ReadFile { max_size } => file::read_whole(&path, *max_size).map(Reply::Bytes),
            Self::WriteFile { bytes, permissions } => file::replace(&path, bytes, *permissions).map(nothing),
            Self::Open { flags, permissions } => {
                file::open(&path, OFlag::from_bits_retain(*flags), *permissions).map(Reply::Opened)
            }
            Self::Stat => file::stat(&path, true).map(Reply::Status),
            Self::Lstat => file::stat(&path, false).map(Reply::Status),
            Self::List => file::list(&path).map(Reply::Names),
            Self::Rename { to } => file::rename(&path, &location.resolve(to)).map(nothing),
            Self::Unlink => file::unlink(&path).map(nothing),
            Self::Mkdir { permissions } => file::make_directory(&path, *permissions).map(nothing),
            Self::Rmdir => file::remove_directory(&path).map(nothing),
        };
        outcome.map_err(|errno| Failed {
            errno,
            path: Some(location.path.clone()),
            detail: self.detail(errno),
        })
    }

    fn detail(self, errno: Errno) -> Detail {
        match (self, errno) {
            (Self::ReadFile { max_size }, Errno::EFBIG) => Detail::TooLarge(max_size),
            (Self::WriteFile { .. }, Errno::ENODEV) => Detail::NotRegular,
            (Self::Rename { to }, _) => Detail::Destination(to),
            _ => Detail::None,
        }
    }
}

/// An operation on an open file. Each is the method of that name.
#[allow(missing_docs)]
pub enum HandleRequest {
    ReadAt { offset: i64, length: usize },
    WriteAt { offset: i64, bytes: Vec<u8> },
    Append { bytes: Vec<u8> },
    Sync,
}

impl HandleRequest {
    /// The method's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ReadAt { .. } => "read_at",
            Self::WriteAt { .. } => "write_at",
            Self::Append { .. } => "append",
            Self::Sync => "sync",
        }
    }

    /// With `O_APPEND`, pwrite(2) on Linux writes at the end, whatever its offset.
    pub(super) fn is_misplaced_by(&self, flags: OFlag) -> bool {
        matches!(self, Self::WriteAt { .. }) && flags.contains(OFlag::O_APPEND)
    }

    pub(super) fn run(self, handle: &OwnedFd) -> Outcome {
        let (fd, nothing) = (handle.as_raw_fd(), |()| Reply::Nothing);
        let outcome = match self {
            Self::ReadAt { offset, length } => file::read_at(fd, offset, length).map(Reply::Bytes),
            Self::WriteAt { offset, bytes } => file::write_at(fd, offset, &bytes).map(nothing),
            Self::Append { bytes } => file::append(fd, &bytes).map(nothing),
            Self::Sync => file::sync(fd).map(nothing),
        };
        outcome.map_err(|errno| Failed { path: file::path_of(handle), ..errno.into() })
    }
}

/// A path, and the working directory at the time of the call: the program may change it before a thread
/// gets to the work.
pub(super) struct Location {
    path: PathBuf,
    directory: Option<PathBuf>,
}

impl Location {
    pub fn new(path: PathBuf, request: &PathRequest) -> Self {
        let is_relative =
            path.is_relative() || matches!(request, PathRequest::Rename { to } if to.is_relative());
        Self { path, directory: is_relative.then(|| std::env::current_dir().ok()).flatten() }
    }

    pub fn absolute(&self) -> PathBuf {
        self.directory.as_deref().unwrap_or(Path::new("")).join(&self.path)
    }

    fn resolve<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        // A process that has dropped privileges may be in a directory that it cannot reach from the root.
        let is_reachable = |directory: &&PathBuf| file::stat(directory, true).err() != Some(Errno::EACCES);
        self.directory
            .as_ref()
            .filter(is_reachable)
            .map_or(path.into(), |directory| directory.join(path).into())
    }
}

pub(super) enum Reply {
    Nothing,
    Bytes(Vec<u8>),
    Status(FileStat),
    Names(Vec<Vec<u8>>),
    Opened(OwnedFd),
}

impl Reply {
    /// A descriptor is no value, and is delivered apart.
    pub fn into_values(self) -> Vec<Value> {
        match self {
            Self::Nothing | Self::Opened(_) => Vec::new(),
            Self::Bytes(bytes) => vec![bytes.into()],
            Self::Names(names) => names.into_iter().map(Value::from).collect(),
            Self::Status(it) => vec![
                it.st_dev.into(),
                it.st_ino.into(),
                it.st_mode.into(),
                it.st_nlink.into(),
                it.st_uid.into(),
                it.st_gid.into(),
                it.st_rdev.into(),
                it.st_size.into(),
                it.st_atime.into(),
                it.st_mtime.into(),
                it.st_ctime.into(),
                it.st_blksize.into(),
                it.st_blocks.into(),
            ],
        }
    }
}

/// What an Error is made from, on the Loop's thread.
pub(super) struct Failed {
    errno: Errno,
    path: Option<PathBuf>,
    detail: Detail,
}

/// What the system's text leaves out.
enum Detail {
    None,
    TooLarge(usize),
    NotRegular,
    Destination(PathBuf),
}

impl From<Errno> for Failed {
    fn from(errno: Errno) -> Self {
        Self { errno, path: None, detail: Detail::None }
    }
}

impl Failed {
    pub fn into_error(self, operation: &'static str) -> Box<Error> {
        let error = Error::system(ErrorKind::File, operation, self.errno)
            .with("path", self.path.map(|path| path.into_os_string().into_vec()));
        match self.detail {
            Detail::None => error,
            Detail::TooLarge(limit) => error
                .with("message", format!("the file is larger than max_size, {limit} bytes"))
                .with("limit", limit),
            Detail::NotRegular => error.with("message", "only a regular file can be replaced"),
            Detail::Destination(to) => {
                let reason = self.errno.text();
                error.with("message", [b"to ", to.as_os_str().as_bytes(), b": ", reason.as_bytes()].concat())
            }
        }
    }
}
