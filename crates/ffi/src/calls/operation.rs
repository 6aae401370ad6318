//! Calls on one-shot operations.

use super::Request;
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::value::Value;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let ([first, name, timeout], operation) =
        ([0, 1, 2].map(|index| request.argument(index)), request.handle);
    let core = &mut *request.core;
    Ok(match request.name {
        "new" => {
            let (name, timeout) = (name.text()?.to_owned(), timeout.map(Argument::duration)?);
            Value::Handle(core.operation_new(request.owner, first.handle(), name.into(), timeout)?)
        }
        "sleep" => core.operation_sleep(operation, first.duration()?)?.into(),
        "finish" => core.finish_operation(operation, Ok(Vec::new())).into(),
        "take" => core.operation_take(operation).map(Value::List).into(),
        "cancel" => core.cancel_operation(operation).into(),
        "is_pending" => core.is_operation_pending(operation).into(),
        "is_active" => core.is_operation_active(operation).into(),
        "loop" => core.operation_loop(operation).into(),
        "all" => {
            Value::list(core.operations_of(operation)?.into_iter().map(|(name, subject)| {
                Value::record([("operation", name.into()), ("subject", subject.into())])
            }))
        }
        _ => return request.unknown(),
    })
}
