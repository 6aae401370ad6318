//! Frames that start with an unsigned LEB128 length: `Varint`.

use super::limits::Prefix;
use super::{Cut, Envelope, FrameError, Limits};

/// Nine bytes carry 63 bits, which leaves one for the tenth.
const MAX_BYTES: usize = 10;
const MORE: u8 = 0x80;

pub(super) fn cut(held: &[u8], include_prefix: bool, limits: Limits) -> Cut {
    let Some(prefix) = read_prefix(held)? else { return Ok(None) };
    prefix.frame(held, 0, include_prefix, limits)
}

pub(super) fn wrap(payload: &[u8]) -> Envelope<'_> {
    let mut prefix = [0; MAX_BYTES];
    let mut last = 0;
    let mut rest = payload.len();
    while rest >= MORE.into() {
        prefix[last] = rest as u8 | MORE;
        rest >>= 7;
        last += 1;
    }
    prefix[last] = rest as u8;
    Envelope::around(payload).with_length(&prefix[..=last])
}

fn read_prefix(held: &[u8]) -> Result<Option<Prefix>, FrameError> {
    let mut payload_len = 0;
    for (index, &byte) in held.iter().take(MAX_BYTES).enumerate() {
        if index == MAX_BYTES - 1 && byte > 1 {
            return Err(FrameError::VarintOverflow);
        }
        if index > 0 && byte == 0 {
            return Err(FrameError::VarintNotCanonical);
        }
        payload_len |= u64::from(byte & !MORE) << (7 * index);
        if byte & MORE == 0 {
            return Ok(Some(Prefix { wire_len: index + 1, payload_len }));
        }
    }
    Ok(None)
}
