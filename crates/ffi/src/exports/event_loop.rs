//! Deferred calls, watches, `io` handles, and what they share with Timers.

use crate::abi::{LeBytes, LeRuntime, LeStatus};
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::engine::defer::Moment;
use linux_event_core::engine::watch::WatchOptions;

/// Ends a Timer, a registration, an `io` handle or a deferred call.
#[unsafe(no_mangle)]
pub extern "C" fn le_cancel(runtime: &mut LeRuntime, handle: Handle) -> LeStatus {
    runtime.guard(|runtime| runtime.core.cancel(handle).map(|()| 0))
}

/// Whether a Loop belongs to this process.
#[unsafe(no_mangle)]
pub extern "C" fn le_loop_is_ours(runtime: &LeRuntime, loop_id: Handle) -> bool {
    runtime.core.is_loop_ours(loop_id)
}

/// Changes the interest of an `io` handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_io_set_events(runtime: &mut LeRuntime, io: Handle, events: LeBytes) -> LeStatus {
    // SAFETY: the bytes are lent for this call.
    let events = unsafe { events.get() };
    runtime.guard(|runtime| runtime.core.io_set_events(io, events.unwrap_or(b"?")).map(|()| 0))
}

/// Queues a call: for a turn, or for a moment between two turns.
#[unsafe(no_mangle)]
pub extern "C" fn le_defer(
    runtime: &mut LeRuntime,
    owner: Owner,
    loop_id: Handle,
    is_between_turns: bool,
    deferred: &mut Handle,
) -> LeStatus {
    runtime.guard(|runtime| {
        let moment = if is_between_turns { Moment::BetweenTurns } else { Moment::InTurn };
        *deferred = runtime.core.defer(owner, loop_id, moment)?;
        Ok(0)
    })
}

/// Makes a watch that has only callbacks for options. `handle` is the Loop's, and becomes the watch's.
#[unsafe(no_mangle)]
pub extern "C" fn le_watch_new(
    runtime: &mut LeRuntime,
    owner: Owner,
    handle: &mut Handle,
    fd: i32,
    has_read: bool,
    has_write: bool,
    has_error: bool,
) -> LeStatus {
    let options = WatchOptions { has_read, has_write, has_error, ..WatchOptions::default() };
    runtime.guard(|runtime| {
        *handle = runtime.core.watch_new(owner, *handle, fd, options)?;
        Ok(0)
    })
}

/// Makes an `io` handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_io_new(
    runtime: &mut LeRuntime,
    owner: Owner,
    loop_id: Handle,
    fd: i32,
    events: LeBytes,
    io: &mut Handle,
) -> LeStatus {
    // SAFETY: the bytes are lent for this call.
    let events = unsafe { events.get() };
    runtime.guard(|runtime| {
        *io = runtime.core.io_new(owner, loop_id, fd, events.unwrap_or(b"?"))?;
        Ok(0)
    })
}
