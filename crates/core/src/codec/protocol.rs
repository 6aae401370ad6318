//! A conversation that native code holds over a byte stream.
//!
//! A [`Protocol`] is told what has happened, and notes on a [`Wire`] what it wants done. It makes no
//! system call, so a test can drive it with bytes and a clock of its own.

use crate::sys::address::Address;
use std::any::Any;
use std::ops::Range;

/// The state machine of one connection.
#[allow(unused_variables)]
pub trait Protocol: Any {
    /// Bytes can pass now. This comes before any input.
    fn start(&mut self, wire: &mut Wire<'_>) -> Option<Event>;

    /// Returns how many bytes it has used, which it may have changed. The rest are offered again: at
    /// once if it used any or has an event, and otherwise when there are more.
    fn receive(&mut self, input: &mut [u8], wire: &mut Wire<'_>) -> (usize, Option<Event>);

    /// The peer has finished sending, and all its input has been offered.
    fn end_of_input(&mut self, wire: &mut Wire<'_>);

    /// The deadline has come, and is cleared. Input that was waiting has been offered first.
    fn expire(&mut self, wire: &mut Wire<'_>) {}

    /// Itself, so that the host can reach the methods of its own type.
    fn as_any_mut(&mut self) -> &mut dyn Any;
}

/// Makes the protocol of an accepted connection, from its local and peer address.
pub type Factory = dyn Fn(&Address, &Address) -> Box<dyn Protocol>;

/// A callback that a protocol asks for. No input is offered until it has returned.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// The host is to ask the protocol what it has.
    Ready,
    /// For `on_message`.
    Message(Payload, Content),
}

/// Where the bytes of a message are.
#[derive(Debug, PartialEq, Eq)]
pub enum Payload {
    /// Among those that `receive` has just used.
    InInput(Range<usize>),
    /// The protocol has put them together.
    Owned(Vec<u8>),
}

/// What the bytes of a message stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Content {
    /// Themselves.
    Binary,
    /// Text with no character above 127.
    Ascii,
    /// Other text, in valid UTF-8.
    Utf8,
}

/// How a connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Output ends once it is sent. Input goes on.
    Output,
    /// It closes once the peer has all the output. Input is discarded meanwhile.
    WhenSent,
    /// The same, for a peer that will send nothing more, which spares the wait.
    WhenWritten,
    /// It closes now, and the peer sees a reset.
    Reset,
}

/// What a protocol can see of its connection, and what it wants done to it.
pub struct Wire<'a> {
    /// The time that deadlines follow, in nanoseconds.
    pub clock: &'a dyn Fn() -> u64,
    /// Whether earlier output still waits for the kernel.
    pub has_queued_output: bool,
    /// Whether the program has stopped input.
    pub is_paused_by_program: bool,
    /// Bytes to write.
    pub output: Vec<u8>,
    /// Bytes that were not copied, and their place in `output`.
    pub lent: Option<(usize, &'a [u8])>,
    /// When `expire` is to be called. It lasts until it is changed.
    pub deadline: Option<u64>,
    /// Stops input. It lasts until it is changed.
    pub is_paused: bool,
    /// Takes effect after `output`. An event of the same call is dropped.
    pub ending: Option<Ending>,
    /// Takes this protocol's place, and the input that it has not used.
    pub successor: Option<Box<dyn Protocol>>,
}

/// Below this size, copying costs less than a gathering write.
const SHORTEST_LENT: usize = 8 << 10;

impl<'a> Wire<'a> {
    /// One with nothing to do.
    #[inline]
    pub fn new(clock: &'a dyn Fn() -> u64) -> Self {
        Self {
            clock,
            has_queued_output: false,
            is_paused_by_program: false,
            output: Vec::new(),
            lent: None,
            deadline: None,
            is_paused: false,
            ending: None,
            successor: None,
        }
    }

    /// The present time.
    #[inline]
    pub fn now(&self) -> u64 {
        (self.clock)()
    }

    /// Sets the deadline. A `delay` of 0 stands for none.
    #[inline]
    pub fn expire_in(&mut self, delay: u64) {
        self.deadline = (delay > 0).then(|| self.now().saturating_add(delay));
    }

    /// Adds a copy of the bytes to the output.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    /// As `write`, but the first long piece is not copied.
    #[inline]
    pub fn write_lent(&mut self, bytes: &'a [u8]) {
        if bytes.len() >= SHORTEST_LENT && self.lent.is_none() {
            self.lent = Some((self.output.len(), bytes));
        } else {
            self.write(bytes);
        }
    }

    /// Takes back all that has been written.
    pub fn discard_output(&mut self) {
        self.output.clear();
        self.lent = None;
    }

    /// All that has been written, in order.
    #[inline]
    pub fn parts(&self) -> [&[u8]; 3] {
        let (at, lent) = self.lent.unwrap_or((self.output.len(), &[]));
        [&self.output[..at], lent, &self.output[at..]]
    }
}
