//! The two limits on input, and how a declared length is judged against them.

use super::{Cut, Frame, FrameError};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub max_frame: Option<u64>,
    pub max_buffer: usize,
}

/// A complete length prefix.
#[derive(Clone, Copy)]
pub(super) struct Prefix {
    pub wire_len: usize,
    pub payload_len: u64,
}

impl Limits {
    /// Judges the sizes that a header declares, and returns the frame's size on the wire. They are
    /// 128 bits wide so that no sum of a peer's 64-bit length and an option can overflow.
    pub fn admit(self, message_len: u128, wire_len: u128) -> Result<usize, FrameError> {
        if let Some(limit) = self.max_frame.filter(|&limit| message_len > limit.into()) {
            return Err(FrameError::MaxFrame { limit });
        }
        usize::try_from(wire_len)
            .ok()
            .filter(|&wire_len| wire_len <= self.max_buffer)
            .ok_or(FrameError::MaxBuffer { limit: self.max_buffer })
    }

    /// The length that a delimited payload may reach.
    #[inline]
    pub fn longest_payload(self) -> usize {
        self.max_frame.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX)
    }
}

impl Prefix {
    /// The frame that this prefix begins, once all of it is held. `trailer_len` bytes follow the payload.
    pub fn frame(self, held: &[u8], trailer_len: usize, include_prefix: bool, limits: Limits) -> Cut {
        let payload_len = u128::from(self.payload_len);
        let wire_len =
            limits.admit(payload_len, self.wire_len as u128 + payload_len + trailer_len as u128)?;
        let start = if include_prefix { 0 } else { self.wire_len };
        Ok((held.len() >= wire_len).then_some(Frame { message: start..wire_len - trailer_len, wire_len }))
    }
}
