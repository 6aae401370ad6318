//! Calls on a Loop.

use super::{Request, wrong_class};
use crate::argument::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::{Handle, Kind};
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::Disposition;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let (first, home) = (request.argument(0), request.handle);
    let core = &mut *request.core;
    Ok(match request.name {
        "new" => Value::Handle(core.loop_new(request.owner)?),
        _ if home.kind() != Kind::Loop => return wrong_class(),
        "stop" => core.stop(home)?.into(),
        "running" => core.is_running(home)?.into(),
        "alive" => core.alive(home)?.into(),
        "check" => core.check_loop(home)?.into(),
        "is_ours" => core.is_loop_ours(home).into(),
        "hasten_deferred" => core.hasten_deferred(home)?.into(),
        "poll_fd" => core.poll_fd(home)?.into(),
        "unwatch_fd" => core.unwatch_fd(home, first.integer()?)?.into(),

        "has" => (core.is_current_in(first.handle(), home) && core.check_loop(home).map(|()| true)?).into(),
        "count" => core.census(home)?.map(|(_, count)| count).sum::<usize>().into(),
        "census" => Value::record(core.census(home)?.map(|(name, count)| (name, count.into()))),
        "objects" => Value::list(core.objects(home)?),
        "registrations" => Value::list(core.registrations(home)?),
        "pending_deferred" => core.pending_deferred(home)?.into(),
        "resources" => core.resource_report(home)?,
        "stats" => Value::record(core.stats(home)?.into_iter().map(|(name, count)| (name, count.into()))),
        "reset_stats" => core.reset_stats(home)?.into(),
        "profile" => core.profile(home, first.flag())?.into(),

        "set_event_capacity" => core.set_event_capacity(home, first.integer()?)?.into(),

        "after_fork" => core.after_fork(home)?.into(),
        "fork_prepare" => core.fork_prepare(home, &plan(first))?.into(),
        "fork_child" => core.fork_child(home, &plan(first))?.into(),
        "fork_commit" => core.fork_commit(&plan(first)).into(),
        _ => return request.unknown(),
    })
}

fn plan(lists: Argument<'_>) -> Vec<(Handle, Disposition)> {
    let named = [("share", Disposition::Share), ("clone", Disposition::Clone), ("move", Disposition::Move)];
    let listed = |(name, disposition)| lists.get(name).items().map(move |item| (item.handle(), disposition));
    named.into_iter().flat_map(listed).collect()
}
