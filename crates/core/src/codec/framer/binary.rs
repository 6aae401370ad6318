//! Frames with a binary length of fixed width: `LengthPrefix` and `LengthField`.

use super::limits::Prefix;
use super::{Cut, Endian, Envelope, Frame, FrameError, Limits, SendError};

/// An unsigned integer of one to eight bytes. On its own, it is the `LengthPrefix` format.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    width: usize,
    endian: Endian,
}

#[derive(Clone, Debug)]
pub(super) struct LengthField {
    pub offset: u64,
    pub field: Field,
    pub adjust: i64,
}

impl Field {
    pub fn new(bytes: u8, endian: Endian) -> Self {
        Self { width: bytes.clamp(1, 8).into(), endian }
    }

    pub fn cut(self, held: &[u8], include_prefix: bool, limits: Limits) -> Cut {
        let Some(payload_len) = self.read(held) else { return Ok(None) };
        Prefix { wire_len: self.width, payload_len }.frame(held, 0, include_prefix, limits)
    }

    pub fn wrap(self, payload: &[u8]) -> Result<Envelope<'_>, SendError> {
        let length = payload.len() as u64;
        if length > self.capacity() {
            return Err(SendError::PrefixCapacity { length, capacity: self.capacity() });
        }
        Ok(self.write(length, Envelope::around(payload)))
    }

    fn capacity(self) -> u64 {
        u64::MAX >> (64 - 8 * self.width)
    }

    fn read(self, bytes: &[u8]) -> Option<u64> {
        let bytes = bytes.get(..self.width)?.iter();
        let append = |value: u64, byte: &u8| (value << 8) | u64::from(*byte);
        Some(match self.endian {
            Endian::Big => bytes.fold(0, append),
            Endian::Little => bytes.rfold(0, append),
        })
    }

    fn write(self, value: u64, envelope: Envelope<'_>) -> Envelope<'_> {
        match self.endian {
            Endian::Big => envelope.with_length(&value.to_be_bytes()[8 - self.width..]),
            Endian::Little => envelope.with_length(&value.to_le_bytes()[..self.width]),
        }
    }
}

impl LengthField {
    pub fn cut(&self, held: &[u8], limits: Limits) -> Cut {
        let Some(value) = self.split(held).and_then(|(_, rest)| self.field.read(rest)) else {
            return Ok(None);
        };
        let body_len = u128::try_from(i128::from(value) + i128::from(self.adjust))
            .map_err(|_| FrameError::ShorterThanHeader)?;
        let declared = self.header_len() + body_len;
        let wire_len = limits.admit(declared, declared)?;
        Ok((held.len() >= wire_len).then_some(Frame { message: 0..wire_len, wire_len }))
    }

    /// Replaces the length field of a whole frame.
    pub fn wrap<'a>(&self, frame: &'a [u8]) -> Result<Envelope<'a>, SendError> {
        let length = frame.len() as u64;
        let (lead, body) = self
            .split(frame)
            .and_then(|(lead, rest)| Some((lead, rest.get(self.field.width..)?)))
            .ok_or(SendError::ShorterThanHeader { length, header: self.header_len() })?;
        let needed = body.len() as i128 - i128::from(self.adjust);
        let capacity = self.field.capacity();
        match u64::try_from(needed) {
            Ok(value) if value <= capacity => {
                Ok(self.field.write(value, Envelope::around(body).led_by(lead)))
            }
            _ => Err(SendError::NotRepresentable { length, needed, capacity }),
        }
    }

    /// The bytes before the field, and those from the field on.
    fn split<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        bytes.split_at_checked(usize::try_from(self.offset).ok()?)
    }

    fn header_len(&self) -> u128 {
        u128::from(self.offset) + self.field.width as u128
    }
}
