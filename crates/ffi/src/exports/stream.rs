//! Output of byte streams.

use crate::abi::{LE_BLOCKED, LeBytes, LeRuntime, LeStatus};
use linux_event_core::Runtime;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::Handle;
use linux_event_core::resources::stream::Stream;

fn verdict(may_go_on: bool) -> LeStatus {
    if may_go_on { 0 } else { LE_BLOCKED }
}

/// Writes to a byte stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_stream_write(
    runtime: &mut LeRuntime,
    stream: Handle,
    bytes: LeBytes,
) -> LeStatus {
    // SAFETY: the bytes are lent for this call.
    let bytes = unsafe { bytes.get() }.unwrap_or_default();
    runtime.guard(|runtime| {
        runtime.core.command(stream, |stream: &mut Stream, cx| stream.write(cx, bytes)).map(verdict)
    })
}

/// Frames a payload, and writes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_stream_send(
    runtime: &mut LeRuntime,
    stream: Handle,
    payload: LeBytes,
) -> LeStatus {
    #[inline(never)]
    fn send(core: &mut Runtime, stream: Handle, payload: &[u8]) -> Result<LeStatus> {
        core.command(stream, |stream: &mut Stream, cx| stream.send(cx, payload)).map(verdict)
    }
    // SAFETY: the bytes are lent for this call.
    let payload = unsafe { payload.get() }.unwrap_or_default();
    runtime.guard(|LeRuntime { core, .. }| {
        let is_held = core.get_mut(stream).is_some_and(|stream: &mut Stream| stream.cork_frame(payload));
        if is_held { Ok(0) } else { send(core, stream, payload) }
    })
}
