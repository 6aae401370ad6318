//! Socket options: socket(7), tcp(7), ip(7) and ipv6(7).

use super::{Errno, Result, borrow, call};
use nix::sys::socket::{GetSockOpt, SetSockOpt, SockType, getsockopt, setsockopt, sockopt::*};
use std::ffi::OsStr;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;

/// Options that nix lacks, declared with its macro.
pub(super) mod extra {
    #![allow(clippy::undocumented_unsafe_blocks)]
    use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET, c_int};
    use nix::{getsockopt_impl, setsockopt_impl, sockopt_impl};

    sockopt_impl!(Domain, GetOnly, SOL_SOCKET, libc::SO_DOMAIN, c_int);
    sockopt_impl!(TcpQuickAck, Both, IPPROTO_TCP, libc::TCP_QUICKACK, bool);
    sockopt_impl!(Ipv6MulticastLoop, Both, IPPROTO_IPV6, libc::IPV6_MULTICAST_LOOP, bool);
    sockopt_impl!(Ipv6MulticastIf, SetOnly, IPPROTO_IPV6, libc::IPV6_MULTICAST_IF, c_int);
    sockopt_impl!(IpMulticastIf, SetOnly, IPPROTO_IP, libc::IP_MULTICAST_IF, libc::ip_mreqn);
    sockopt_impl!(IpMulticastAll, SetOnly, IPPROTO_IP, libc::IP_MULTICAST_ALL, bool);
    sockopt_impl!(Ipv6MulticastAll, SetOnly, IPPROTO_IPV6, libc::IPV6_MULTICAST_ALL, bool);

    // nix's own membership requests cannot name an interface by its index.
    sockopt_impl!(IpJoin, SetOnly, IPPROTO_IP, libc::IP_ADD_MEMBERSHIP, libc::ip_mreqn);
    sockopt_impl!(IpLeave, SetOnly, IPPROTO_IP, libc::IP_DROP_MEMBERSHIP, libc::ip_mreqn);
    sockopt_impl!(Ipv6Join, SetOnly, IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP, libc::ipv6_mreq);
    sockopt_impl!(Ipv6Leave, SetOnly, IPPROTO_IPV6, libc::IPV6_DROP_MEMBERSHIP, libc::ipv6_mreq);
}

fn read<O: GetSockOpt>(fd: RawFd, option: O) -> Result<O::Val> {
    call("getsockopt", || getsockopt(&borrow(fd), option))
}

pub(super) fn write<O: SetSockOpt>(fd: RawFd, option: O, value: &O::Val) -> Result<()> {
    call("setsockopt", || setsockopt(&borrow(fd), option.clone(), value))
}

macro_rules! options {
    (@convert $value:ident bool) => { $value != 0 };
    (@convert $value:ident $type:ident) => { $value as $type };
    ($($name:ident $constant:literal $nix:path: $type:ident,)*) => {
        /// An option whose value is an integer or a flag.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sockopt { $(#[doc = $constant] $name,)* }

        impl Sockopt {
            /// What the kernel reports.
            pub fn get(self, fd: RawFd) -> Result<u32> {
                #[allow(clippy::unnecessary_cast)]
                match self { $(Self::$name => read(fd, $nix).map(|value| value as u32),)* }
            }

            /// A flag is on for any value but 0.
            pub fn set(self, fd: RawFd, value: u32) -> Result<()> {
                match self { $(Self::$name => write(fd, $nix, &options!(@convert value $type)),)* }
            }
        }
    };
}

options! {
    ReuseAddress "`SO_REUSEADDR`" ReuseAddr: bool,
    ReusePort "`SO_REUSEPORT`" ReusePort: bool,
    Broadcast "`SO_BROADCAST`" Broadcast: bool,
    KeepAlive "`SO_KEEPALIVE`" KeepAlive: bool,
    SendBuffer "`SO_SNDBUF`" SndBuf: usize,
    ReceiveBuffer "`SO_RCVBUF`" RcvBuf: usize,
    NoDelay "`TCP_NODELAY`" TcpNoDelay: bool,
    QuickAck "`TCP_QUICKACK`" extra::TcpQuickAck: bool,
    KeepIdle "`TCP_KEEPIDLE`" TcpKeepIdle: u32,
    KeepInterval "`TCP_KEEPINTVL`" TcpKeepInterval: u32,
    KeepCount "`TCP_KEEPCNT`" TcpKeepCount: u32,
    UserTimeout "`TCP_USER_TIMEOUT`" TcpUserTimeout: u32,
    V6Only "`IPV6_V6ONLY`" Ipv6V6Only: bool,
    PacketInfo4 "`IP_PKTINFO`" Ipv4PacketInfo: bool,
    PacketInfo6 "`IPV6_RECVPKTINFO`" Ipv6RecvPacketInfo: bool,
    MulticastTtl4 "`IP_MULTICAST_TTL`" IpMulticastTtl: u8,
    MulticastTtl6 "`IPV6_MULTICAST_HOPS`" Ipv6MulticastHops: i32,
    MulticastLoop4 "`IP_MULTICAST_LOOP`" IpMulticastLoop: bool,
    MulticastLoop6 "`IPV6_MULTICAST_LOOP`" extra::Ipv6MulticastLoop: bool,
}

/// The socket's `AF_*` number.
pub fn family(fd: RawFd) -> Result<i32> {
    read(fd, extra::Domain)
}

/// The socket's type; `None` for one that nix does not know.
pub fn kind(fd: RawFd) -> Result<Option<SockType>> {
    match read(fd, nix::sys::socket::sockopt::SockType) {
        Err(Errno::EINVAL) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// False also for a descriptor that is not a socket.
pub fn is_listening(fd: RawFd) -> bool {
    read(fd, AcceptConn) == Ok(true)
}

/// Takes the socket's pending error, if it has one.
pub fn take_error(fd: RawFd) -> Option<Errno> {
    read(fd, SocketError).map_or_else(Some, |errno| (errno != 0).then_some(Errno(errno)))
}

/// Whether the program has asked for the ICMP errors of an unconnected socket.
pub fn receives_errors(fd: RawFd) -> bool {
    read(fd, Ipv4RecvErr) == Ok(true) || read(fd, Ipv6RecvErr) == Ok(true)
}

/// The process at the other end of a Unix socket, as it was when the connection was made.
pub fn peer_credentials(fd: RawFd) -> Result<nix::sys::socket::UnixCredentials> {
    read(fd, PeerCredentials)
}

/// Limits the socket to one interface.
pub fn bind_to_device(fd: RawFd, name: &[u8]) -> Result<()> {
    // The kernel would cut a long name short, and might then find another interface.
    if name.len() >= libc::IFNAMSIZ {
        return Err(Errno::ENODEV);
    }
    write(fd, BindToDevice, &OsStr::from_bytes(name).into())
}

/// Makes `close` reset the connection.
pub fn reset_on_close(fd: RawFd) -> Result<()> {
    write(fd, Linger, &libc::linger { l_onoff: 1, l_linger: 0 })
}

/// Raw, since nix panics if the kernel's record is shorter than the C library's.
pub(super) fn tcp_info(fd: RawFd) -> Result<libc::tcp_info> {
    // SAFETY: the record holds only integers, and has `length` writable bytes.
    unsafe {
        let (mut info, mut length) =
            (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as libc::socklen_t);
        let room = std::ptr::from_mut(&mut info).cast();
        call("getsockopt", || libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, room, &mut length))?;
        Ok(info)
    }
}
