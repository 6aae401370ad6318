//! The multicast options of a datagram socket, and its groups.

use super::options::{is_ip, option_error};
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::sys::multicast::{self, Interface};
use crate::sys::sockopt::Sockopt;
use crate::sys::{self, lookup, socket};
use std::os::fd::RawFd;

/// How a socket sends to groups. What is not given stays as the system has it.
#[derive(Clone, Default)]
pub struct Multicast {
    /// `multicast_ttl`
    pub ttl: Option<u8>,
    /// `multicast_loop`
    pub loops_back: Option<bool>,
    /// `multicast_interface`
    pub interface: Option<Vec<u8>>,
}

impl Multicast {
    pub(super) fn apply(&self, fd: RawFd, family: i32) -> std::result::Result<(), Box<Error>> {
        // An IPv6 socket may send IPv4 packets too, so it gets both options.
        let set_both = |ipv4: Sockopt, ipv6: Sockopt, value: u32| {
            if family == socket::AF_INET6 { ipv6.set(fd, value) } else { Ok(()) }
                .and_then(|()| ipv4.set(fd, value))
        };
        if let Some(ttl) = self.ttl {
            set("multicast_ttl", family, || {
                set_both(Sockopt::MulticastTtl4, Sockopt::MulticastTtl6, ttl.into())
            })?;
        }
        if let Some(is_on) = self.loops_back {
            set("multicast_loop", family, || {
                set_both(Sockopt::MulticastLoop4, Sockopt::MulticastLoop6, is_on.into())
            })?;
        }
        if let Some(name) = &self.interface {
            set("multicast_interface", family, || {
                multicast::send_through(fd, family, Interface::find(name)?)
            })?;
        }
        Ok(())
    }
}

fn set(
    option: &'static str,
    family: i32,
    work: impl FnOnce() -> sys::Result<()>,
) -> std::result::Result<(), Box<Error>> {
    if !is_ip(family) {
        let message = format!("{option} is valid only for UDP sockets");
        return Err(Error::new(ErrorKind::SocketConfiguration, "setsockopt", message).with("option", option));
    }
    work().map_err(|errno| option_error("setsockopt", option, errno))
}

/// Joins or leaves a group, which is given as a literal.
pub(crate) fn set_membership(
    fd: RawFd,
    family: i32,
    group: &[u8],
    interface: Option<&[u8]>,
    is_member: bool,
) -> Result<()> {
    let literal = lookup::literal(group, 0).filter(|_| !group.contains(&b'%'));
    let Some(ip) = literal.and_then(|address| address.ip()).map(|at| at.ip()).filter(|ip| ip.is_multicast())
    else {
        return refuse("group must be a numeric multicast address, such as 239.1.2.3 or ff02::fb");
    };
    if !is_ip(family) || ip.is_ipv6() && family != socket::AF_INET6 {
        return refuse(format!(
            "the group {ip} needs {} socket",
            if ip.is_ipv6() { "an IPv6" } else { "a UDP" }
        ));
    }
    let operation = if is_member { "join_group" } else { "leave_group" };
    let fail =
        |errno| Error::system(ErrorKind::SocketConfiguration, operation, errno).with("host", group.to_vec());
    let interface = interface.map_or(Ok(Interface::default()), Interface::find);
    let interface = interface.map_err(|errno| fail(errno).with("option", "interface"))?;
    Ok(multicast::set_membership(fd, ip, interface, is_member).map_err(fail)?)
}
