//! Framers: where the messages of a byte stream begin and end.
//!
//! A framer does no I/O and holds no bytes. Its verdict on some input is always the one that it would
//! have reached first had the input come a byte at a time, so reads may split a stream anywhere.

mod binary;
mod decimal;
mod delimited;
mod envelope;
mod error;
#[cfg(test)]
mod feed;
mod limits;
#[cfg(test)]
mod tests;
mod varint;

use std::ops::Range;

use binary::{Field, LengthField};
use delimited::Delimiter;
pub use envelope::Envelope;
pub use error::{DecimalFault, FrameError, SendError};
use limits::Limits;

/// The rules of one wire format. It never changes, so all objects of a class share one.
#[derive(Clone, Debug)]
pub struct Framer {
    kind: Kind,
    max_frame: Option<u64>,
}

/// The byte order of a binary length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    /// The most significant byte comes first.
    Big,
    /// The least significant byte comes first.
    Little,
}

/// A wire format and its options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    /// A payload, then a delimiter.
    Delimiter {
        /// Matched literally. An empty one never matches.
        delimiter: Vec<u8>,
        /// Whether the message keeps its delimiter.
        include_delimiter: bool,
    },
    /// A payload, then LF or CR LF.
    Line {
        /// What ends the lines that are sent.
        terminator: Vec<u8>,
        /// Whether a last line without LF is delivered. `None` leaves that to the kind of stream.
        last_line: Option<bool>,
    },
    /// Payloads of one size, with nothing between them. `max_frame` does not apply.
    Fixed {
        /// In bytes; 0 counts as 1.
        size: u64,
    },
    /// An unsigned binary length, then the payload.
    LengthPrefix {
        /// The width of the length, clamped to 1 to 8.
        bytes: u8,
        /// Its byte order.
        endian: Endian,
        /// Whether the message keeps its prefix.
        include_prefix: bool,
    },
    /// A decimal length, a colon, the payload and a comma.
    Netstring,
    /// An unsigned LEB128 length, then the payload.
    Varint {
        /// Whether the message keeps its prefix.
        include_prefix: bool,
    },
    /// A decimal length, a separator, then the payload.
    DecimalLength {
        /// Any byte but an ASCII digit.
        separator: u8,
        /// Whether the message keeps its length and separator.
        include_prefix: bool,
    },
    /// A frame with a binary length somewhere in its header. The message is the whole frame.
    LengthField {
        /// How many bytes precede the length.
        offset: u64,
        /// The width of the length, clamped to 1 to 8.
        bytes: u8,
        /// Its byte order.
        endian: Endian,
        /// Added to the length to give the number of bytes that follow it.
        adjust: i64,
    },
}

/// How far the unfinished frame has been searched, so that one that trickles in costs linear time.
///
/// Start again from the default when the framer changes or held bytes are dropped.
#[derive(Clone, Copy, Default, Debug)]
pub struct Scan {
    searched: usize,
}

/// A complete frame at the start of the held bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The part of the held bytes that the program receives.
    pub message: Range<usize>,
    /// How many bytes the frame takes on the wire; never 0.
    pub wire_len: usize,
}

/// A `Format`, prepared for use.
#[derive(Clone, Debug)]
enum Kind {
    Delimiter(Delimiter),
    Line { terminator: Vec<u8>, last_line: Option<bool> },
    Fixed { size: u64 },
    LengthPrefix { field: Field, include_prefix: bool },
    Netstring,
    Varint { include_prefix: bool },
    DecimalLength { separator: u8, include_prefix: bool },
    LengthField(LengthField),
}

type Cut = Result<Option<Frame>, FrameError>;

impl Framer {
    /// `max_frame` limits the payload in both directions; for `LengthField`, the whole frame.
    pub fn new(format: Format, max_frame: Option<u64>) -> Self {
        let max_frame = max_frame.filter(|_| !matches!(format, Format::Fixed { .. }));
        let kind = match format {
            Format::Delimiter { delimiter, include_delimiter } => {
                Kind::Delimiter(Delimiter::new(&delimiter, include_delimiter))
            }
            Format::Line { terminator, last_line } => Kind::Line { terminator, last_line },
            Format::Fixed { size } => Kind::Fixed { size: size.max(1) },
            Format::LengthPrefix { bytes, endian, include_prefix } => {
                Kind::LengthPrefix { field: Field::new(bytes, endian), include_prefix }
            }
            Format::Netstring => Kind::Netstring,
            Format::Varint { include_prefix } => Kind::Varint { include_prefix },
            Format::DecimalLength { separator, include_prefix } => {
                Kind::DecimalLength { separator, include_prefix }
            }
            Format::LengthField { offset, bytes, endian, adjust } => {
                Kind::LengthField(LengthField { offset, field: Field::new(bytes, endian), adjust })
            }
        };
        Self { kind, max_frame }
    }

    /// Finds the first frame of `held`, which starts at a frame boundary. `None` asks for more bytes,
    /// and is given only while fewer than `max_buffer` are held. Returning a frame resets `scan`.
    #[inline(always)]
    pub fn cut(&self, held: &[u8], scan: &mut Scan, max_buffer: usize) -> Result<Option<Frame>, FrameError> {
        let limits = Limits { max_frame: self.max_frame, max_buffer };
        // Only `max_buffer` bytes are examined, so a large read fails exactly where small reads would.
        let visible = &held[..held.len().min(max_buffer)];
        let frame = match &self.kind {
            Kind::Delimiter(delimiter) => delimiter.cut(visible, scan, limits),
            _ => self.cut_any(visible, scan, limits),
        }?;
        match frame {
            Some(_) => *scan = Scan::default(),
            None if visible.len() == max_buffer => return Err(FrameError::MaxBuffer { limit: max_buffer }),
            None => {}
        }
        Ok(frame)
    }

    /// Out of line, so that the commonest framer need not pay for the others' registers.
    #[inline(never)]
    fn cut_any(&self, visible: &[u8], scan: &mut Scan, limits: Limits) -> Cut {
        match &self.kind {
            Kind::Delimiter(delimiter) => delimiter.cut(visible, scan, limits),
            Kind::Line { .. } => delimited::cut_line(visible, scan, limits),
            Kind::Fixed { size } => Ok(cut_fixed(visible, *size)),
            Kind::LengthPrefix { field, include_prefix } => field.cut(visible, *include_prefix, limits),
            Kind::Netstring => decimal::cut_netstring(visible, limits),
            Kind::Varint { include_prefix } => varint::cut(visible, *include_prefix, limits),
            Kind::DecimalLength { separator, include_prefix } => {
                decimal::cut(visible, *separator, *include_prefix, limits)
            }
            Kind::LengthField(layout) => layout.cut(visible, limits),
        }
    }

    /// Whether the end of input completes an unfinished line.
    pub fn delivers_last_line(&self, by_default: bool) -> bool {
        matches!(self.kind, Kind::Line { last_line, .. } if last_line.unwrap_or(by_default))
    }

    /// What follows the payload, if that is all that `wrap` would add.
    #[inline]
    pub fn trailer(&self, payload: &[u8]) -> Option<&[u8]> {
        match &self.kind {
            _ if self.max_frame.is_some_and(|limit| payload.len() as u64 > limit) => None,
            Kind::Delimiter(delimiter) => Some(delimiter.bytes()),
            Kind::Line { terminator, .. } => Some(terminator),
            _ => None,
        }
    }

    /// Frames a payload for sending, without allocating or copying it.
    #[inline]
    pub fn wrap<'a>(&'a self, payload: &'a [u8]) -> Result<Envelope<'a>, SendError> {
        let length = payload.len() as u64;
        let envelope = match &self.kind {
            Kind::Delimiter(delimiter) => Envelope::around(payload).ending(delimiter.bytes()),
            Kind::Line { terminator, .. } => Envelope::around(payload).ending(terminator),
            Kind::Fixed { size } if length == *size => Envelope::around(payload),
            Kind::Fixed { size } => return Err(SendError::FixedSize { length, size: *size }),
            Kind::LengthPrefix { field, .. } => field.wrap(payload)?,
            Kind::Netstring => decimal::wrap(payload, b':').ending(b","),
            Kind::Varint { .. } => varint::wrap(payload),
            Kind::DecimalLength { separator, .. } => decimal::wrap(payload, *separator),
            Kind::LengthField(layout) => layout.wrap(payload)?,
        };
        match self.max_frame {
            Some(limit) if length > limit => Err(SendError::MaxFrame { length, limit }),
            _ => Ok(envelope),
        }
    }
}

fn cut_fixed(held: &[u8], size: u64) -> Option<Frame> {
    let size = usize::try_from(size).ok().filter(|&size| size <= held.len())?;
    Some(Frame { message: 0..size, wire_len: size })
}
