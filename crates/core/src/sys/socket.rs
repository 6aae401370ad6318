//! socket(7).

use super::address::{Address, MAX_LENGTH};
use super::io::{UninitBuf, append, fill};
use super::{Errno, Result, call, own};
use std::io::IoSlice;
use std::os::fd::{OwnedFd, RawFd};

pub use libc::{AF_INET, AF_INET6, AF_UNIX, AF_UNSPEC, IFNAMSIZ, SHUT_RD, SHUT_WR, SOCK_DGRAM, SOCK_STREAM};
pub use libc::{IPPROTO_IPV6, IPPROTO_TCP, IPV6_V6ONLY, SOL_SOCKET};
pub use libc::{SO_ACCEPTCONN, SO_BINDTODEVICE, SO_BROADCAST, SO_DOMAIN, SO_KEEPALIVE, SO_LINGER};
pub use libc::{SO_RCVBUF, SO_REUSEADDR, SO_REUSEPORT, SO_SNDBUF, SO_TYPE};
pub use libc::{TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_NODELAY, TCP_QUICKACK, TCP_USER_TIMEOUT};

const FOR_LOOP: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

/// A nonblocking, close-on-exec socket.
pub fn create(family: i32, kind: i32) -> Result<OwnedFd> {
    // SAFETY: no pointers are passed, and the descriptor is new.
    unsafe { Ok(own(call("socket", || libc::socket(family, kind | FOR_LOOP, 0))?)) }
}

/// bind(2).
pub fn bind(fd: RawFd, address: &Address) -> Result<()> {
    let packed = address.packed();
    // SAFETY: the kernel copies exactly the length given.
    call("bind", || unsafe { libc::bind(fd, packed.as_ptr().cast(), packed.len() as u32) }).map(drop)
}

/// connect(2).
pub fn connect(fd: RawFd, address: &Address) -> Result<()> {
    let packed = address.packed();
    // SAFETY: the kernel copies exactly the length given.
    call("connect", || unsafe { libc::connect(fd, packed.as_ptr().cast(), packed.len() as u32) }).map(drop)
}

/// listen(2).
pub fn listen(fd: RawFd, backlog: i32) -> Result<()> {
    // SAFETY: no pointers are passed.
    call("listen", || unsafe { libc::listen(fd, backlog) }).map(drop)
}

/// The next waiting connection, nonblocking and close-on-exec, and its peer.
pub fn accept(listener: RawFd) -> Result<(OwnedFd, Address)> {
    super::nonblocking::renew_listener(listener);
    // SAFETY: `with_address` passes room and its length, and the descriptor is new.
    unsafe {
        let (fd, peer) =
            with_address("accept4", |room, length| libc::accept4(listener, room, length, FOR_LOOP))?;
        Ok((own(fd), peer))
    }
}

/// getsockname(2).
pub fn local_address(fd: RawFd) -> Result<Address> {
    // SAFETY: `with_address` passes room and its length.
    Ok(with_address("getsockname", |room, length| unsafe { libc::getsockname(fd, room, length) })?.1)
}

/// getpeername(2).
pub fn peer_address(fd: RawFd) -> Result<Address> {
    // SAFETY: `with_address` passes room and its length.
    Ok(with_address("getpeername", |room, length| unsafe { libc::getpeername(fd, room, length) })?.1)
}

fn with_address(
    name: &'static str,
    mut fill: impl FnMut(*mut libc::sockaddr, *mut libc::socklen_t) -> i32,
) -> Result<(usize, Address)> {
    let (mut room, mut length) = ([0u8; MAX_LENGTH], MAX_LENGTH as libc::socklen_t);
    let returned = call(name, || fill(room.as_mut_ptr().cast(), &mut length))?;
    Ok((returned, Address::from_packed(&room[..MAX_LENGTH.min(length as usize)])))
}

/// Appends at most `limit` received bytes to `buffer`.
#[inline(always)]
pub fn receive(fd: RawFd, buffer: &mut Vec<u8>, limit: usize) -> Result<usize> {
    // SAFETY: `receive_into` returns the start of its room.
    unsafe { append(buffer, limit, |room| receive_into(fd, room)) }
}

/// Returns the part of `room` that it filled.
#[inline(always)]
pub fn receive_into(fd: RawFd, room: &mut UninitBuf) -> Result<&[u8]> {
    // SAFETY: recv(2) stays within the length, and fills as many bytes as it returns.
    unsafe { fill(room, |start, length| call("recv", || libc::recv(fd, start, length, libc::MSG_DONTWAIT))) }
}

/// Sends on a connected socket, without raising `SIGPIPE`.
#[inline(always)]
pub fn send(fd: RawFd, parts: &[IoSlice<'_>]) -> Result<usize> {
    #[cfg(feature = "faults")]
    let parts = &super::faults::shorten(parts)[..];
    if let [bytes] = parts {
        // SAFETY: the kernel reads exactly the length given.
        return call("send", || unsafe {
            libc::send(fd, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT)
        });
    }
    send_parts(fd, parts)
}

fn send_parts(fd: RawFd, parts: &[IoSlice<'_>]) -> Result<usize> {
    // SAFETY: a zeroed header is valid, `IoSlice` has the layout of `iovec`, and the parts are only read.
    unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        message.msg_iov = parts.as_ptr().cast_mut().cast();
        message.msg_iovlen = parts.len() as _;
        call("sendmsg", || libc::sendmsg(fd, &message, libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT))
    }
}

/// shutdown(2).
pub fn shutdown(fd: RawFd, how: i32) -> Result<()> {
    // SAFETY: no pointers are passed.
    call("shutdown", || unsafe { libc::shutdown(fd, how) }).map(drop)
}

/// Reads an integer option.
pub fn option(fd: RawFd, level: i32, name: i32) -> Result<i32> {
    let (mut value, mut length) = (0i32, size_of::<i32>() as libc::socklen_t);
    // SAFETY: `value` has room for `length` bytes.
    call("getsockopt", || unsafe {
        libc::getsockopt(fd, level, name, (&raw mut value).cast(), &mut length)
    })?;
    Ok(value)
}

/// Sets an option to the given bytes.
pub fn set_option(fd: RawFd, level: i32, name: i32, value: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads exactly the length given.
    call("setsockopt", || unsafe {
        libc::setsockopt(fd, level, name, value.as_ptr().cast(), value.len() as u32)
    })
    .map(drop)
}

/// Takes the socket's pending error, if it has one.
pub fn take_error(fd: RawFd) -> Option<Errno> {
    match option(fd, libc::SOL_SOCKET, libc::SO_ERROR) {
        Ok(0) => None,
        Ok(errno) => Some(Errno(errno)),
        Err(errno) => Some(errno),
    }
}

/// Empties the queue of timestamps and the like, which keeps `EPOLLERR` set though nothing is wrong.
#[cold]
pub fn discard_notices(fd: RawFd) {
    const BUDGET: usize = 1024;
    // Other families ignore the flag, and would give up their input.
    if let Ok(libc::AF_INET | libc::AF_INET6) = option(fd, libc::SOL_SOCKET, libc::SO_DOMAIN) {
        // SAFETY: no bytes are asked for.
        let discard =
            || call("recv", || unsafe { libc::recv(fd, std::ptr::null_mut(), 0, libc::MSG_ERRQUEUE) });
        (0..BUDGET).all(|_| discard().is_ok());
    }
}
