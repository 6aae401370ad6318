//! Native consumers for Linux::Event, in safe Rust.
//!
//! Implement [`RawConsumer`] or [`FramedConsumer`], export its [`Operations`] from a `cdylib`, and
//! give that address to `Linux::Event::Framer->declare_native_consumer`.
//!
//! A consumer never calls Perl. It makes values and queues method calls on a [`Host`], and a
//! trampoline in C makes the calls after Rust has returned. So a `die` crosses no Rust frame, and
//! Perl code cannot re-enter a consumer that is running. A panic closes the object and becomes a
//! Perl exception.

#[macro_use]
pub mod sys;
mod host;
mod operations;

pub use host::{Host, Value};
pub use operations::Operations;

use std::ffi::CStr;

/// An error becomes a Perl exception, after the queued calls. The object stays open.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Why input ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending<'a> {
    /// The peer finished sending.
    Eof,
    /// A read failed, with this errno and text.
    ReadError(i32, &'a str),
    /// Input broke the framer's rules or `max_buffer`, for this reason.
    FramingError(&'a str),
    /// The object was closed, by the program or by any other failure.
    Closed,
    /// The program called `detach`.
    Detached,
    /// The program called `close_read`.
    ReadClosed,
}

/// One object's protocol state. It is made when the object gets its descriptor, and dropped after
/// the object has closed or has gone on to another consumer.
#[allow(unused_variables)]
pub trait Consumer: Default + 'static {
    /// Names the consumer in exceptions.
    const NAME: &'static CStr;
    /// Whether [`Self::flush`] is called.
    const WANTS_FLUSH: bool = false;

    /// A burst of deliveries has ended. Unless it calls [`Host::pause`], it lifts a pause.
    fn flush(&mut self, host: &Host) -> Result<()> {
        Ok(())
    }

    /// Input has ended. Called at most once, before `on_eof`, `on_error` or `on_close`.
    fn end(&mut self, host: &Host, ending: Ending<'_>) -> Result<()> {
        Ok(())
    }
}

/// A consumer for a class without a framer.
pub trait RawConsumer: Consumer {
    /// Looks at all unconsumed bytes, and says how many it took. The rest is offered again: at once
    /// if it took any, or else when more has arrived. After an error it has taken none.
    fn input(&mut self, host: &Host, bytes: &[u8]) -> Result<usize>;
}

/// A consumer for a class with a framer.
pub trait FramedConsumer: Consumer {
    /// Takes one frame.
    fn message(&mut self, host: &Host, frame: &[u8]) -> Result<()>;
}
