//! How bytes become messages. No I/O.

pub mod framer;
