//! Input for native consumers.

use crate::abi::{LeBytes, LeRuntime, LeStatus};
use linux_event_core::base::handle::Handle;
use linux_event_core::resources::stream::Stream;

/// Lends the bytes for a native consumer's `input`. They stay valid until that callback has finished.
#[unsafe(no_mangle)]
pub extern "C" fn le_consumer_input(runtime: &LeRuntime, stream: Handle) -> LeBytes {
    let bytes = runtime.core.get(stream).map_or(&[][..], Stream::lent_input);
    LeBytes { start: bytes.as_ptr(), length: bytes.len() }
}

/// Records how many of those bytes the consumer took.
#[unsafe(no_mangle)]
pub extern "C" fn le_consumer_took(runtime: &mut LeRuntime, stream: Handle, count: usize) -> LeStatus {
    runtime.guard(|runtime| {
        runtime.core.command_anywhere(stream, |stream: &mut Stream, _| {
            stream.note_consumed(count);
            Ok(0)
        })
    })
}
