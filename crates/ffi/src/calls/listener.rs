//! Calls on a Listener.

use super::{Request, socket};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::listener::{AcceptBudget, Listener, Source};
use std::os::fd::IntoRawFd;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let (first, listener) = (request.argument(0), request.subject::<Listener>());
    Ok(match request.name {
        "new" => {
            let opened = Listener::open(
                request.core.shared(),
                source(first)?,
                &socket::settings(first)?,
                pace(first)?,
            )?;
            request.create(opened)?
        }
        "state" => listener?.state().into(),
        "is_running" => matches!(listener?.state(), ObjectState::Listening | ObjectState::Paused).into(),
        "is_paused" => (listener?.state() == ObjectState::Paused).into(),
        "is_terminal" => listener?.fd().is_none().into(),
        "fd" => listener?.fd().into(),
        "local" => listener?.local().clone().into(),
        "path" => listener?.path().map(Vec::from).into(),
        "accepted" => listener?.accepted().into(),
        "loop" => listener?.fd().and(request.core.loop_of(request.handle)).into(),
        "connections" => {
            let children = listener.map(|_| request.core.children_of(request.handle))?;
            Value::list(children.into_iter().map(|child| request.core.owner_of(child)))
        }
        "pause" => request.call_mut(Listener::pause)?,
        "resume" => request.call_mut(Listener::resume)?,
        "close" => request.call_fork_safe(Listener::close)?,
        "accept_backlog" => request.call_infallible(Listener::accept_backlog)?,
        "detach" => request.call_infallible(Listener::detach)?,
        "drain" => request
            .call_mut(|listener: &mut Listener, cx| listener.drain(cx, first.map(Argument::duration)?))?,
        "pass_to_handle" => request.call_fork_safe(|listener: &mut Listener, _| listener.pass_to_handle())?,
        "take_arrival" => request.call_infallible(|listener: &mut Listener, _| {
            listener
                .take_arrival()
                .map(|(socket, peer)| Value::List(vec![socket.into_raw_fd().into(), peer.into()]))
        })?,
        "register_accepted" => request.core.register_accepted(request.handle, first.handle())?.into(),
        _ => return request.unknown(),
    })
}

fn source(options: Argument<'_>) -> Result<Source> {
    let backlog = options.get("backlog").integer()?;
    Ok(if let Some(fd) = options.get("fd").map(Argument::integer)? {
        Source::Adopted { fd, owned: options.get("owns_socket").flag() }
    } else if let Some(path) = options.get("unix").map(Argument::bytes)? {
        Source::Unix { path, options: socket::path_options(options)?, backlog }
    } else {
        Source::Tcp { host: options.get("host").bytes()?, port: options.get("port").integer()?, backlog }
    })
}

fn pace(options: Argument<'_>) -> Result<AcceptBudget> {
    Ok(AcceptBudget {
        per_turn: options.get("max_accept_per_tick").integer()?,
        edge_triggered: options.get("edge_triggered").flag(),
        retry_after: options.get("retry_after").map(Argument::duration)?,
    })
}
