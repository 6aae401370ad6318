//! WebSocket, by RFC 6455, in both roles.

mod frame;
mod handshake;
mod message;
mod socket;
#[cfg(test)]
mod tests;

pub use handshake::{Offer, Opening};
pub use socket::{Closure, Settings, Socket};

/// Why a connection is failed: its close code, and words for the peer and the program.
type Violation = (u16, &'static str);

/// Fills the bytes from a source that the peer cannot predict.
pub type Entropy = fn(&mut [u8]);

/// OpenSSL's generator, which is seeded afresh after a fork.
pub fn system_entropy(bytes: &mut [u8]) {
    openssl::rand::rand_bytes(bytes).expect("OpenSSL has no random bytes");
}
