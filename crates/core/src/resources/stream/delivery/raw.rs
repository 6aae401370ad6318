//! Input for `on_data`.

use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::resources::stream::Stream;

impl Stream {
    #[inline]
    pub(in crate::resources::stream) fn next_data(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        let batch = self.policy.tuning.read_batch_bytes;
        while self.input.buffer.buffered().len() < batch.max(1) && self.read(cx) {}
        let held = self.input.buffer.buffered();
        let bytes = if batch > 0 { &held[..held.len().min(batch)] } else { held };
        let (call, count) = (cx.call_with_bytes(Callback::OnData, bytes.into()), bytes.len());
        self.input.buffer.consume(count);
        (count > 0).then_some(call)
    }
}
