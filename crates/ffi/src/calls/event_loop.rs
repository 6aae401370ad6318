//! Calls on a Loop.

use super::Call;
use crate::options::Argument;
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::Disposition;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, _| Ok(Value::Handle(call.core.loop_new(call.owner)?))),
    ("stop", |call, _| call.on_loop(|core, id| core.stop(id))),
    ("running", |call, _| call.on_loop(|core, id| core.is_running(id))),
    ("alive", |call, _| call.on_loop(|core, id| core.alive(id))),
    ("check", |call, _| call.on_loop(|core, id| core.check_loop(id))),
    ("hasten_deferred", |call, _| call.on_loop(|core, id| core.hasten_deferred(id))),
    ("poll_fd", |call, _| call.on_loop(|core, id| core.poll_fd(id))),
    ("pending_deferred", |call, _| call.on_loop(|core, id| core.pending_deferred(id))),
    ("resources", |call, _| call.on_loop(|core, id| core.resource_report(id))),
    ("reset_stats", |call, _| call.on_loop(|core, id| core.reset_stats(id))),
    ("after_fork", |call, _| call.on_loop(|core, id| core.after_fork(id))),
    ("is_ours", |call, _| call.on_loop(|core, id| Ok(core.is_loop_ours(id)))),
    ("unwatch_fd", |call, args| call.on_loop(|core, id| core.unwatch_fd(id, args.at(0).integer()?))),
    ("has", |call, args| {
        call.on_loop(|core, id| {
            Ok(core.is_current_in(args.at(0).handle(), id) && core.check_loop(id).map(|()| true)?)
        })
    }),
    ("count", |call, _| call.on_loop(|core, id| Ok(core.census(id)?.map(|(_, count)| count).sum::<usize>()))),
    ("census", |call, _| call.on_loop(|core, id| Ok(counters(core.census(id)?)))),
    ("objects", |call, _| call.on_loop(|core, id| core.objects(id).map(Value::list))),
    ("registrations", |call, _| call.on_loop(|core, id| core.registrations(id).map(Value::list))),
    ("stats", |call, _| call.on_loop(|core, id| core.stats(id).map(counters))),
    ("profile", |call, args| call.on_loop(|core, id| core.profile(id, args.at(0).flag()))),
    ("set_event_capacity", |call, args| {
        call.on_loop(|core, id| core.set_event_capacity(id, args.at(0).integer()?))
    }),
    ("fork_prepare", |call, args| call.on_loop(|core, id| core.fork_prepare(id, &plan(args.at(0))))),
    ("fork_child", |call, args| call.on_loop(|core, id| core.fork_child(id, &plan(args.at(0))))),
    ("fork_commit", |call, args| call.on_loop(|core, _| Ok(core.fork_commit(&plan(args.at(0)))))),
];

fn counters<T: Into<Value>>(counts: impl IntoIterator<Item = (&'static str, T)>) -> Value {
    Value::record(counts.into_iter().map(|(name, count)| (name, count.into())))
}

fn plan(lists: Argument<'_>) -> Vec<(Handle, Disposition)> {
    let named = [("share", Disposition::Share), ("clone", Disposition::Clone), ("move", Disposition::Move)];
    let listed = |(name, disposition)| lists.get(name).items().map(move |item| (item.handle(), disposition));
    named.into_iter().flat_map(listed).collect()
}
