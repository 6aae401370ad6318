//! What a byte stream's accessors report.

use super::input::Side as InputSide;
use super::output::Side as OutputSide;
use super::{Phase, Policy, Stream};
use crate::base::error::{Result, refuse};
use crate::base::state::ObjectState;
use crate::sys::address::Address;
use std::os::fd::RawFd;

#[allow(missing_docs)]
impl Stream {
    pub fn state(&self) -> ObjectState {
        match self.phase {
            Phase::Ended(state) => state,
            _ if !self.is_attached => ObjectState::Unattached,
            Phase::Connecting(_) => ObjectState::Connecting,
            Phase::Open => ObjectState::Active,
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn read_fd(&self) -> Option<RawFd> {
        self.link.read_fd()
    }

    pub fn write_fd(&self) -> Option<RawFd> {
        self.link.write_fd()
    }

    /// The socket and its family, for socket options.
    pub fn socket(&self) -> Result<(RawFd, i32)> {
        match self.read_fd().zip(self.local()) {
            Some((fd, local)) => Ok((fd, local.family())),
            None => refuse("the socket is not established"),
        }
    }

    pub fn local(&self) -> Option<&Address> {
        self.addresses.as_ref().map(|(local, _)| local)
    }

    pub fn peer(&self) -> Option<&Address> {
        self.addresses.as_ref().map(|(_, peer)| peer)
    }

    pub fn transport_name(&self) -> Option<&'static str> {
        self.is_open().then_some(if self.secure.is_some() { "tls" } else { "plain" })
    }

    pub fn has_read(&self) -> bool {
        self.input.side != InputSide::Absent
    }

    pub fn has_write(&self) -> bool {
        self.output.side != OutputSide::Absent
    }

    pub fn is_input_open(&self) -> bool {
        !self.input.is_finished()
    }

    pub fn is_read_paused(&self) -> bool {
        self.input.is_paused
    }

    pub fn is_read_eof(&self) -> bool {
        self.input.side == InputSide::Eof
    }

    pub fn is_read_closed(&self) -> bool {
        matches!(self.input.side, InputSide::Closed | InputSide::Absent)
    }

    pub fn is_write_ended(&self) -> bool {
        self.output.is_finished()
    }

    pub fn is_write_blocked(&self) -> bool {
        self.output.is_blocked
    }

    pub fn pending_bytes(&self) -> u64 {
        self.output.queue.len()
    }

    pub fn truncated_bytes(&self) -> usize {
        self.input.truncated
    }
}
