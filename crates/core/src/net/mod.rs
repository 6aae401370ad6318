//! What the socket resources share: addresses, options, binding, connecting, lookups and TLS.

pub mod bind;
pub mod connector;
pub mod endpoint;
pub mod multicast;
pub mod options;
pub mod resolver;
pub mod socket_file;
pub mod tls;
pub mod transport;
