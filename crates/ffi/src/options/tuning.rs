//! The tuning keys of a byte stream, and its deadline.

use super::rules::{hash, non_negative, positive, seconds, some, word};
use super::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::resources::stream::{Coalescing, Tuning, When};

options! {
    /// These are tuning keys, and options of a constructor too.
    pub(crate) struct TimeoutKeys {
        idle_timeout: Option<u64> = None => some(seconds),
        read_timeout: Option<u64> = None => some(seconds),
        write_timeout: Option<u64> = None => some(seconds),
    }
}

impl TimeoutKeys {
    /// In the order of [`Tuning::timeouts`].
    pub fn in_order(&self) -> [Option<u64>; 3] {
        [self.idle_timeout, self.read_timeout, self.write_timeout]
    }
}

options! {
    /// Changes to a [`Tuning`], which has the defaults.
    pub(crate) struct TuningKeys {
        read_size: Option<usize> = None => some(positive),
        read_budget_bytes: Option<usize> = None => some(non_negative),
        read_batch_bytes: Option<usize> = None => some(non_negative),
        message_batch_size: Option<usize> = None => some(non_negative),
        max_buffer: Option<usize> = None => some(positive),
        high_watermark: Option<u64> = None => some(non_negative),
        low_watermark: Option<u64> = None => some(non_negative),
        max_pending_bytes: Option<u64> = None => some(non_negative),
        hold_input_above: Option<u64> = None => some(non_negative),
        write_coalescing: Option<Coalescing> = None => some(word),
    }
    includes { timeouts: TimeoutKeys }
}

impl TuningKeys {
    pub fn over(&self, mut tuning: Tuning) -> Tuning {
        fn change<T>(field: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *field = value;
            }
        }
        change(&mut tuning.read_size, self.read_size);
        change(&mut tuning.read_budget_bytes, self.read_budget_bytes);
        change(&mut tuning.read_batch_bytes, self.read_batch_bytes);
        change(&mut tuning.message_batch_size, self.message_batch_size);
        change(&mut tuning.max_buffer, self.max_buffer);
        change(&mut tuning.watermarks.high, self.high_watermark);
        change(&mut tuning.watermarks.low, self.low_watermark);
        change(&mut tuning.watermarks.limit, self.max_pending_bytes);
        change(&mut tuning.hold_input_above, self.hold_input_above.map(Some));
        change(&mut tuning.coalescing, self.write_coalescing);
        tuning
            .timeouts
            .iter_mut()
            .zip(self.timeouts.in_order())
            .for_each(|(field, value)| change(field, value));
        tuning.has_output_limit |= self.max_pending_bytes.is_some();
        tuning
    }
}

options! {
    struct DeadlineKeys {
        after: Option<u64> = None => some(seconds),
        at: Option<u64> = None => some(seconds),
        operation: Option<String> = None => |label: Argument<'_>| Ok(label.characters()),
    }
}

pub(crate) fn deadline(value: Argument<'_>) -> Result<(When, String)> {
    let mut keys = DeadlineKeys::default();
    keys.apply_or_else(hash(value)?.fields(), |names| format!("unknown deadline options: {names}"))?;
    let when = match (keys.after, keys.at) {
        (Some(delay), None) => When::After(delay),
        (None, Some(time)) => When::At(time),
        _ => return refuse("exactly one of after or at is required"),
    };
    match keys.operation {
        Some(label) if !label.is_empty() => Ok((when, label)),
        _ => refuse("operation must be a non-empty string"),
    }
}
