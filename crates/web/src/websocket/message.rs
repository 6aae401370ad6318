//! A message that arrives in pieces.

use super::Violation;
use linux_event_core::codec::protocol::{Content, Event, Payload};

pub(super) const BAD_TEXT: Violation = (1007, "text is not valid UTF-8");

/// What a whole message holds.
#[inline]
pub(super) fn content(bytes: &[u8], is_text: bool) -> Result<Content, Violation> {
    match is_text {
        false => Ok(Content::Binary),
        true if bytes.is_ascii() => Ok(Content::Ascii),
        true => std::str::from_utf8(bytes).map(|_| Content::Utf8).or(Err(BAD_TEXT)),
    }
}

pub(super) struct Partial {
    bytes: Vec<u8>,
    is_text: bool,
    /// So many bytes are whole characters.
    checked: usize,
}

impl Partial {
    pub fn new(is_text: bool) -> Self {
        Self { bytes: Vec::new(), is_text, checked: 0 }
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Refuses text as soon as nothing that follows could make it valid.
    pub fn add(&mut self, piece: &[u8]) -> Result<(), Violation> {
        self.bytes.extend_from_slice(piece);
        if self.is_text {
            self.checked += match std::str::from_utf8(&self.bytes[self.checked..]) {
                Ok(text) => text.len(),
                Err(error) if error.error_len().is_none() => error.valid_up_to(),
                Err(_) => return Err(BAD_TEXT),
            };
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Event, Violation> {
        let content = match self.is_text {
            false => Content::Binary,
            true if self.checked < self.bytes.len() => return Err(BAD_TEXT),
            true if self.bytes.is_ascii() => Content::Ascii,
            true => Content::Utf8,
        };
        Ok(Event::Message(Payload::Owned(self.bytes), content))
    }
}
