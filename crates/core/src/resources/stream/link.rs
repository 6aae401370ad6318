//! A byte stream's descriptors, and the system calls that suit their kind.

use super::handles::{ReceivedHandles, read_error};
use super::terminal::Terminal;
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind};
use crate::engine::resource::{Context, ResourceKind};
use crate::net::transport::{Attempt, Halt, Received};
use crate::sys::epoll::Events;
use crate::sys::io::{self, UninitBuf};
use crate::sys::nonblocking::{self, Access};
use crate::sys::{self, Errno, socket};
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// The part of the descriptor that is read, or that serves both directions.
pub(super) const MAIN: u32 = 0;
/// The part of a descriptor that is only written.
pub(super) const SEPARATE_WRITE: u32 = 1;

/// What only a Pipe or TTY needs.
#[derive(Default)]
struct Files {
    /// By part.
    access: [Access; 2],
    saved: Option<SavedFlags>,
    terminal: Terminal,
}

/// What a link needs beyond a plain socket's `recv` and `send`.
enum Special {
    Files(Files),
    HandleReceiver(ReceivedHandles),
}

/// A borrowed terminal, to be handed back as it was found.
struct SavedFlags {
    /// The descriptors that were not close-on-exec.
    inheritable: Vec<RawFd>,
    /// Directions that finished early. They stay pinned, or their flags might land on another file.
    finished: Vec<Descriptor>,
}

pub(super) struct Link {
    pub kind: ResourceKind,
    main: Option<Descriptor>,
    separate_write: Option<Descriptor>,
    is_shared: bool,
    special: Option<Box<Special>>,
}

/// A failed read or write.
#[cold]
pub(super) fn io_error(operation: &'static str, errno: Errno) -> Box<Error> {
    Error::system(ErrorKind::Io, operation, errno)
}

impl Link {
    pub fn socket(socket: Option<Descriptor>) -> Self {
        Self {
            kind: ResourceKind::Stream,
            main: socket,
            separate_write: None,
            is_shared: true,
            special: None,
        }
    }

    /// Takes on the host's handles. All but the standard three, which children need, become close-on-exec.
    pub fn adopt(
        kind: ResourceKind,
        read: Option<RawFd>,
        write: Option<RawFd>,
        owned: bool,
    ) -> sys::Result<Self> {
        let separate_write = write.filter(|_| write != read);
        let mut inheritable = Vec::new();
        for fd in read.into_iter().chain(separate_write).filter(|&fd| fd > sys::io::STDERR_FILENO) {
            if !io::set_close_on_exec(fd, true)? {
                inheritable.push(fd);
            }
        }
        let saved = (!owned).then_some(SavedFlags { inheritable, finished: Vec::new() });
        let descriptor = |fd| Descriptor::Handle { fd, owned };
        Ok(Self {
            kind,
            main: read.map(descriptor),
            separate_write: separate_write.map(descriptor),
            is_shared: read == write,
            special: (kind != ResourceKind::Stream)
                .then(|| Box::new(Special::Files(Files { saved, ..Files::default() }))),
        })
    }

    fn files(&mut self) -> Option<&mut Files> {
        if let Some(Special::Files(files)) = self.special.as_deref_mut() { Some(files) } else { None }
    }

    /// Says whether a socket keeps the descriptors that arrive. Turning it off closes those that wait.
    #[inline]
    pub fn set_receives_handles(&mut self, is_on: bool) {
        if is_on != self.received_handles().is_some() {
            self.special = is_on.then(|| Box::new(Special::HandleReceiver(ReceivedHandles::default())));
        }
    }

    pub fn is_plain_socket(&self) -> bool {
        self.special.is_none()
    }

    pub fn received_handles(&self) -> Option<&ReceivedHandles> {
        if let Some(Special::HandleReceiver(handles)) = self.special.as_deref() {
            Some(handles)
        } else {
            None
        }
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

    /// The output that the kernel holds and the far end has yet to take.
    pub fn unsent(&self) -> u64 {
        let ask = if self.kind == ResourceKind::Pipe { io::unread_bytes } else { sys::queues::unsent_bytes };
        self.write_fd().and_then(|fd| ask(fd).ok()).unwrap_or(0) as u64
    }

    pub fn descriptors(&mut self) -> impl Iterator<Item = &mut Descriptor> {
        self.main.iter_mut().chain(&mut self.separate_write)
    }

    #[inline(always)]
    pub fn read(&self, buffer: &mut Vec<u8>, limit: usize) -> Attempt<Received> {
        received(io::append(buffer, limit, |room| self.read_into(room)), limit)
    }

    #[inline(always)]
    pub fn read_into<'a>(&self, room: &'a mut UninitBuf) -> sys::Result<&'a [u8]> {
        let fd = self.read_fd().unwrap_or(-1);
        match self.special.as_deref() {
            None => socket::receive_into(fd, room),
            Some(Special::HandleReceiver(handles)) => handles.read(fd, room),
            Some(Special::Files(files)) => files.access[MAIN as usize].read(fd, self.is_pipe(), room),
        }
    }

    #[inline(always)]
    pub fn write(&self, parts: &[IoSlice<'_>]) -> Attempt<usize> {
        let fd = self.write_fd().unwrap_or(-1);
        written(match self.special.as_deref() {
            None | Some(Special::HandleReceiver(_)) => socket::send(fd, parts),
            Some(Special::Files(files)) => {
                let part = if self.is_shared { MAIN } else { SEPARATE_WRITE };
                files.access[part as usize].write(fd, self.is_pipe(), parts)
            }
        })
    }

    pub fn send_descriptors(&self, bytes: &[u8], descriptors: &[OwnedFd]) -> Attempt<usize> {
        let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        written(sys::rights::send(self.write_fd().unwrap_or(-1), bytes, &numbers))
    }

    pub fn terminal(&self) -> Option<&Terminal> {
        let Some(Special::Files(files)) = self.special.as_deref() else { return None };
        (self.kind == ResourceKind::Tty).then_some(&files.terminal)
    }

    pub fn terminal_mut(&mut self) -> Option<&mut Terminal> {
        if self.kind == ResourceKind::Tty { self.files().map(|files| &mut files.terminal) } else { None }
    }

    fn is_pipe(&self) -> bool {
        self.kind != ResourceKind::Tty
    }

    pub fn send_file(&self, file: RawFd, offset: u64, length: usize) -> Attempt<usize> {
        let fd = self.write_fd().unwrap_or(-1);
        match nonblocking::briefly(fd, || io::send_file(fd, file, offset, length)) {
            // The file has shrunk.
            Ok(0) => written(Err(Errno::EIO)),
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
        let saved = self.files().and_then(|files| {
            files.access[part as usize] = Access::default();
            files.saved.as_mut()
        });
        match saved {
            Some(saved) => {
                cx.unwatch(descriptor.fd(), part);
                saved.finished.push(descriptor);
            }
            None => cx.release_descriptor(descriptor, part),
        }
    }

    pub fn close(&mut self, cx: &mut Context<'_>) {
        if let Some(terminal) = self.terminal_mut() {
            terminal.close(cx);
        }
        if let Some(descriptor) = self.main.take() {
            self.give_up(cx, descriptor, MAIN);
        }
        self.finish_writing(cx);
        let Some(saved) = self.files().and_then(|files| files.saved.take()) else { return };
        for fd in saved.inheritable {
            let _ = io::set_close_on_exec(fd, false);
        }
        saved.finished.into_iter().for_each(|descriptor| cx.release_descriptor(descriptor, MAIN));
    }
}

#[inline(always)]
pub(super) fn received(outcome: sys::Result<usize>, limit: usize) -> Attempt<Received> {
    match outcome {
        Ok(0) => Ok(Received::End),
        Ok(count) => Ok(Received::Bytes { count, more: count == limit }),
        Err(Errno::AGAIN) => Err(Halt::WantsRead),
        Err(errno) => Err(Halt::Failed(read_error(errno))),
    }
}

#[inline]
fn written(outcome: sys::Result<usize>) -> Attempt<usize> {
    outcome.map_err(|errno| {
        if errno == Errno::AGAIN { Halt::WantsWrite } else { Halt::Failed(io_error("write", errno)) }
    })
}
