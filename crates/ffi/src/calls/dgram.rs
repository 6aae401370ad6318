//! Calls on a Dgram.

use super::{Call, socket};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::state::ObjectState;
use linux_event_core::resources::dgram::{self, Dgram, Limits, Policy};

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| {
        let first = args.at(0);
        let opened = Dgram::open(
            call.core.shared(),
            socket::source(first)?,
            &socket::settings(first)?,
            policy(first)?,
        )?;
        call.create(opened)
    }),
    ("connect", |call, args| call.create(Dgram::connect(connect_request(args.at(0))?, policy(args.at(0))?)?)),
    ("state", |call, _| call.view(Dgram::state)),
    ("is_terminal", |call, _| call.view(Dgram::is_terminal)),
    ("is_connected", |call, _| call.view(Dgram::is_connected)),
    ("fd", |call, _| call.view(Dgram::fd)),
    ("pending_bytes", |call, _| call.view(Dgram::pending_bytes)),
    ("pending_datagrams", |call, _| call.view(Dgram::pending_datagrams)),
    ("is_active", |call, _| call.view(|dgram: &Dgram| dgram.state() == ObjectState::Active)),
    ("is_read_paused", |call, _| call.view(Dgram::is_paused)),
    ("local", |call, _| call.view(|dgram: &Dgram| dgram.local().cloned())),
    ("peer", |call, _| call.view(|dgram: &Dgram| dgram.peer().cloned())),
    ("option", |call, args| {
        call.call_mut(|dgram: &mut Dgram, _| {
            dgram.option(socket::option(args.at(0))?, args.at(1).map(Argument::number)?)
        })
    }),
    ("pause_read", |call, _| call.call_infallible(|dgram: &mut Dgram, cx| dgram.set_paused(cx, true))),
    ("resume_read", |call, _| call.call_infallible(|dgram: &mut Dgram, cx| dgram.set_paused(cx, false))),
    ("close", |call, _| call.call_fork_safe(Dgram::close)),
    ("detach", |call, _| call.call_mut(Dgram::detach)),
    ("abort", |call, _| call.call_infallible(Dgram::abort)),
    ("hook_died", |call, args| {
        call.call_infallible(|dgram: &mut Dgram, cx| dgram.fail(cx, socket::hook_error(args.at(0))))
    }),
    ("fail_for_closed_handle", |call, _| call.call_mut(Dgram::reject_for_closed_handle)),
    ("pass_to_handle", |call, _| call.call_fork_safe(|dgram: &mut Dgram, _| dgram.pass_to_handle())),
];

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
