//! Calls on a Dgram.

use super::{Call, Request, hook_error};
use crate::options::dgram::{DgramOptions, DgramSocket, GroupOptions, read_connect, read_new};
use crate::options::rules::text;
use crate::options::socket::SocketKeys;
use crate::options::{Argument, Options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::dgram::Dgram;

pub(super) const CALLS: &[Call] = &[
    // Both constructors take the options, what the class says, and whether there is an `on_datagram`.
    ("new", |call, args| {
        let (source, settings, policy) = read_new(args.at(0), args.at(1))?;
        require_input(args.at(2).flag() || policy.is_pull)?;
        let opened = Dgram::open(call.core.shared(), source, &settings, policy)?;
        call.create(opened)
    }),
    ("connect", |call, args| {
        let (request, policy) = read_connect(args.at(0), args.at(1), args.at(3).flag())?;
        require_input(args.at(2).flag() || policy.is_pull)?;
        call.create(Dgram::connect(request, policy)?)
    }),
    ("callback_names", |_, _| Ok(DgramOptions::callback_names())),
    ("state", |call, _| call.view(Dgram::state)),
    ("is_terminal", |call, _| call.view(Dgram::is_terminal)),
    ("is_connected", |call, _| call.view(Dgram::is_connected)),
    ("fd", |call, _| inspect(call, Dgram::fd)),
    ("pending_bytes", |call, _| inspect(call, Dgram::pending_bytes)),
    ("pending_datagrams", |call, _| inspect(call, Dgram::pending_datagrams)),
    ("join_group", |call, args| set_membership(call, args, true)),
    ("leave_group", |call, args| set_membership(call, args, false)),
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
    ("recv", |call, args| call.call_mut(|dgram: &mut Dgram, cx| dgram.recv(cx, args.at(0).handle()))),
    ("close", |call, _| call.call_fork_safe(Dgram::close)),
    ("detach", |call, _| call.call_mut(Dgram::detach)),
    ("abort", |call, _| call.call_infallible(Dgram::abort)),
    ("hook_died", |call, args| {
        call.call_infallible(|dgram: &mut Dgram, cx| dgram.fail(cx, hook_error(args.at(0))))
    }),
    ("fail_for_closed_handle", |call, _| call.call_mut(Dgram::reject_for_closed_handle)),
    ("pass_to_handle", |call, _| call.call_fork_safe(|dgram: &mut Dgram, _| dgram.pass_to_handle())),
];

fn require_input(has_destination: bool) -> Result<()> {
    if has_destination { Ok(()) } else { refuse("an on_datagram callback is required, or pull => 1") }
}

/// For an accessor whose answer would show that packets are corked.
fn inspect<R: Into<Value>>(call: &mut Request<'_>, view: fn(&Dgram) -> R) -> Result<Value> {
    call.call_fork_safe(|dgram: &mut Dgram, cx| {
        dgram.flush_corked(cx);
        view(dgram)
    })
}

fn set_membership(call: &mut Request<'_>, args: Argument<'_>, is_member: bool) -> Result<Value> {
    let (group, options) = (text(args.at(0).named("group"))?, GroupOptions::read(args.at(1))?);
    call.call_mut(|dgram: &mut Dgram, _| {
        dgram.set_membership(&group, options.interface.as_deref(), is_member)
    })
}
