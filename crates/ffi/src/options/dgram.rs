//! The options of a Dgram.

use super::rules::{boolean, integer, optional, some, text, word};
use super::socket::{HostKeys, LocalKeys, PathKeys, SocketClass, SocketKeys, forbid, unix_name};
use super::{Argument, CommonOptions, Options, options};
use linux_event_core::base::coalescing::Coalescing;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::net::bind::Source;
use linux_event_core::net::endpoint::Endpoint;
use linux_event_core::net::multicast::Multicast;
use linux_event_core::net::options::Settings;
use linux_event_core::resources::dgram::{Limits, Policy, Request};
use linux_event_core::sys::socket;
use std::os::fd::RawFd;

const MOST: usize = isize::MAX as usize;
const IP_FLAGS: &[&str] = &["broadcast", "reuseaddr", "reuseport", "v6only"];

#[derive(Clone, Default)]
pub(crate) struct DgramSocket;

impl SocketClass for DgramSocket {
    const OPTIONS: &[&str] =
        &["broadcast", "reuseaddr", "reuseport", "v6only", "send_buffer", "receive_buffer"];
}

options! {
    /// What `datagram_options` may return, and a constructor override.
    pub(crate) struct DgramTuning {
        max_datagram_size: usize = 65535 => integer(1, 1 << 24),
        max_datagrams_per_tick: usize = 256 => integer(0, MOST),
        edge_triggered: bool = false => boolean,
        high_watermark: usize = 1 << 20 => integer(0, MOST),
        low_watermark: usize = 256 << 10 => integer(0, MOST),
        max_pending_bytes: Option<usize> = None => some(integer(0, MOST)),
        max_pending_datagrams: Option<usize> = None => some(integer(0, MOST)),
    write_coalescing: Coalescing = Coalescing::Replies => word,
        multicast_ttl: Option<u8> = None => optional(integer(0, u8::MAX)),
        multicast_loop: Option<bool> = None => optional(boolean),
        multicast_interface: Option<Vec<u8>> = None => optional(text),
    }
    includes { socket: SocketKeys<DgramSocket> }
}

options! {
    /// Those of `join_group` and `leave_group`.
    pub(crate) struct GroupOptions {
        interface: Option<Vec<u8>> = None => optional(text),
    }
}

options! {
    pub(crate) struct DgramOptions {
        fh: Option<RawFd> = None => some(datagram_socket),
        owns_socket: bool = false => boolean,
        local_unix: Option<Vec<u8>> = None => optional(unix_name),
        pull: bool = false => boolean,
    }
    callbacks { on_datagram, on_ready, on_drain, on_error, on_close }
    includes { common: CommonOptions, ip: HostKeys, local: LocalKeys, path: PathKeys, tuning: DgramTuning }
}

fn datagram_socket(value: Argument<'_>) -> Result<RawFd> {
    value.descriptor()?.map_or_else(|| value.must("be a datagram socket"), Ok)
}

const IP: &[&str] = &["host", "port"];
const LOCAL: &[&str] = &["local_host", "local_port"];
const ADOPTED: &[&str] = &["fh", "owns_socket"];
const NO_SOURCE: &str = "exactly one socket source is required";

/// What `Dgram::open` takes. `of_class` is what `datagram_options` returned.
pub(crate) fn read_new(record: Argument<'_>, of_class: Argument<'_>) -> Result<(Source, Settings, Policy)> {
    let mut options = DgramOptions::over_class(record, of_class)?;
    let forbid = forbid::<DgramOptions>;
    let (source, is_unix) = if let Some(fd) = options.fh {
        forbid(record, &[IP, LOCAL, PathKeys::OF_FILE, &["unix", "local_unix"]], "with fh")?;
        let is_unix = socket::local_address(fd).is_ok_and(|local| local.family() == socket::AF_UNIX);
        (Source::Adopted { fd, owned: options.owns_socket }, is_unix)
    } else if let Some(path) = options.path.unix.take() {
        forbid(record, &[IP, LOCAL, ADOPTED, &["bind_device", "local_unix"]], "with unix")?;
        (Source::Unix(path, options.path.file()), true)
    } else if !DgramOptions::given(record, IP).is_empty() {
        forbid(record, &[LOCAL, ADOPTED, PathKeys::OF_FILE, &["local_unix"]], "with host")?;
        let (host, port) = options.ip.take()?;
        (Source::Host(host, port), false)
    } else {
        return refuse(NO_SOURCE);
    };
    let has_peer = options.fh.is_some_and(|fd| socket::peer_address(fd).is_ok());
    Ok((source, options.settings(record, is_unix)?, options.policy(record, has_peer)?))
}

/// What `Dgram::connect` takes.
pub(crate) fn read_connect(
    record: Argument<'_>,
    of_class: Argument<'_>,
    has_hook: bool,
) -> Result<(Request, Policy)> {
    let mut options = DgramOptions::over_class(record, of_class)?;
    let forbid = forbid::<DgramOptions>;
    let target = if let Some(path) = options.path.unix.take() {
        let file = if options.local_unix.is_some() { &[] } else { PathKeys::OF_FILE };
        forbid(record, &[IP, LOCAL, ADOPTED, file, &["bind_device"]], "with unix")?;
        Endpoint::Path(path)
    } else if !DgramOptions::given(record, IP).is_empty() {
        forbid(record, &[ADOPTED, PathKeys::OF_FILE, &["local_unix"]], "with host")?;
        options.ip.take_endpoint()?
    } else {
        return refuse(NO_SOURCE);
    };
    let settings = options.settings(record, matches!(target, Endpoint::Path(_)))?;
    let policy = options.policy(record, true)?;
    let local_path = options.local_unix.map(|path| (path, options.path.file()));
    Ok((Request { target, settings, local: options.local.into_binding()?, local_path, has_hook }, policy))
}

impl DgramOptions {
    fn over_class(record: Argument<'_>, of_class: Argument<'_>) -> Result<Self> {
        let mut options = Self::default();
        options.tuning.apply_class(of_class)?;
        options.apply(record)?;
        Ok(options)
    }

    fn policy(&self, record: Argument<'_>, has_peer: bool) -> Result<Policy> {
        if self.pull && record.has("on_datagram") {
            return refuse("pull cannot be combined with on_datagram");
        }
        Ok(Policy { is_pull: self.pull, ..self.tuning.policy(has_peer)? })
    }

    fn settings(&self, record: Argument<'_>, is_unix: bool) -> Result<Settings> {
        let tuning = &self.tuning;
        let multicast = Multicast {
            ttl: tuning.multicast_ttl,
            loops_back: tuning.multicast_loop,
            interface: tuning.multicast_interface.clone(),
        };
        let device = self.ip.bind_device.clone();
        let mut settings = tuning.socket.over(Settings { device, multicast, ..Settings::default() });
        // Off is the kernel's default for all but v6only, and a class may say it of a Unix socket too.
        let has_default_off = |name| IP_FLAGS.contains(&name) && (is_unix || name != "v6only");
        settings.values.retain(|&(option, value)| value != 0.0 || !has_default_off(option.name()));
        let is_set = |name: &&str| record.has(name) || settings.value(name).is_some();
        let unsuited: Vec<_> = IP_FLAGS.iter().copied().filter(|name| is_unix && is_set(name)).collect();
        if !unsuited.is_empty() {
            refuse(format!("options not valid for a Unix socket: {}", unsuited.join(", ")))
        } else if settings.value("broadcast").is_some() && settings.value("v6only").is_some() {
            refuse("broadcast and v6only cannot be combined")
        } else {
            Ok(settings)
        }
    }
}

impl DgramTuning {
    fn policy(&self, has_peer: bool) -> Result<Policy> {
        if self.low_watermark > self.high_watermark {
            return refuse("low_watermark must be <= high_watermark");
        }
        if self.edge_triggered && self.max_datagrams_per_tick > 0 {
            return refuse("edge_triggered requires max_datagrams_per_tick => 0");
        }
        // Anyone may write to a socket that has no fixed peer, and need not read the answers.
        let (most_bytes, most_datagrams) = if has_peer { (0, 0) } else { (64 << 20, 1 << 20) };
        Ok(Policy {
            max_datagram_size: self.max_datagram_size,
            per_turn: self.max_datagrams_per_tick,
            edge_triggered: self.edge_triggered,
            coalescing: self.write_coalescing,
            is_pull: false,
            limits: Limits {
                high_watermark: self.high_watermark,
                low_watermark: self.low_watermark,
                max_pending_bytes: self.max_pending_bytes.unwrap_or(most_bytes),
                max_pending_datagrams: self.max_pending_datagrams.unwrap_or(most_datagrams),
            },
        })
    }
}
