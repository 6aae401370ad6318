//! What the socket resources share: addresses, options, binding, connecting, lookups and TLS.

pub mod connector;
pub mod endpoint;
pub mod options;
pub mod resolver;
pub mod tls;
pub mod transport;
