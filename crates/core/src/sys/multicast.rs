//! Multicast groups and interfaces: ip(7) and ipv6(7).

use super::sockopt::{extra, write};
use super::{Errno, Result, call};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::RawFd;

/// A network interface. The default leaves the choice to the routing table.
#[derive(Clone, Copy, Default)]
pub struct Interface {
    index: u32,
    /// The address by which it was named, which is then the source of IPv4 packets.
    address: Option<Ipv4Addr>,
}

impl Interface {
    /// Finds one by its name, its index or one of its addresses; `ENODEV` if there is none.
    pub fn find(name: &[u8]) -> Result<Self> {
        let index_of = |name: &[u8]| call("if_nametoindex", || nix::net::if_::if_nametoindex(name));
        let text = std::str::from_utf8(name).unwrap_or_default();
        if let Ok(index) = text.parse() {
            return Ok(Self { index, address: None });
        }
        let Ok(ip) = text.parse::<IpAddr>() else {
            return Ok(Self { index: index_of(name)?, address: None });
        };
        let has_ip = |entry: &nix::ifaddrs::InterfaceAddress| {
            entry.address.is_some_and(|own| match ip {
                IpAddr::V4(ip) => own.as_sockaddr_in().is_some_and(|own| own.ip() == ip),
                IpAddr::V6(ip) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == ip),
            })
        };
        let entry = call("getifaddrs", nix::ifaddrs::getifaddrs)?.find(has_ip).ok_or(Errno::ENODEV)?;
        let address = if let IpAddr::V4(ip) = ip { Some(ip) } else { None };
        Ok(Self { index: index_of(entry.interface_name.as_bytes())?, address })
    }

    fn ipv4_request(self, group: Ipv4Addr) -> libc::ip_mreqn {
        let packed = |ip: Ipv4Addr| libc::in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
        let imr_address = packed(self.address.unwrap_or(Ipv4Addr::UNSPECIFIED));
        libc::ip_mreqn { imr_multiaddr: packed(group), imr_address, imr_ifindex: self.index as i32 }
    }
}

/// Chooses the interface that multicast packets leave by. An IPv6 socket may send IPv4 packets too.
pub fn send_through(fd: RawFd, family: i32, interface: Interface) -> Result<()> {
    if family == libc::AF_INET6 {
        write(fd, extra::Ipv6MulticastIf, &(interface.index as i32))?;
    }
    write(fd, extra::IpMulticastIf, &interface.ipv4_request(Ipv4Addr::UNSPECIFIED))
}

/// Joins or leaves a group.
///
/// By default Linux also passes a socket the groups that other sockets have joined, so leaving would
/// have no effect. That is turned off, where the kernel allows it.
pub fn set_membership(fd: RawFd, group: IpAddr, interface: Interface, is_member: bool) -> Result<()> {
    match group {
        IpAddr::V4(group) => {
            let request = interface.ipv4_request(group);
            if is_member { write(fd, extra::IpJoin, &request) } else { write(fd, extra::IpLeave, &request) }?;
            let _ = write(fd, extra::IpMulticastAll, &false);
        }
        IpAddr::V6(group) => {
            let ipv6mr_multiaddr = libc::in6_addr { s6_addr: group.octets() };
            let request = libc::ipv6_mreq { ipv6mr_multiaddr, ipv6mr_interface: interface.index };
            if is_member {
                write(fd, extra::Ipv6Join, &request)
            } else {
                write(fd, extra::Ipv6Leave, &request)
            }?;
            let _ = write(fd, extra::Ipv6MulticastAll, &false);
        }
    }
    Ok(())
}
