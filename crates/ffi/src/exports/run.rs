//! Stepping through a run.

use crate::abi::{LeRuntime, LeStatus};
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::base::value::Lent;
use linux_event_core::codec::protocol::Content;
use linux_event_core::engine::callback::{Arguments, Call, CallBytes, Callback};
use linux_event_core::engine::turn::{Outcome, Run, RunMode, Step};
use linux_event_core::sys::io::UninitBuf;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicI32;

/// Space, on the host's stack, for the state of one run.
#[repr(C)]
pub struct LeRun {
    opaque: [u64; 16],
}

const _: () = assert!(size_of::<Run>() <= size_of::<LeRun>() && align_of::<Run>() <= align_of::<LeRun>());

/// What the host does next.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum LeAction {
    /// Call back with the object.
    Call,
    /// Call back with no arguments.
    CallBare,
    /// Call back with the object and `bytes`.
    CallWithBytes,
    /// Call back with the object, `bytes` and `address`.
    CallWithPacket,
    /// Call back with the object, `bytes` as `content` says, and whether they are text.
    CallWithMessage,
    /// Call back with the object, `readable` and `writable`.
    CallWithFlags,
    /// Call back with the object and the list in the reply.
    CallWithValues,
    /// Nothing but what the status asks for.
    Continue,
    /// Run its pending signal handlers.
    Signals,
    /// End the run, whose ready count is `length`.
    Done,
}

/// The size of the host's read buffer: one read, with the default tuning.
pub const LE_READ_BUFFER_SIZE: usize = 65536;

/// Not a program's callback: the host is to make a Stream of a Listener's new connection.
pub const LE_CALLBACK_ACCEPT: u32 = 16;
/// The callback that reports an Error.
pub const LE_CALLBACK_ON_ERROR: u32 = 10;

/// The callback for the end of input.
pub const LE_CALLBACK_ON_EOF: u32 = 9;
/// Not a program's callback: the host is to say whether the program still refers to a stream.
pub const LE_CALLBACK_CHECK_REFERENCES: u32 = 36;

// cbindgen cannot see into the macro that numbers them.
const _: () = assert!(
    Callback::Accept as u32 == LE_CALLBACK_ACCEPT
        && Callback::OnError as u32 == LE_CALLBACK_ON_ERROR
        && Callback::OnEof as u32 == LE_CALLBACK_ON_EOF
        && Callback::CheckReferences as u32 == LE_CALLBACK_CHECK_REFERENCES
);

/// One step. The action says which other fields are set.
#[repr(C)]
#[allow(missing_docs)]
pub struct LeStep {
    pub action: LeAction,
    /// An index for `le_callback_name`.
    pub callback: u32,
    pub owner: Owner,
    pub bytes: *const u8,
    pub length: usize,
    pub address: *const u8,
    pub address_length: usize,
    pub readable: bool,
    pub writable: bool,
    pub content: Content,
    /// If the callback dies, the host must catch that, call `le_run_next` again, and rethrow later.
    pub guarded: bool,
}

impl LeStep {
    #[inline(always)]
    fn describe(&mut self, runtime: &mut LeRuntime, call: Call) -> LeAction {
        (self.callback, self.owner, self.guarded) = (call.callback as u32, call.owner, call.guarded);
        let CallBytes { bytes: Lent(bytes), address: Lent(address) } = &runtime.core.call_bytes;
        // The commonest cases are tested first, since the match compiles to a slower indirect jump.
        if let Arguments::Bytes | Arguments::Packet = call.arguments {
            (self.bytes, self.length) = (bytes.cast(), bytes.len());
            if let Arguments::Bytes = call.arguments {
                return LeAction::CallWithBytes;
            }
        }
        match call.arguments {
            Arguments::Object => LeAction::Call,
            Arguments::Bytes => LeAction::CallWithBytes,
            Arguments::Packet => {
                (self.address, self.address_length) = (address.cast(), address.len());
                LeAction::CallWithPacket
            }
            Arguments::Message(content) => {
                (self.bytes, self.length, self.content) = (bytes.cast(), bytes.len(), content);
                LeAction::CallWithMessage
            }
            Arguments::None => LeAction::CallBare,
            Arguments::Flags(readable, writable) => {
                (self.readable, self.writable) = (readable, writable);
                LeAction::CallWithFlags
            }
            Arguments::Values => {
                runtime.reply_with_arguments();
                LeAction::CallWithValues
            }
        }
    }
}

/// Starts a run. After success, `le_run_end` must follow, whatever happens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_run_begin(
    runtime: &mut LeRuntime,
    run: *mut LeRun,
    handle: Handle,
    mode: RunMode,
    time: f64,
) -> LeStatus {
    runtime.guard(|runtime| {
        let begun = Run::begin(&mut runtime.core, handle, mode, time)?;
        // SAFETY: the buffer is writable, and large enough.
        unsafe { run.cast::<Run>().write(begun) };
        Ok(0)
    })
}

/// Runs the Loop until the host has something to do. `signals` is non-zero while the host has handlers to
/// run. `buffer` is null, or has `LE_READ_BUFFER_SIZE` bytes that input for a callback may be read into.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_run_next(
    runtime: &mut LeRuntime,
    run: *mut LeRun,
    outcome: Outcome,
    signals: *mut i32,
    buffer: *mut u8,
    step: &mut LeStep,
) -> LeStatus {
    // SAFETY: the run has begun.
    let run = unsafe { &mut *run.cast::<Run>() };
    if outcome == Outcome::Returned {
        // After a panic here, the general path below panics too, and reports it.
        if let Ok(Some(call)) = catch_unwind(AssertUnwindSafe(|| run.next_watch(&mut runtime.core))) {
            (step.callback, step.owner, step.guarded) = (call.callback as u32, call.owner, false);
            step.action =
                if let Arguments::None = call.arguments { LeAction::CallBare } else { LeAction::Call };
            return 0;
        }
    }
    // SAFETY: the caller's promises.
    unsafe { next_of_any_kind(runtime, run, outcome, signals, buffer, step) }
}

/// Out of line, so that the path for watches need not save its registers.
#[inline(never)]
unsafe extern "C" fn next_of_any_kind(
    runtime: &mut LeRuntime,
    run: &mut Run,
    outcome: Outcome,
    signals: *mut i32,
    buffer: *mut u8,
    step: &mut LeStep,
) -> LeStatus {
    // SAFETY: only this thread and its signal handlers write to it.
    let signals = unsafe { AtomicI32::from_ptr(signals) };
    let buffer: &mut UninitBuf = if buffer.is_null() {
        &mut []
    } else {
        // SAFETY: the buffer is ours for this call.
        unsafe { std::slice::from_raw_parts_mut(buffer.cast(), LE_READ_BUFFER_SIZE) }
    };
    runtime.guard(
        #[inline(always)]
        |runtime| {
            if outcome == Outcome::Returned {
                if let Some(call) = run.next_of_run(&mut runtime.core, buffer) {
                    step.action = step.describe(runtime, call);
                    return Ok(0);
                }
            }
            let next =
                match (outcome == Outcome::Returned).then(|| run.next_timer(&mut runtime.core)).flatten() {
                    Some(next) => next,
                    None => run.next(&mut runtime.core, outcome, signals, buffer)?,
                };
            step.action = match next {
                Step::Call(call) => step.describe(runtime, call),
                Step::Changes => LeAction::Continue,
                Step::Signals => LeAction::Signals,
                Step::Done => {
                    step.length = run.ready_count();
                    LeAction::Done
                }
            };
            Ok(0)
        },
    )
}

/// Leaves a run, at any point.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_run_end(runtime: &mut LeRuntime, run: *mut LeRun) -> LeStatus {
    // SAFETY: the run has begun.
    let run = unsafe { &mut *run.cast::<Run>() };
    runtime.guard(|runtime| {
        run.end(&mut runtime.core);
        Ok(0)
    })
}
