//! What a program attaches to a Loop. None imports another.

pub mod dgram;
pub mod event;
pub mod inotify;
pub mod listener;
pub mod pool;
pub mod process;
pub mod signal;
pub mod stream;
