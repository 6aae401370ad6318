//! Calls on a Process.

use super::Call;
use crate::options::process::{ProcessCallbacks, observing, spawning, window};
use crate::options::rules::positive;
use crate::options::{Argument, Options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::state::ObjectState;
use linux_event_core::resources::process::Process;
use linux_event_core::sys::process::Status;
use std::borrow::Cow;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| call.create(observing(args.at(0), args.at(1))?)),
    ("spawn", |call, args| call.create(spawning(args.at(0), args.at(1), args.at(2))?)),
    ("callback_names", |_, _| Ok(ProcessCallbacks::callback_names())),
    ("state", |call, _| call.view(Process::state)),
    ("pid", |call, _| call.view(Process::pid)),
    ("timed_out", |call, _| call.view(Process::timed_out)),
    ("pending_stdin_bytes", |call, _| call.view(Process::pending_stdin_bytes)),
    ("is_running", |call, _| call.view(|process: &Process| process.state() == ObjectState::Running)),
    ("exited", |call, _| call.view(|process: &Process| process.state() == ObjectState::Exited)),
    ("is_terminal", |call, _| call.view(|process: &Process| process.state().is_terminal())),
    ("exit_code", |call, _| call.view(|process: &Process| process.status().and_then(Status::exit_code))),
    ("term_signal", |call, _| call.view(|process: &Process| process.status().and_then(Status::signal))),
    ("core_dumped", |call, _| {
        call.view(|process: &Process| process.status().is_some_and(Status::core_dumped))
    }),
    ("raw_status", |call, _| call.view(|process: &Process| process.status().map(|status| status.0))),
    ("signal", |call, args| call.call_mut(|process: &mut Process, _| process.signal(signal(args.at(0))?))),
    ("signal_group", |call, args| {
        call.call_mut(|process: &mut Process, _| process.signal_group(signal(args.at(0))?))
    }),
    ("redirect", |call, args| {
        call.call_mut(|process: &mut Process, _| {
            Ok(process.redirect(args.at(0).integer()?, args.at(1).integer()?))
        })
    }),
    ("write_stdin", |call, args| {
        call.call_mut(|process: &mut Process, cx| process.write_stdin(cx, &input(args.at(0).named("bytes"))?))
    }),
    ("resize", |call, args| call.call_mut(|process: &mut Process, _| process.resize(window(args.at(0))?))),
    ("close_stdin", |call, _| call.call_mut(Process::close_stdin)),
    ("end_grace", |call, _| call.call_infallible(Process::end_grace)),
    ("pause_output", |call, _| call.call_mut(|process: &mut Process, cx| process.set_paused(cx, true))),
    ("resume_output", |call, _| call.call_mut(|process: &mut Process, cx| process.set_paused(cx, false))),
];

/// The host has put a number in place of a name that it knows.
fn signal(number: Argument<'_>) -> Result<i32> {
    let number =
        positive::<u64>(number).or_else(|_| refuse("signal must be a positive integer or a signal name"))?;
    Ok(number.try_into().unwrap_or(i32::MAX))
}

fn input(bytes: Argument<'_>) -> Result<Cow<'_, [u8]>> {
    match bytes.octets() {
        Some(octets) => Ok(octets),
        None => bytes.must(if bytes.scalar().is_some() { "be a byte string" } else { "be a defined scalar" }),
    }
}
