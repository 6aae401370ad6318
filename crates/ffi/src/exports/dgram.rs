//! Output of datagram sockets.

use crate::abi::{LE_BLOCKED, LE_REJECTED, LeBytes, LeRuntime, LeStatus};
use linux_event_core::base::handle::Handle;
use linux_event_core::resources::dgram::{Dgram, Verdict};

/// Sends one packet. `to` is a packed address, or none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_dgram_send(
    runtime: &mut LeRuntime,
    dgram: Handle,
    payload: LeBytes,
    to: LeBytes,
) -> LeStatus {
    // SAFETY: both are lent for this call.
    let (payload, to) = unsafe { (payload.get().unwrap_or_default(), to.get()) };
    runtime.guard(|runtime| {
        Ok(match runtime.core.command(dgram, |dgram: &mut Dgram, cx| dgram.send(cx, payload, to))? {
            Verdict::Accepted => 0,
            Verdict::Blocked => LE_BLOCKED,
            Verdict::Rejected => LE_REJECTED,
        })
    })
}
