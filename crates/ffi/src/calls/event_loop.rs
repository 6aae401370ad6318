//! Calls on a Loop.

use super::registration::new_watch;
use super::{Call, reply};
use crate::abi::LeKind;
use crate::options::rules::{array, non_negative};
use crate::options::watch;
use crate::options::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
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
    ("watch", |call, args| new_watch(call, watch::watch(args)?)),
    ("watch_fd", |call, args| new_watch(call, watch::watch_fd(args)?)),
    ("unwatch_fd", |call, args| call.on_loop(|core, id| core.unwatch_fd(id, watch::descriptor(args.at(0))?))),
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
        call.on_loop(|core, id| core.set_event_capacity(id, non_negative(args.at(0).named("capacity"))?))
    }),
    ("check_fork_options", |_, args| reply(DeferForkOptions::read(args.at(0)).map(drop)?)),
    ("fork_prepare", |call, args| call.on_loop(|core, id| core.fork_prepare(id, &plan(args.at(0))?))),
    ("fork_child", |call, args| call.on_loop(|core, id| core.fork_child(id, &plan(args.at(0))?))),
    ("fork_commit", |call, args| call.on_loop(|core, _| Ok(core.fork_commit(&plan(args.at(0))?)))),
];

options! {
    struct ForkOptions {
        share: Vec<Option<Handle>> = Vec::new() => resources,
        clone: Vec<Option<Handle>> = Vec::new() => resources,
        r#move: Vec<Option<Handle>> = Vec::new() => resources,
    }
}

options! {
    struct DeferForkOptions {}
    callbacks { on_parent, on_child, on_error }
    includes { lists: ForkOptions }
}

/// A wrong entry is left for the fork to refuse, so that a deferred one reports it to `on_error`.
fn resources(list: Argument<'_>) -> Result<Vec<Option<Handle>>> {
    let may_be_object =
        |item: Argument<'_>| matches!(item.kind(), LeKind::Object | LeKind::Overloaded | LeKind::Reference);
    let handle = |item| may_be_object(item).then(|| item.handle());
    Ok(list.map(array)?.into_iter().flatten().map(handle).collect())
}

fn counters<T: Into<Value>>(counts: impl IntoIterator<Item = (&'static str, T)>) -> Value {
    Value::record(counts.into_iter().map(|(name, count)| (name, count.into())))
}

fn plan(record: Argument<'_>) -> Result<Vec<(Handle, Disposition)>> {
    let ForkOptions { share, clone, r#move } = ForkOptions::read(record)?;
    let lists = [
        ("share", share, Disposition::Share),
        ("clone", clone, Disposition::Clone),
        ("move", r#move, Disposition::Move),
    ];
    let mut plan = Vec::new();
    for (name, list, disposition) in lists {
        for entry in list {
            let Some(handle) = entry else {
                return refuse(format!("{name} entries must be resource objects"));
            };
            plan.push((handle, disposition));
        }
    }
    Ok(plan)
}
