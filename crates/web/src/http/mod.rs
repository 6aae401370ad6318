//! The server's side of HTTP/1.0 and 1.1, by RFC 9110 and 9112.

mod chunked;
mod connection;
mod head;
mod request;
mod response;
mod server;
mod status;
#[cfg(test)]
mod tests;

pub use connection::Connection;
pub use request::Request;
pub use response::{Response, Rest};
pub use server::{Limits, Server};

/// The status with which a request is refused.
type Refusal = u16;
