//! The options of a Listener.

use super::rules::{boolean, event_loop, filehandle, integer, optional, seconds, some};
use super::socket::{HostKeys, PathKeys, SocketClass, SocketKeys, forbid};
use super::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::Handle;
use linux_event_core::net::bind::Source;
use linux_event_core::net::options::{Settings, SocketOption};
use linux_event_core::resources::listener::AcceptBudget;
use std::os::fd::RawFd;

#[derive(Clone, Default)]
pub(crate) struct ListenerSocket;

impl SocketClass for ListenerSocket {
    const OPTIONS: &[&str] = &["reuseaddr", "reuseport", "v6only"];
}

options! {
    /// All but `stream`, the recipe.
    pub(crate) struct ListenerOptions {
        r#loop: Option<Handle> = None => optional(event_loop),
        fh: Option<RawFd> = None => some(filehandle),
        owns_socket: bool = false => boolean,
        backlog: i32 = 4096 => integer(1, i32::MAX),
        max_accept_per_tick: usize = 256 => integer(0, i32::MAX as usize),
        edge_triggered: bool = false => boolean,
        retry_after: Option<u64> = None => optional(seconds),
    }
    callbacks { on_accept, on_error }
    includes { ip: HostKeys, path: PathKeys, socket: SocketKeys<ListenerSocket> }
}

options! {
    pub(crate) struct DrainOptions {
        timeout: Option<u64> = None => optional(seconds),
    }
    callbacks { on_done }
}

/// What `Listener::open` takes.
pub(crate) fn read(record: Argument<'_>) -> Result<(Source, i32, Settings, AcceptBudget)> {
    let mut options = ListenerOptions::read(record)?;
    let forbid = |names: &[&[&str]]| forbid::<ListenerOptions>(record, names, "for this socket source");
    let is_tcp = !ListenerOptions::given(record, &["host", "port"]).is_empty();
    let mut settings = Settings { device: options.ip.bind_device.take(), ..Settings::default() };
    let source = match (is_tcp, options.path.unix.take(), options.fh) {
        (true, None, None) => {
            forbid(&[PathKeys::OF_FILE, &["owns_socket"]])?;
            SocketOption::named("reuseaddr").into_iter().for_each(|option| settings.put(option, Some(1.0)));
            let (host, port) = options.ip.take()?;
            Source::Host(host, port)
        }
        (false, Some(path), None) => {
            forbid(&[ListenerSocket::OPTIONS, &["bind_device", "owns_socket"]])?;
            Source::Unix(path, options.path.file())
        }
        (false, None, Some(fd)) => {
            forbid(&[ListenerSocket::OPTIONS, PathKeys::OF_FILE, &["backlog"]])?;
            Source::Adopted { fd, owned: options.owns_socket }
        }
        _ => return refuse("exactly one socket source is required: host and port, unix, or fh"),
    };
    if options.edge_triggered && options.max_accept_per_tick > 0 {
        return refuse("edge_triggered requires max_accept_per_tick => 0");
    }
    let ListenerOptions { max_accept_per_tick: per_turn, edge_triggered, retry_after, .. } = options;
    Ok((
        source,
        options.backlog,
        options.socket.over(settings),
        AcceptBudget { per_turn, edge_triggered, retry_after },
    ))
}
