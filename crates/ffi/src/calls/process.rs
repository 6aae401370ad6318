//! Calls on a Process.

use super::Request;
use crate::options::Argument;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::output_queue::Watermarks;
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::process::{Process, ReadBudget, Recipe, Stdio, Timeout};
use linux_event_core::sys::process::Status;
use linux_event_core::sys::spawn::Program;
use std::ffi::CString;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let ([first, second], process) =
        ([0, 1].map(|index| request.argument(index)), request.subject::<Process>());
    Ok(match request.name {
        "new" => request.create(Process::observing(first.integer()?, second.flag()))?,
        "spawn" => request.create(spawning(first)?)?,
        "state" => process?.state().into(),
        "is_running" => (process?.state() == ObjectState::Running).into(),
        "exited" => (process?.state() == ObjectState::Exited).into(),
        "is_terminal" => (!matches!(process?.state(), ObjectState::Running | ObjectState::Unattached)).into(),
        "pid" => process?.pid().into(),
        "exit_code" => process?.status().and_then(Status::exit_code).into(),
        "term_signal" => process?.status().and_then(Status::signal).into(),
        "core_dumped" => process?.status().is_some_and(Status::core_dumped).into(),
        "raw_status" => process?.status().map(|status| status.0).into(),
        "timed_out" => process?.timed_out().into(),
        "pending_stdin_bytes" => process?.pending_stdin_bytes().into(),
        "signal" => request.call_mut(|process: &mut Process, _| process.signal(first.integer()?))?,
        "signal_group" => {
            request.call_mut(|process: &mut Process, _| process.signal_group(first.integer()?))?
        }
        "redirect" => request
            .call_mut(|process: &mut Process, _| Ok(process.redirect(first.integer()?, second.integer()?)))?,
        "write_stdin" => {
            request.call_mut(|process: &mut Process, cx| process.write_stdin(cx, first.slice()?))?
        }
        "close_stdin" => request.call_mut(Process::close_stdin)?,
        "pause_output" => request.call_mut(|process: &mut Process, cx| process.set_paused(cx, true))?,
        "resume_output" => request.call_mut(|process: &mut Process, cx| process.set_paused(cx, false))?,
        _ => return request.unknown(),
    })
}

fn spawning(options: Argument<'_>) -> Result<Process> {
    let option = |name| options.get(name);
    let program = Program {
        arguments: c_strings(option("command"))?,
        environment: option("env").map(c_strings)?,
        directory: option("cwd").map(c_string)?,
        leads_group: option("process_group").flag(),
    };
    let timeout = option("timeout").map(|timeout| {
        Ok(Timeout { term_after: timeout.duration()?, kill_after: option("kill_after").duration()? })
    })?;
    let stdio = ["stdin", "stdout", "stderr"].map(option).map(stdio);
    let recipe = Recipe { program, stdio, timeout, output_grace: option("output_grace").duration()? };
    let pace = ReadBudget {
        read_size: option("read_size").integer()?,
        reads_per_turn: option("max_reads_per_tick").integer()?,
    };
    let marks = Watermarks {
        high: option("stdin_high_watermark").integer()?,
        low: option("stdin_low_watermark").integer()?,
        limit: option("max_pending_stdin").integer()?,
    };
    Ok(Process::spawning(recipe, pace, marks))
}

/// A handle's descriptor comes later, through `redirect`.
fn stdio(word: Argument<'_>) -> Stdio {
    match word.text() {
        Ok("pipe") => Stdio::Pipe,
        Ok("null") => Stdio::Null,
        Ok("stdout") => Stdio::Stdout,
        _ => Stdio::Inherit,
    }
}

fn c_string(text: Argument<'_>) -> Result<CString> {
    CString::new(text.bytes()?).or_else(|_| refuse("a string cannot contain NUL"))
}

fn c_strings(list: Argument<'_>) -> Result<Vec<CString>> {
    list.items().map(c_string).collect()
}
