//! The chunked transfer coding of RFC 9112, section 7.1. Only CRLF ends a line in it.

use super::Refusal;
use crate::syntax::is_token_byte;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Size {
        digits: u8,
    },
    /// After white space behind the size.
    Semicolon,
    Extension,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    TrailerOrEnd,
    TrailerName,
    TrailerValue,
    TrailerLf,
    LastLf,
    Nothing,
}

/// Takes input in pieces of any size, and keeps none of it. Extensions and trailers are dropped.
pub(super) struct Decoder {
    expected: Expected,
    /// Of the present chunk.
    left: u64,
    data_allowed: u64,
    /// For extensions and trailers together.
    extras_allowed: usize,
}

impl Decoder {
    pub fn new(data_allowed: u64, extras_allowed: usize) -> Self {
        Self { expected: Expected::Size { digits: 0 }, left: 0, data_allowed, extras_allowed }
    }

    pub fn is_done(&self) -> bool {
        self.expected == Expected::Nothing
    }

    /// Appends the data to `body`. Returns how much input it used: all, unless the body has ended.
    pub fn decode(&mut self, input: &[u8], body: &mut Vec<u8>) -> Result<usize, Refusal> {
        let mut used = 0;
        while used < input.len() && !self.is_done() {
            if self.expected == Expected::Data {
                let count = self.left.min((input.len() - used) as u64) as usize;
                body.extend_from_slice(&input[used..used + count]);
                (used, self.left) = (used + count, self.left - count as u64);
                self.expected = if self.left == 0 { Expected::DataCr } else { Expected::Data };
            } else {
                self.expected = self.after(input[used])?;
                used += 1;
            }
        }
        Ok(used)
    }

    fn after(&mut self, byte: u8) -> Result<Expected, Refusal> {
        use Expected::*;
        let is_text = byte == b'\t' || !byte.is_ascii_control();
        let next = match (self.expected, byte) {
            (Size { digits: digits @ ..16 }, _) if byte.is_ascii_hexdigit() => {
                self.left = self.left << 4 | u64::from(char::from(byte).to_digit(16).unwrap_or(0));
                Size { digits: digits + 1 }
            }
            (Size { digits: 1.. } | Semicolon, b' ' | b'\t') => Semicolon,
            (Size { digits: 1.. } | Semicolon, b';') => Extension,
            (Size { digits: 1.. } | Extension, b'\r') => SizeLf,
            (Extension, _) if is_text => Extension,
            (SizeLf, b'\n') if self.left == 0 => TrailerOrEnd,
            (SizeLf, b'\n') if i64::try_from(self.left).is_ok() => {
                self.data_allowed = self.data_allowed.checked_sub(self.left).ok_or(413u16)?;
                Data
            }
            (DataCr, b'\r') => DataLf,
            (DataLf, b'\n') => Size { digits: 0 },
            (TrailerOrEnd, b'\r') => LastLf,
            (TrailerOrEnd | TrailerName, _) if is_token_byte(byte) => TrailerName,
            (TrailerName, b':') => TrailerValue,
            (TrailerValue, b'\r') => TrailerLf,
            (TrailerValue, _) if is_text => TrailerValue,
            (TrailerLf, b'\n') => TrailerOrEnd,
            (LastLf, b'\n') => Nothing,
            _ => return Err(400),
        };
        if matches!(next, Semicolon | Extension | TrailerName | TrailerValue) {
            self.extras_allowed = self.extras_allowed.checked_sub(1).ok_or(431u16)?;
        }
        Ok(next)
    }
}
