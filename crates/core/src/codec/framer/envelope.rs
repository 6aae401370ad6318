//! An outgoing frame, as pieces that borrow the payload.

/// The longest encoded length is a decimal one with its separator.
const LENGTH_ROOM: usize = super::decimal::MAX_DIGITS + 1;

/// A frame that is ready to send.
#[derive(Clone, Debug)]
pub struct Envelope<'a> {
    lead: &'a [u8],
    length: [u8; LENGTH_ROOM],
    length_used: usize,
    body: &'a [u8],
    trailer: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// The bytes for the wire, in order. Parts that the format does not use are empty.
    #[inline]
    pub fn parts(&self) -> [&[u8]; 4] {
        [self.lead, &self.length[..self.length_used], self.body, self.trailer]
    }

    #[inline]
    pub(super) fn around(body: &'a [u8]) -> Self {
        Self { lead: &[], length: [0; LENGTH_ROOM], length_used: 0, body, trailer: &[] }
    }

    pub(super) fn led_by(self, lead: &'a [u8]) -> Self {
        Self { lead, ..self }
    }

    pub(super) fn with_length(mut self, encoded: &[u8]) -> Self {
        self.length[..encoded.len()].copy_from_slice(encoded);
        Self { length_used: encoded.len(), ..self }
    }

    #[inline]
    pub(super) fn ending(self, trailer: &'a [u8]) -> Self {
        Self { trailer, ..self }
    }
}
