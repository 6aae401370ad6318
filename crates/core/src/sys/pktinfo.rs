//! The local address that a packet was sent to, so that the answer can come from it: ip(7), ipv6(7).
//!
//! It travels as a trailer behind the sender's packed address: an IPv6 or IPv4-mapped address, an
//! interface index, and a mark. `Linux::Event::Address` knows the trailer's length and mark too.

use super::Result;
use super::sockopt::Sockopt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::RawFd;

const MARK: &[u8; 4] = b"\0via";
const HEADER: usize = size_of::<libc::cmsghdr>();
const WORD: usize = size_of::<usize>();

/// The local address (16 bytes), the interface index (4) and the mark (4).
pub type Trailer = [u8; 24];
/// Room for control messages: ours, and any that the program has turned on.
pub type Control = [u8; 256];

/// Asks the kernel for the local address of each packet. An IPv6 socket may get IPv4 packets too.
pub fn enable(fd: RawFd, family: i32) -> Result<()> {
    if family == libc::AF_INET6 {
        Sockopt::PacketInfo6.set(fd, 1)?;
    }
    Sockopt::PacketInfo4.set(fd, 1)
}

/// Splits a destination into the packed address and its trailer.
#[inline]
pub fn split(to: &[u8]) -> (&[u8], Option<&Trailer>) {
    let is_ip = |address: &[u8]| {
        let family = address.first_chunk().map(|bytes| i32::from(u16::from_ne_bytes(*bytes)));
        matches!((family, address.len()), (Some(libc::AF_INET), 16) | (Some(libc::AF_INET6), 28))
    };
    match to.split_last_chunk() {
        Some((address, trailer)) if is_ip(address) && trailer.ends_with(MARK) => (address, Some(trailer)),
        _ => (to, None),
    }
}

/// The trailer for a packet that came with these control messages.
pub fn trailer(mut control: &[u8]) -> Option<Trailer> {
    let mut found = None;
    while let Some(length) = control.first_chunk().map(|bytes| usize::from_ne_bytes(*bytes)) {
        let Some(data) = control.get(HEADER..length) else { break };
        let number = |at: usize| control[at..].first_chunk().map(|bytes| i32::from_ne_bytes(*bytes));
        match (number(WORD)?, number(WORD + 4)?) {
            // `ipi_spec_dst`, which for a broadcast is the interface's own address.
            (libc::IPPROTO_IP, libc::IP_PKTINFO) => {
                found = Some((Ipv4Addr::from(*data.get(4..)?.first_chunk::<4>()?).to_ipv6_mapped(), [0; 4]));
                break;
            }
            (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                let (ip, interface) = (Ipv6Addr::from(*data.first_chunk::<16>()?), data.get(16..)?);
                let interface = if ip.is_unicast_link_local() { *interface.first_chunk()? } else { [0; 4] };
                found = Some((ip, interface)).filter(|_| !ip.is_multicast());
            }
            _ => {}
        }
        control = control.get(length.next_multiple_of(WORD)..).unwrap_or_default();
    }
    let ((ip, interface), mut trailer) = (found?, Trailer::default());
    trailer[..16].copy_from_slice(&ip.octets());
    trailer[16..20].copy_from_slice(&interface);
    trailer[20..].copy_from_slice(MARK);
    Some(trailer)
}

/// Writes the control message that makes a packet leave from the trailer's address.
pub fn message<'a>(trailer: &Trailer, room: &'a mut Control) -> &'a [u8] {
    let is_ipv4 =
        trailer.first_chunk::<16>().is_some_and(|ip| Ipv6Addr::from(*ip).to_ipv4_mapped().is_some());
    let (level, kind, length) = if is_ipv4 {
        room[HEADER..][..12].fill(0);
        room[HEADER + 4..][..4].copy_from_slice(&trailer[12..16]);
        (libc::IPPROTO_IP, libc::IP_PKTINFO, HEADER + 12)
    } else {
        room[HEADER..][..20].copy_from_slice(&trailer[..20]);
        (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO, HEADER + 20)
    };
    room[..WORD].copy_from_slice(&length.to_ne_bytes());
    room[WORD..][..4].copy_from_slice(&level.to_ne_bytes());
    room[WORD + 4..][..4].copy_from_slice(&kind.to_ne_bytes());
    &room[..length]
}
