//! The header of a frame, and masking.

use super::Violation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

/// The longest payload of a control frame.
pub(super) const MAX_CONTROL: usize = 125;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub opcode: Opcode,
    pub is_final: bool,
    /// All zeros for a frame without one.
    pub mask: [u8; 4],
    pub length: u64,
}

impl Opcode {
    pub fn is_control(self) -> bool {
        self as u8 >= Self::Close as u8
    }
}

impl Header {
    /// The header and its size, or `None` if more input is needed.
    #[inline]
    pub fn read(input: &[u8], must_be_masked: bool) -> Result<Option<(Self, usize)>, Violation> {
        let &[first, second, ref rest @ ..] = input else { return Ok(None) };
        let opcode = match first & 0x7f {
            0 => Opcode::Continuation,
            1 => Opcode::Text,
            2 => Opcode::Binary,
            8 => Opcode::Close,
            9 => Opcode::Ping,
            10 => Opcode::Pong,
            16.. => return Err((1002, "a reserved bit is set")),
            _ => return Err((1002, "the opcode is unknown")),
        };
        let (is_final, is_masked, short_length) = (first > 0x7f, second > 0x7f, second & 0x7f);
        if is_masked != must_be_masked {
            return Err((
                1002,
                if is_masked { "a server's frame is masked" } else { "a client's frame is not masked" },
            ));
        }
        if opcode.is_control() && (!is_final || usize::from(short_length) > MAX_CONTROL) {
            return Err((1002, "a control frame is fragmented or too long"));
        }
        let (width, least) = match short_length {
            126 => (2, 126),
            127 => (8, 1 << 16),
            _ => (0, 0),
        };
        let Some((digits, rest)) = rest.split_at_checked(width) else { return Ok(None) };
        let length = digits.iter().fold(if width == 0 { short_length.into() } else { 0 }, |sum, &digit| {
            sum << 8 | u64::from(digit)
        });
        if !(least..1 << 63).contains(&length) {
            return Err((1002, "a length is not in its shortest form, or is out of range"));
        }
        let mask = if is_masked { rest.first_chunk().copied() } else { Some([0; 4]) };
        Ok(mask.map(|mask| (Self { opcode, is_final, mask, length }, 2 + width + 4 * usize::from(is_masked))))
    }

    /// Unmasks the next bytes of the payload, and counts them off.
    #[inline]
    pub fn take(&mut self, payload: &mut [u8]) {
        apply_mask(payload, self.mask);
        self.mask = u32::from_le_bytes(self.mask).rotate_right(8 * (payload.len() % 4) as u32).to_le_bytes();
        self.length -= payload.len() as u64;
    }
}

/// Writes the header of a final frame, up to its mask.
#[inline]
pub(super) fn write_header(output: &mut Vec<u8>, opcode: Opcode, length: usize, is_masked: bool) {
    let (first, mask_bit) = (0x80 | opcode as u8, u8::from(is_masked) << 7);
    match length {
        ..126 => output.extend_from_slice(&[first, mask_bit | length as u8]),
        126..65536 => output.extend_from_slice(&[first, mask_bit | 126, (length >> 8) as u8, length as u8]),
        _ => {
            output.extend_from_slice(&[first, mask_bit | 127]);
            output.extend_from_slice(&(length as u64).to_be_bytes());
        }
    }
}

#[inline]
pub(super) fn apply_mask(bytes: &mut [u8], mask: [u8; 4]) {
    if mask == [0; 4] {
        return;
    }
    let mut words = bytes.chunks_exact_mut(4);
    for word in &mut words {
        let masked = u32::from_ne_bytes([word[0], word[1], word[2], word[3]]) ^ u32::from_ne_bytes(mask);
        word.copy_from_slice(&masked.to_ne_bytes());
    }
    words.into_remainder().iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}
