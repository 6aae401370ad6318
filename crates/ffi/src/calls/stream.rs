//! Calls on a Stream, Pipe or TTY.

use super::{Call, Request, hook_error, reply};
use crate::options::rules::{byte_string, filehandle, non_negative, optional, some, truth};
use crate::options::socket::SocketKeys;
use crate::options::stream_class::{ConsumerFlags, StreamCallbacks, StreamClass, StreamSocket};
use crate::options::tuning::{TuningKeys, deadline};
use crate::options::{Argument, Options, options};
use linux_event_core::base::clock::seconds;
use linux_event_core::base::error::{ErrorKind, Result, refuse};
use linux_event_core::base::value::Value;
use linux_event_core::base::words::Word;
use linux_event_core::net::tls::Session;
use linux_event_core::resources::stream::{Item, Milestone, Provider, Stream, StreamPolicy};
use linux_event_core::sys::rights::access_mode;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};

pub(super) const CALLS: &[Call] = &[
    ("state", |call, _| call.view(Stream::state)),
    ("is_terminal", |call, _| call.view(Stream::is_terminal)),
    ("has_read", |call, _| call.view(Stream::has_read)),
    ("has_write", |call, _| call.view(Stream::has_write)),
    ("is_output_open", |call, _| call.view(Stream::is_output_open)),
    ("is_read_paused", |call, _| call.view(Stream::is_read_paused)),
    ("is_read_eof", |call, _| call.view(Stream::is_read_eof)),
    ("is_read_closed", |call, _| call.view(Stream::is_read_closed)),
    ("is_write_ended", |call, _| call.view(Stream::is_write_ended)),
    ("is_write_blocked", |call, _| call.view(Stream::is_write_blocked)),
    ("is_transport_ready", |call, _| call.view(Stream::is_transport_ready)),
    ("transport_name", |call, _| call.view(Stream::transport_name)),
    ("truncated_bytes", |call, _| call.view(Stream::truncated_bytes)),
    ("is_closed", |call, _| call.view(Stream::is_terminal)),
    ("idle_timeout", |call, _| call.view(|stream: &Stream| seconds(stream.policy().tuning.timeouts[0]))),
    ("read_timeout", |call, _| call.view(|stream: &Stream| seconds(stream.policy().tuning.timeouts[1]))),
    ("write_timeout", |call, _| call.view(|stream: &Stream| seconds(stream.policy().tuning.timeouts[2]))),
    ("deadline", |call, _| {
        call.view(|stream: &Stream| stream.deadline().and_then(|(due, _)| due).map(seconds))
    }),
    ("deadline_operation", |call, _| {
        call.view(|stream: &Stream| stream.deadline().map(|(_, label)| Value::Text(label.into())))
    }),
    ("local", |call, _| call.view(|stream: &Stream| stream.local().cloned())),
    ("peer", |call, _| call.view(|stream: &Stream| stream.peer().cloned())),
    ("frame", |call, args| {
        call.try_view(|stream: &Stream| Ok(stream.policy().wrap(args.at(0).slice()?)?.parts().concat()))
    }),
    ("check_writable", |call, _| call.try_view(Stream::check_writable)),
    ("check_live", |call, _| call.try_view(Stream::check_live)),
    ("check_upgrade", |call, _| call.try_view(Stream::check_upgrade)),
    ("is_error_routine", |call, args| {
        call.try_view(|stream: &Stream| {
            let (operation, errno) = (args.at(1).text().unwrap_or(""), args.at(2).integer()?);
            Ok(ErrorKind::named(args.at(0).slice()?)
                .is_some_and(|kind| stream.is_error_routine(kind, operation, errno)))
        })
    }),
    ("pending_bytes", |call, _| inspect(call, Stream::pending_bytes)),
    ("fd", |call, _| inspect(call, Stream::read_fd)),
    ("read_fd", |call, _| inspect(call, Stream::read_fd)),
    ("write_fd", |call, _| inspect(call, Stream::write_fd)),
    ("is_writable", |call, _| inspect(call, Stream::is_writable)),
    ("pass_to_handle", |call, _| call.call_fork_safe(|stream: &mut Stream, _| stream.pass_to_handle())),
    ("close", |call, _| {
        call.call_fork_safe(|stream: &mut Stream, cx| stream.end_by_program(cx, Stream::close))
    }),
    ("end", |call, _| {
        call.call_infallible(|stream: &mut Stream, cx| stream.end_by_program(cx, Stream::end_output))
    }),
    ("close_when_sent", |call, _| {
        call.call_infallible(|stream: &mut Stream, cx| stream.end_by_program(cx, Stream::close_when_sent))
    }),
    ("note_unhandled_eof", |call, args| {
        call.call_fork_safe(|stream: &mut Stream, cx| stream.note_unhandled_eof(cx, args.at(0).flag()))
    }),
    ("id", |call, _| Ok(call.handle.0.into())),
    ("is_pull", |call, _| call.view(Stream::is_pull)),
    ("is_error_received", |call, _| call.view(Stream::is_error_received)),
    ("read_now", |call, args| {
        call.call_mut(|stream: &mut Stream, cx| Ok(stream.read_now(cx, item(args)?)?.map(Value::Lent)))
    }),
    ("read_later", |call, args| {
        call.call_mut(|stream: &mut Stream, cx| stream.read_later(cx, item(args)?, args.at(2).handle()))
    }),
    ("wait_for", |call, args| {
        let Some(milestone) = Milestone::named(args.at(0).slice()?) else {
            return refuse("no such milestone");
        };
        call.call_mut(|stream: &mut Stream, cx| stream.wait_for(cx, milestone, args.at(1).handle()))
    }),
    ("take_input", |call, _| call.call_mut(Stream::take_input)),
    ("close_read", |call, _| call.call_mut(Stream::close_read)),
    ("close_write", |call, _| call.call_mut(Stream::close_write)),
    ("pause_read", |call, _| call.call_mut(Stream::pause_read)),
    ("resume_read", |call, _| call.call_mut(Stream::resume_read)),
    ("prepare_detach", |call, _| call.call_mut(Stream::prepare_detach)),
    ("detach", |call, _| call.call_mut(Stream::detach)),
    ("fail_for_closed_handle", |call, _| call.call_mut(Stream::fail_for_closed_handle)),
    ("hook_died", |call, args| {
        call.call_infallible(|stream: &mut Stream, cx| stream.fail(cx, hook_error(args.at(0))))
    }),
    ("unpipe", |call, _| call.call_infallible(Stream::unpipe)),
    ("pipe_to", |call, args| {
        call.call_mut(|stream: &mut Stream, cx| {
            stream.pipe_to(cx, args.at(0).handle(), PipeToOptions::read(args.at(1))?.end)
        })
    }),
    ("preload", |call, args| call.call_mut(|stream: &mut Stream, _| Ok(stream.preload(args.at(0).slice()?)))),
    ("clear_deadline", |call, _| call.call_mut(|stream: &mut Stream, cx| stream.set_deadline(cx, None))),
    ("set_deadline", |call, args| {
        call.call_mut(|stream: &mut Stream, cx| {
            stream.check_live()?;
            stream.set_deadline(cx, Some(deadline(args.at(0))?))
        })
    }),
    ("check_sendfile", |_, args| reply(SendfileOptions::read(args.at(0)).map(drop)?)),
    ("sendfile", |call, args| {
        call.call_mut(|stream: &mut Stream, cx| {
            stream.send_file(cx, args.at(0).integer()?, args.at(1).integer()?, args.at(2).integer()?)
        })
    }),
    ("peer_credentials", |call, _| call.try_view(Stream::peer_credentials)),
    ("send_handles", |call, args| {
        let bytes = args.at(0).named("bytes");
        let handles = args.items().skip(1).map(|handle| filehandle(handle.named("each handle")));
        let (bytes, handles) = (byte_string(bytes)?, handles.collect::<Result<Vec<_>>>()?);
        call.call_mut(|stream: &mut Stream, cx| stream.send_handles(cx, &bytes, &handles))
    }),
    ("take_handles", |call, _| {
        call.call_mut(|stream: &mut Stream, _| {
            Ok(Value::list(stream.take_handles()?.into_iter().map(hand_over)))
        })
    }),
    ("tune", tune),
    ("check_transition_options", |_, args| reply(TransitionOptions::read(args.at(0)).map(drop)?)),
    ("check_transition", check_transition),
    ("transition", |call, args| {
        let (target, input) = transition(call, args)?;
        call.call_mut(|stream: &mut Stream, cx| stream.transition(cx, target, &input))
    }),
    ("secure", |call, args| {
        let transport = call.find::<Session>(args.at(0).handle())?.bind()?;
        call.call_mut(|stream: &mut Stream, cx| stream.secure(cx, transport, args.at(1).flag()))
    }),
    ("option", |call, args| {
        let (option, value) = SocketKeys::<StreamSocket>::access(args)?;
        call.call_mut(|stream: &mut Stream, _| {
            if stream.has_closed_by_itself() {
                return Ok(Value::Nothing);
            }
            stream.option(option, value)
        })
    }),
];

/// From a read's method and its argument.
fn item(arguments: Argument<'_>) -> Result<Item<'_>> {
    Ok(match arguments.at(0).text()? {
        "recv" => Item::Next,
        "read_line" => Item::Line,
        "read_until" => Item::Until(arguments.at(1).slice()?),
        _ => Item::Exactly(arguments.at(1).integer()?),
    })
}

/// For an accessor whose answer depends on corked output, which is written first.
fn inspect<R: Into<Value>>(request: &mut Request<'_>, view: fn(&Stream) -> R) -> Result<Value> {
    request.call_fork_safe(|stream: &mut Stream, cx| {
        stream.flush_corked(cx);
        view(stream)
    })
}

options! {
    struct PipeToOptions {
        end: bool = true => truth,
    }
}

options! {
    struct SendfileOptions {
        offset: Option<u64> = None => some(non_negative),
        length: Option<u64> = None => some(non_negative),
    }
}

options! {
    struct TransitionOptions {
        input: Option<Vec<u8>> = None => optional(byte_string),
    }
}

/// Takes the object's class, the callbacks that it was given, and the keys.
fn tune(call: &mut Request<'_>, args: Argument<'_>) -> Result<Value> {
    let stream = call.subject::<Stream>()?;
    let is_live = stream.check_live()?;
    let keys = TuningKeys::read(args.at(2))?;
    if !is_live {
        return reply(());
    }
    let policy = stream.check_tuning(keys.over(stream.policy().tuning))?;
    if keys.message_batch_size.is_some() && stream.is_input_open() {
        let (class, given) =
            (call.find::<StreamClass>(args.at(0).handle())?, StreamCallbacks::read(args.at(1))?);
        if let Some(missing) = class.missing_callback(&policy, &given) {
            return refuse(format!("changing message_batch_size requires {missing}"));
        }
    }
    let named = keys.timeouts.in_order().map(|timeout| timeout.is_some());
    call.call_mut(|stream: &mut Stream, cx| stream.tune(cx, policy.tuning, named))
}

/// Takes the target class, the callbacks and the tuning that the object was given, and the options.
fn transition(call: &Request<'_>, args: Argument<'_>) -> Result<(StreamPolicy, Vec<u8>)> {
    let (class, given) = (call.find::<StreamClass>(args.at(0).handle())?, StreamCallbacks::read(args.at(1))?);
    let policy =
        class.policy_after(call.subject::<Stream>()?.policy(), TuningKeys::read(args.at(2))?, &given)?;
    Ok((StreamPolicy(policy), TransitionOptions::read(args.at(3))?.input.unwrap_or_default()))
}

fn check_transition(call: &mut Request<'_>, args: Argument<'_>) -> Result<Value> {
    let (StreamPolicy(target), input) = transition(call, args)?;
    let class = call.find::<StreamClass>(args.at(0).handle())?.clone();
    let missing = class.missing_callback(&target, &StreamCallbacks::read(args.at(1))?);
    call.call_mut(|stream: &mut Stream, cx| {
        stream.check_transition(cx, &target, input.len())?;
        match missing.filter(|_| stream.is_input_open()) {
            Some(_) if target.framer.is_some() => refuse(format!("{} has no message sink", class.name)),
            Some(_) => refuse(format!("{} has no on_data callback", class.name)),
            None => Ok(()),
        }
    })
}

/// Calls that the host makes on behalf of a native consumer.
pub(super) const CONSUMER_CALLS: &[Call] = &[
    ("add", |call, args| {
        call.call_mut(|stream: &mut Stream, cx| Ok(stream.add_consumer(cx, provider(args.at(0))?)))
    }),
    ("replace", |call, args| {
        call.call_mut(|stream: &mut Stream, _| {
            Ok(stream.replace_consumer(args.at(0).map(provider)?, args.at(1).flag()))
        })
    }),
    ("release", |call, _| call.call_fork_safe(Stream::release_consumer)),
    ("pause", |call, _| call.call_fork_safe(|stream: &mut Stream, cx| stream.pause_consumer(cx, true))),
    ("unpause", |call, _| call.call_fork_safe(|stream: &mut Stream, cx| stream.pause_consumer(cx, false))),
    ("resume", |call, _| call.call_fork_safe(Stream::resume_consumer)),
    ("end_resume", |call, _| call.call_fork_safe(|stream: &mut Stream, _| stream.end_resume())),
];

fn provider(flags: Argument<'_>) -> Result<Provider> {
    let ConsumerFlags { starts_paused, wants_flush, .. } = ConsumerFlags::read(flags)?;
    Ok(Provider { starts_paused, wants_flush })
}

/// A descriptor that the host now owns, and the mode for Perl's `open`.
fn hand_over(descriptor: OwnedFd) -> Value {
    let mode = match access_mode(descriptor.as_raw_fd()) {
        (true, true) => "+<",
        (true, false) => "<",
        (false, _) => ">",
    };
    Value::List(vec![descriptor.into_raw_fd().into(), mode.into()])
}
