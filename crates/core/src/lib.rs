//! The engine of Linux::Event.
