//! Changes to the environment during a lookup. They concern the process, so these take no runtime.

use linux_event_core::sys::environment::{self, Change};
use std::ffi::{CStr, c_char};
use std::ptr::null;
use std::sync::{Mutex, PoisonError};

/// Whether one of the library's threads may be reading the environment.
#[unsafe(no_mangle)]
pub extern "C" fn le_is_environment_in_use() -> bool {
    environment::has_readers()
}

/// Blocks until none is.
#[unsafe(no_mangle)]
pub extern "C" fn le_wait_for_environment() {
    environment::wait_for_readers();
}

/// Makes a change that is safe while it is in use. A null name clears the environment, and a null value
/// deletes the name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_stage_environment_change(name: *const c_char, value: *const c_char) {
    // SAFETY: the host passes null, or strings that end in NUL.
    let text = |text: *const c_char| (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    environment::stage(text(name), text(value));
}

/// Once the environment is not in use: lends the next staged change, for the host to repeat.
#[unsafe(no_mangle)]
pub extern "C" fn le_take_environment_change(name: &mut *const c_char, value: &mut *const c_char) -> bool {
    static LENT: Mutex<Option<Change>> = Mutex::new(None);
    let mut lent = LENT.lock().unwrap_or_else(PoisonError::into_inner);
    *lent = environment::take_staged();
    let Some(change) = &*lent else { return false };
    *name = change.name.as_deref().map_or(null(), CStr::as_ptr);
    *value = change.value.as_deref().map_or(null(), CStr::as_ptr);
    true
}
