//! The options of `watch` and `watch_fd`.

use super::rules::{anything, coderef, optional, some, truth};
use super::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::engine::watch::WatchOptions;
use std::os::fd::RawFd;

options! {
    /// The host keeps the callbacks, `data` and `fh`, and passes `fh` as its descriptor.
    struct WatchFd {
        fh: Option<RawFd> = None => some(|fh: Argument<'_>| Ok(fh.integer().unwrap_or(-1))),
        read: Option<()> = None => optional(coderef),
        write: Option<()> = None => optional(coderef),
        error: Option<()> = None => optional(coderef),
        data: () = () => anything,
        no_args: bool = false => truth,
        lean: bool = false => truth,
        edge_triggered: bool = false => truth,
        oneshot: bool = false => truth,
    }
}

options! {
    struct Watch {
        fd: Option<RawFd> = None => some(descriptor),
    }
    includes { rest: WatchFd }
}

pub(crate) fn descriptor(value: Argument<'_>) -> Result<RawFd> {
    let fd = value.digits().and_then(|number| RawFd::try_from(number).ok());
    fd.map_or_else(|| refuse("fd must be a non-negative integer"), Ok)
}

/// Reads the arguments of `watch`.
pub(crate) fn watch(arguments: Argument<'_>) -> Result<(RawFd, WatchOptions)> {
    let Watch { fd, rest } = read("watch", arguments.at(0))?;
    fd.xor(rest.fh).map_or_else(|| refuse("exactly one of fh or fd is required"), |fd| Ok((fd, rest.into())))
}

/// Reads the arguments of `watch_fd`.
pub(crate) fn watch_fd(arguments: Argument<'_>) -> Result<(RawFd, WatchOptions)> {
    Ok((descriptor(arguments.at(0))?, read::<WatchFd>("watch_fd", arguments.at(1))?.into()))
}

fn read<T: Options>(method: &str, record: Argument<'_>) -> Result<T> {
    let mut options = T::default();
    options.apply_or_else(record.fields(), |names| {
        format!("unknown {method} option '{}'", names.replace(", ", "', '"))
    })?;
    Ok(options)
}

impl From<WatchFd> for WatchOptions {
    fn from(options: WatchFd) -> Self {
        Self {
            has_read: options.read.is_some(),
            has_write: options.write.is_some(),
            has_error: options.error.is_some(),
            no_args: options.no_args,
            lean: options.lean && options.no_args,
            edge_triggered: options.edge_triggered,
            oneshot: options.oneshot,
        }
    }
}
