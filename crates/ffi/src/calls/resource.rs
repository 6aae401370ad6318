//! Calls that suit every resource, and calls on the runtime as a whole.

use super::{Call, reply};
use crate::options::rules::{array, finite_seconds, non_negative, seconds, text, truth};
use crate::options::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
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
    ("freeze_clock", |call, args| reply(call.core.freeze_clock(ClockOptions::read(args.at(0))?.auto)?)),
    ("advance_clock", |call, args| reply(call.core.advance_clock(advance(args.at(0))?))),
    ("thaw_clock", |call, _| reply(call.core.thaw_clock())),
    ("reaped", |call, args| {
        let (Ok(pid), Ok(status)) = (non_negative(args.at(0)), non_negative(args.at(1))) else {
            return refuse("pid and status must be non-negative integers");
        };
        reply(call.core.process_reaped(pid, Status(status)))
    }),
    ("script_name", |call, args| {
        reply(call.core.shared::<Resolver>().script(args.at(0).bytes()?, script(args.at(1))?))
    }),
];

options! {
    struct ClockOptions {
        auto: bool = false => truth,
    }
}

fn advance(seconds: Argument<'_>) -> Result<u64> {
    const LONGEST: f64 = i64::MAX as f64 / 1e9;
    match finite_seconds(seconds) {
        Ok(..=LONGEST) => seconds.duration(),
        Ok(_) => refuse("seconds is too large"),
        Err(_) => refuse("seconds must be a finite non-negative number"),
    }
}

options! {
    /// The tests' answer for a name, so that they send no query.
    struct ScriptKeys {
        addresses: Vec<Vec<u8>> = Vec::new() => |list| array(list)?.map(text).collect::<Result<_>>(),
        error: Option<String> = None => |message: Argument<'_>| Ok(message.characters()),
        delay: u64 = 0 => seconds,
    }
}

fn script(record: Argument<'_>) -> Result<Script> {
    let ScriptKeys { addresses, error, delay } = ScriptKeys::read(record)?;
    Ok(Script { answer: error.map_or(Ok(addresses), Err), delay: Duration::from_nanos(delay) })
}
