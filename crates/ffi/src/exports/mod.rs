//! The calls that have an export of their own: the hot paths, and those that the host makes by itself.

pub mod accept;
pub mod consumer;
pub mod dgram;
pub mod environment;
pub mod event;
pub mod event_loop;
pub mod read;
pub mod run;
pub mod runtime;
pub mod stream;
pub mod timer;
pub mod web;
