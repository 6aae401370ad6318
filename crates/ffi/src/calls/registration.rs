//! Calls on the handles that `watch`, `io` and `defer` return.

use super::{Request, wrong_class};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::Kind;
use linux_event_core::base::value::Value;
use linux_event_core::engine::watch::WatchOptions;
use linux_event_core::sys::epoll::Events;

pub(super) fn watch(request: &mut Request<'_>) -> Result<Value> {
    let ([loop_id, fd, options], watch) = ([0, 1, 2].map(|index| request.argument(index)), request.handle);
    let core = &mut *request.core;
    let view = core.watch_view(watch);
    Ok(match request.name {
        "new" => Value::Handle(core.watch_new(
            request.owner,
            loop_id.handle(),
            fd.integer()?,
            watch_options(options),
        )?),
        _ if watch.kind() != Kind::Watch => return wrong_class(),
        "fd" => view.map_or(-1, |view| view.fd).into(),
        "lean" => view.is_some_and(|view| view.lean).into(),
        "loop" => view.filter(|view| !view.lean).and_then(|view| core.loop_owner(view.loop_id)).into(),
        "cancel" => core.cancel(watch)?.into(),
        "enable_read" => core.watch_want(watch, Events::READ, true)?.into(),
        "disable_read" => core.watch_want(watch, Events::READ, false)?.into(),
        "enable_write" => core.watch_want(watch, Events::WRITE, true)?.into(),
        "disable_write" => core.watch_want(watch, Events::WRITE, false)?.into(),
        _ => return request.unknown(),
    })
}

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

pub(super) fn io(request: &mut Request<'_>) -> Result<Value> {
    match request.name {
        "events" => Ok(request.core.io_events(request.handle).into()),
        _ => request.unknown(),
    }
}

pub(super) fn deferred(request: &mut Request<'_>) -> Result<Value> {
    match request.name {
        _ if request.handle.kind() != Kind::Deferred => wrong_class(),
        "is_active" => Ok(request.core.is_deferred(request.handle).into()),
        _ => request.unknown(),
    }
}
