//! The rules that options share. A rule takes one value, and returns what to keep or refuses it by name.

use super::{Argument, Options};
use crate::abi::LeKind;
use linux_event_core::base::clock;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::{Handle, Kind};
use linux_event_core::base::words::Word;
use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// Reads one value.
pub(crate) trait Rule<T>: Fn(Argument<'_>) -> Result<T> {}

impl<T, F: Fn(Argument<'_>) -> Result<T>> Rule<T> for F {}

/// Takes undef too, as no value.
pub(crate) fn optional<T>(rule: impl Rule<T>) -> impl Rule<Option<T>> {
    move |value: Argument<'_>| value.map(&rule)
}

/// For an option that may be left out, but not be undef.
pub(crate) fn some<T>(rule: impl Rule<T>) -> impl Rule<Option<T>> {
    move |value: Argument<'_>| rule(value).map(Some)
}

/// The value of an option that must not be left out.
pub(crate) fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.map_or_else(|| refuse(format!("{name} is required")), Ok)
}

/// For a value that only the host uses.
pub(crate) fn anything(_: Argument<'_>) -> Result<()> {
    Ok(())
}

/// Any value, as true or false.
pub(crate) fn truth(value: Argument<'_>) -> Result<bool> {
    Ok(value.flag())
}

pub(crate) fn boolean(value: Argument<'_>) -> Result<bool> {
    match value.scalar().as_deref() {
        Some(b"" | b"0") => Ok(false),
        Some(b"1") => Ok(true),
        _ => value.must("be zero or one"),
    }
}

pub(crate) fn coderef(value: Argument<'_>) -> Result<()> {
    if value.kind() == LeKind::Code { Ok(()) } else { value.must("be a coderef") }
}

pub(crate) fn event_loop(value: Argument<'_>) -> Result<Handle> {
    let handle = value.handle();
    let is_loop = handle != Handle::NONE && handle.kind() == Kind::Loop;
    if is_loop { Ok(handle) } else { value.must("be an object of class Linux::Event::Loop") }
}

/// A whole number from `least` to `most`.
pub(crate) fn integer<T: Copy + TryFrom<u64> + TryInto<u64>>(least: u64, most: T) -> impl Rule<T> {
    move |value: Argument<'_>| match value.digits() {
        None => value.must("be an integer"),
        Some(number) if number < least.into() => value.must(format_args!("be at least {least}")),
        Some(number) => at_most(value, number, most),
    }
}

/// A number beyond 64 bits and the largest that fits are equally out of reach.
pub(crate) fn non_negative<T: TryFrom<u64>>(value: Argument<'_>) -> Result<T> {
    let Some(number) = value.digits() else { return value.must("be a non-negative integer") };
    T::try_from(u64::try_from(number).unwrap_or(u64::MAX)).or_else(|_| value.must("be smaller"))
}

pub(crate) fn positive<T: TryFrom<u64>>(value: Argument<'_>) -> Result<T> {
    if value.digits().is_some_and(|number| number > 0) {
        non_negative(value)
    } else {
        value.must("be a positive integer")
    }
}

/// Refuses a number that was read from `value`, if it is above `most`.
pub(crate) fn at_most<T: TryFrom<u64> + TryInto<u64>>(
    value: Argument<'_>,
    number: u128,
    most: T,
) -> Result<T> {
    let most = most.try_into().unwrap_or(0);
    let fitting = u64::try_from(number).ok().filter(|&number| number <= most);
    fitting
        .and_then(|number| T::try_from(number).ok())
        .map_or_else(|| value.must(format_args!("be at most {most}")), Ok)
}

/// Seconds, as they were given.
pub(crate) fn finite_seconds(value: Argument<'_>) -> Result<f64> {
    let seconds = value.number().ok().filter(|seconds| seconds.is_finite() && *seconds >= 0.0);
    seconds.map_or_else(|| value.must("be a non-negative number of seconds"), Ok)
}

/// Seconds, as nanoseconds. Only zero gives zero, which often means "off".
pub(crate) fn seconds(value: Argument<'_>) -> Result<u64> {
    let seconds = finite_seconds(value)?;
    match clock::nanoseconds(seconds).filter(|_| seconds <= i32::MAX.into()) {
        Some(nanoseconds) => Ok(nanoseconds.max(u64::from(seconds > 0.0))),
        None => refuse(format!("{} exceeds the supported timer range", value.name())),
    }
}

/// A name for the system, such as a host or a path.
pub(crate) fn text(value: Argument<'_>) -> Result<Vec<u8>> {
    match value.system_bytes() {
        Some(bytes) if !bytes.is_empty() && !bytes.contains(&0) => Ok(bytes.into_owned()),
        _ => value.must("be a non-empty string without NUL bytes"),
    }
}

pub(crate) fn path(value: Argument<'_>) -> Result<PathBuf> {
    Ok(OsString::from_vec(text(value)?).into())
}

pub(crate) fn byte_string(value: Argument<'_>) -> Result<Vec<u8>> {
    value.octets().map_or_else(|| value.must("be a byte string"), |bytes| Ok(bytes.into_owned()))
}

/// One of the words of an enum that `words!` declares.
pub(crate) fn word<W: Word>(value: Argument<'_>) -> Result<W> {
    value.slice().ok().and_then(W::named).map_or_else(|| value.must(format_args!("be {}", choice::<W>())), Ok)
}

/// Such as "a, b or c".
fn choice<W: Word>() -> String {
    match W::ALL.iter().map(|word| word.name()).collect::<Vec<_>>().as_slice() {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        only => only.concat(),
    }
}

/// The descriptor of an open handle.
pub(crate) fn filehandle(value: Argument<'_>) -> Result<RawFd> {
    value.descriptor()?.map_or_else(|| value.must("be a filehandle"), Ok)
}

pub(crate) fn hash(value: Argument<'_>) -> Result<Argument<'_>> {
    if value.kind() == LeKind::Record { Ok(value) } else { value.must("be a hash reference") }
}

pub(crate) fn array(value: Argument<'_>) -> Result<impl Iterator<Item = Argument<'_>>> {
    if value.kind() == LeKind::List { Ok(value.items()) } else { value.must("be an array reference") }
}

/// A hash of further options.
pub(crate) fn nested<T: Options>(value: Argument<'_>) -> Result<T> {
    T::read(hash(value)?)
}
