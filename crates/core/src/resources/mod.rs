//! What a program attaches to a Loop. None imports another.

pub mod dgram;
pub mod event;
pub mod file;
pub mod inotify;
pub mod listener;
pub mod lookup;
pub mod pool;
pub mod process;
pub mod signal;
pub mod stream;
pub mod tail;
