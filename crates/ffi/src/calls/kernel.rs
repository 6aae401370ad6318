//! Calls on a Timer, a Signal or an Event.

use super::{Call, Request, reply, wrong_class};
use crate::options::rules::{non_negative, positive, required, some};
use crate::options::{Argument, CommonOptions, Options, options};
use linux_event_core::base::clock::seconds;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::engine::timer::TimerView;
use linux_event_core::resources::event::Event;
use linux_event_core::resources::signal::Signal;

pub(super) const TIMER_CALLS: &[Call] = &[
    ("state", |call, _| reply(timer(call)?.state)),
    ("is_active", |call, _| reply(timer(call)?.state == ObjectState::Active)),
    ("is_terminal", |call, _| reply(timer(call)?.state.is_terminal())),
    ("deadline", |call, _| reply(timer(call)?.deadline.map(seconds))),
    ("interval", |call, _| reply(seconds(timer(call)?.interval))),
    ("expirations", |call, _| reply(timer(call)?.expirations)),
    ("loop", |call, _| reply(timer(call)?.loop_id.and_then(|loop_id| call.core.loop_owner(loop_id)))),
];

pub(super) const SIGNAL_CALLS: &[Call] = &[
    ("new", |call, args| {
        let options = SignalOptions::read(args.at(0))?;
        require_callback("on_signal", args.at(1))?;
        call.create(Signal::new(required("signals", options.signals)?)?)
    }),
    ("state", |call, _| call.view(Signal::state)),
    ("is_active", |call, _| call.view(|signal: &Signal| signal.state() == ObjectState::Active)),
    ("is_terminal", |call, _| call.view(|signal: &Signal| signal.state().is_terminal())),
    ("signals", |call, _| call.view(|signal: &Signal| Value::list(signal.numbers().iter().copied()))),
    ("cancel", |call, _| call.call_mut(Signal::cancel)),
];

pub(super) const EVENT_CALLS: &[Call] = &[
    ("new", |call, args| {
        EventOptions::read(args.at(0))?;
        require_callback("on_event", args.at(1))?;
        call.create(Event::new()?)
    }),
    ("signal", |call, args| {
        call.try_view(|event: &Event| event.signal(non_negative(args.at(0)).unwrap_or(0)))
    }),
    ("state", |call, _| call.try_view(Event::state)),
    ("is_active", |call, _| call.try_view(|event: &Event| Ok(event.state()? == ObjectState::Active))),
    ("is_terminal", |call, _| call.view(Event::is_terminal)),
    ("check_data", |call, _| call.try_view(Event::check_data)),
    ("loop", |call, _| {
        call.try_view(|event: &Event| {
            Ok((event.state()? == ObjectState::Active).then(|| call.core.loop_of(call.handle)))
        })
    }),
    ("cancel", |call, _| reply(call.core.command_anywhere(call.handle, Event::cancel)?)),
];

options! {
    struct SignalOptions {
        signals: Option<Vec<u64>> = None => some(signal_numbers),
    }
    callbacks { on_signal }
    includes { common: CommonOptions }
}

options! {
    struct EventOptions {}
    callbacks { on_event }
    includes { common: CommonOptions }
}

/// The host has put numbers in place of the names that it knows.
fn signal_numbers(list: Argument<'_>) -> Result<Vec<u64>> {
    let number =
        |item| positive(item).or_else(|_| refuse("each signal must be a positive integer or a signal name"));
    list.items().map(number).collect()
}

fn require_callback(name: &str, is_found: Argument<'_>) -> Result<()> {
    if is_found.flag() { Ok(()) } else { refuse(format!("the class must define {name}, or be given one")) }
}

fn timer(call: &Request<'_>) -> Result<TimerView> {
    call.core.timer_view(call.handle).map_or_else(wrong_class, Ok)
}
