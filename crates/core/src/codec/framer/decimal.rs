//! Frames that start with a length in ASCII digits: `DecimalLength` and `Netstring`.

use super::limits::Prefix;
use super::{Cut, DecimalFault, Envelope, FrameError, Limits};

/// The number of digits in `u64::MAX`.
pub(super) const MAX_DIGITS: usize = 20;

pub(super) fn cut(held: &[u8], separator: u8, include_prefix: bool, limits: Limits) -> Cut {
    let Some(prefix) = read_prefix(held, separator).map_err(FrameError::DecimalLength)? else {
        return Ok(None);
    };
    prefix.frame(held, 0, include_prefix, limits)
}

pub(super) fn cut_netstring(held: &[u8], limits: Limits) -> Cut {
    let Some(prefix) = read_prefix(held, b':').map_err(FrameError::NetstringLength)? else {
        return Ok(None);
    };
    match prefix.frame(held, 1, false, limits)? {
        Some(frame) if held[frame.message.end] != b',' => Err(FrameError::NetstringTerminator),
        frame => Ok(frame),
    }
}

pub(super) fn wrap(payload: &[u8], separator: u8) -> Envelope<'_> {
    let mut prefix = [separator; MAX_DIGITS + 1];
    let mut start = MAX_DIGITS;
    let mut rest = payload.len();
    loop {
        start -= 1;
        prefix[start] = b'0' + (rest % 10) as u8;
        rest /= 10;
        if rest == 0 {
            return Envelope::around(payload).with_length(&prefix[start..]);
        }
    }
}

fn read_prefix(held: &[u8], separator: u8) -> Result<Option<Prefix>, DecimalFault> {
    let count = held.iter().take(MAX_DIGITS + 1).take_while(|byte| byte.is_ascii_digit()).count();
    if count > MAX_DIGITS {
        return Err(DecimalFault::TooLong);
    }
    let Some(&next) = held.get(count) else { return Ok(None) };
    if count == 0 || next != separator {
        return Err(DecimalFault::NotANumber);
    }
    if count > 1 && held[0] == b'0' {
        return Err(DecimalFault::LeadingZero);
    }
    let payload_len = held[..count]
        .iter()
        .try_fold(0u64, |value, digit| value.checked_mul(10)?.checked_add((digit - b'0').into()))
        .ok_or(DecimalFault::Overflow)?;
    Ok(Some(Prefix { wire_len: count + 1, payload_len }))
}
