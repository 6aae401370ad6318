//! socket(7).
//!
//! The calls that take or give an address are raw. A program may pass a packed address of any family,
//! and nix's address types keep neither its exact length nor an unknown family.

use super::address::{Address, MAX_LENGTH};
use super::io::{UninitBuf, append, fill};
use super::{Result, call, own, sockopt};
use nix::sys::socket::{self, MsgFlags};
use std::io::IoSlice;
use std::os::fd::{OwnedFd, RawFd};

pub use super::sockopt::take_error;
pub use libc::{AF_INET, AF_INET6, AF_UNIX, AF_UNSPEC};
pub use nix::sys::socket::{Shutdown, SockType};

const NEW_SOCKET_FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
pub(super) const SEND_FLAGS: MsgFlags = MsgFlags::MSG_NOSIGNAL.union(MsgFlags::MSG_DONTWAIT);

/// A nonblocking, close-on-exec socket.
pub fn create(family: i32, kind: SockType) -> Result<OwnedFd> {
    // SAFETY: no pointers are passed, and the descriptor is new.
    unsafe { Ok(own(call("socket", || libc::socket(family, kind as i32 | NEW_SOCKET_FLAGS, 0))?)) }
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

/// listen(2). Raw, since nix refuses a backlog above 4096 even where `somaxconn` allows it.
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
            with_address("accept4", |room, length| libc::accept4(listener, room, length, NEW_SOCKET_FLAGS))?;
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
    append(buffer, limit, |room| receive_into(fd, room))
}

/// Returns the part of `room` that it filled. Raw, since nix reads only into initialised memory.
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
    match parts {
        [bytes] => call("send", || socket::send(fd, bytes, SEND_FLAGS)),
        _ => send_parts(fd, parts),
    }
}

/// As `send`, but TCP holds a short last segment back, so that the FIN of a `shutdown` can share it.
pub fn send_before_shutdown(fd: RawFd, bytes: &[u8]) -> Result<usize> {
    call("send", || socket::send(fd, bytes, SEND_FLAGS | MsgFlags::from_bits_retain(libc::MSG_MORE)))
}

#[inline(never)]
fn send_parts(fd: RawFd, parts: &[IoSlice<'_>]) -> Result<usize> {
    call("sendmsg", || socket::sendmsg::<()>(fd, parts, &[], SEND_FLAGS, None))
}

/// shutdown(2).
pub fn shutdown(fd: RawFd, how: Shutdown) -> Result<()> {
    call("shutdown", || socket::shutdown(fd, how))
}

/// Empties the error queue (timestamps and the like), which keeps `EPOLLERR` set though nothing is wrong.
#[cold]
pub fn discard_notices(fd: RawFd) {
    const BUDGET: usize = 1024;
    // Other families ignore the flag, and would give up their input.
    if let Ok(AF_INET | AF_INET6) = sockopt::family(fd) {
        let discard = || call("recv", || socket::recv(fd, &mut [], MsgFlags::MSG_ERRQUEUE));
        (0..BUDGET).all(|_| discard().is_ok());
    }
}
