//! Calls that suit every resource, and calls on the runtime as a whole.

use super::Request;
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::ResourceKind;
use linux_event_core::net::resolver::Script;
use linux_event_core::sys::process::Status;
use std::time::Duration;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let (first, handle) = (request.argument(0), request.handle);
    let core = &mut *request.core;
    Ok(match request.name {
        "attach" => core.attach(handle, first.handle())?.into(),
        "discard" => core.discard(handle).into(),
        "kind" => core.kind_of(handle).map(ResourceKind::name).into(),
        "loop" => core.loop_of(handle).filter(|_| core.is_retained(handle)).into(),
        "last_loop" => core.loop_of(handle).into(),
        _ => return request.unknown(),
    })
}

pub(super) fn runtime(request: &mut Request<'_>) -> Result<Value> {
    let (first, second) = (request.argument(0), request.argument(1));
    let core = &mut *request.core;
    Ok(match request.name {
        "freeze_clock" => core.freeze_clock(first.flag())?.into(),
        "advance_clock" => core.advance_clock(first.duration()?).into(),
        "thaw_clock" => core.thaw_clock().into(),
        "reaped" => core.process_reaped(first.integer()?, Status(second.integer()?)).into(),
        "script_name" => core
            .shared::<linux_event_core::net::resolver::Resolver>()
            .script(first.bytes()?, script(second)?)
            .into(),
        _ => return request.unknown(),
    })
}

fn script(options: Argument<'_>) -> Result<Script> {
    let answer = match options.get("error").map(Argument::text)? {
        Some(error) => Err(error.to_owned()),
        None => Ok(options.get("addresses").items().map(Argument::bytes).collect::<Result<_>>()?),
    };
    let delay = options.get("delay").map(Argument::duration)?.unwrap_or(0);
    Ok(Script { answer, delay: Duration::from_nanos(delay) })
}
