//! Calls on the handles that `watch`, `io` and `defer` return.

use super::{Call, Request, reply};
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::Kind;
use linux_event_core::base::value::Value;
use linux_event_core::engine::watch::WatchOptions;
use linux_event_core::sys::epoll::Events;
use std::os::fd::RawFd;

pub(super) const WATCH_CALLS: &[Call] = &[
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

/// Makes a watch on the Loop that is called.
pub(super) fn new_watch(call: &mut Request<'_>, (fd, options): (RawFd, WatchOptions)) -> Result<Value> {
    call.core.watch_new(call.owner, call.handle, fd, options).map(Value::Handle)
}
