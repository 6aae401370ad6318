//! Datagrams: sent singly, and received in batches with recvmmsg(2).
//!
//! The calls are raw: they take packed addresses (see `socket`), and read into uninitialised memory.

use super::address::MAX_LENGTH;
use super::pktinfo::{self, Control, Trailer};
use super::{Result, call};
use std::os::fd::RawFd;
use std::ptr::{null, null_mut};

/// The most packets that one call moves.
const BATCH: usize = 32;
/// A batch has fewer slots if they would take more than this. Only what is filled becomes resident.
const USUAL_ROOM: usize = 2 << 20;
pub(super) const SEND_FLAGS: i32 = super::socket::SEND_FLAGS.bits();

/// Sends one packet; to the socket's peer if `to` is empty.
#[inline]
pub fn send(fd: RawFd, payload: &[u8], to: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads exactly the two lengths given.
    call("sendto", || unsafe {
        libc::sendto(fd, payload.as_ptr().cast(), payload.len(), SEND_FLAGS, name(to).cast(), to.len() as u32)
    })
    .map(drop)
}

/// Sends one packet from the local address that `source` names.
pub fn send_from(fd: RawFd, payload: &[u8], to: &[u8], source: &Trailer) -> Result<()> {
    let (mut header, mut room) = (empty_header(), [0; size_of::<Control>()]);
    let mut part = libc::iovec { iov_base: payload.as_ptr().cast_mut().cast(), iov_len: payload.len() };
    point_at(&mut header, &mut part, name(to).cast_mut(), to.len());
    let control = pktinfo::message(source, &mut room);
    header.msg_hdr.msg_control = control.as_ptr().cast_mut().cast();
    header.msg_hdr.msg_controllen = control.len() as _;
    // SAFETY: the header points at borrowed bytes, which the kernel only reads.
    call("sendmsg", || unsafe { libc::sendmsg(fd, &header.msg_hdr, SEND_FLAGS) }).map(drop)
}

/// One packet of an [`Inbox`].
pub struct Received<'a> {
    /// As much as its slot could take.
    pub payload: &'a [u8],
    /// Its true length.
    pub length: usize,
    /// The sender's packed address; empty for an unnamed Unix socket. A [`Trailer`] may follow it.
    pub from: &'a [u8],
}

/// Room for one batch. The headers point into the other vectors, and are kept between calls.
#[derive(Default)]
pub struct Inbox {
    headers: Vec<libc::mmsghdr>,
    parts: Vec<libc::iovec>,
    names: Vec<[u8; MAX_LENGTH]>,
    /// Empty unless the socket in hand reports local addresses.
    controls: Vec<Control>,
    /// Only its spare capacity is used.
    room: Vec<u8>,
    slot_size: usize,
    filled: usize,
    taken: usize,
}

impl Inbox {
    /// Replaces the contents with at most `most` packets. Says whether more may be waiting.
    #[inline]
    pub fn receive(&mut self, fd: RawFd, slot_size: usize, most: usize, has_pktinfo: bool) -> Result<bool> {
        for header in &mut self.headers[..self.filled] {
            header.msg_hdr.msg_namelen = MAX_LENGTH as u32;
        }
        (self.filled, self.taken) = (0, 0);
        if self.slot_size != slot_size {
            self.divide(slot_size);
        }
        if has_pktinfo || !self.controls.is_empty() {
            self.offer_controls(has_pktinfo);
        }
        let (wanted, flags) = (most.min(self.headers.len()), libc::MSG_DONTWAIT | libc::MSG_TRUNC);
        // SAFETY: `divide` gave each header a slot and a name of the lengths that it states.
        self.filled = call("recvmmsg", || unsafe {
            libc::recvmmsg(fd, self.headers.as_mut_ptr(), wanted as u32, flags as _, null_mut())
        })?;
        Ok(self.filled == wanted)
    }

    /// Whether every packet has been taken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.taken == self.filled
    }

    /// The next packet. Its bytes stay in place until the next `receive`.
    #[inline]
    pub fn take(&mut self) -> Option<Received<'_>> {
        let (index, header) = (self.taken, self.headers[..self.filled].get(self.taken)?);
        self.taken += 1;
        let (slot, length) = (self.parts[index], header.msg_len as usize);
        // SAFETY: the kernel has filled this much of the slot, which lives as long as `self`.
        let payload = unsafe { std::slice::from_raw_parts(slot.iov_base.cast(), length.min(slot.iov_len)) };
        let (name, mut end) = (&mut self.names[index], MAX_LENGTH.min(header.msg_hdr.msg_namelen as usize));
        let control = self.controls.get(index).and_then(|room| room.get(..header.msg_hdr.msg_controllen));
        if let Some((trailer, room)) = control.and_then(pktinfo::trailer).zip(name[end..].first_chunk_mut()) {
            *room = trailer;
            end += trailer.len();
        }
        Some(Received { payload, length, from: &name[..end] })
    }

    fn offer_controls(&mut self, is_wanted: bool) {
        self.controls.resize(if is_wanted { self.headers.len() } else { 0 }, [0; size_of::<Control>()]);
        let mut rooms = self.controls.iter_mut();
        for header in &mut self.headers {
            (header.msg_hdr.msg_control, header.msg_hdr.msg_controllen) =
                rooms.next().map_or((null_mut(), 0), |room| (room.as_mut_ptr().cast(), room.len()));
        }
    }

    #[cold]
    fn divide(&mut self, slot_size: usize) {
        let slots = (USUAL_ROOM / slot_size.max(1)).clamp(1, BATCH);
        self.room.reserve_exact(slots * slot_size);
        self.headers.resize(slots, empty_header());
        self.parts.resize(slots, EMPTY_PART);
        self.names.resize(slots, [0; MAX_LENGTH]);
        self.slot_size = slot_size;
        let mut slot = self.room.as_mut_ptr();
        for ((header, part), name) in self.headers.iter_mut().zip(&mut self.parts).zip(&mut self.names) {
            *part = libc::iovec { iov_base: slot.cast(), iov_len: slot_size };
            point_at(header, part, name.as_mut_ptr(), MAX_LENGTH);
            slot = slot.wrapping_add(slot_size);
        }
    }
}

pub(super) const EMPTY_PART: libc::iovec = libc::iovec { iov_base: null_mut(), iov_len: 0 };

pub(super) fn empty_header() -> libc::mmsghdr {
    // SAFETY: a zeroed header is valid.
    unsafe { std::mem::zeroed() }
}

pub(super) fn point_at(
    header: &mut libc::mmsghdr,
    part: *mut libc::iovec,
    name: *mut u8,
    name_length: usize,
) {
    let message = &mut header.msg_hdr;
    (message.msg_iov, message.msg_iovlen) = (part, 1);
    (message.msg_name, message.msg_namelen) = (name.cast(), name_length as u32);
}

#[inline]
pub(super) fn name(address: &[u8]) -> *const u8 {
    if address.is_empty() { null() } else { address.as_ptr() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Errno;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixDatagram;

    #[test]
    fn one_inbox_serves_any_slot_size_and_reports_true_lengths() {
        let ((near, far), mut inbox) = (UnixDatagram::pair().unwrap(), Inbox::default());
        let payloads: [&[u8]; 3] = [b"", b"four", b"seven.."];
        for slot_size in [4, 65535, 1, 100] {
            payloads.iter().for_each(|payload| send(near.as_raw_fd(), payload, &[]).unwrap());
            assert_eq!(inbox.receive(far.as_raw_fd(), slot_size, usize::MAX, false), Ok(false));
            for sent in payloads {
                let packet = inbox.take().unwrap();
                assert_eq!((packet.payload, packet.length), (&sent[..sent.len().min(slot_size)], sent.len()));
            }
            assert!(inbox.is_empty() && inbox.take().is_none());
            assert_eq!(inbox.receive(far.as_raw_fd(), slot_size, 1, false), Err(Errno::AGAIN));
        }
    }
}
