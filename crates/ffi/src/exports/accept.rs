//! Making a Stream of a Listener's new connection.

use crate::abi::{LeRuntime, LeStatus};
use linux_event_core::base::handle::{Handle, Owner};

/// What `le_accept` is given, and what it makes.
#[repr(C)]
#[allow(missing_docs)]
pub struct LeArrival {
    pub listener: Handle,
    pub policy: Handle,
    /// The Listener's TLS settings, or 0.
    pub tls: Handle,
    pub stream_owner: Owner,
    pub session_owner: Owner,
    /// Stays 0 after a failure.
    pub stream: Handle,
    /// Stays 0 without TLS too.
    pub session: Handle,
}

/// Makes a Stream of a Listener's new connection. If that fails, the Listener reports it.
#[unsafe(no_mangle)]
pub extern "C" fn le_accept(runtime: &mut LeRuntime, arrival: &mut LeArrival) -> LeStatus {
    runtime.guard(|LeRuntime { core, .. }| {
        let LeArrival { listener, policy, tls, stream_owner, session_owner, .. } = *arrival;
        if let Some((stream, session)) = core.accept_stream(listener, policy, tls, stream_owner) {
            arrival.stream = stream;
            arrival.session =
                session.map(|session| core.resource_new(session_owner, session)).unwrap_or_default();
        }
        Ok(0)
    })
}
