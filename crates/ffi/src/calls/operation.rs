//! Calls on one-shot operations.

use super::{Call, reply};
use crate::options::rules::{optional, seconds};
use crate::options::{Options, options};
use linux_event_core::base::value::Value;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| {
        let (name, timeout) = (args.at(1).text()?.to_owned(), OperationOptions::read(args.at(2))?.timeout);
        Ok(Value::Handle(call.core.operation_new(call.owner, args.at(0).handle(), name.into(), timeout)?))
    }),
    ("sleep", |call, args| {
        reply(call.core.operation_sleep(call.handle, seconds(args.at(0).named("seconds"))?)?)
    }),
    ("finish", |call, _| reply(call.core.finish_operation(call.handle, Ok(Vec::new())))),
    ("take", |call, _| reply(call.core.operation_take(call.handle).map(Value::List))),
    ("cancel", |call, _| reply(call.core.cancel_operation(call.handle))),
    ("is_pending", |call, _| reply(call.core.is_operation_pending(call.handle))),
    ("is_active", |call, _| reply(call.core.is_operation_active(call.handle))),
    ("loop", |call, _| reply(call.core.operation_loop(call.handle))),
    ("all", |call, _| {
        Ok(Value::list(
            call.core.operations_of(call.handle)?.into_iter().map(|(name, subject)| {
                Value::record([("operation", name.into()), ("subject", subject.into())])
            }),
        ))
    }),
];

options! {
    struct OperationOptions {
        timeout: Option<u64> = None => optional(seconds),
    }
}
