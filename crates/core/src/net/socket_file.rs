//! The file of a Unix socket: made at `bind`, and removed by the process that is responsible for it.

use super::endpoint::{PathOptions, setup_error};
use crate::base::error::{Result, refuse};
use crate::sys::address::Address;
use crate::sys::fork::ForkEpoch;
use crate::sys::{Errno, socket};
use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A socket file. Dropping this removes it, in the process that is responsible for it.
pub struct SocketFile {
    /// Absolute, since the program may change directory.
    path: PathBuf,
    /// Tells it from a successor's socket at the same path.
    identity: (u64, u64),
    /// The process that is to remove it, if any.
    remover: Option<ForkEpoch>,
    removes_on_close: bool,
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Whether no socket is bound to a socket file. The probe is a datagram socket, which a live listener
/// turns away with `EPROTOTYPE` and never sees.
fn is_abandoned(address: &Address) -> bool {
    socket::create(socket::AF_UNIX, socket::SockType::Datagram)
        .is_ok_and(|probe| socket::connect(probe.as_raw_fd(), address) == Err(Errno::ECONNREFUSED))
}

impl SocketFile {
    /// Binds `fd` to a new file, or to an abstract name, which has none. Until `mark_established`,
    /// dropping the result always removes the file.
    pub fn bind(fd: RawFd, name: &[u8], options: PathOptions) -> Result<Option<Self>> {
        let fail = |operation, errno: Errno| setup_error(operation, errno).with("path", name.to_vec());
        let address = Address::unix(name).map_err(|errno| fail("bind", errno))?;
        if address.is_abstract() {
            if options.permissions.is_some() {
                return refuse(
                    "permissions cannot protect an abstract name: use a path, or check peer_credentials",
                );
            }
            return Ok(socket::bind(fd, &address).map(|()| None).map_err(|errno| fail("bind", errno))?);
        }
        let path = Path::new(OsStr::from_bytes(name));
        let may_replace = |file: &Metadata| {
            options.unlink.unwrap_or_else(|| file.file_type().is_socket() && is_abandoned(&address))
        };
        match fs::symlink_metadata(path) {
            Ok(file) if !may_replace(&file) => return refuse(format!("{} already exists", path.display())),
            Ok(file) if !file.file_type().is_socket() => {
                return refuse(format!("refusing to unlink the non-socket path {}", path.display()));
            }
            Ok(_) => fs::remove_file(path).map_err(|error| fail("unlink", error.into()))?,
            Err(_) => {}
        }
        socket::bind(fd, &address).map_err(|errno| fail("bind", errno))?;
        let file = Self {
            identity: identity(&fs::symlink_metadata(path).map_err(|error| fail("bind", error.into()))?),
            path: std::path::absolute(path).unwrap_or_else(|_| path.into()),
            remover: Some(ForkEpoch::current()),
            removes_on_close: options.unlink_on_close,
        };
        if let Some(mode) = options.permissions {
            fs::set_permissions(path, Permissions::from_mode(mode))
                .map_err(|error| fail("chmod", error.into()))?;
        }
        Ok(Some(file))
    }

    /// Setup has succeeded, so `unlink_on_close` now decides.
    pub fn mark_established(&mut self) {
        self.remover = self.remover.filter(|_| self.removes_on_close);
    }

    /// Makes the file outlive this value.
    pub fn leave(&mut self) {
        self.remover = None;
    }

    /// This process takes over the duty to remove it.
    pub fn inherit(&mut self) {
        self.remover = self.remover.map(|_| ForkEpoch::current());
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let is_ours = |file: Metadata| file.file_type().is_socket() && identity(&file) == self.identity;
        if self.remover.is_some_and(ForkEpoch::is_current)
            && fs::symlink_metadata(&self.path).is_ok_and(is_ours)
        {
            let _ = fs::remove_file(&self.path);
        }
    }
}
