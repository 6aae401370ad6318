//! Calls on a Stream, Pipe or TTY.

use super::stream_setup::{TIMEOUTS, retuned};
use super::{Request, socket};
use crate::options::Argument;
use linux_event_core::base::clock::seconds;
use linux_event_core::base::error::{ErrorKind, Result};
use linux_event_core::base::value::Value;
use linux_event_core::base::words::Word;
use linux_event_core::net::tls::Session;
use linux_event_core::resources::stream::{Provider, Stream, StreamPolicy, When};

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let stream = request.subject::<Stream>()?;
    let tuning = &stream.policy().tuning;
    Ok(match request.name {
        "state" => stream.state().into(),
        "is_closed" | "is_terminal" => stream.is_terminal().into(),
        "has_read" => stream.has_read().into(),
        "has_write" => stream.has_write().into(),
        "is_input_open" => stream.is_input_open().into(),
        "is_output_open" => stream.is_output_open().into(),
        "is_read_paused" => stream.is_read_paused().into(),
        "is_read_eof" => stream.is_read_eof().into(),
        "is_read_closed" => stream.is_read_closed().into(),
        "is_write_ended" => stream.is_write_ended().into(),
        "is_write_blocked" => stream.is_write_blocked().into(),
        "is_transport_ready" => stream.is_transport_ready().into(),
        "transport_name" => stream.transport_name().into(),
        "truncated_bytes" => stream.truncated_bytes().into(),
        "idle_timeout" => seconds(tuning.timeouts[0]).into(),
        "read_timeout" => seconds(tuning.timeouts[1]).into(),
        "write_timeout" => seconds(tuning.timeouts[2]).into(),
        "deadline" => stream.deadline().and_then(|(due, _)| due).map(seconds).into(),
        "deadline_operation" => stream.deadline().map(|(_, label)| Value::Text(label.into())).into(),
        "local" => stream.local().cloned().into(),
        "peer" => stream.peer().cloned().into(),
        "frame" => stream.policy().wrap(request.argument(0).slice()?)?.parts().concat().into(),
        "check_writable" => stream.check_writable()?.into(),
        "check_live" => stream.check_live()?.into(),
        "is_error_routine" => {
            let [kind, operation, errno] = [0, 1, 2].map(|index| request.argument(index));
            let (operation, errno) = (operation.text().unwrap_or(""), errno.integer()?);
            ErrorKind::named(kind.slice()?)
                .is_some_and(|kind| stream.is_error_routine(kind, operation, errno))
                .into()
        }
        "check_upgrade" => stream.check_upgrade()?.into(),
        _ => return command(request),
    })
}

/// These would show output that is being held, so it leaves first.
fn inspect<R: Into<Value>>(request: &mut Request<'_>, view: fn(&Stream) -> R) -> Result<Value> {
    request.call_fork_safe(|stream: &mut Stream, cx| {
        stream.flush_corked(cx);
        view(stream)
    })
}

fn command(request: &mut Request<'_>) -> Result<Value> {
    let [first, second, third] = [0, 1, 2].map(|index| request.argument(index));
    match request.name {
        "pending_bytes" => inspect(request, Stream::pending_bytes),
        "fd" | "read_fd" => inspect(request, Stream::read_fd),
        "write_fd" => inspect(request, Stream::write_fd),
        "pass_to_handle" => request.call_fork_safe(|stream: &mut Stream, _| stream.pass_to_handle()),
        "is_writable" => inspect(request, Stream::is_writable),
        "take_input" => request.call_mut(Stream::take_input),
        "close" => request.call_fork_safe(|stream: &mut Stream, cx| stream.end_by_program(cx, Stream::close)),
        "end" => {
            request.call_infallible(|stream: &mut Stream, cx| stream.end_by_program(cx, Stream::end_output))
        }
        "close_when_sent" => request
            .call_infallible(|stream: &mut Stream, cx| stream.end_by_program(cx, Stream::close_when_sent)),
        "note_unhandled_eof" => {
            request.call_fork_safe(|stream: &mut Stream, cx| stream.note_unhandled_eof(cx, first.flag()))
        }
        "close_read" => request.call_mut(Stream::close_read),
        "close_write" => request.call_mut(Stream::close_write),
        "pause_read" => request.call_mut(Stream::pause_read),
        "resume_read" => request.call_mut(Stream::resume_read),
        "prepare_detach" => request.call_mut(Stream::prepare_detach),
        "detach" => request.call_mut(Stream::detach),
        "fail_for_closed_handle" => request.call_mut(Stream::fail_for_closed_handle),
        "hook_died" => {
            request.call_infallible(|stream: &mut Stream, cx| stream.fail(cx, socket::hook_error(first)))
        }
        "unpipe" => request.call_infallible(Stream::unpipe),
        "pipe_to" => {
            request.call_mut(|stream: &mut Stream, cx| stream.pipe_to(cx, first.handle(), second.flag()))
        }
        "preload" => request.call_mut(|stream: &mut Stream, _| Ok(stream.preload(first.slice()?))),
        "clear_deadline" => request.call_mut(|stream: &mut Stream, cx| stream.set_deadline(cx, None)),
        "set_deadline" => {
            request.call_mut(|stream: &mut Stream, cx| stream.set_deadline(cx, Some(deadline(first)?)))
        }
        "sendfile" => request.call_mut(|stream: &mut Stream, cx| {
            stream.send_file(cx, first.integer()?, second.integer()?, third.integer()?)
        }),
        "tune" => request.call_mut(|stream: &mut Stream, cx| {
            let tuning = retuned(stream.policy().tuning, first)?;
            stream.tune(cx, tuning, TIMEOUTS.map(|name| first.get(name).is_given()))
        }),
        "check_tuning" => request.call_mut(|stream: &mut Stream, _| {
            stream.check_tuning(retuned(stream.policy().tuning, first)?).map(drop)
        }),
        "check_transition" | "transition" => {
            let (target, input) = (request.find::<StreamPolicy>(first.handle())?.clone(), second.slice()?);
            match request.name {
                "transition" => {
                    request.call_mut(|stream: &mut Stream, cx| stream.transition(cx, target, input))
                }
                _ => request
                    .call_mut(|stream: &mut Stream, cx| stream.check_transition(cx, &target.0, input.len())),
            }
        }
        "secure" => {
            let transport = request.find::<Session>(first.handle())?.bind()?;
            request.call_mut(|stream: &mut Stream, cx| stream.secure(cx, transport, second.flag()))
        }
        "configure" => request.call_mut(|stream: &mut Stream, _| {
            let (fd, family) = stream.socket()?;
            Ok(socket::settings(first)?.apply(fd, family)?)
        }),
        "option" => request.call_mut(|stream: &mut Stream, _| {
            if stream.has_closed_by_itself() {
                return Ok(Value::Nothing);
            }
            let (option, (fd, family)) = (socket::option(first)?, stream.socket()?);
            second.map(|value| Ok(option.set(fd, family, value.number()?)?))?;
            Ok(option.get(fd, family)?)
        }),
        _ => request.unknown(),
    }
}

fn deadline(options: Argument<'_>) -> Result<(When, String)> {
    let when = match options.get("at").map(Argument::duration)? {
        Some(time) => When::At(time),
        None => When::After(options.get("after").duration()?),
    };
    Ok((when, options.get("operation").text()?.into()))
}

/// Calls that the host makes on behalf of a native consumer.
pub(super) fn consumer(request: &mut Request<'_>) -> Result<Value> {
    let [first, second] = [0, 1].map(|index| request.argument(index));
    let provider = Provider {
        starts_paused: first.get("starts_paused").flag(),
        wants_flush: first.get("wants_flush").flag(),
    };
    match request.name {
        "add" => request.call_infallible(|stream: &mut Stream, cx| stream.add_consumer(cx, provider)),
        "replace" => request.call_infallible(|stream: &mut Stream, _| {
            stream.replace_consumer(first.is_given().then_some(provider), second.flag());
        }),
        "release" => request.call_fork_safe(Stream::release_consumer),
        "pause" => request.call_fork_safe(|stream: &mut Stream, cx| stream.pause_consumer(cx, true)),
        "unpause" => request.call_fork_safe(|stream: &mut Stream, cx| stream.pause_consumer(cx, false)),
        "resume" => request.call_fork_safe(Stream::resume_consumer),
        "end_resume" => request.call_fork_safe(|stream: &mut Stream, _| stream.end_resume()),
        _ => request.unknown(),
    }
}
