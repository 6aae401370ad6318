//! Calls on a Dgram.

use super::{Call, socket};
use crate::options::dgram::{DgramOptions, DgramSocket, read_connect, read_new};
use crate::options::socket::SocketKeys;
use crate::options::{Argument, Options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::state::ObjectState;
use linux_event_core::resources::dgram::Dgram;

pub(super) const CALLS: &[Call] = &[
    // Both constructors take the options, what the class says, and whether there is an `on_datagram`.
    ("new", |call, args| {
        let (source, settings, policy) = read_new(args.at(0), args.at(1))?;
        require_input(args.at(2))?;
        let opened = Dgram::open(call.core.shared(), source, &settings, policy)?;
        call.create(opened)
    }),
    ("connect", |call, args| {
        let (request, policy) = read_connect(args.at(0), args.at(1), args.at(3).flag())?;
        require_input(args.at(2))?;
        call.create(Dgram::connect(request, policy)?)
    }),
    ("callback_names", |_, _| Ok(DgramOptions::callback_names())),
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
        let (option, value) = SocketKeys::<DgramSocket>::access(args)?;
        call.call_mut(|dgram: &mut Dgram, _| dgram.option(option, value))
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

fn require_input(has_callback: Argument<'_>) -> Result<()> {
    if has_callback.flag() { Ok(()) } else { refuse("an on_datagram callback is required") }
}
