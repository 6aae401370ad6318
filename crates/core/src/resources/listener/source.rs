//! Making or adopting a listening socket.

use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Failure, Result, refuse};
use crate::net::endpoint::{self, Endpoint, PathOptions, SocketFile, setup_error};
use crate::net::options::{Settings, is_ip};
use crate::net::resolver::Resolver;
use crate::sys::sockopt::{self, Sockopt};
use crate::sys::{nonblocking, socket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Where the socket comes from.
#[allow(missing_docs)]
pub enum Source {
    Tcp { host: Vec<u8>, port: u16, backlog: i32 },
    Unix { path: Vec<u8>, options: PathOptions, backlog: i32 },
    Adopted { fd: RawFd, owned: bool },
}

impl Source {
    pub(super) fn open(
        self,
        resolver: &Resolver,
        settings: &Settings,
    ) -> Result<(Descriptor, Option<SocketFile>, Option<Endpoint>)> {
        let (place, opened) = match self {
            Self::Tcp { host, port, backlog } => {
                let socket = bind_tcp(resolver, &host, port, settings).map_err(Failure::from);
                (Some(Endpoint::Host { host, port }), socket.and_then(|socket| listen(socket, None, backlog)))
            }
            Self::Unix { path, options, backlog } => {
                let opened =
                    bind_unix(&path, options).and_then(|(socket, file)| listen(socket, Some(file), backlog));
                (Some(Endpoint::Path(path)), opened)
            }
            Self::Adopted { fd, owned } => {
                (None, adopt(fd, settings).map(|()| (Descriptor::Handle { fd, owned }, None)))
            }
        };
        let (socket, file) = opened.map_err(|failure| match (failure, &place) {
            (Failure::Error(error), Some(place)) => place.describe(as_setup_error(error)).into(),
            (failure, _) => failure,
        })?;
        Ok((socket, file, place))
    }
}

/// For a Listener, an option that the system refuses is a failure of setup like any other.
fn as_setup_error(error: Box<Error>) -> Box<Error> {
    if error.errno().is_some() { error.with("type", ErrorKind::Setup) } else { error }.fatal()
}

fn bind_tcp(
    resolver: &Resolver,
    host: &[u8],
    port: u16,
    settings: &Settings,
) -> std::result::Result<OwnedFd, Box<Error>> {
    let answer = resolver.resolve_for_binding(host, port);
    let mut addresses = answer.map_err(|failure| Error::new(ErrorKind::Setup, "resolve", failure.message))?;
    if settings.value("v6only").is_some() {
        addresses.retain(|address| address.family() == socket::AF_INET6);
        if addresses.is_empty() {
            let error =
                Error::new(ErrorKind::SocketConfiguration, "setsockopt", "v6only requires an IPv6 address");
            return Err(error.with("option", "v6only"));
        }
    }
    endpoint::bind_first(&addresses, socket::SockType::Stream, settings)
}

fn bind_unix(path: &[u8], options: PathOptions) -> Result<(OwnedFd, SocketFile)> {
    let socket = socket::create(socket::AF_UNIX, socket::SockType::Stream)
        .map_err(|errno| setup_error("socket", errno))?;
    let file = SocketFile::bind(socket.as_raw_fd(), path, options)?;
    Ok((socket, file))
}

fn listen(
    socket: OwnedFd,
    mut file: Option<SocketFile>,
    backlog: i32,
) -> Result<(Descriptor, Option<SocketFile>)> {
    socket::listen(socket.as_raw_fd(), backlog).map_err(|errno| setup_error("listen", errno))?;
    file.iter_mut().for_each(SocketFile::mark_established);
    Ok((Descriptor::Own(socket), file))
}

fn adopt(fd: RawFd, settings: &Settings) -> Result<()> {
    let family = sockopt::family(fd).unwrap_or(0);
    if !sockopt::is_listening(fd) {
        return refuse("fh is not a listening socket");
    }
    if sockopt::kind(fd) != Ok(Some(socket::SockType::Stream)) {
        return refuse("fh is not a SOCK_STREAM socket");
    }
    if settings.device.is_some() && !is_ip(family) {
        return refuse("bind_device is valid only for TCP listeners");
    }
    settings.apply(fd, family)?;
    Ok(nonblocking::adopt_listener(fd).map_err(|errno| setup_error("fcntl", errno))?)
}

/// Gives a TCP socket no delay, and keepalive unless it has that already. Connections inherit both from
/// their listening socket. Another protocol lacks the options, so a failure is no error.
pub(super) fn set_connection_defaults(fd: RawFd) {
    let _ = Sockopt::NoDelay.set(fd, 1);
    if Sockopt::KeepAlive.get(fd) == Ok(0) {
        for (option, value) in [
            (Sockopt::KeepIdle, 60),
            (Sockopt::KeepInterval, 10),
            (Sockopt::KeepCount, 6),
            (Sockopt::KeepAlive, 1),
        ] {
            let _ = option.set(fd, value);
        }
    }
}
