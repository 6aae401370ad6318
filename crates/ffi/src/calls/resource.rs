//! Calls that suit every resource, and calls on the runtime as a whole.

use super::{Call, reply};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::engine::resource::ResourceKind;
use linux_event_core::net::resolver::{Resolver, Script};
use linux_event_core::sys::process::Status;
use std::time::Duration;

pub(super) const CALLS: &[Call] = &[
    ("attach", |call, args| reply(call.core.attach(call.handle, args.at(0).handle())?)),
    ("discard", |call, _| reply(call.core.discard(call.handle))),
    ("kind", |call, _| reply(call.core.kind_of(call.handle).map(ResourceKind::name))),
    ("loop", |call, _| reply(call.core.loop_of(call.handle).filter(|_| call.core.is_retained(call.handle)))),
    ("last_loop", |call, _| reply(call.core.loop_of(call.handle))),
];

pub(super) const RUNTIME_CALLS: &[Call] = &[
    ("freeze_clock", |call, args| reply(call.core.freeze_clock(args.at(0).flag())?)),
    ("advance_clock", |call, args| reply(call.core.advance_clock(args.at(0).duration()?))),
    ("thaw_clock", |call, _| reply(call.core.thaw_clock())),
    ("reaped", |call, args| {
        reply(call.core.process_reaped(args.at(0).integer()?, Status(args.at(1).integer()?)))
    }),
    ("script_name", |call, args| {
        reply(call.core.shared::<Resolver>().script(args.at(0).bytes()?, script(args.at(1))?))
    }),
];

fn script(options: Argument<'_>) -> Result<Script> {
    let answer = match options.get("error").map(Argument::text)? {
        Some(error) => Err(error.to_owned()),
        None => Ok(options.get("addresses").items().map(Argument::bytes).collect::<Result<_>>()?),
    };
    let delay = options.get("delay").map(Argument::duration)?.unwrap_or(0);
    Ok(Script { answer, delay: Duration::from_nanos(delay) })
}
