//! The calls that programs make by the million, each with an export of its own.

use crate::runtime::{LE_BLOCKED, LE_REJECTED, LeRuntime, LeStatus};
use linux_event_core::Runtime;
use linux_event_core::base::clock;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::engine::defer::Moment;
use linux_event_core::engine::timer::Schedule;
use linux_event_core::resources::dgram::{Dgram, Verdict};
use linux_event_core::resources::event::Event;
use linux_event_core::resources::stream::Stream;

/// Bytes on call_bytes for one call. A null start stands for none.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LeBytes {
    pub start: *const u8,
    pub length: usize,
}

impl LeBytes {
    /// # Safety
    /// The call_bytes lasts as long as the result is used.
    #[inline]
    pub(crate) unsafe fn get<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the caller's promise.
        (!self.start.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.start, self.length) })
    }
}

/// The seconds that a program gave for a Timer. NaN stands for anything that is not a number.
#[repr(C)]
#[allow(missing_docs)]
pub struct LeSchedule {
    pub after: f64,
    pub at: f64,
    pub every: f64,
    pub has_after: bool,
    pub has_at: bool,
    pub has_every: bool,
}

impl LeSchedule {
    #[inline]
    fn check(&self) -> Result<Schedule> {
        let (after, at) = (self.has_after.then_some(self.after), self.has_at.then_some(self.at));
        Schedule::new(after, at, self.has_every.then_some(self.every))
    }
}

/// The time that deadlines follow, in seconds.
#[unsafe(no_mangle)]
pub extern "C" fn le_now(runtime: &LeRuntime) -> f64 {
    clock::seconds(runtime.core.clock.now())
}

/// Makes a Timer, and attaches it unless `loop_id` is 0.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_new(
    runtime: &mut LeRuntime,
    owner: Owner,
    schedule: &LeSchedule,
    loop_id: Handle,
    timer: &mut Handle,
) -> LeStatus {
    runtime.guard(|LeRuntime { core, .. }| {
        let made = core.timer_new(owner, schedule.check()?);
        if loop_id != Handle::NONE {
            core.timer_attach(made, loop_id).inspect_err(|_| core.free(made))?;
        }
        *timer = made;
        Ok(0)
    })
}

/// Replaces a Timer's schedule.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_reschedule(
    runtime: &mut LeRuntime,
    timer: Handle,
    schedule: &LeSchedule,
) -> LeStatus {
    runtime.guard(|runtime| runtime.core.timer_reschedule(timer, schedule.check()?).map(|()| 0))
}

/// Ends a Timer, a registration, an `io` handle or a deferred call.
#[unsafe(no_mangle)]
pub extern "C" fn le_cancel(runtime: &mut LeRuntime, handle: Handle) -> LeStatus {
    runtime.guard(|runtime| runtime.core.cancel(handle).map(|()| 0))
}

/// Ends a Timer, even in a child of a plain fork.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_abandon(runtime: &mut LeRuntime, timer: Handle) -> LeStatus {
    runtime.guard(|runtime| {
        runtime.core.discard(timer);
        Ok(0)
    })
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

/// Where the Timer with this index lies. Only for a prefetch.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_location(runtime: &LeRuntime, index: u32) -> *const u8 {
    runtime.core.timer_location(index)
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

fn verdict(may_go_on: bool) -> LeStatus {
    if may_go_on { 0 } else { LE_BLOCKED }
}

/// Writes to a byte stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_stream_write(
    runtime: &mut LeRuntime,
    stream: Handle,
    bytes: LeBytes,
) -> LeStatus {
    // SAFETY: the bytes are lent for this call.
    let bytes = unsafe { bytes.get() }.unwrap_or_default();
    runtime.guard(|runtime| {
        runtime.core.command(stream, |stream: &mut Stream, cx| stream.write(cx, bytes)).map(verdict)
    })
}

/// Frames a payload, and writes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_stream_send(
    runtime: &mut LeRuntime,
    stream: Handle,
    payload: LeBytes,
) -> LeStatus {
    #[inline(never)]
    fn send(core: &mut Runtime, stream: Handle, payload: &[u8]) -> Result<LeStatus> {
        core.command(stream, |stream: &mut Stream, cx| stream.send(cx, payload)).map(verdict)
    }
    // SAFETY: the bytes are lent for this call.
    let payload = unsafe { payload.get() }.unwrap_or_default();
    runtime.guard(|LeRuntime { core, .. }| {
        let is_held = core.get_mut(stream).is_some_and(|stream: &mut Stream| stream.cork_frame(payload));
        if is_held { Ok(0) } else { send(core, stream, payload) }
    })
}

/// Sends one packet. `to` is a packed address, or none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_dgram_send(
    runtime: &mut LeRuntime,
    dgram: Handle,
    payload: LeBytes,
    to: LeBytes,
) -> LeStatus {
    // SAFETY: both are lent for this call.
    let (payload, to) = unsafe { (payload.get().unwrap_or_default(), to.get()) };
    runtime.guard(|runtime| {
        Ok(match runtime.core.command(dgram, |dgram: &mut Dgram, cx| dgram.send(cx, payload, to))? {
            Verdict::Accepted => 0,
            Verdict::Blocked => LE_BLOCKED,
            Verdict::Rejected => LE_REJECTED,
        })
    })
}

/// What `le_accept` is given, and what it makes.
#[repr(C)]
#[allow(missing_docs)]
pub struct LeArrival {
    pub listener: Handle,
    pub policy: Handle,
    /// The Listener's TLS settings, or 0.
    pub tls: Handle,
    pub stream_owner: Owner,
    pub session_owner: Owner,
    /// Stays 0 after a failure.
    pub stream: Handle,
    /// Stays 0 without TLS too.
    pub session: Handle,
}

/// Makes a Stream of a Listener's new connection. If that fails, the Listener reports it.
#[unsafe(no_mangle)]
pub extern "C" fn le_accept(runtime: &mut LeRuntime, arrival: &mut LeArrival) -> LeStatus {
    runtime.guard(|LeRuntime { core, .. }| {
        let LeArrival { listener, policy, tls, stream_owner, session_owner, .. } = *arrival;
        if let Some((stream, session)) = core.accept_stream(listener, policy, tls, stream_owner) {
            arrival.stream = stream;
            arrival.session =
                session.map(|session| core.resource_new(session_owner, session)).unwrap_or_default();
        }
        Ok(0)
    })
}

/// Lends the bytes for a native consumer's `input`. They stay put until that callback has finished.
#[unsafe(no_mangle)]
pub extern "C" fn le_consumer_input(runtime: &LeRuntime, stream: Handle) -> LeBytes {
    let bytes = runtime.core.get(stream).map_or(&[][..], Stream::lent_input);
    LeBytes { start: bytes.as_ptr(), length: bytes.len() }
}

/// Records how many of those bytes the consumer took.
#[unsafe(no_mangle)]
pub extern "C" fn le_consumer_took(runtime: &mut LeRuntime, stream: Handle, count: usize) -> LeStatus {
    runtime.guard(|runtime| {
        runtime.core.command_anywhere(stream, |stream: &mut Stream, _| {
            stream.note_consumed(count);
            Ok(0)
        })
    })
}

/// Puts another interpreter's view of an Event into `target`. Returns 0 for anything but an Event.
#[unsafe(no_mangle)]
pub extern "C" fn le_event_copy(
    target: &mut LeRuntime,
    source: &LeRuntime,
    event: Handle,
    is_for_join: bool,
) -> Handle {
    let copy = source.core.get(event).map(|event: &Event| event.copy(is_for_join));
    copy.map_or(Handle::NONE, |copy| target.core.resource_new(Owner::NOBODY, copy))
}
