//! The runtime as the host sees it, and the guard around every call.

use crate::value::{LeValue, Reply};
use linux_event_core::Runtime;
use linux_event_core::base::error::{Failure, Result};
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use linux_event_core::engine::callback::{self, Callback, Change};
use linux_event_core::sys::{nonblocking, reaper, signal};
use std::any::Any;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A sum of the flags below; 0 is plain success.
pub type LeStatus = u32;

/// The call failed, and the reply is the exception.
pub const LE_FAILED: LeStatus = 1;
/// With `LE_FAILED`: the reply is a reason, which goes after the name of the method.
pub const LE_REFUSED: LeStatus = 2;
/// The host must make the changes in the output before any of its own code runs.
pub const LE_CHANGED: LeStatus = 4;
/// The object has callbacks to run before the method returns.
pub const LE_FOLLOW_UP: LeStatus = 8;
/// The writer should wait for `on_drain`.
pub const LE_BLOCKED: LeStatus = 16;
/// The packet was not accepted.
pub const LE_REJECTED: LeStatus = 32;

/// A Loop now keeps the object alive.
pub const LE_HOLD: u32 = 1;
/// It no longer does.
pub const LE_LET_GO: u32 = 2;
/// No callback of the object will run again.
pub const LE_DROP_CALLBACKS: u32 = 4;
/// The object gives up its `data`.
pub const LE_DROP_DATA: u32 = 8;
/// The core is done with a handle's descriptor, and the handle stays open.
pub const LE_RETURN_HANDLE: u32 = 16;
/// The same, and the handle is to be closed.
pub const LE_CLOSE_HANDLE: u32 = 32;

// cbindgen writes only this crate's constants, so the flags of a change are restated above.
const _: () = assert!(
    LE_HOLD == callback::CHANGE_RETAIN
        && LE_LET_GO == callback::CHANGE_RELEASE
        && LE_DROP_CALLBACKS == callback::CHANGE_DROP_CALLBACKS
        && LE_DROP_DATA == callback::CHANGE_DROP_DATA
        && LE_RETURN_HANDLE == callback::CHANGE_RETURN_HANDLE
        && LE_CLOSE_HANDLE == callback::CHANGE_CLOSE_HANDLE
);

/// What the latest call left for the host.
#[repr(C)]
pub struct LeOutput {
    /// Valid after `LE_CHANGED`.
    pub changes: *const Change,
    /// How many there are.
    pub change_count: usize,
    /// A result, an exception, or the arguments of a callback.
    pub reply: *const LeValue,
    /// True during a call, for the host's signal handlers to see.
    pub is_busy: bool,
}

/// One interpreter's engine.
pub struct LeRuntime {
    pub(crate) core: Runtime,
    output: LeOutput,
    reply: Reply,
}

impl LeRuntime {
    /// Runs one export's work, and turns its outcome into a status.
    #[inline(always)]
    pub(crate) fn guard(&mut self, work: impl FnOnce(&mut Self) -> Result<LeStatus>) -> LeStatus {
        self.set_busy(true);
        let mut status =
            match catch_unwind(AssertUnwindSafe(|| work(self).unwrap_or_else(|why| self.fail(why)))) {
                Ok(status) => status,
                Err(payload) => self.fail_for_panic(payload),
            };
        let changes = self.core.changes();
        if !changes.is_empty() {
            (self.output.changes, self.output.change_count) = (changes.as_ptr(), changes.len());
            self.core.clear_changes();
            status |= LE_CHANGED;
        }
        if self.core.take_follow_up() {
            status |= LE_FOLLOW_UP;
        }
        self.set_busy(false);
        status
    }

    #[inline(always)]
    fn set_busy(&mut self, is_busy: bool) {
        compiler_fence(SeqCst);
        // SAFETY: the pointer comes from a reference. The write is volatile, as only a signal handler reads it.
        unsafe { std::ptr::write_volatile(&mut self.output.is_busy, is_busy) };
        compiler_fence(SeqCst);
    }

    pub(crate) fn reply_with(&mut self, value: Value) {
        self.output.reply = self.reply.keep(value);
    }

    #[inline]
    pub(crate) fn reply_with_arguments(&mut self) {
        self.output.reply = self.reply.lend(self.core.arguments());
    }

    #[cold]
    fn fail(&mut self, failure: Failure) -> LeStatus {
        let (value, status) = match failure {
            Failure::Refused(reason) => (reason.into_owned().into(), LE_FAILED | LE_REFUSED),
            Failure::Message(text) => (text.into(), LE_FAILED),
            Failure::Error(error) => (error.into(), LE_FAILED),
        };
        self.reply_with(value);
        status
    }

    #[cold]
    fn fail_for_panic(&mut self, payload: Box<dyn Any + Send>) -> LeStatus {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        self.fail(Failure::Message(format!("Linux::Event internal error: {}", text.unwrap_or("unknown"))))
    }
}

/// An empty runtime, to be given back to `le_runtime_free`.
#[unsafe(no_mangle)]
pub extern "C" fn le_runtime_new() -> Box<LeRuntime> {
    let output = LeOutput { changes: null(), change_count: 0, reply: null(), is_busy: false };
    Box::new(LeRuntime { core: Runtime::default(), output, reply: Reply::default() })
}

/// Ends a runtime whose objects have all been freed.
#[unsafe(no_mangle)]
pub extern "C" fn le_runtime_free(runtime: Box<LeRuntime>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(runtime)));
}

/// Where the runtime leaves its output. The address never changes.
#[unsafe(no_mangle)]
pub extern "C" fn le_runtime_output(runtime: &mut LeRuntime) -> *const LeOutput {
    &raw const runtime.output
}

/// The static name of a callback, or null past the last one.
#[unsafe(no_mangle)]
pub extern "C" fn le_callback_name(index: usize) -> *const c_char {
    Callback::NAMES.get(index).map_or(null(), |name| name.as_ptr())
}

/// Whether the library had blocked any signal when this process was forked.
#[unsafe(no_mangle)]
pub extern "C" fn le_has_inherited_signals() -> bool {
    signal::has_inherited()
}

/// Unblocks those signals.
#[unsafe(no_mangle)]
pub extern "C" fn le_unblock_inherited_signals() {
    signal::unblock_inherited();
}

/// Writes held output. Any changes wait for the next call, so the host need run no code of its own.
#[unsafe(no_mangle)]
pub extern "C" fn le_flush_held_output(runtime: &mut LeRuntime) {
    runtime.set_busy(true);
    let _ = catch_unwind(AssertUnwindSafe(|| runtime.core.prepare_to_depart()));
    runtime.set_busy(false);
}

/// Gives adopted listening sockets their flags back, because the process is ending.
#[unsafe(no_mangle)]
pub extern "C" fn le_restore_listeners() {
    nonblocking::restore_listeners();
}

/// Collects a child when it ends, without waiting for it now.
#[unsafe(no_mangle)]
pub extern "C" fn le_reap_in_background(pid: i32) {
    reaper::reap_in_background(pid);
}

/// Whether this thread subscribes to the signal. If so, makes sure that it is still blocked.
#[unsafe(no_mangle)]
pub extern "C" fn le_renew_signal_claim(number: i32) -> bool {
    signal::renew_claim(number)
}

/// The host's object is being destroyed.
#[unsafe(no_mangle)]
pub extern "C" fn le_free(runtime: &mut LeRuntime, handle: Handle) -> LeStatus {
    runtime.guard(|runtime| {
        runtime.core.free(handle);
        Ok(0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_failure_and_the_runtime_goes_on() {
        let mut runtime = le_runtime_new();
        assert_eq!(runtime.guard(|_| panic!("broken {}", 1)), LE_FAILED);
        // SAFETY: a failure leaves one string in the reply.
        let text = unsafe { (*runtime.output.reply).bytes() };
        assert_eq!(text, b"Linux::Event internal error: broken 1");
        assert_eq!(runtime.guard(|_| Ok(LE_BLOCKED)), LE_BLOCKED);
    }
}
