//! The options of the constructors of Stream, Pipe and TTY, and of a Listener's recipe.
//!
//! An option whose field is a plain flag, such as `transport`, is one that the host acts on.

use super::rules::{anything, boolean, hash, integer, optional, required, seconds, some, text};
use super::socket::{SocketKeys, device, unix_name};
use super::stream_class::{Overrides, StreamCallbacks, StreamSocket};
use super::tuning::{TimeoutKeys, deadline};
use super::{Argument, CommonOptions, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::Handle;
use linux_event_core::net::endpoint::{Endpoint, LocalBinding};
use linux_event_core::net::options::is_ip;
use linux_event_core::resources::stream::When;
use linux_event_core::sys::address::Address;
use std::os::fd::RawFd;

options! {
    /// What every one of the constructors takes.
    pub(crate) struct StreamOptions {
        deadline: Option<(When, String)> = None => some(deadline),
    }
    includes { common: CommonOptions, given: StreamCallbacks, overrides: Overrides, timeouts: TimeoutKeys }
}

options! {
    /// Each has `Some(None)` for a value that is no open handle.
    pub(crate) struct HandleKeys {
        fh: Option<Option<RawFd>> = None => optional(descriptor),
        read_fh: Option<Option<RawFd>> = None => optional(descriptor),
        write_fh: Option<Option<RawFd>> = None => optional(descriptor),
    }
}

options! {
    pub(crate) struct PipeOptions {}
    includes { handles: HandleKeys, stream: StreamOptions }
}

options! {
    pub(crate) struct TtyOptions {
        owns_handles: bool = false => boolean,
    }
    includes { pipe: PipeOptions }
}

options! {
    pub(crate) struct AdoptOptions {
        peer: bool = false => is_given,
        transport: bool = false => is_given,
        tls_role: bool = false => is_given,
        /// A Listener passes this through an overriding `new`. It may be the recipe.
        _accepted: Option<Handle> = None => |value: Argument<'_>| Ok(value.flag().then(|| value.handle())),
    }
    includes { handles: HandleKeys, stream: StreamOptions, socket: SocketKeys<StreamSocket> }
}

options! {
    /// A key of the target that is there but undef is `Some(None)`.
    pub(crate) struct ConnectOptions {
        host: Option<Option<Vec<u8>>> = None => some(optional(text)),
        port: Option<Option<u16>> = None => some(optional(port)),
        unix: Option<Vec<u8>> = None => some(unix_name),
        sockaddr: Option<Address> = None => some(packed_address),
        family: Option<Option<u16>> = None => some(optional(integer(0, u16::MAX))),
        local_host: Option<Vec<u8>> = None => optional(text),
        local_port: Option<u16> = None => optional(port),
        bind_device: Option<Vec<u8>> = None => optional(device),
        timeout: Option<u64> = None => some(seconds),
        tls: bool = false => |value| hash(value).map(|_| true),
        transport: bool = false => is_given,
    }
    includes { stream: StreamOptions, socket: SocketKeys<StreamSocket> }
}

options! {
    pub(crate) struct RecipeOptions {
        class: () = () => anything,
        data: () = () => anything,
        tls: () = () => recipe_tls,
    }
    callbacks { task }
    includes { given: StreamCallbacks, overrides: Overrides, socket: SocketKeys<StreamSocket> }
}

impl HandleKeys {
    /// For a Pipe or TTY: what is read, and what is written. The host checks the kind of each handle.
    pub fn directions(&self) -> Result<[Option<Option<RawFd>>; 2]> {
        match (self.fh, self.read_fh, self.write_fh) {
            (None, None, None) => refuse("at least one of fh, read_fh, or write_fh is required"),
            (None, read, write) => Ok([read, write]),
            (both, None, None) => Ok([both; 2]),
            _ => refuse("fh cannot be combined with read_fh or write_fh"),
        }
    }

    pub fn socket(&self) -> Result<RawFd> {
        match (self.fh.flatten(), self.read_fh.or(self.write_fh)) {
            (None, _) => refuse("a Stream requires fh, an open socket"),
            (Some(fd), None) => Ok(fd),
            _ => refuse("a Stream does not accept read_fh or write_fh"),
        }
    }
}

impl ConnectOptions {
    /// The peer, and our own end.
    pub fn take_ends(&mut self) -> Result<(Endpoint, LocalBinding)> {
        let local = [
            (self.local_host.is_some(), "local_host"),
            (self.local_port.is_some(), "local_port"),
            (self.bind_device.is_some(), "bind_device"),
        ];
        let local = local.into_iter().find_map(|(is_given, name)| is_given.then_some(name));
        let is_by_host = self.host.is_some() || self.port.is_some();
        let target = match (is_by_host, self.unix.take(), self.sockaddr.take()) {
            (false, None, Some(address)) => match self.family.flatten().map(i32::from) {
                None => return refuse("family is required with sockaddr"),
                Some(family) if local.is_none() || is_ip(family) => Endpoint::Packed { address, family },
                Some(_) => return refuse("local options require an IPv4 or IPv6 sockaddr"),
            },
            (true, None, None) | (false, Some(_), None) if self.family.is_some() => {
                return refuse("family is not allowed without sockaddr");
            }
            (true, None, None) => Endpoint::Host {
                host: required("host", self.host.take().flatten())?,
                port: required("port", self.port.flatten())?,
            },
            (false, Some(path), None) => match local {
                None => Endpoint::Path(path),
                Some(name) => return refuse(format!("{name} is not valid for Unix connections")),
            },
            _ => return refuse("exactly one address mode is required: host and port, unix, or sockaddr"),
        };
        Ok((target, LocalBinding::new(self.local_host.take(), self.local_port.unwrap_or(0))?))
    }
}

fn is_given(value: Argument<'_>) -> Result<bool> {
    Ok(value.is_given())
}

fn descriptor(value: Argument<'_>) -> Result<Option<RawFd>> {
    value.descriptor()
}

fn port(value: Argument<'_>) -> Result<u16> {
    let Some(number) = value.digits() else { return value.must("be an integer") };
    number.try_into().or_else(|_| value.must("be between 0 and 65535"))
}

fn packed_address(value: Argument<'_>) -> Result<Address> {
    let packed = value.octets().filter(|packed| !packed.is_empty());
    packed
        .map_or_else(|| value.must("be a packed socket address"), |packed| Ok(Address::from_packed(&packed)))
}

/// False says that the class's TLS is to be left out.
fn recipe_tls(value: Argument<'_>) -> Result<()> {
    if value.scalar().is_some() && !value.flag() { Ok(()) } else { hash(value).map(drop) }
}
