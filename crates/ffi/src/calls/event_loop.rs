//! Calls on a Loop.

use super::{Request, wrong_class};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::{Handle, Kind};
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::Disposition;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let (first, loop_id) = (request.argument(0), request.handle);
    let core = &mut *request.core;
    Ok(match request.name {
        "new" => Value::Handle(core.loop_new(request.owner)?),
        _ if loop_id.kind() != Kind::Loop => return wrong_class(),
        "stop" => core.stop(loop_id)?.into(),
        "running" => core.is_running(loop_id)?.into(),
        "alive" => core.alive(loop_id)?.into(),
        "check" => core.check_loop(loop_id)?.into(),
        "is_ours" => core.is_loop_ours(loop_id).into(),
        "hasten_deferred" => core.hasten_deferred(loop_id)?.into(),
        "poll_fd" => core.poll_fd(loop_id)?.into(),
        "unwatch_fd" => core.unwatch_fd(loop_id, first.integer()?)?.into(),

        "has" => {
            (core.is_current_in(first.handle(), loop_id) && core.check_loop(loop_id).map(|()| true)?).into()
        }
        "count" => core.census(loop_id)?.map(|(_, count)| count).sum::<usize>().into(),
        "census" => Value::record(core.census(loop_id)?.map(|(name, count)| (name, count.into()))),
        "objects" => Value::list(core.objects(loop_id)?),
        "registrations" => Value::list(core.registrations(loop_id)?),
        "pending_deferred" => core.pending_deferred(loop_id)?.into(),
        "resources" => core.resource_report(loop_id)?,
        "stats" => Value::record(core.stats(loop_id)?.into_iter().map(|(name, count)| (name, count.into()))),
        "reset_stats" => core.reset_stats(loop_id)?.into(),
        "profile" => core.profile(loop_id, first.flag())?.into(),

        "set_event_capacity" => core.set_event_capacity(loop_id, first.integer()?)?.into(),

        "after_fork" => core.after_fork(loop_id)?.into(),
        "fork_prepare" => core.fork_prepare(loop_id, &plan(first))?.into(),
        "fork_child" => core.fork_child(loop_id, &plan(first))?.into(),
        "fork_commit" => core.fork_commit(&plan(first)).into(),
        _ => return request.unknown(),
    })
}

fn plan(lists: Argument<'_>) -> Vec<(Handle, Disposition)> {
    let named = [("share", Disposition::Share), ("clone", Disposition::Clone), ("move", Disposition::Move)];
    let listed = |(name, disposition)| lists.get(name).items().map(move |item| (item.handle(), disposition));
    named.into_iter().flat_map(listed).collect()
}
