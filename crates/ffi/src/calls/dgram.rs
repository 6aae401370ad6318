//! Calls on a Dgram.

use super::{Request, socket};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::dgram::{self, Dgram, Limits, Policy, Source};

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let ([first, second], dgram) = ([0, 1].map(|index| request.argument(index)), request.subject::<Dgram>());
    Ok(match request.name {
        "new" => {
            let opened = Dgram::open(
                request.core.shared(),
                source(first)?,
                &socket::settings(first)?,
                policy(first)?,
            )?;
            request.create(opened)?
        }
        "connect" => request.create(Dgram::connect(connect_request(first)?, policy(first)?)?)?,
        "state" => dgram?.state().into(),
        "is_active" => (dgram?.state() == ObjectState::Active).into(),
        "is_terminal" => dgram?.is_terminal().into(),
        "is_connected" => dgram?.is_connected().into(),
        "is_read_paused" => dgram?.is_paused().into(),
        "fd" => dgram?.fd().into(),
        "local" => dgram?.local().cloned().into(),
        "peer" => dgram?.peer().cloned().into(),
        "pending_bytes" => dgram?.pending_bytes().into(),
        "pending_datagrams" => dgram?.pending_datagrams().into(),
        "option" => request.call_mut(|dgram: &mut Dgram, _| {
            dgram.option(socket::option(first)?, second.map(Argument::number)?)
        })?,
        "pause_read" => request.call_infallible(|dgram: &mut Dgram, cx| dgram.set_paused(cx, true))?,
        "resume_read" => request.call_infallible(|dgram: &mut Dgram, cx| dgram.set_paused(cx, false))?,
        "close" => request.call_fork_safe(Dgram::close)?,
        "detach" => request.call_mut(Dgram::detach)?,
        "abort" => request.call_infallible(Dgram::abort)?,
        "hook_died" => {
            request.call_infallible(|dgram: &mut Dgram, cx| dgram.fail(cx, socket::hook_error(first)))?
        }
        "fail_for_closed_handle" => request.call_mut(Dgram::reject_for_closed_handle)?,
        "pass_to_handle" => request.call_fork_safe(|dgram: &mut Dgram, _| dgram.pass_to_handle())?,
        _ => return request.unknown(),
    })
}

fn source(options: Argument<'_>) -> Result<Source> {
    Ok(if let Some(fd) = options.get("fd").map(Argument::integer)? {
        Source::Adopted { fd, owned: options.get("owns_socket").flag() }
    } else if let Some(path) = options.get("unix").map(Argument::bytes)? {
        Source::Unix { path, options: socket::path_options(options)? }
    } else {
        Source::Udp { host: options.get("host").bytes()?, port: options.get("port").integer()? }
    })
}

fn connect_request(options: Argument<'_>) -> Result<dgram::Request> {
    Ok(dgram::Request {
        target: socket::target(options)?,
        settings: socket::settings(options)?,
        local: socket::local_binding(options)?,
        local_path: options
            .get("local_unix")
            .map(|path| Ok((path.bytes()?, socket::path_options(options)?)))?,
        has_hook: options.get("has_hook").flag(),
    })
}

fn policy(options: Argument<'_>) -> Result<Policy> {
    let size = |name| options.get(name).integer();
    Ok(Policy {
        max_datagram_size: size("max_datagram_size")?,
        per_turn: size("max_datagrams_per_tick")?,
        edge_triggered: options.get("edge_triggered").flag(),
        limits: Limits {
            high_watermark: size("high_watermark")?,
            low_watermark: size("low_watermark")?,
            max_pending_bytes: size("max_pending_bytes")?,
            max_pending_datagrams: size("max_pending_datagrams")?,
        },
    })
}
