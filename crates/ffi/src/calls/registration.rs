//! Calls on the handles that `watch`, `io` and `defer` return.

use super::{Call, reply};
use crate::options::Argument;
use linux_event_core::base::handle::Kind;
use linux_event_core::base::value::Value;
use linux_event_core::engine::watch::WatchOptions;
use linux_event_core::sys::epoll::Events;

pub(super) const WATCH_CALLS: &[Call] = &[
    ("new", |call, args| {
        let (loop_id, fd) = (args.at(0).handle(), args.at(1).integer()?);
        Ok(Value::Handle(call.core.watch_new(call.owner, loop_id, fd, watch_options(args.at(2)))?))
    }),
    ("fd", |call, _| {
        call.on_kind(Kind::Watch, |core, id| Ok(core.watch_view(id).map_or(-1, |view| view.fd)))
    }),
    ("lean", |call, _| {
        call.on_kind(Kind::Watch, |core, id| Ok(core.watch_view(id).is_some_and(|view| view.lean)))
    }),
    ("loop", |call, _| {
        call.on_kind(Kind::Watch, |core, id| {
            Ok(core.watch_view(id).filter(|view| !view.lean).and_then(|view| core.loop_owner(view.loop_id)))
        })
    }),
    ("cancel", |call, _| call.on_kind(Kind::Watch, |core, id| core.cancel(id))),
    ("enable_read", |call, _| call.on_kind(Kind::Watch, |core, id| core.watch_want(id, Events::READ, true))),
    ("disable_read", |call, _| {
        call.on_kind(Kind::Watch, |core, id| core.watch_want(id, Events::READ, false))
    }),
    ("enable_write", |call, _| {
        call.on_kind(Kind::Watch, |core, id| core.watch_want(id, Events::WRITE, true))
    }),
    ("disable_write", |call, _| {
        call.on_kind(Kind::Watch, |core, id| core.watch_want(id, Events::WRITE, false))
    }),
];

pub(super) const IO_CALLS: &[Call] = &[("events", |call, _| reply(call.core.io_events(call.handle)))];

pub(super) const DEFERRED_CALLS: &[Call] =
    &[("is_active", |call, _| call.on_kind(Kind::Deferred, |core, id| Ok(core.is_deferred(id))))];

fn watch_options(options: Argument<'_>) -> WatchOptions {
    let flag = |name| options.get(name).flag();
    WatchOptions {
        has_read: flag("read"),
        has_write: flag("write"),
        has_error: flag("error"),
        no_args: flag("no_args"),
        lean: flag("lean"),
        edge_triggered: flag("edge_triggered"),
        oneshot: flag("oneshot"),
    }
}
