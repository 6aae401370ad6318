//! What keeps a peer that does not read from using up our memory.

use super::Stream;
use crate::base::error::{Error, ErrorKind};
use crate::base::output_queue::FILE_RANGE_COST;
use crate::engine::resource::Context;

/// The default `hold_input_above` of an accepted stream.
const HOLD_INPUT_ABOVE: u64 = 8 << 20;
/// How far the queue of an accepted stream may grow after the turn that blocked it.
const MAX_GROWTH: u64 = 64 << 20;

impl Stream {
    /// Holds input back, or lets it go on, as the queue's memory calls for.
    pub(super) fn update_input_hold(&mut self, cx: &mut Context<'_>) {
        let tuning = &self.policy.tuning;
        let limit = tuning.hold_input_above.unwrap_or(if self.is_accepted { HOLD_INPUT_ABOVE } else { 0 });
        let mark = if self.input.awaits_output { limit.min(tuning.watermarks.low) } else { limit };
        let must_wait = limit > 0 && self.output.queue.memory() > mark;
        if must_wait == std::mem::replace(&mut self.input.awaits_output, must_wait) {
            return;
        }
        if must_wait {
            self.rearm(cx);
            self.update_interest(cx);
        } else {
            self.restart_read_clock(cx);
            self.redeliver_later(cx);
        }
    }

    /// Whether the queue may grow by this much. If a limit forbids it, the stream fails.
    pub(super) fn admits(&mut self, cx: &mut Context<'_>, growth: u64, is_file: bool) -> bool {
        let total = self.output.queue.len() + growth;
        let limit = match self.policy.tuning.watermarks.limit {
            0 if self.is_accepted && !self.policy.tuning.has_output_limit => {
                self.growth_limit(cx, total, if is_file { growth } else { 0 })
            }
            0 => u64::MAX,
            limit => limit,
        };
        if total > limit && !self.output.is_broken {
            let error = Error::new(
                ErrorKind::OutputLimit,
                "write",
                format!("pending output would exceed {limit} bytes"),
            );
            self.output.is_broken = true;
            self.fail(cx, error.with("pending_bytes", total).with("limit", limit));
        }
        !self.output.is_broken
    }

    fn growth_limit(&mut self, cx: &Context<'_>, total: u64, file_bytes: u64) -> u64 {
        let (output, turn) = (&mut self.output, cx.turn());
        if !output.is_blocked || output.blocked_in_turn == turn {
            (output.blocked_in_turn, output.length_limit) = (turn, total + MAX_GROWTH);
        } else if output.length_limit == 0 {
            // New watermarks blocked it, and no write.
            output.length_limit = output.queue.len() + MAX_GROWTH + file_bytes;
        } else if file_bytes > 0 {
            output.length_limit = (output.length_limit + file_bytes).saturating_sub(FILE_RANGE_COST).max(1);
        }
        output.length_limit
    }
}
