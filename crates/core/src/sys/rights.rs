//! Passing descriptors over a Unix stream socket: `SCM_RIGHTS` in unix(7).

use super::io::UninitBuf;
use super::socket::SEND_FLAGS;
use super::{Errno, Result, call, own};
use nix::fcntl::OFlag;
use nix::sys::socket::{self, ControlMessage};
use std::io::IoSlice;
use std::os::fd::{OwnedFd, RawFd};

/// The most descriptors that one message carries: the kernel's `SCM_MAX_FD`.
pub const MAX_PER_MESSAGE: usize = 253;

/// The descriptors travel with the first byte, however few bytes the kernel takes.
pub fn send(fd: RawFd, bytes: &[u8], descriptors: &[RawFd]) -> Result<usize> {
    let parts = &[IoSlice::new(bytes)][..];
    #[cfg(feature = "faults")]
    let parts = &super::faults::shorten(parts)[..];
    call("sendmsg", || {
        socket::sendmsg::<()>(fd, parts, &[ControlMessage::ScmRights(descriptors)], SEND_FLAGS, None)
    })
}

/// Bytes, and the close-on-exec descriptors that came with them.
pub struct Message<'a> {
    /// The start of the room that was given.
    pub bytes: &'a [u8],
    /// In the sender's order.
    pub descriptors: Vec<OwnedFd>,
}

/// Reads into `room`. The kernel destroys descriptors that it has no numbers for, so the input is first
/// peeked at, which makes copies. If they do not fit, that is `EMFILE`; if there are more than `most`,
/// `ETOOMANYREFS`. The input then stays in the socket.
///
/// The copies cannot serve as the result: a peek also finds those of a message that lies beyond `room`.
pub fn receive(fd: RawFd, room: &mut UninitBuf, most: usize) -> Result<Message<'_>> {
    let peeked = receive_with(fd, room, libc::MSG_PEEK)?;
    let (length, descriptor_count) = (peeked.bytes.len(), peeked.descriptors.len());
    drop(peeked);
    if descriptor_count > most {
        return Err(Errno::ETOOMANYREFS);
    }
    receive_with(fd, &mut room[..length.max(1)], 0)
}

/// Raw, since nix hides the descriptors of a truncated message, which would leak.
fn receive_with(fd: RawFd, room: &mut UninitBuf, flags: i32) -> Result<Message<'_>> {
    // Twice what the descriptors need, since the program may have asked for credentials too.
    let (mut control, mut descriptors) = ([0usize; MAX_PER_MESSAGE + 16], Vec::new());
    let mut part = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    let mut header = super::packets::empty_header().msg_hdr;
    (header.msg_iov, header.msg_iovlen) = (&mut part, 1);
    (header.msg_control, header.msg_controllen) = (control.as_mut_ptr().cast(), size_of_val(&control) as _);
    let flags = flags | libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
    // SAFETY: the header points at the two buffers, the kernel fills `count` bytes, the control messages
    // are walked as cmsg(3) describes, and each descriptor in them is new.
    unsafe {
        let count = call("recvmsg", || libc::recvmsg(fd, &mut header, flags))?;
        let mut next = libc::CMSG_FIRSTHDR(&header);
        while let Some(message) = next.as_ref() {
            if (message.cmsg_level, message.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                let length = (message.cmsg_len - libc::CMSG_LEN(0) as usize) / size_of::<RawFd>();
                let numbers = std::slice::from_raw_parts(libc::CMSG_DATA(next).cast::<RawFd>(), length);
                descriptors.extend(numbers.iter().map(|&number| own(number as usize)));
            }
            next = libc::CMSG_NXTHDR(&header, next);
        }
        let bytes = std::slice::from_raw_parts(room.as_ptr().cast(), count);
        if header.msg_flags & libc::MSG_CTRUNC == 0 {
            Ok(Message { bytes, descriptors })
        } else {
            Err(Errno::EMFILE)
        }
    }
}

/// Whether a descriptor was opened for reading, and for writing.
pub fn access_mode(fd: RawFd) -> (bool, bool) {
    let mode = super::io::status_flags(fd).map_or(OFlag::O_RDWR, |flags| flags & OFlag::O_ACCMODE);
    (mode != OFlag::O_WRONLY, mode != OFlag::O_RDONLY)
}
