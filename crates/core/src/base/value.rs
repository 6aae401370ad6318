//! The values that pass between the core and its host.

use crate::base::error::Error;
use crate::base::handle::{Handle, Owner};
use crate::sys::address::Address;
use std::borrow::Cow;

/// Bytes that stay in the core's buffer. The host copies them before it calls the core again.
#[derive(Clone, Copy, Debug)]
pub struct Lent(pub *const [u8]);

impl From<&[u8]> for Lent {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes)
    }
}

/// Named values, in order.
pub type Fields = Vec<(Cow<'static, str>, Value)>;

/// An argument of a callback, or an argument or result of a call.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// Undef.
    #[default]
    Nothing,
    /// A signed integer, or a flag.
    Integer(i64),
    /// An unsigned integer.
    Unsigned(u64),
    /// A floating-point number.
    Number(f64),
    /// A byte string.
    Bytes(Cow<'static, [u8]>),
    /// Characters, where every other string is bytes.
    Text(String),
    /// A byte string that is still in the core's buffer.
    Lent(Lent),
    /// Becomes an Address object.
    Address(Address),
    /// One of the host's objects, on its way out.
    Object(Owner),
    /// One of the host's objects, on its way in.
    Handle(Handle),
    /// Becomes an array reference.
    List(Vec<Value>),
    /// Becomes a hash reference.
    Record(Fields),
    /// Becomes an Error object.
    Error(Box<Error>),
}

impl Value {
    /// A record with the given fields.
    pub fn record(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        Self::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// A list of the given items.
    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! conversions {
    ($($source:ty => |$name:pat_param| $value:expr,)*) => {$(
        impl From<$source> for Value {
            fn from($name: $source) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    () => |()| Self::Nothing,
    bool => |flag| Self::Integer(flag.into()),
    u16 => |number| Self::Integer(number.into()),
    i32 => |number| Self::Integer(number.into()),
    u32 => |number| Self::Integer(number.into()),
    i64 => |number| Self::Integer(number),
    u64 => |number| Self::Unsigned(number),
    usize => |number| Self::Unsigned(number as u64),
    f64 => |number| Self::Number(number),
    &'static str => |text| Self::Bytes(text.as_bytes().into()),
    String => |text| Self::Bytes(text.into_bytes().into()),
    Cow<'static, str> => |text| match text { Cow::Borrowed(text) => text.into(), Cow::Owned(text) => text.into() },
    Vec<u8> => |bytes| Self::Bytes(bytes.into()),
    Address => |address| Self::Address(address),
    Owner => |owner| Self::Object(owner),
    Box<Error> => |error| Self::Error(error),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nothing, Into::into)
    }
}
