//! Reading the arguments of a call by name. The host has already checked what programs gave it.

use linux_event_core::base::clock;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// One value, which may be absent.
#[derive(Clone, Copy)]
pub(crate) struct Argument<'a>(pub Option<&'a Value>);

impl<'a> Argument<'a> {
    pub fn at(self, index: usize) -> Self {
        Self(self.items().nth(index).and_then(|item| item.0))
    }

    pub fn get(self, key: &str) -> Self {
        Self(self.entries().find(|(name, _)| *name == key).and_then(|(_, value)| value.0))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = if let Some(Value::List(items)) = self.0 { &items[..] } else { &[] };
        items.iter().map(|item| Self(Some(item)))
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = if let Some(Value::Record(fields)) = self.0 { &fields[..] } else { &[] };
        fields.iter().map(|(name, value)| (name.as_ref(), Self(Some(value))))
    }

    pub fn is_given(self) -> bool {
        !matches!(self.0, None | Some(Value::Nothing))
    }

    /// Converts it, if it is given.
    pub fn map<T>(self, convert: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.is_given().then(|| convert(self)).transpose()
    }

    pub fn flag(self) -> bool {
        self.number().is_ok_and(|number| number != 0.0)
    }

    /// A value beyond 64 bits and the largest that fits are equally out of reach.
    pub fn integer<T: TryFrom<i128>>(self) -> Result<T> {
        let wide = match self.0 {
            Some(&Value::Integer(number)) => number.into(),
            Some(&Value::Unsigned(number)) => number.into(),
            _ => self.text().ok().and_then(|text| text.parse().ok()).unwrap_or(self.number()? as i128),
        };
        T::try_from(wide.min(u64::MAX.into())).or_else(|_| refuse("a number is out of range"))
    }

    pub fn number(self) -> Result<f64> {
        match self.0 {
            Some(&Value::Integer(number)) => Ok(number as f64),
            Some(&Value::Unsigned(number)) => Ok(number as f64),
            Some(&Value::Number(number)) => Ok(number),
            _ => self.text()?.parse().or_else(|_| refuse("a number is required")),
        }
    }

    /// Seconds as nanoseconds. Only zero gives zero, which often means "off".
    pub fn duration(self) -> Result<u64> {
        let seconds = self.number()?;
        match clock::nanoseconds(seconds) {
            Some(nanoseconds) => Ok(nanoseconds.max(u64::from(seconds > 0.0))),
            None => refuse("the time exceeds the supported timer range"),
        }
    }

    pub fn slice(self) -> Result<&'a [u8]> {
        match self.0 {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            Some(Value::Text(text)) => Ok(text.as_bytes()),
            _ => refuse("a string is required"),
        }
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        self.slice().map(Vec::from)
    }

    pub fn text(self) -> Result<&'a str> {
        std::str::from_utf8(self.slice()?).or_else(|_| refuse("a string is not valid UTF-8"))
    }

    pub fn path(self) -> Result<PathBuf> {
        Ok(OsString::from_vec(self.bytes()?).into())
    }

    /// Anything but one of the host's objects gives a handle that finds nothing.
    pub fn handle(self) -> Handle {
        if let Some(&Value::Handle(handle)) = self.0 { handle } else { Handle::NONE }
    }
}
