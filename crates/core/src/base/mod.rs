//! Values and data structures. No I/O.

pub(crate) mod buffer;
pub mod clock;
pub mod coalescing;
pub mod descriptor;
pub mod error;
pub mod handle;
pub mod output_queue;
pub(crate) mod read_budget;
pub mod state;
pub mod value;
pub mod words;
