//! Addresses as the program names them.

use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::sys::address::Address;
use crate::sys::{Errno, socket};
use std::os::fd::RawFd;

/// An address as the program named it.
#[derive(Clone)]
pub enum Endpoint {
    /// An IP address.
    Host {
        /// A literal, or a name to look up.
        host: Vec<u8>,
        /// In host byte order.
        port: u16,
    },
    /// A Unix socket's path or abstract name.
    Path(Vec<u8>),
    /// An address of any family.
    Packed {
        /// The `struct sockaddr`.
        address: Address,
        /// The `AF_*` number to make the socket with.
        family: i32,
    },
}

impl Endpoint {
    /// Whether it names a Unix socket.
    pub fn is_unix(&self) -> bool {
        matches!(self, Self::Path(_) | Self::Packed { family: crate::sys::socket::AF_UNIX, .. })
    }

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

/// A system call failed while a Listener or Dgram was being set up.
pub fn setup_error(operation: &'static str, errno: impl Into<Errno>) -> Box<Error> {
    Error::system(ErrorKind::Setup, operation, errno.into()).fatal()
}

/// How a socket file is made and removed.
#[derive(Clone, Copy)]
pub struct PathOptions {
    /// Whether a socket file at the path is replaced. If not given, only an abandoned one is.
    pub unlink: Option<bool>,
    /// Whether the file is removed with the socket.
    pub unlink_on_close: bool,
    /// The file's mode. If not given, the umask decides.
    pub permissions: Option<u32>,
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
