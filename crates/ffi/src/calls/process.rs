//! Calls on a Process.

use super::Call;
use crate::options::Argument;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::output_queue::Watermarks;
use linux_event_core::base::state::ObjectState;
use linux_event_core::resources::process::{Process, Reading, Recipe, Timeout, Wiring};
use linux_event_core::sys::process::Status;
use linux_event_core::sys::spawn::{Leadership, Program};
use linux_event_core::sys::terminal::Size;
use std::ffi::CString;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| call.create(Process::observing(args.at(0).integer()?, args.at(1).flag()))),
    ("spawn", |call, args| call.create(spawning(args.at(0))?)),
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
    ("signal", |call, args| call.call_mut(|process: &mut Process, _| process.signal(args.at(0).integer()?))),
    ("signal_group", |call, args| {
        call.call_mut(|process: &mut Process, _| process.signal_group(args.at(0).integer()?))
    }),
    ("redirect", |call, args| {
        call.call_mut(|process: &mut Process, _| {
            Ok(process.redirect(args.at(0).integer()?, args.at(1).integer()?))
        })
    }),
    ("write_stdin", |call, args| {
        call.call_mut(|process: &mut Process, cx| process.write_stdin(cx, args.at(0).slice()?))
    }),
    ("resize", |call, args| call.call_mut(|process: &mut Process, _| process.resize(size(args.at(0))?))),
    ("close_stdin", |call, _| call.call_mut(Process::close_stdin)),
    ("pause_output", |call, _| call.call_mut(|process: &mut Process, cx| process.set_paused(cx, true))),
    ("resume_output", |call, _| call.call_mut(|process: &mut Process, cx| process.set_paused(cx, false))),
];

fn spawning(options: Argument<'_>) -> Result<Process> {
    let option = |name| options.get(name);
    let terminal = option("pty").map(size)?;
    let group = option("process_group").flag().then_some(Leadership::Group);
    let program = Program {
        arguments: c_strings(option("command"))?,
        environment: option("env").map(c_strings)?,
        directory: option("cwd").map(c_string)?,
        leads: terminal.map(|_| Leadership::Session).or(group),
    };
    let timeout = option("timeout").map(|timeout| {
        Ok(Timeout { term_after: timeout.duration()?, kill_after: option("kill_after").duration()? })
    })?;
    let descriptors = (0..).zip(["stdin", "stdout", "stderr"].map(option).map(wiring)).collect();
    let output_grace = option("output_grace").duration()?;
    let recipe = Recipe { program, descriptors, terminal, timeout, output_grace };
    let reading = Reading {
        read_size: option("read_size").integer()?,
        reads_per_turn: option("max_reads_per_tick").integer()?,
        by_lines: ["stdout_by_lines", "stderr_by_lines"].map(|name| option(name).flag()),
        max_line: option("max_line").integer()?,
    };
    let marks = Watermarks {
        high: option("stdin_high_watermark").integer()?,
        low: option("stdin_low_watermark").integer()?,
        limit: option("max_pending_stdin").integer()?,
    };
    Ok(Process::spawning(recipe, reading, marks))
}

fn size(window: Argument<'_>) -> Result<Size> {
    Ok(Size { rows: window.get("rows").integer()?, columns: window.get("columns").integer()? })
}

/// A handle's descriptor comes later, through `redirect`.
fn wiring(word: Argument<'_>) -> Wiring {
    match word.text() {
        Ok("pipe") => Wiring::Pipe,
        Ok("pty") => Wiring::Terminal,
        Ok("null") => Wiring::Null,
        Ok("stdout") => Wiring::Stdout,
        _ => Wiring::Inherit,
    }
}

fn c_string(text: Argument<'_>) -> Result<CString> {
    CString::new(text.bytes()?).or_else(|_| refuse("a string cannot contain NUL"))
}

fn c_strings(list: Argument<'_>) -> Result<Vec<CString>> {
    list.items().map(c_string).collect()
}
