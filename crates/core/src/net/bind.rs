//! The socket of a Listener or Dgram: bound to a host and port or to a Unix name, or adopted.

use super::endpoint::{Endpoint, PathOptions, setup_error};
use super::options::{Settings, is_ip};
use super::resolver::Resolver;
use super::socket_file::SocketFile;
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Failure, Result, refuse};
use crate::sys::address::Address;
use crate::sys::socket::{self, SockType};
use crate::sys::{Errno, io, lookup, nonblocking, sockopt};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Where the socket comes from.
pub enum Source {
    /// A host (a literal, a name or `*`) and a port.
    Host(Vec<u8>, u16),
    /// A path or an abstract name.
    Unix(Vec<u8>, PathOptions),
    /// One of the host's handles.
    Adopted {
        /// Its descriptor.
        fd: RawFd,
        /// Whether the handle is closed with the resource.
        owned: bool,
    },
}

/// What the socket is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Listener { backlog: i32 },
    Datagram,
}

/// A socket that is ready for use.
pub(crate) struct Bound {
    pub socket: Descriptor,
    pub file: Option<SocketFile>,
    pub local: Address,
    /// `None` if it was adopted.
    pub endpoint: Option<Endpoint>,
}

type Opened = Result<(Descriptor, Option<SocketFile>)>;

impl Source {
    pub(crate) fn open(self, role: Role, resolver: &Resolver, settings: &Settings) -> Result<Bound> {
        let (opened, endpoint) = match self {
            Self::Host(host, port) => {
                (role.bind_host(resolver, &host, port, settings), Some(Endpoint::Host { host, port }))
            }
            Self::Unix(path, options) => {
                (role.bind_unix(&path, options, settings), Some(Endpoint::Path(path)))
            }
            Self::Adopted { fd, owned } => {
                (role.adopt(fd, settings).map(|()| (Descriptor::Handle { fd, owned }, None)), None)
            }
        };
        let (socket, file) = opened.map_err(|failure| match failure {
            Failure::Error(error) => role.describe(error, endpoint.as_ref()).into(),
            refusal => refusal,
        })?;
        let local = socket::local_address(socket.fd()).map_err(|errno| setup_error("socket", errno))?;
        Ok(Bound { socket, file, local, endpoint })
    }
}

impl Role {
    fn socket_type(self) -> SockType {
        if self == Self::Datagram { SockType::Datagram } else { SockType::Stream }
    }

    fn create(self, family: i32) -> Result<OwnedFd> {
        Ok(socket::create(family, self.socket_type()).map_err(|errno| setup_error("socket", errno))?)
    }

    /// A Listener reports a failed lookup, and an option that the system refuses, as failures of setup.
    fn describe(self, error: Box<Error>, endpoint: Option<&Endpoint>) -> Box<Error> {
        match (self, endpoint) {
            (Self::Listener { .. }, Some(endpoint)) if error.errno().is_some() => {
                endpoint.describe(error.with("type", ErrorKind::Setup).fatal())
            }
            (_, Some(endpoint)) => endpoint.describe(error.fatal()),
            (Self::Listener { .. }, None) => error,
            (Self::Datagram, None) => error.fatal(),
        }
    }

    /// Binds to the first address that takes it; otherwise gives the last error.
    fn bind_host(self, resolver: &Resolver, host: &[u8], port: u16, settings: &Settings) -> Opened {
        let kind = if self == Self::Datagram { ErrorKind::Resolve } else { ErrorKind::Setup };
        let answer = resolver.resolve_for_binding(host, port);
        let mut addresses = answer.map_err(|failure| Error::new(kind, "resolve", failure.message))?;
        let were_looked_up = self == Self::Datagram && lookup::literal(host, port).is_none();
        settings.keep_suitable(&mut addresses, were_looked_up)?;

        let mut last = setup_error("bind", Errno::EADDRNOTAVAIL).into();
        for address in &addresses {
            match self.bind_address(address, settings) {
                Ok(socket) => return self.finish(socket, None),
                Err(failure) => last = failure,
            }
        }
        Err(last)
    }

    fn bind_address(self, address: &Address, settings: &Settings) -> Result<OwnedFd> {
        let socket = self.create(address.family())?;
        settings.apply(socket.as_raw_fd(), address.family())?;
        socket::bind(socket.as_raw_fd(), address).map_err(|errno| setup_error("bind", errno))?;
        Ok(socket)
    }

    fn bind_unix(self, path: &[u8], options: PathOptions, settings: &Settings) -> Opened {
        let socket = self.create(socket::AF_UNIX)?;
        // Unix connections inherit no options from their listening socket.
        if self == Self::Datagram {
            settings.apply(socket.as_raw_fd(), socket::AF_UNIX)?;
        }
        let file = SocketFile::bind(socket.as_raw_fd(), path, options)?;
        self.finish(socket, file)
    }

    fn finish(self, socket: OwnedFd, mut file: Option<SocketFile>) -> Opened {
        if let Self::Listener { backlog } = self {
            socket::listen(socket.as_raw_fd(), backlog).map_err(|errno| setup_error("listen", errno))?;
            file.iter_mut().for_each(SocketFile::mark_established);
        }
        Ok((Descriptor::Own(socket), file))
    }

    fn adopt(self, fd: RawFd, settings: &Settings) -> Result<()> {
        let family = sockopt::family(fd).unwrap_or(socket::AF_UNSPEC);
        let is_of_type = sockopt::kind(fd) == Ok(Some(self.socket_type()));
        let is_device_unsuited = settings.device.is_some() && !is_ip(family);
        match self {
            Self::Listener { .. } if !sockopt::is_listening(fd) => refuse("fh is not a listening socket"),
            Self::Listener { .. } if !is_of_type => refuse("fh is not a SOCK_STREAM socket"),
            Self::Listener { .. } if is_device_unsuited => {
                refuse("bind_device is valid only for TCP listeners")
            }
            Self::Listener { .. } => {
                settings.apply(fd, family)?;
                Ok(nonblocking::adopt_listener(fd).map_err(|errno| setup_error("fcntl", errno))?)
            }
            Self::Datagram if !is_of_type => refuse("fh must be a datagram socket"),
            Self::Datagram if is_device_unsuited => {
                refuse("options not valid for a socket that is not IPv4 or IPv6: bind_device")
            }
            Self::Datagram => {
                settings.family_limit().map_or(Ok(()), |limit| limit.check("setsockopt", family))?;
                settings.apply(fd, family)?;
                Ok(io::set_close_on_exec(fd, true).map(drop).map_err(|errno| setup_error("fcntl", errno))?)
            }
        }
    }
}
