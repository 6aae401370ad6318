//! How bytes become messages. No I/O.

pub mod framer;
pub mod inotify_record;
pub mod protocol;
