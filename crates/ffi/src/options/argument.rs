//! One value that the host has lent for a call, read where it lies.

use crate::abi::{LeKind, LeValue};
use linux_event_core::base::clock;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use std::borrow::Cow;
use std::fmt::Display;
use std::os::fd::RawFd;

/// A value, which may be absent, and the name by which a refusal calls it.
#[derive(Clone, Copy)]
pub(crate) struct Argument<'a> {
    name: &'a [u8],
    /// Its own node, and then those of its members.
    nodes: &'a [LeValue],
}

impl<'a> Argument<'a> {
    pub const NOTHING: Self = Self { name: b"the argument", nodes: &[] };

    /// # Safety
    /// The strings of the nodes last as long as the nodes.
    pub unsafe fn new(nodes: &'a [LeValue]) -> Self {
        Self { nodes, ..Self::NOTHING }
    }

    pub fn named(self, name: &'a str) -> Self {
        Self { name: name.as_bytes(), ..self }
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        self.name
    }

    pub fn name(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.name)
    }

    /// Refuses it, as in "port must be an integer".
    #[cold]
    pub fn must<T>(self, demand: impl Display) -> Result<T> {
        refuse(format!("{} must {demand}", self.name()))
    }

    #[inline]
    pub fn kind(self) -> LeKind {
        self.nodes.first().map_or(LeKind::Nothing, |node| node.kind)
    }

    #[inline]
    pub fn is_given(self) -> bool {
        self.kind() != LeKind::Nothing
    }

    /// Converts it, if it is given.
    pub fn map<T>(self, convert: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.is_given().then(|| convert(self)).transpose()
    }

    /// The members of a branch of this kind.
    #[inline]
    fn members(self, kind: LeKind) -> impl Iterator<Item = Self> + Clone {
        let mut rest = if self.kind() == kind { &self.nodes[1..] } else { &[] };
        std::iter::from_fn(move || {
            let first = rest.first()?;
            let is_branch = matches!(first.kind, LeKind::List | LeKind::Record | LeKind::Overloaded);
            let nodes;
            (nodes, rest) = rest.split_at_checked(1 + if is_branch { first.bits as usize } else { 0 })?;
            Some(Self { nodes, ..Self::NOTHING })
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.members(LeKind::List)
    }

    pub fn at(self, index: usize) -> Self {
        self.items().nth(index).unwrap_or(Self::NOTHING)
    }

    /// The values of a record, each with its name.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = Self> + Clone {
        let mut members = self.members(LeKind::Record);
        std::iter::from_fn(move || Some(members.next()?.as_name_of(members.next()?)))
    }

    /// The value, with this string for its name.
    #[inline]
    pub fn as_name_of(self, value: Self) -> Self {
        Self { name: self.string().unwrap_or(b"(not a name)"), ..value }
    }

    /// For a record of data. Options are read through [`super::Options`], which refuses unknown names.
    pub fn field(self, name: &str) -> Option<Self> {
        self.fields().find(|field| field.name == name.as_bytes())
    }

    pub fn has(self, name: &str) -> bool {
        self.field(name).is_some()
    }

    #[inline]
    fn string(self) -> Option<&'a [u8]> {
        match self.kind() {
            // SAFETY: the promise made to `new`.
            LeKind::Bytes | LeKind::Text => Some(unsafe { self.nodes[0].bytes() }),
            LeKind::False => Some(b""),
            _ => None,
        }
    }

    /// The string of anything but undef or a reference. Characters come as UTF-8.
    pub fn scalar(self) -> Option<Cow<'a, [u8]>> {
        let bits = self.nodes.first()?.bits;
        let digits = match self.kind() {
            LeKind::Integer | LeKind::Unsigned if bits < 2 => {
                return Some(b"01"[bits as usize..][..1].into());
            }
            LeKind::Integer => (bits as i64).to_string(),
            LeKind::Unsigned => bits.to_string(),
            LeKind::Number => f64::from_bits(bits).to_string(),
            _ => return self.string().map(Cow::Borrowed),
        };
        Some(digits.into_bytes().into())
    }

    /// What the host's `open` would pass to the kernel, for a scalar or an object that stringifies.
    pub fn system_bytes(self) -> Option<Cow<'a, [u8]>> {
        self.members(LeKind::Overloaded).next().unwrap_or(self).scalar()
    }

    /// A scalar as one byte for each character, unless one is above 255.
    pub fn octets(self) -> Option<Cow<'a, [u8]>> {
        if self.kind() != LeKind::Text {
            return self.scalar();
        }
        self.text().ok()?.chars().map(|character| u8::try_from(character).ok()).collect()
    }

    /// A scalar as characters.
    pub fn characters(self) -> Option<String> {
        let bytes = self.scalar()?;
        Some(match self.kind() {
            LeKind::Text => String::from_utf8_lossy(&bytes).into_owned(),
            _ => bytes.iter().copied().map(char::from).collect(),
        })
    }

    /// A whole number with no sign, which stops growing at the largest that fits.
    pub fn digits(self) -> Option<u128> {
        let bits = self.nodes.first()?.bits;
        match self.kind() {
            LeKind::Integer => u128::try_from(bits as i64).ok(),
            LeKind::Unsigned => Some(bits.into()),
            _ => {
                self.scalar().filter(|digits| !digits.is_empty())?.iter().try_fold(0u128, |number, &digit| {
                    Some(number.saturating_mul(10).saturating_add(char::from(digit).to_digit(10)?.into()))
                })
            }
        }
    }

    /// The descriptor, if it is an open filehandle.
    pub fn descriptor(self) -> Result<Option<RawFd>> {
        let handle = self.members(LeKind::Overloaded).nth(1).unwrap_or(self);
        match handle.kind() {
            LeKind::File => Ok(Some(handle.nodes[0].bits as RawFd)),
            LeKind::IndirectFile => refuse(
                "the handle is tied, or has a layer that may encrypt or compress, which would be bypassed; \
                 give a plain handle, and for TLS use the tls option or start_tls",
            ),
            _ => Ok(None),
        }
    }

    /// Whether the host takes it for true.
    pub fn flag(self) -> bool {
        match self.kind() {
            LeKind::Number => f64::from_bits(self.nodes[0].bits) != 0.0,
            _ => self.is_given() && !matches!(self.system_bytes().as_deref(), Some(b"" | b"0")),
        }
    }

    /// For a number that the host has worked out. One beyond 64 bits counts as the largest that fits.
    pub fn integer<T: TryFrom<i128>>(self) -> Result<T> {
        let wide = match self.kind() {
            LeKind::Integer => (self.nodes[0].bits as i64).into(),
            LeKind::Unsigned => self.nodes[0].bits.into(),
            _ => self.text().ok().and_then(|text| text.parse().ok()).unwrap_or(self.number()? as i128),
        };
        T::try_from(wide.min(u64::MAX.into())).or_else(|_| refuse("a number is out of range"))
    }

    pub fn number(self) -> Result<f64> {
        match self.kind() {
            LeKind::Integer => Ok(self.nodes[0].bits as i64 as f64),
            LeKind::Unsigned => Ok(self.nodes[0].bits as f64),
            LeKind::Number => Ok(f64::from_bits(self.nodes[0].bits)),
            LeKind::False => Ok(0.0),
            _ => self.text()?.trim_ascii().parse().or_else(|_| refuse("a number is required")),
        }
    }

    /// Seconds as nanoseconds, up to all that 64 bits hold. Only zero gives zero.
    pub fn duration(self) -> Result<u64> {
        let seconds = self.number()?;
        match clock::nanoseconds(seconds) {
            Some(nanoseconds) => Ok(nanoseconds.max(u64::from(seconds > 0.0))),
            None => refuse("the time exceeds the supported timer range"),
        }
    }

    pub fn slice(self) -> Result<&'a [u8]> {
        self.string().map_or_else(|| refuse("a string is required"), Ok)
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        self.slice().map(Vec::from)
    }

    pub fn text(self) -> Result<&'a str> {
        std::str::from_utf8(self.slice()?).or_else(|_| refuse("a string is not valid UTF-8"))
    }

    /// Anything but one of the host's objects gives a handle that finds nothing.
    pub fn handle(self) -> Handle {
        if self.kind() == LeKind::Object { Handle(self.nodes[0].bits) } else { Handle::NONE }
    }

    /// A copy of a scalar, for the core to keep.
    pub fn to_value(self) -> Value {
        match self.kind() {
            LeKind::Text => self.characters().map(Value::Text).into(),
            _ => self.scalar().map(Cow::into_owned).into(),
        }
    }
}
