//! The engine of Linux::Event.

pub mod framer;
