//! The socket as OpenSSL sees it.
//!
//! OpenSSL reads from one buffer and writes to another, and makes no system call. So one `recv` or
//! `send` carries several records, and no write is ever left half done, which would rule out
//! reading meanwhile (SSL_get_error(3)).

use crate::base::buffer::Buffer;
use crate::sys::{self, socket};
use std::cell::RefCell;
use std::io::{self, IoSlice, Read, Write};
use std::os::fd::RawFd;

/// The most plaintext in one record.
pub(super) const RECORD: usize = 16384;
/// The plaintext that one system call is meant to carry.
pub(super) const BATCH: usize = 4 * RECORD;
/// More than any cipher adds to a batch.
const OVERHEAD: usize = 512;
const READ_AHEAD: usize = BATCH + OVERHEAD;

thread_local! {
    /// On lease to one wire at a time, so that an idle connection holds no buffer.
    static SHARED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Wire {
    fd: RawFd,
    incoming: Buffer,
    /// The last `receive` took all it could, so the socket probably has more.
    pub was_full: bool,
    outgoing: Vec<u8>,
}

impl Wire {
    pub fn connect(&mut self, fd: RawFd, received: &[u8]) {
        self.fd = fd;
        self.incoming.append(received);
    }

    /// How many received bytes OpenSSL has yet to take.
    pub fn buffered(&self) -> usize {
        self.incoming.buffered().len()
    }

    /// One `recv`; 0 is the end of input. `end_lease` must follow.
    pub fn receive(&mut self) -> sys::Result<usize> {
        let fd = self.fd;
        let outcome = SHARED.with_borrow_mut(|shared| {
            self.incoming.fill(shared, |room| socket::receive(fd, room, READ_AHEAD))
        });
        self.was_full = outcome == Ok(READ_AHEAD);
        outcome
    }

    pub fn end_lease(&mut self) {
        SHARED.with_borrow_mut(|shared| self.incoming.end_lease(shared));
    }

    /// How many of OpenSSL's bytes have yet to leave.
    pub fn unsent(&self) -> usize {
        self.outgoing.len()
    }

    pub fn make_room(&mut self, plaintext: usize) {
        self.outgoing.reserve_exact(plaintext + OVERHEAD);
    }

    /// Lends what is unsent, until `return_unsent`.
    pub fn take_unsent(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.outgoing)
    }

    pub fn return_unsent(&mut self, unsent: &[u8]) {
        self.outgoing = unsent.to_vec();
    }

    /// `Ok` once nothing is unsent.
    pub fn send(&mut self) -> sys::Result<()> {
        while !self.outgoing.is_empty() {
            let sent = socket::send(self.fd, &[IoSlice::new(&self.outgoing)])?;
            self.outgoing = self.outgoing[sent..].to_vec();
        }
        Ok(())
    }

    /// Nagle's algorithm holds the peer's first message until its part of the handshake is
    /// acknowledged, and the kernel would wait 40 ms for a reply to carry that. Only TCP has the option.
    pub fn acknowledge(&self) {
        let _ = crate::sys::sockopt::Sockopt::QuickAck.set(self.fd, 1);
    }
}

impl Read for Wire {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        if self.buffered() == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let count = self.incoming.buffered().read(room)?;
        self.incoming.consume(count);
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
