//! The options that Streams, Listeners and Dgrams share.

use super::rules::{at_most, boolean, finite_seconds, integer, optional, positive, required, some, text};
use super::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::net::endpoint::{Endpoint, LocalBinding, PathOptions};
use linux_event_core::net::options::{Settings, SocketOption, Unit};
use std::marker::PhantomData;

/// Says which of the core's socket options a class takes.
pub(crate) trait SocketClass: Clone + Default {
    const OPTIONS: &[&str];
}

/// The socket options that were given, in order. Undef takes back what a class or a default says.
#[derive(Clone, Default)]
pub(crate) struct SocketKeys<C>(Vec<(&'static SocketOption, Option<f64>)>, PhantomData<C>);

impl<C: SocketClass> Options for SocketKeys<C> {
    fn set(&mut self, value: Argument<'_>) -> Option<Result<()>> {
        let option = SocketOption::named(C::OPTIONS.iter().find(|name| name.as_bytes() == value.key())?)?;
        Some(value.map(|value| setting(option, value)).map(|value| self.0.push((option, value))))
    }
}

impl<C: SocketClass> SocketKeys<C> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn over(&self, mut settings: Settings) -> Settings {
        self.0.iter().for_each(|&(option, value)| settings.put(option, value));
        settings
    }

    /// For an accessor, whose arguments are the option's name and perhaps a new value.
    pub fn access(arguments: Argument<'_>) -> Result<(&'static SocketOption, Option<f64>)> {
        let name = arguments.at(0).text()?;
        let option = SocketOption::named(name).filter(|_| C::OPTIONS.contains(&name));
        match (option, arguments.items().count()) {
            (None, _) => refuse("unknown socket option"),
            (Some(option), 1) => Ok((option, None)),
            (Some(option), 2) => Ok((option, Some(setting(option, arguments.at(1).named(name))?))),
            _ => refuse("takes zero or one argument"),
        }
    }
}

fn setting(option: &SocketOption, value: Argument<'_>) -> Result<f64> {
    /// The kernel counts milliseconds in 32 bits.
    const MOST_SECONDS: f64 = u32::MAX as f64 / 1e3;
    match option.unit() {
        Unit::Flag => Ok(u8::from(boolean(value)?).into()),
        Unit::Count => Ok(at_most(value, positive::<u64>(value)?.into(), i32::MAX)?.into()),
        Unit::Seconds => match finite_seconds(value)? {
            seconds @ ..=MOST_SECONDS => Ok(seconds),
            _ => value.must(format_args!("be at most {MOST_SECONDS} seconds")),
        },
    }
}

options! {
    /// An IP address, and the interface to reach it by.
    pub(crate) struct HostKeys {
        host: Option<Vec<u8>> = None => optional(text),
        port: Option<u16> = None => optional(integer(0, u16::MAX)),
        bind_device: Option<Vec<u8>> = None => optional(device),
    }
}

impl HostKeys {
    pub fn take(&mut self) -> Result<(Vec<u8>, u16)> {
        Ok((required("host", self.host.take())?, required("port", self.port)?))
    }

    pub fn take_endpoint(&mut self) -> Result<Endpoint> {
        self.take().map(|(host, port)| Endpoint::Host { host, port })
    }
}

pub(crate) fn device(value: Argument<'_>) -> Result<Vec<u8>> {
    text(value).or_else(|_| value.must("be a non-empty interface name without NUL bytes"))
}

options! {
    /// Our end of an outbound socket.
    pub(crate) struct LocalKeys {
        local_host: Option<Vec<u8>> = None => optional(text),
        local_port: Option<u16> = None => optional(integer(0, u16::MAX)),
    }
}

impl LocalKeys {
    pub fn into_binding(self) -> Result<LocalBinding> {
        LocalBinding::new(self.local_host, self.local_port.unwrap_or(0))
    }
}

/// A path, or an abstract name: a NUL and then any bytes.
pub(crate) fn unix_name(value: Argument<'_>) -> Result<Vec<u8>> {
    match value.system_bytes() {
        Some(name) if matches!(*name, [0, _, ..]) => Ok(name.into_owned()),
        _ => text(value),
    }
}

options! {
    /// A Unix socket's path, and the care of its file.
    pub(crate) struct PathKeys {
        unix: Option<Vec<u8>> = None => some(unix_name),
        unlink: Option<bool> = None => optional(boolean),
        unlink_on_close: bool = true => boolean,
        permissions: Option<u32> = None => optional(integer(0, 0o7777)),
    }
}

impl PathKeys {
    /// Those that concern the file.
    pub const OF_FILE: &[&str] = &["unlink", "unlink_on_close", "permissions"];

    pub fn file(&self) -> PathOptions {
        PathOptions {
            unlink: self.unlink,
            unlink_on_close: self.unlink_on_close,
            permissions: self.permissions,
        }
    }
}

/// Refuses those of `names` that the record has. `context` ends "options not valid".
pub(crate) fn forbid<T: Options>(record: Argument<'_>, names: &[&[&str]], context: &str) -> Result<()> {
    let mut given = T::given(record, &names.concat());
    given.sort_unstable();
    if given.is_empty() {
        Ok(())
    } else {
        refuse(format!("options not valid {context}: {}", given.join(", ")))
    }
}
