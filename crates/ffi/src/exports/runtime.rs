//! The life of a runtime, and what concerns the whole process.

use crate::abi::{LeOutput, LeRuntime, LeStatus};
use linux_event_core::base::handle::Handle;
use linux_event_core::engine::callback::Callback;
use linux_event_core::sys::{nonblocking, reaper, signal};
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;

/// An empty runtime, to be given back to `le_runtime_free`.
#[unsafe(no_mangle)]
pub extern "C" fn le_runtime_new() -> Box<LeRuntime> {
    Box::default()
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

/// Writes corked output. Changes are reported by the next call, so the host runs no Perl code now.
#[unsafe(no_mangle)]
pub extern "C" fn le_flush_corked_output(runtime: &mut LeRuntime) {
    runtime.set_busy(true);
    let _ = catch_unwind(AssertUnwindSafe(|| runtime.core.prepare_to_depart()));
    runtime.set_busy(false);
}

/// Gives adopted listening sockets their flags back, and terminals their modes, because the process is ending.
#[unsafe(no_mangle)]
pub extern "C" fn le_restore_descriptors() {
    nonblocking::restore_listeners();
    linux_event_core::sys::terminal::restore_modes();
}

/// Reaps a child when it ends, without waiting for it now.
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
