//! Socket options, by the names that programs use.

use super::multicast::Multicast;
use crate::base::clock::nanoseconds;
use crate::base::error::{Error, ErrorKind};
use crate::base::value::Value;
use crate::sys::address::Address;
use crate::sys::sockopt::{self, Sockopt};
use crate::sys::{Errno, socket};
use std::os::fd::RawFd;

/// What an option's value means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// On or off.
    Flag,
    /// A positive number.
    Count,
    /// Seconds for the program, milliseconds for the kernel.
    Seconds,
}

/// One option.
pub struct SocketOption {
    name: &'static str,
    /// `None` for an option that the Stream itself applies.
    sockopt: Option<Sockopt>,
    unit: Unit,
    is_tcp_only: bool,
}

const fn tcp(name: &'static str, sockopt: Sockopt, unit: Unit) -> SocketOption {
    SocketOption { name, sockopt: Some(sockopt), unit, is_tcp_only: true }
}

const fn general(name: &'static str, sockopt: Sockopt, unit: Unit) -> SocketOption {
    SocketOption { name, sockopt: Some(sockopt), unit, is_tcp_only: false }
}

/// Whether a Unix Stream keeps the descriptors that arrive.
pub const RECEIVE_HANDLES: &str = "receive_handles";

/// Every option, in the order in which they are applied.
pub static OPTIONS: [SocketOption; 13] = [
    general("reuseaddr", Sockopt::ReuseAddress, Unit::Flag),
    general("reuseport", Sockopt::ReusePort, Unit::Flag),
    general("broadcast", Sockopt::Broadcast, Unit::Flag),
    general("v6only", Sockopt::V6Only, Unit::Flag),
    tcp("tcp_nodelay", Sockopt::NoDelay, Unit::Flag),
    tcp("keepalive", Sockopt::KeepAlive, Unit::Flag),
    tcp("keepalive_idle", Sockopt::KeepIdle, Unit::Count),
    tcp("keepalive_interval", Sockopt::KeepInterval, Unit::Count),
    tcp("keepalive_count", Sockopt::KeepCount, Unit::Count),
    tcp("tcp_user_timeout", Sockopt::UserTimeout, Unit::Seconds),
    general("send_buffer", Sockopt::SendBuffer, Unit::Count),
    general("receive_buffer", Sockopt::ReceiveBuffer, Unit::Count),
    SocketOption { name: RECEIVE_HANDLES, sockopt: None, unit: Unit::Flag, is_tcp_only: false },
];

/// Whether an `AF_*` number is IPv4 or IPv6.
pub fn is_ip(family: i32) -> bool {
    family == socket::AF_INET || family == socket::AF_INET6
}

/// A system call failed over one option.
pub fn option_error(operation: &'static str, option: &'static str, errno: Errno) -> Box<Error> {
    Error::system(ErrorKind::SocketConfiguration, operation, errno).with("option", option)
}

impl SocketOption {
    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What its value means.
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// The option of that name.
    pub fn named(name: &str) -> Option<&'static Self> {
        OPTIONS.iter().find(|option| option.name == name)
    }

    /// What the kernel reports.
    pub fn get(&self, fd: RawFd, family: i32) -> Result<Value, Box<Error>> {
        self.check_family("getsockopt", family)?;
        let value = self
            .sockopt
            .map_or(Ok(0), |sockopt| sockopt.get(fd))
            .map_err(|errno| option_error("getsockopt", self.name, errno))?;
        Ok(match self.unit {
            Unit::Flag => (value != 0).into(),
            Unit::Count => value.into(),
            Unit::Seconds => (f64::from(value) / 1e3).into(),
        })
    }

    /// Sets it to a value whose range the host has checked.
    pub fn set(&self, fd: RawFd, family: i32, value: f64) -> Result<(), Box<Error>> {
        self.check_family("setsockopt", family)?;
        let value = match self.unit {
            Unit::Seconds => nanoseconds(value).unwrap_or(0).div_ceil(1_000_000) as u32,
            Unit::Flag | Unit::Count => value as u32,
        };
        match self.sockopt {
            Some(sockopt) => {
                sockopt.set(fd, value).map_err(|errno| option_error("setsockopt", self.name, errno))
            }
            None if value == 0 || family == socket::AF_UNIX => Ok(()),
            None => Err(self.unsuited("setsockopt", "Unix")),
        }
    }

    fn check_family(&self, operation: &'static str, family: i32) -> Result<(), Box<Error>> {
        if self.is_tcp_only && !is_ip(family) { Err(self.unsuited(operation, "TCP")) } else { Ok(()) }
    }

    fn unsuited(&self, operation: &'static str, suited: &str) -> Box<Error> {
        let message = format!("{} is valid only for {suited} sockets", self.name);
        Error::new(ErrorKind::SocketConfiguration, operation, message).with("option", self.name)
    }
}

/// An option that only one address family has.
#[derive(Clone, Copy)]
pub struct FamilyLimit {
    pub(crate) option: &'static str,
    pub(crate) family: i32,
    family_name: &'static str,
}

impl FamilyLimit {
    pub(crate) const BROADCAST: Self =
        Self { option: "broadcast", family: socket::AF_INET, family_name: "IPv4" };
    const V6ONLY: Self = Self { option: "v6only", family: socket::AF_INET6, family_name: "IPv6" };

    pub(crate) fn check(self, operation: &'static str, family: i32) -> Result<(), Box<Error>> {
        if family == self.family { Ok(()) } else { Err(self.unmet(operation)) }
    }

    fn unmet(self, operation: &'static str) -> Box<Error> {
        let message = format!("{} requires an {} address", self.option, self.family_name);
        Error::new(ErrorKind::SocketConfiguration, operation, message).with("option", self.option)
    }
}

/// The options to give a new socket.
#[derive(Clone, Default)]
pub struct Settings {
    /// Each with its value.
    pub values: Vec<(&'static SocketOption, f64)>,
    /// The interface for `SO_BINDTODEVICE`.
    pub device: Option<Vec<u8>>,
    /// For a datagram socket.
    pub multicast: Multicast,
}

impl Settings {
    /// The value given for an option.
    pub fn value(&self, name: &str) -> Option<f64> {
        self.values.iter().find(|(option, _)| option.name == name).map(|&(_, value)| value)
    }

    /// Whether [`RECEIVE_HANDLES`] is on.
    pub fn receives_handles(&self) -> bool {
        self.value(RECEIVE_HANDLES).is_some_and(|value| value != 0.0)
    }

    /// The one family that these options allow, if they allow only one.
    pub fn family_limit(&self) -> Option<FamilyLimit> {
        [FamilyLimit::BROADCAST, FamilyLimit::V6ONLY]
            .into_iter()
            .find(|limit| self.value(limit.option).is_some())
    }

    /// Drops the addresses that the options rule out; an error if that is all of them.
    pub fn keep_suitable(
        &self,
        addresses: &mut Vec<Address>,
        were_looked_up: bool,
    ) -> Result<(), Box<Error>> {
        let Some(limit) = self.family_limit() else { return Ok(()) };
        addresses.retain(|address| address.family() == limit.family);
        if addresses.is_empty() {
            Err(limit.unmet(if were_looked_up { "bind" } else { "setsockopt" }))
        } else {
            Ok(())
        }
    }

    /// Gives an option its value, or takes it out. The order of [`OPTIONS`] is kept.
    pub fn put(&mut self, option: &'static SocketOption, value: Option<f64>) {
        let place =
            self.values.partition_point(|&(other, _)| std::ptr::from_ref(other) < std::ptr::from_ref(option));
        let is_present = self.values.get(place).is_some_and(|&(other, _)| std::ptr::eq(other, option));
        self.values.splice(place..place + usize::from(is_present), value.map(|value| (option, value)));
    }

    /// Applies them all, up to the first that fails.
    pub fn apply(&self, fd: RawFd, family: i32) -> Result<(), Box<Error>> {
        self.values.iter().try_for_each(|(option, value)| option.set(fd, family, *value))?;
        self.multicast.apply(fd, family)?;
        let Some(device) = &self.device else { return Ok(()) };
        sockopt::bind_to_device(fd, device).map_err(|errno| option_error("setsockopt", "bind_device", errno))
    }
}
