//! Why input cannot be framed, and why a payload cannot be sent. Programs match on this wording.

use std::fmt;

/// A fault in the peer's bytes. The stream has no usable frame boundary after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameError {
    /// A header declares more than `max_frame`.
    MaxFrame {
        /// The value of `max_frame`.
        limit: u64,
    },
    /// A delimited payload has grown past `max_frame`.
    NoDelimiter {
        /// The value of `max_frame`.
        limit: u64,
    },
    /// One frame needs more than `max_buffer` bytes.
    MaxBuffer {
        /// The value of `max_buffer`.
        limit: usize,
    },
    /// The length of a `Netstring` is malformed.
    NetstringLength(DecimalFault),
    /// No comma follows the payload of a `Netstring`.
    NetstringTerminator,
    /// The length of a `DecimalLength` frame is malformed.
    DecimalLength(DecimalFault),
    /// A `Varint` length has more bytes than its value needs.
    VarintNotCanonical,
    /// A `Varint` length does not fit in 64 bits.
    VarintOverflow,
    /// A `LengthField` frame would end inside its own header.
    ShorterThanHeader,
}

/// What is wrong with a length in ASCII digits.
// A narrower one would split a word of every `Cut`, and copying the pieces stalls the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum DecimalFault {
    /// It is empty, or holds something other than digits.
    NotANumber,
    /// It has several digits, and the first is 0.
    LeadingZero,
    /// It has more than 20 digits.
    TooLong,
    /// It does not fit in 64 bits.
    Overflow,
}

/// Why a payload cannot be framed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendError {
    /// It is longer than `max_frame`.
    MaxFrame {
        /// The payload's length.
        length: u64,
        /// The value of `max_frame`.
        limit: u64,
    },
    /// Its length does not fit in the prefix.
    PrefixCapacity {
        /// The payload's length.
        length: u64,
        /// The largest value of the prefix.
        capacity: u64,
    },
    /// It is not of the `Fixed` size.
    FixedSize {
        /// The payload's length.
        length: u64,
        /// The size of every frame.
        size: u64,
    },
    /// A `LengthField` frame ends before its length field does.
    ShorterThanHeader {
        /// The frame's length.
        length: u64,
        /// The offset of the field plus its width.
        header: u128,
    },
    /// No value of the field describes this `LengthField` frame.
    NotRepresentable {
        /// The frame's length.
        length: u64,
        /// What the field would have to hold.
        needed: i128,
        /// The largest value of the field.
        capacity: u64,
    },
}

impl fmt::Display for FrameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DecimalFault::{LeadingZero, NotANumber, Overflow, TooLong};
        f.write_str(match self {
            Self::MaxFrame { limit } => return write!(f, "frame exceeds max_frame={limit}"),
            Self::NoDelimiter { limit } => {
                return write!(f, "frame exceeds max_frame={limit} without delimiter");
            }
            Self::MaxBuffer { limit } => return write!(f, "frame exceeds max_buffer={limit}"),
            Self::NetstringLength(NotANumber) => "invalid netstring length",
            Self::NetstringLength(LeadingZero) => "invalid netstring leading zero",
            Self::NetstringLength(TooLong) => "netstring length field too long",
            Self::NetstringLength(Overflow) => "netstring length overflow",
            Self::NetstringTerminator => "invalid netstring terminator",
            Self::DecimalLength(NotANumber) => "invalid decimal length",
            Self::DecimalLength(LeadingZero) => "invalid decimal length leading zero",
            Self::DecimalLength(TooLong) => "decimal length field too long",
            Self::DecimalLength(Overflow) => "decimal length overflow",
            Self::VarintNotCanonical => "non-canonical varint length",
            Self::VarintOverflow => "varint length overflow",
            Self::ShorterThanHeader => "frame is shorter than its header",
        })
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxFrame { length, limit } => {
                write!(f, "payload length {length} exceeds max_frame={limit}")
            }
            Self::PrefixCapacity { length, capacity } => {
                write!(f, "payload length {length} exceeds prefix capacity {capacity}")
            }
            Self::FixedSize { length, size } => {
                write!(f, "payload length {length} does not equal fixed size {size}")
            }
            Self::ShorterThanHeader { length, header } => {
                write!(f, "payload length {length} is shorter than the {header}-byte header")
            }
            Self::NotRepresentable { length, needed, capacity } => write!(
                f,
                "payload length {length} is not representable: \
                 the length field holds 0 to {capacity}, not {needed}"
            ),
        }
    }
}

impl std::error::Error for FrameError {}
impl std::error::Error for SendError {}
