//! Datagrams that leave together, through sendmmsg(2).
//!
//! The call is raw, since nix gives every packet of a batch the same control message.

use super::packets::{EMPTY_PART, SEND_FLAGS, empty_header, name, point_at};
use super::pktinfo::{self, Control};
use super::{Result, call};
use std::ops::Range;
use std::os::fd::RawFd;

/// Where one packet's payload and destination lie in the outbox's bytes.
struct Packet {
    payload: Range<usize>,
    to: Range<usize>,
}

/// Copies of the packets of one batch. Its memory is kept between batches.
#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    packets: Vec<Packet>,
    payload_bytes: usize,
    headers: Vec<libc::mmsghdr>,
    parts: Vec<libc::iovec>,
    controls: Vec<Control>,
}

impl Outbox {
    /// How many packets it holds.
    #[inline]
    pub fn count(&self) -> usize {
        self.packets.len()
    }

    /// The sum of their lengths.
    #[inline]
    pub fn payload_bytes(&self) -> usize {
        self.payload_bytes
    }

    /// `to` is a packed address, which a [`pktinfo::Trailer`] may follow.
    #[inline]
    pub fn push(&mut self, payload: &[u8], to: &[u8]) {
        let mut append = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        self.packets.push(Packet { payload: append(payload), to: append(to) });
        self.payload_bytes += payload.len();
    }

    /// A packet's payload and destination.
    pub fn get(&self, index: usize) -> Option<(&[u8], &[u8])> {
        let Packet { payload, to } = self.packets.get(index)?;
        Some((&self.bytes[payload.clone()], &self.bytes[to.clone()]))
    }

    /// Forgets the packets.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.packets.clear();
        self.payload_bytes = 0;
    }

    /// Sends the packets from `first` on, and returns how many left. If that is not all, the next one
    /// met an error, which the kernel has discarded.
    pub fn send(&mut self, fd: RawFd, first: usize, has_pktinfo: bool) -> Result<usize> {
        let packets = &self.packets[first..];
        if self.headers.len() < packets.len() {
            self.headers.resize(packets.len(), empty_header());
            self.parts.resize(packets.len(), EMPTY_PART);
            self.controls.resize(packets.len(), [0; size_of::<Control>()]);
        }
        let slots = self.headers.iter_mut().zip(&mut self.parts).zip(&mut self.controls);
        for (packet, ((header, part), room)) in packets.iter().zip(slots) {
            let payload = &self.bytes[packet.payload.clone()];
            let (to, source) = pktinfo::split(&self.bytes[packet.to.clone()]);
            let control =
                source.filter(|_| has_pktinfo).map_or(&[][..], |source| pktinfo::message(source, room));
            *part = libc::iovec { iov_base: payload.as_ptr().cast_mut().cast(), iov_len: payload.len() };
            point_at(header, part, name(to).cast_mut(), to.len());
            header.msg_hdr.msg_control = control.as_ptr().cast_mut().cast();
            header.msg_hdr.msg_controllen = control.len() as _;
        }
        let (headers, count) = (self.headers.as_mut_ptr(), packets.len() as u32);
        // SAFETY: that many headers were just pointed at memory of `self`, which the kernel only reads.
        call("sendmmsg", || unsafe { libc::sendmmsg(fd, headers, count, SEND_FLAGS as _) })
    }
}
