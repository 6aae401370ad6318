//! The interface of a layer, such as TLS, between a byte stream and its socket.

use crate::base::error::Error;
use std::os::fd::RawFd;

/// Why an operation made no progress.
pub enum Halt {
    /// Try again when the descriptor is readable.
    WantsRead,
    /// Try again when the descriptor is writable.
    WantsWrite,
    /// The stream is finished.
    Failed(Box<Error>),
}

/// The outcome of one attempt at I/O.
pub type Attempt<T> = Result<T, Halt>;

/// What a read found.
pub enum Received {
    /// Some bytes.
    Bytes {
        /// How many.
        count: usize,
        /// False if another read would only find that it must wait.
        more: bool,
    },
    /// The orderly end of input.
    End,
}

/// A step that has a time limit of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransportPhase {
    /// From the start until data can flow.
    Handshake,
    /// From the end of output until the peer has been told.
    Shutdown,
}

/// A protocol such as TLS. The stream owns the socket, its registration and the clocks, and drops
/// the transport when it closes.
pub trait Transport {
    /// Called once. `received` was read from the socket earlier, and comes before all else.
    fn start(&mut self, fd: RawFd, received: &[u8]);

    /// Carries the handshake on; `Ok` when it is complete.
    fn handshake(&mut self) -> Attempt<()>;

    /// Appends at most `limit` bytes to `buffer`. It never gives `WantsWrite`.
    fn read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Attempt<Received>;

    /// Writes a prefix of `bytes`, which is not empty. After a wait the same bytes are offered
    /// again, perhaps at another address and with more behind them. After `WantsRead`, a `read` comes first.
    fn write(&mut self, bytes: &[u8]) -> Attempt<usize>;

    /// The first half of `write`, for a caller that makes the system call: returns what to send.
    fn prepare_write(&mut self, bytes: &[u8]) -> Option<Vec<u8>>;

    /// The second half: takes that back, with how much was sent, and says how many of the `offered`
    /// bytes are now written.
    fn complete_write(&mut self, prepared: Vec<u8>, sent: usize, offered: usize) -> usize;

    /// Tells the peer that output has ended; `Ok` once that is written.
    fn shutdown(&mut self) -> Attempt<()>;

    /// Whether `read` may get further without anything new from the socket.
    fn has_plaintext(&self) -> bool;

    /// The phase's time limit, in nanoseconds; 0 for none.
    fn time_limit(&self, phase: TransportPhase) -> u64;

    /// Called when that limit has passed.
    fn timed_out(&mut self, phase: TransportPhase) -> Box<Error>;
}
