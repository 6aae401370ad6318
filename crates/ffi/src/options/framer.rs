//! Framers as programs name them: `Name`, or a list of the name and its arguments.

use super::rules::{byte_string, non_negative, some, truth, word};
use super::{Argument, Options, options};
use crate::abi::LeKind;
use linux_event_core::base::error::{Failure, Result, refuse};
use linux_event_core::base::words::Word;
use linux_event_core::codec::framer::{Endian, Format, Framer};
use linux_event_core::words;

words! {
    enum Name {
        DecimalLength = "DecimalLength",
        Delimiter = "Delimiter",
        Fixed = "Fixed",
        LengthField = "LengthField",
        LengthPrefix = "LengthPrefix",
        Line = "Line",
        Netstring = "Netstring",
        U32Be = "U32BE",
        Varint = "Varint",
    }
}

words! {
    enum ByteOrder {
        Big = "big",
        Little = "little",
    }
}

options! {
    /// The keys of all the framers. [`Name::keys`] says which each one takes.
    struct Keys {
        adjust: i64 = 0 => adjust,
        delimiter: Option<Vec<u8>> = None => some(marker),
        endian: ByteOrder = ByteOrder::Big => word,
        include_delimiter: bool = false => truth,
        include_prefix: bool = false => truth,
        last_line: Option<bool> = None => some(truth),
        max_frame: Option<u64> = None => some(non_negative),
        offset: u64 = 0 => offset,
        separator: u8 = b' ' => separator,
        size: Option<u64> = None => some(size),
        terminator: Vec<u8> = b"\n".to_vec() => marker,
        /// Each framer has its own range.
        bytes: Option<u128> = Some(4) => |value: Argument<'_>| Ok(value.digits()),
    }
}

impl Name {
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::DecimalLength => &["separator", "include_prefix", "max_frame"],
            Self::Delimiter => &["delimiter", "include_delimiter", "max_frame"],
            Self::Fixed => &["size"],
            Self::LengthField => &["offset", "bytes", "endian", "adjust", "max_frame"],
            Self::LengthPrefix => &["bytes", "endian", "include_prefix", "max_frame"],
            Self::Line => &["terminator", "last_line", "max_frame"],
            Self::Netstring => &["max_frame"],
            Self::U32Be | Self::Varint => &["include_prefix", "max_frame"],
        }
    }

    /// The key that a leading bare value stands for.
    fn positional_key(self, arguments: &[Argument<'_>]) -> Option<&'static str> {
        let is_number =
            arguments.first()?.scalar().is_some_and(|text| text.first().is_some_and(u8::is_ascii_digit));
        match self {
            Self::Delimiter => Some("delimiter"),
            Self::Fixed if is_number || arguments.len() == 1 => Some("size"),
            _ => None,
        }
    }
}

/// The names of the framers.
pub(crate) fn names() -> Vec<&'static str> {
    Name::ALL.iter().map(|name| name.name()).collect()
}

pub(crate) fn framer(value: Argument<'_>) -> Result<Framer> {
    let name = if value.kind() == LeKind::List { value.at(0) } else { value };
    let Ok(name) = word::<Name>(name) else {
        let names = names().join(", ");
        return value
            .must(format_args!("be a name, or an array of a name and its arguments; the names are {names}"));
    };
    // These refusals begin with the framer's name, in place of the method's.
    read(name, &value.items().skip(1).collect::<Vec<_>>()).map_err(|failure| match failure {
        Failure::Refused(reason) => Failure::Message(format!("{} {reason}", name.name())),
        other => other,
    })
}

fn read(name: Name, arguments: &[Argument<'_>]) -> Result<Framer> {
    let keys = read_keys(name, arguments)?;
    let Keys { include_prefix, include_delimiter, .. } = keys;
    let endian = if keys.endian == ByteOrder::Big { Endian::Big } else { Endian::Little };
    let format = match (name, keys.bytes) {
        (Name::DecimalLength, _) => Format::DecimalLength { separator: keys.separator, include_prefix },
        (Name::Delimiter, _) => match keys.delimiter {
            Some(delimiter) => Format::Delimiter { delimiter, include_delimiter },
            None => return refuse("requires a delimiter"),
        },
        (Name::Fixed, _) => Format::Fixed { size: keys.size.map_or_else(|| refuse("requires size"), Ok)? },
        (Name::LengthField, Some(bytes @ 1..=8)) => {
            Format::LengthField { offset: keys.offset, bytes: bytes as u8, endian, adjust: keys.adjust }
        }
        (Name::LengthField, _) => return refuse("bytes must be an integer from 1 to 8"),
        (Name::LengthPrefix | Name::U32Be, Some(bytes @ (1 | 2 | 4))) => {
            Format::LengthPrefix { bytes: bytes as u8, endian, include_prefix }
        }
        (Name::LengthPrefix | Name::U32Be, _) => return refuse("bytes must be 1, 2, or 4"),
        (Name::Line, _) => Format::Line { terminator: keys.terminator, last_line: keys.last_line },
        (Name::Netstring, _) => Format::Netstring,
        (Name::Varint, _) => Format::Varint { include_prefix },
    };
    Ok(Framer::new(format, keys.max_frame))
}

/// Undef stands for the default.
fn read_keys(name: Name, arguments: &[Argument<'_>]) -> Result<Keys> {
    let positional = name.positional_key(arguments).map(|key| arguments[0].named(key));
    let pairs = arguments[usize::from(positional.is_some())..].chunks_exact(2);
    if !pairs.remainder().is_empty() {
        return refuse("options must be key/value pairs");
    }
    let fields = positional.into_iter().chain(pairs.map(|pair| pair[0].as_name_of(pair[1])));
    let mut unknown: Vec<_> =
        fields.clone().map(Argument::name).filter(|key| !name.keys().contains(&&**key)).collect();
    unknown.sort();
    unknown.dedup();
    for (key, fixed) in [("bytes", "4"), ("endian", "big")] {
        if name == Name::U32Be && unknown.contains(&key.into()) {
            return refuse(format!("{key} is fixed at {fixed}"));
        }
    }
    let complaint = |keys: &str| format!("unknown {} options: {keys}", name.name());
    if !unknown.is_empty() {
        return Err(Failure::Message(complaint(&unknown.join(", "))));
    }
    let mut keys = Keys::default();
    keys.apply_or_else(fields.filter(|field| field.is_given()), complaint)?;
    Ok(keys)
}

fn size(value: Argument<'_>) -> Result<u64> {
    offset(value)
        .ok()
        .filter(|&size| size > 0)
        .map_or_else(|| value.must("be a positive integer below 2**64"), Ok)
}

fn offset(value: Argument<'_>) -> Result<u64> {
    let offset = value.digits().and_then(|offset| offset.try_into().ok());
    offset.map_or_else(|| value.must("be a non-negative integer below 2**64"), Ok)
}

fn adjust(value: Argument<'_>) -> Result<i64> {
    let adjust = value.characters().and_then(|text| text.parse().ok()).filter(|&adjust| adjust != i64::MIN);
    adjust.map_or_else(|| value.must("be an integer between -2**63 and 2**63"), Ok)
}

fn marker(value: Argument<'_>) -> Result<Vec<u8>> {
    let marker = byte_string(value)?;
    if marker.is_empty() { value.must("not be empty") } else { Ok(marker) }
}

fn separator(value: Argument<'_>) -> Result<u8> {
    match value.octets().as_deref() {
        Some([b'0'..=b'9']) => value.must("not be an ASCII digit"),
        Some(&[byte]) => Ok(byte),
        _ => value.must("be exactly one byte"),
    }
}
