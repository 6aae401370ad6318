//! The engine of Linux::Event. It knows nothing of Perl, and never calls its host.
#![deny(unsafe_code)]

pub mod accept;
pub mod callback;
pub mod clock;
pub mod defer;
pub mod descriptor;
pub mod dgram;
pub mod error;
pub mod event;
pub mod event_loop;
pub mod fork;
pub mod framer;
pub mod handle;
pub mod inotify;
pub mod introspection;
pub mod io;
pub mod listener;
pub mod output_queue;
mod poller;
pub mod process;
pub mod resolver;
pub mod resource;
mod runtime;
pub mod signal;
pub mod socket;
mod stats;
pub mod stream;
pub mod sys;
pub mod timer;
pub mod tls;
pub mod transport;
pub mod turn;
pub mod value;
pub mod watch;

pub use runtime::Runtime;
