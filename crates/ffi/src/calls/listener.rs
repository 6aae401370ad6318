//! Calls on a Listener.

use super::{Call, reply};
use crate::options::Options;
use crate::options::listener::{self, DrainOptions, ListenerOptions};
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::listener::Listener;
use std::os::fd::IntoRawFd;

pub(super) const CALLS: &[Call] = &[
    ("check", |_, args| reply(listener::read(args.at(0)).map(drop)?)),
    ("new", |call, args| {
        let (source, backlog, settings, budget) = listener::read(args.at(0))?;
        let opened = Listener::open(call.core.shared(), source, backlog, &settings, budget)?;
        call.create(opened)
    }),
    ("callback_names", |_, _| Ok(ListenerOptions::callback_names())),
    ("state", |call, _| call.view(Listener::state)),
    ("fd", |call, _| call.view(Listener::fd)),
    ("accepted", |call, _| call.view(Listener::accepted)),
    ("is_running", |call, _| {
        call.view(|listener: &Listener| {
            matches!(listener.state(), ObjectState::Listening | ObjectState::Paused)
        })
    }),
    ("is_paused", |call, _| call.view(|listener: &Listener| listener.state() == ObjectState::Paused)),
    ("is_terminal", |call, _| call.view(|listener: &Listener| listener.fd().is_none())),
    ("local", |call, _| call.view(|listener: &Listener| listener.local().clone())),
    ("path", |call, _| call.view(|listener: &Listener| listener.path().map(Vec::from))),
    ("loop", |call, _| call.view(|listener: &Listener| listener.fd().and(call.core.loop_of(call.handle)))),
    ("connections", |call, _| {
        call.view(|_: &Listener| {
            Value::list(call.core.children_of(call.handle).into_iter().map(|child| call.core.owner_of(child)))
        })
    }),
    ("accept_backlog", |call, _| call.call_infallible(Listener::accept_backlog)),
    ("pause", |call, _| call.call_mut(Listener::pause)),
    ("resume", |call, _| call.call_mut(Listener::resume)),
    ("close", |call, _| call.call_fork_safe(Listener::close)),
    ("detach", |call, _| call.call_infallible(Listener::detach)),
    ("drain", |call, args| {
        let timeout = DrainOptions::read(args.at(0))?.timeout;
        call.call_mut(|listener: &mut Listener, cx| listener.drain(cx, timeout))
    }),
    ("pass_to_handle", |call, _| call.call_fork_safe(|listener: &mut Listener, _| listener.pass_to_handle())),
    ("take_arrival", |call, _| {
        call.call_infallible(|listener: &mut Listener, _| {
            listener
                .take_arrival()
                .map(|(socket, peer)| Value::List(vec![socket.into_raw_fd().into(), peer.into()]))
        })
    }),
    ("register_accepted", |call, args| reply(call.core.register_accepted(call.handle, args.at(0).handle())?)),
];
