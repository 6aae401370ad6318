//! What only a Unix socket can do: pass descriptors, and say who its peer is.

use super::link::io_error;
use super::{Phase, Stream};
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::value::Value;
use crate::engine::resource::Context;
use crate::sys::io::{self, UninitBuf};
use crate::sys::{self, Errno, rights, socket, sockopt};
use std::cell::RefCell;
use std::os::fd::{OwnedFd, RawFd};

/// The most received descriptors that wait for `take_handles`.
const MAX_WAITING: usize = 1024;

/// The descriptors that have arrived, in order.
#[derive(Default)]
pub(super) struct ReceivedHandles(RefCell<Vec<OwnedFd>>);

impl ReceivedHandles {
    /// Returns the part of `room` that it filled.
    pub fn read<'a>(&self, fd: RawFd, room: &'a mut UninitBuf) -> sys::Result<&'a [u8]> {
        let mut waiting = self.0.borrow_mut();
        let message = rights::receive(fd, room, MAX_WAITING.saturating_sub(waiting.len()))?;
        waiting.extend(message.descriptors);
        Ok(message.bytes)
    }

    pub fn take(&self) -> Vec<OwnedFd> {
        self.0.take()
    }
}

/// The error for a failed read.
#[cold]
pub(super) fn read_error(errno: Errno) -> Box<Error> {
    let message = match errno {
        Errno::EMFILE => format!("cannot take the handles that the peer sent: {errno}"),
        Errno::ETOOMANYREFS => {
            format!("more than {MAX_WAITING} received handles would wait for take_handles")
        }
        _ => return io_error("read", errno),
    };
    Error::new(ErrorKind::Resource, "receive_handles", message).with("errno", errno.0)
}

impl Stream {
    fn check_unix(&self) -> Result<()> {
        let is_unix = match &self.phase {
            Phase::Connecting(connector) => connector.request().target.is_unix(),
            _ => self.local().is_some_and(|local| local.family() == socket::AF_UNIX),
        };
        if is_unix { Ok(()) } else { refuse("requires a Unix socket") }
    }

    /// The peer's `pid`, `uid` and `gid`. It refuses where there are none, as undef would equal root's 0.
    pub fn peer_credentials(&self) -> Result<Value> {
        self.check_not_closed()?;
        self.check_unix()?;
        let Some(fd) = self.link.read_fd() else { return refuse("stream is not established") };
        let peer = sockopt::peer_credentials(fd).map_err(|errno| io_error("getsockopt", errno))?;
        Ok(Value::record([
            ("pid", peer.pid().into()),
            ("uid", peer.uid().into()),
            ("gid", peer.gid().into()),
        ]))
    }

    /// Writes or queues bytes that carry duplicates of the descriptors. Returns as `write` does.
    pub fn send_handles(&mut self, cx: &mut Context<'_>, bytes: &[u8], handles: &[RawFd]) -> Result<bool> {
        if bytes.is_empty() {
            return refuse("bytes must not be empty, since the handles travel with them");
        }
        if handles.len() > rights::MAX_PER_MESSAGE {
            return refuse(format!("at most {} handles can be sent in one call", rights::MAX_PER_MESSAGE));
        }
        if !self.check_writable()? {
            return Ok(false);
        }
        self.check_unix()?;
        if self.secure.is_some() {
            return refuse("requires a plain transport");
        }
        if handles.is_empty() {
            return self.write(cx, bytes);
        }
        self.flush_corked(cx);
        let mut sent = 0;
        if self.output.queue.is_empty() && self.can_transmit() {
            sent = self.send_handles_now(cx, bytes, handles);
        }
        if sent > 0 {
            return self.write(cx, &bytes[sent..]);
        }
        if self.admits(cx, bytes.len() as u64, false) {
            let copies = handles.iter().map(|&fd| io::duplicate(fd)).collect::<sys::Result<_>>();
            let copies = copies.map_err(|errno| Error::system(ErrorKind::Resource, "send_handles", errno))?;
            self.enqueue(cx, |queue| queue.push_descriptors(bytes, copies));
        }
        Ok(!self.output.is_blocked && !self.output.is_broken)
    }

    /// Returns how many bytes left.
    fn send_handles_now(&mut self, cx: &mut Context<'_>, bytes: &[u8], handles: &[RawFd]) -> usize {
        match rights::send(self.link.write_fd().unwrap_or(-1), bytes, handles) {
            Ok(count) => {
                self.note_written(cx, count);
                return count;
            }
            Err(Errno::AGAIN) => {}
            Err(errno) => self.break_output(cx, io_error("write", errno)),
        }
        0
    }

    /// Removes the descriptors that have arrived. The caller is to close them.
    pub fn take_handles(&mut self) -> Result<Vec<OwnedFd>> {
        let is_wanted = matches!(&self.phase, Phase::Connecting(connector) if connector.request().settings.receives_handles());
        match self.link.received_handles() {
            Some(received) => Ok(received.take()),
            None if is_wanted || self.is_terminal() => Ok(Vec::new()),
            None => refuse("requires the option receive_handles => 1"),
        }
    }
}
