//! Arguments that Streams, Listeners and Dgrams share.

use crate::options::Argument;
use linux_event_core::base::error::{Error, ErrorKind, Result, refuse};
use linux_event_core::net::endpoint::{Endpoint, LocalBinding};
use linux_event_core::net::options::{OPTIONS, Settings, SocketOption};
use linux_event_core::sys::address::Address;

pub(super) fn settings(options: Argument<'_>) -> Result<Settings> {
    let given = OPTIONS.iter().filter(|option| options.get(option.name()).is_given());
    Ok(Settings {
        values: given
            .map(|option| Ok((option, options.get(option.name()).number()?)))
            .collect::<Result<_>>()?,
        device: options.get("bind_device").map(Argument::bytes)?,
        ..Settings::default()
    })
}

pub(super) fn option(name: Argument<'_>) -> Result<&'static SocketOption> {
    SocketOption::named(name.text()?).map_or_else(|| refuse("unknown socket option"), Ok)
}

pub(super) fn target(options: Argument<'_>) -> Result<Endpoint> {
    Ok(if let Some(path) = options.get("unix").map(Argument::bytes)? {
        Endpoint::Path(path)
    } else if let Some(packed) = options.get("sockaddr").map(Argument::slice)? {
        Endpoint::Packed { address: Address::from_packed(packed), family: options.get("family").integer()? }
    } else {
        Endpoint::Host { host: options.get("host").bytes()?, port: options.get("port").integer()? }
    })
}

pub(super) fn local_binding(options: Argument<'_>) -> Result<LocalBinding> {
    let port = options.get("local_port").map(Argument::integer)?;
    LocalBinding::new(options.get("local_host").map(Argument::bytes)?, port.unwrap_or(0))
}

/// `configure_socket` has died with this message.
pub(super) fn hook_error(message: Argument<'_>) -> Box<Error> {
    Error::new(ErrorKind::SocketConfiguration, "configure_socket", message.to_value())
}
