//! What Streams, Listeners and Dgrams share: options, binding and connecting.

pub mod connector;
pub mod endpoint;
pub mod options;
