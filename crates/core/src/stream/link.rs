//! A byte stream's descriptors, and the system calls that suit their kind.

use crate::descriptor::Descriptor;
use crate::error::Error;
use crate::resource::{Context, ResourceKind};
use crate::sys::epoll::Events;
use crate::sys::fork::Process;
use crate::sys::io::{self, Flags, Room};
use crate::sys::{self, Errno, socket};
use crate::transport::{Attempt, Halt, Received};
use std::io::IoSlice;
use std::os::fd::RawFd;

/// The part of the descriptor that is read, or that serves both directions.
pub(super) const MAIN: u32 = 0;
/// The part of a descriptor that is only written.
pub(super) const SEPARATE_WRITE: u32 = 1;

/// A borrowed terminal, to be handed back as it was found.
struct Loan {
    flags: Vec<(RawFd, Flags)>,
    /// Directions that finished early. They stay pinned, or their flags might land on another file.
    finished: Vec<Descriptor>,
    borrower: Process,
}

pub(super) struct Link {
    pub kind: ResourceKind,
    main: Option<Descriptor>,
    separate_write: Option<Descriptor>,
    is_shared: bool,
    loan: Option<Box<Loan>>,
}

/// A failed read or write.
#[cold]
pub(super) fn io_error(operation: &'static str, errno: Errno) -> Box<Error> {
    Error::system("io", operation, errno)
}

impl Link {
    pub fn socket(socket: Option<Descriptor>) -> Self {
        Self { kind: ResourceKind::Stream, main: socket, separate_write: None, is_shared: true, loan: None }
    }

    /// Takes on the host's handles, and makes them nonblocking and close-on-exec.
    pub fn adopt(
        kind: ResourceKind,
        read: Option<RawFd>,
        write: Option<RawFd>,
        owned: bool,
    ) -> sys::Result<Self> {
        let separate_write = write.filter(|_| write != read);
        // All are read before any is changed, since both may be one open file.
        let found = read.into_iter().chain(separate_write).map(|fd| Ok((fd, Flags::of(fd)?)));
        let flags = found.collect::<sys::Result<Vec<_>>>()?;
        flags.iter().try_for_each(|(fd, flags)| flags.for_loop().apply(*fd))?;
        let descriptor = |fd| Descriptor::Handle { fd, owned };
        Ok(Self {
            kind,
            main: read.map(descriptor),
            separate_write: separate_write.map(descriptor),
            is_shared: read == write,
            loan: (!owned)
                .then(|| Box::new(Loan { flags, finished: Vec::new(), borrower: Process::current() })),
        })
    }

    #[inline]
    pub fn is_socket(&self) -> bool {
        self.kind == ResourceKind::Stream
    }

    #[inline]
    pub fn read_fd(&self) -> Option<RawFd> {
        self.main.as_ref().map(Descriptor::fd)
    }

    #[inline]
    pub fn write_fd(&self) -> Option<RawFd> {
        if self.is_shared { &self.main } else { &self.separate_write }.as_ref().map(Descriptor::fd)
    }

    #[inline]
    pub fn is_written_through(&self, part: u32) -> bool {
        self.is_shared || part == SEPARATE_WRITE
    }

    pub fn descriptors(&mut self) -> impl Iterator<Item = &mut Descriptor> {
        self.main.iter_mut().chain(&mut self.separate_write)
    }

    #[inline(always)]
    pub fn read(&self, buffer: &mut Vec<u8>, limit: usize) -> Attempt<Received> {
        let fd = self.read_fd().unwrap_or(-1);
        received(
            if self.is_socket() { socket::receive(fd, buffer, limit) } else { io::read(fd, buffer, limit) },
            limit,
        )
    }

    #[inline(always)]
    pub fn read_into<'a>(&self, room: &'a mut Room) -> sys::Result<&'a [u8]> {
        let fd = self.read_fd().unwrap_or(-1);
        if self.is_socket() { socket::receive_into(fd, room) } else { io::read_into(fd, room) }
    }

    #[inline(always)]
    pub fn write(&self, parts: &[IoSlice<'_>]) -> Attempt<usize> {
        let fd = self.write_fd().unwrap_or(-1);
        written(match self.kind {
            ResourceKind::Stream => socket::send(fd, parts),
            ResourceKind::Tty => io::write(fd, parts),
            _ => io::write_to_pipe(fd, parts),
        })
    }

    pub fn send_file(&self, file: RawFd, offset: u64, length: usize) -> Attempt<usize> {
        match io::send_file(self.write_fd().unwrap_or(-1), file, offset, length) {
            // The file has shrunk.
            Ok(0) => written(Err(Errno(libc::EIO))),
            outcome => written(outcome),
        }
    }

    /// Every descriptor stays registered, so that an error is heard even without interest.
    #[inline]
    pub fn watch(&self, cx: &mut Context<'_>, read: bool, write: bool) -> sys::Result<()> {
        if let Some(main) = &self.main {
            let interest = Events::READ.when(read) | Events::WRITE.when(write && self.is_shared);
            cx.watch(main.fd(), MAIN, interest.or_quiet())?;
        }
        let separate = self.separate_write.as_ref();
        separate.map_or(Ok(()), |separate| {
            cx.watch(separate.fd(), SEPARATE_WRITE, Events::WRITE.when(write).or_quiet())
        })
    }

    pub fn unwatch(&self, cx: &mut Context<'_>) {
        for (descriptor, part) in [(&self.main, MAIN), (&self.separate_write, SEPARATE_WRITE)] {
            descriptor.iter().for_each(|descriptor| cx.unwatch(descriptor.fd(), part));
        }
    }

    pub fn finish_reading(&mut self, cx: &mut Context<'_>) {
        if let Some(descriptor) = self.main.take_if(|_| !self.is_shared) {
            self.give_up(cx, descriptor, MAIN);
        }
    }

    pub fn finish_writing(&mut self, cx: &mut Context<'_>) {
        if let Some(descriptor) = self.separate_write.take() {
            self.give_up(cx, descriptor, SEPARATE_WRITE);
        }
    }

    fn give_up(&mut self, cx: &mut Context<'_>, descriptor: Descriptor, part: u32) {
        match &mut self.loan {
            Some(loan) => {
                cx.unwatch(descriptor.fd(), part);
                loan.finished.push(descriptor);
            }
            None => cx.dismiss(descriptor, part),
        }
    }

    pub fn close(&mut self, cx: &mut Context<'_>) {
        if let Some(descriptor) = self.main.take() {
            self.give_up(cx, descriptor, MAIN);
        }
        self.finish_writing(cx);
        let Some(loan) = self.loan.take() else { return };
        // A child shares the status flags with its parent, which may still be using them.
        for (fd, flags) in loan.flags.iter().filter(|_| loan.borrower.is_current()) {
            let _ = flags.apply(*fd);
        }
        loan.finished.into_iter().for_each(|descriptor| cx.dismiss(descriptor, MAIN));
    }
}

#[inline(always)]
pub(super) fn received(outcome: sys::Result<usize>, limit: usize) -> Attempt<Received> {
    match outcome {
        Ok(0) => Ok(Received::End),
        Ok(count) => Ok(Received::Bytes { count, more: count == limit }),
        Err(Errno::AGAIN) => Err(Halt::WantsRead),
        Err(errno) => Err(Halt::Failed(io_error("read", errno))),
    }
}

#[inline]
fn written(outcome: sys::Result<usize>) -> Attempt<usize> {
    outcome.map_err(|errno| {
        if errno == Errno::AGAIN { Halt::WantsWrite } else { Halt::Failed(io_error("write", errno)) }
    })
}
