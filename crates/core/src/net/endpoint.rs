//! Binding: to a host and port, or to a path that is ours to remove.

use super::options::Settings;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::sys::address::Address;
use crate::sys::fork::ForkEpoch;
use crate::sys::{Errno, socket};
use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A place as the program named it.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Endpoint {
    Host { host: Vec<u8>, port: u16 },
    Path(Vec<u8>),
    Packed { address: Address, family: i32 },
}

impl Endpoint {
    /// Adds the fields that name it.
    pub fn describe(&self, error: Box<Error>) -> Box<Error> {
        match self {
            Self::Host { host, port } => error.with("host", host.clone()).with("port", *port),
            Self::Path(path) => error.with("path", path.clone()),
            Self::Packed { address, family } => describe_address(address, error).with("family", *family),
        }
    }
}

/// Names a packed address in the error's text.
pub fn describe_address(address: &Address, error: Box<Error>) -> Box<Error> {
    let text = address.ip().map(|ip| ip.to_string().into_bytes());
    error.with("address", text.or_else(|| address.path().map(Vec::from)))
}

/// Whether an IP socket is its own peer. That happens when it connects to a local port that is closed,
/// and the kernel picks that same port as the source.
pub fn is_own_address(fd: RawFd, peer: &Address) -> bool {
    peer.ip().is_some_and(|peer| socket::local_address(fd).is_ok_and(|local| local.ip() == Some(peer)))
}

/// A system call failed while a Listener or Dgram was being set up.
pub fn setup_error(operation: &'static str, errno: impl Into<Errno>) -> Box<Error> {
    Error::system(ErrorKind::Setup, operation, errno.into()).fatal()
}

/// Binds to the first address that takes it; otherwise gives the last error.
pub fn bind_first(
    addresses: &[Address],
    kind: socket::SockType,
    settings: &Settings,
) -> std::result::Result<OwnedFd, Box<Error>> {
    let mut last = setup_error("bind", Errno::EADDRNOTAVAIL);
    for address in addresses {
        let socket = socket::create(address.family(), kind).map_err(|errno| setup_error("socket", errno));
        let bound = socket.and_then(|socket| {
            settings.apply(socket.as_raw_fd(), address.family())?;
            socket::bind(socket.as_raw_fd(), address).map_err(|errno| setup_error("bind", errno))?;
            Ok(socket)
        });
        match bound {
            Ok(socket) => return Ok(socket),
            Err(error) => last = error,
        }
    }
    Err(last)
}

/// How a socket file is made and removed.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct PathOptions {
    /// Whether a socket file at the path is replaced. If not given, only an abandoned one is.
    pub unlink: Option<bool>,
    pub unlink_on_close: bool,
    pub permissions: Option<u32>,
}

/// A socket file. Dropping this removes it, in the process that is responsible for it.
pub struct SocketFile {
    /// Absolute, since the program may change directory.
    path: PathBuf,
    /// Tells it from a successor's socket at the same path.
    identity: (u64, u64),
    keeper: Option<ForkEpoch>,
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
    /// Binds `fd` to a new file. Until `settle`, dropping the result always removes the file.
    pub fn bind(fd: RawFd, name: &[u8], options: PathOptions) -> Result<Self> {
        let fail = |operation, errno: Errno| setup_error(operation, errno).with("path", name.to_vec());
        let address = Address::unix(name).map_err(|errno| fail("bind", errno))?;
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
            keeper: Some(ForkEpoch::current()),
            removes_on_close: options.unlink_on_close,
        };
        if let Some(mode) = options.permissions {
            fs::set_permissions(path, Permissions::from_mode(mode))
                .map_err(|error| fail("chmod", error.into()))?;
        }
        Ok(file)
    }

    /// Setup has succeeded, so `unlink_on_close` now decides.
    pub fn mark_established(&mut self) {
        self.keeper = self.keeper.filter(|_| self.removes_on_close);
    }

    /// The file stays.
    pub fn leave(&mut self) {
        self.keeper = None;
    }

    /// This process takes over the duty to remove it.
    pub fn inherit(&mut self) {
        self.keeper = self.keeper.map(|_| ForkEpoch::current());
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let is_ours = |file: Metadata| file.file_type().is_socket() && identity(&file) == self.identity;
        if self.keeper.is_some_and(ForkEpoch::is_current)
            && fs::symlink_metadata(&self.path).is_ok_and(is_ours)
        {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The source address that an outbound socket asks for.
#[derive(Clone, Default)]
pub struct LocalBinding {
    /// The literal as it was given, and what it stands for.
    host: Option<(Vec<u8>, Address)>,
    port: u16,
}

impl LocalBinding {
    /// Refuses a host that is not a literal.
    pub fn new(host: Option<Vec<u8>>, port: u16) -> Result<Self> {
        let parse = |host: Vec<u8>| match crate::sys::lookup::literal(&host, port) {
            Some(address) => Ok((host, address)),
            None => refuse("local_host must be a numeric IPv4 or IPv6 address"),
        };
        Ok(Self { host: host.map(parse).transpose()?, port })
    }

    /// The family of `local_host`, if that was given.
    pub fn family(&self) -> Option<i32> {
        self.host.as_ref().map(|(_, address)| address.family())
    }

    /// Whether the program chose the port.
    pub fn has_port(&self) -> bool {
        self.port != 0
    }

    /// No address of the target is in the family of `local_host`.
    pub fn mismatch() -> Box<Error> {
        let message = "local_host address family does not match any address of the target";
        Error::new(ErrorKind::SocketConfiguration, "bind", message).with("option", "local_host")
    }

    /// Binds, if anything was asked for.
    pub fn bind(&self, fd: RawFd, family: i32) -> std::result::Result<(), Box<Error>> {
        let (option, host, address) = match &self.host {
            Some((host, address)) => ("local_host", Some(host.clone()), address.clone()),
            None if self.port != 0 => ("local_port", None, Address::wildcard(family, self.port)),
            None => return Ok(()),
        };
        socket::bind(fd, &address).map_err(|errno| {
            super::options::option_error("bind", option, errno).with("host", host).with("port", self.port)
        })
    }
}
