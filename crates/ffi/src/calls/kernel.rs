//! Calls on a Timer, a Signal or an Event.

use super::{Request, wrong_class};
use crate::options::Argument;
use linux_event_core::base::clock::seconds;
use linux_event_core::base::error::Result;
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::event::Event;
use linux_event_core::resources::signal::Signal;

pub(super) fn timer(request: &mut Request<'_>) -> Result<Value> {
    let Some(timer) = request.core.timer_view(request.handle) else { return wrong_class() };
    Ok(match request.name {
        "state" => timer.state.into(),
        "is_active" => (timer.state == ObjectState::Active).into(),
        "is_terminal" => (!matches!(timer.state, ObjectState::Active | ObjectState::Unattached)).into(),
        "deadline" => timer.deadline.map(seconds).into(),
        "interval" => seconds(timer.interval).into(),
        "expirations" => timer.expirations.into(),
        "loop" => timer.loop_id.and_then(|loop_id| request.core.loop_owner(loop_id)).into(),
        _ => return request.unknown(),
    })
}

pub(super) fn signal(request: &mut Request<'_>) -> Result<Value> {
    let signal = request.subject::<Signal>();
    Ok(match request.name {
        "new" => {
            let numbers = request.argument(0).items().map(Argument::integer).collect::<Result<Vec<u64>>>()?;
            request.create(Signal::new(numbers)?)?
        }
        "state" => signal?.state().into(),
        "is_active" => (signal?.state() == ObjectState::Active).into(),
        "is_terminal" => (signal?.state() == ObjectState::Cancelled).into(),
        "signals" => Value::list(signal?.numbers().iter().copied()),
        "cancel" => request.call_mut(Signal::cancel)?,
        _ => return request.unknown(),
    })
}

pub(super) fn event(request: &mut Request<'_>) -> Result<Value> {
    let event = request.subject::<Event>();
    Ok(match request.name {
        "new" => request.create(Event::new()?)?,
        "signal" => event?.signal(request.argument(0).integer()?)?.into(),
        "state" => event?.state()?.into(),
        "is_active" => (event?.state()? == ObjectState::Active).into(),
        "is_terminal" => event?.is_terminal().into(),
        "check_data" => event?.check_data()?.into(),
        "loop" => {
            (event?.state()? == ObjectState::Active).then(|| request.core.loop_of(request.handle)).into()
        }
        "cancel" => request.core.command_anywhere(request.handle, Event::cancel)?.into(),
        _ => return request.unknown(),
    })
}
