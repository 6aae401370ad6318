//! The socket as OpenSSL sees it.
//!
//! We read ahead, not OpenSSL: one `recv` brings several records, and we know what is left of them.

use crate::stream::Buffer;
use crate::sys::{self, Errno, socket};
use std::cell::RefCell;
use std::io::{self, IoSlice, Read, Write};
use std::os::fd::RawFd;

/// Four full records, with the most that a cipher adds to each.
const READ_AHEAD: usize = 4 * (16384 + 512);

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
    /// Records that OpenSSL counts as written. They leave by `send_gathered`, or with the next record.
    gathered: Vec<u8>,
    pub is_gathering: bool,
}

impl Wire {
    pub fn connect(&mut self, fd: RawFd, received: &[u8]) {
        self.fd = fd;
        self.incoming.append(received);
    }

    /// How many received bytes OpenSSL has yet to take.
    pub fn held(&self) -> usize {
        self.incoming.held().len()
    }

    /// One `recv`; 0 is the end of input. `settle` must follow.
    pub fn receive(&mut self) -> sys::Result<usize> {
        let fd = self.fd;
        let outcome = SHARED.with_borrow_mut(|shared| {
            self.incoming.fill(shared, |room| socket::receive(fd, room, READ_AHEAD))
        });
        self.was_full = outcome == Ok(READ_AHEAD);
        outcome
    }

    pub fn settle(&mut self) {
        SHARED.with_borrow_mut(|shared| self.incoming.settle(shared));
    }

    pub fn send_gathered(&mut self) -> sys::Result<()> {
        while !self.gathered.is_empty() {
            self.send_behind_gathered(&[])?;
        }
        Ok(())
    }

    /// Returns how much of `bytes` left.
    fn send_behind_gathered(&mut self, bytes: &[u8]) -> sys::Result<usize> {
        let sent = socket::send(self.fd, &[IoSlice::new(&self.gathered), IoSlice::new(bytes)])?;
        let of_gathered = sent.min(self.gathered.len());
        self.gathered = self.gathered[of_gathered..].to_vec();
        Ok(sent - of_gathered)
    }

    /// Nagle's algorithm holds the peer's first message until its part of the handshake is
    /// acknowledged, and the kernel would wait 40 ms for a reply to carry that. Only TCP has the option.
    pub fn acknowledge(&self) {
        let _ = socket::set_option(self.fd, libc::IPPROTO_TCP, libc::TCP_QUICKACK, &1i32.to_ne_bytes());
    }
}

impl Read for Wire {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        if self.held() == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let count = self.incoming.held().read(room)?;
        self.incoming.consume(count);
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_gathering {
            return self.gathered.write(bytes);
        }
        let outcome = if self.gathered.is_empty() {
            socket::send(self.fd, &[IoSlice::new(bytes)])
        } else {
            self.send_behind_gathered(bytes)
                .and_then(|sent| if sent > 0 { Ok(sent) } else { Err(Errno::AGAIN) })
        };
        outcome.map_err(|errno| io::Error::from_raw_os_error(errno.0))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
