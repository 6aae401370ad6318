//! The runtime, its Loops and their turn. It knows no resource but Timers, watches and deferred calls.

pub(crate) mod batch;
pub mod blocking;
pub mod callback;
pub mod defer;
pub mod event_loop;
pub mod fork;
pub mod io;
pub mod operation;
pub(crate) mod poller;
pub(crate) mod read_ahead;
pub mod resource;
pub(crate) mod runtime;
mod shared;
pub(crate) mod signal_hub;
pub(crate) mod stats;
#[cfg(test)]
pub(crate) mod test_host;
pub mod timer;
pub mod turn;
pub mod watch;
