//! Binding a new datagram socket, or adopting one.

use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Failure, Result, refuse};
use crate::net::endpoint::{self, Endpoint, PathOptions, SocketFile, setup_error};
use crate::net::options::{Settings, is_ip};
use crate::net::resolver::Resolver;
use crate::sys::address::Address;
use crate::sys::{io, lookup, socket, sockopt};
use std::os::fd::{AsRawFd, RawFd};

/// Where the socket of `new` comes from.
#[allow(missing_docs)]
pub enum Source {
    Udp { host: Vec<u8>, port: u16 },
    Unix { path: Vec<u8>, options: PathOptions },
    Adopted { fd: RawFd, owned: bool },
}

impl Source {
    pub(super) fn open(
        self,
        resolver: &Resolver,
        settings: &Settings,
    ) -> Result<(Descriptor, Option<SocketFile>)> {
        let (place, opened) = match self {
            Self::Udp { host, port } => {
                let opened = bind_udp(resolver, &host, port, settings).map(|socket| (socket, None));
                (Endpoint::Host { host, port }, opened)
            }
            Self::Unix { path, options } => {
                (Endpoint::Path(path.clone()), bind_unix(&path, options, settings))
            }
            Self::Adopted { fd, owned } => {
                return match adopt(fd, settings) {
                    Err(Failure::Error(error)) => Err(error.fatal().into()),
                    outcome => outcome.map(|()| (Descriptor::Handle { fd, owned }, None)),
                };
            }
        };
        opened.map_err(|failure| match failure {
            Failure::Error(error) => place.describe(error.fatal()).into(),
            refusal => refusal,
        })
    }
}

fn bind_udp(resolver: &Resolver, host: &[u8], port: u16, settings: &Settings) -> Result<Descriptor> {
    let answer = resolver.resolve_for_binding(host, port);
    let mut addresses =
        answer.map_err(|failure| Error::new(ErrorKind::Resolve, "resolve", failure.message))?;
    keep_suitable(&mut addresses, settings, lookup::literal(host, port).is_none())?;
    Ok(Descriptor::Own(endpoint::bind_first(&addresses, socket::SockType::Datagram, settings)?))
}

fn bind_unix(
    path: &[u8],
    options: PathOptions,
    settings: &Settings,
) -> Result<(Descriptor, Option<SocketFile>)> {
    let socket = socket::create(socket::AF_UNIX, socket::SockType::Datagram)
        .map_err(|errno| setup_error("socket", errno))?;
    settings.apply(socket.as_raw_fd(), socket::AF_UNIX)?;
    let file = SocketFile::bind(socket.as_raw_fd(), path, options)?;
    Ok((Descriptor::Own(socket), Some(file)))
}

fn adopt(fd: RawFd, settings: &Settings) -> Result<()> {
    if sockopt::kind(fd) != Ok(Some(socket::SockType::Datagram)) {
        return refuse("fh must be a datagram socket");
    }
    let family = sockopt::family(fd).unwrap_or(0);
    if settings.device.is_some() && !is_ip(family) {
        return refuse("options not valid for a socket that is not IPv4 or IPv6: bind_device");
    }
    if let Some(demand) = Demand::of(settings) {
        demand.check("setsockopt", family)?;
    }
    settings.apply(fd, family)?;
    Ok(io::set_close_on_exec(fd, true).map(drop).map_err(|errno| setup_error("fcntl", errno))?)
}

/// An option that only one address family has.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub option: &'static str,
    pub family: i32,
    family_name: &'static str,
}

impl Demand {
    pub const BROADCAST: Self = Self { option: "broadcast", family: socket::AF_INET, family_name: "IPv4" };
    const V6ONLY: Self = Self { option: "v6only", family: socket::AF_INET6, family_name: "IPv6" };

    pub fn of(settings: &Settings) -> Option<Self> {
        [Self::BROADCAST, Self::V6ONLY].into_iter().find(|demand| settings.value(demand.option).is_some())
    }

    pub fn check(self, operation: &'static str, family: i32) -> std::result::Result<(), Box<Error>> {
        if family == self.family { Ok(()) } else { Err(self.unmet(operation)) }
    }

    fn unmet(self, operation: &'static str) -> Box<Error> {
        let message = format!("{} requires an {} address", self.option, self.family_name);
        Error::new(ErrorKind::SocketConfiguration, operation, message).with("option", self.option)
    }
}

/// Drops the addresses that the options rule out; an error if that is all of them.
pub(super) fn keep_suitable(
    addresses: &mut Vec<Address>,
    settings: &Settings,
    were_looked_up: bool,
) -> std::result::Result<(), Box<Error>> {
    let Some(demand) = Demand::of(settings) else { return Ok(()) };
    addresses.retain(|address| address.family() == demand.family);
    if addresses.is_empty() {
        Err(demand.unmet(if were_looked_up { "bind" } else { "setsockopt" }))
    } else {
        Ok(())
    }
}
