//! HTTP/1.1 and WebSocket, as protocols for the engine's streams. No I/O, and no Perl.

#![forbid(unsafe_code)]

pub mod http;
pub mod replay;
mod syntax;
pub mod websocket;

use linux_event_core::sys::time::SECOND;
