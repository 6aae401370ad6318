//! What every export returns, and the flags of a change.

use linux_event_core::engine::callback;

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
pub const LE_RETAIN: u32 = 1;
/// It no longer does.
pub const LE_RELEASE: u32 = 2;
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
    LE_RETAIN == callback::ChangeFlags::RETAIN.bits()
        && LE_RELEASE == callback::ChangeFlags::RELEASE.bits()
        && LE_DROP_CALLBACKS == callback::ChangeFlags::DROP_CALLBACKS.bits()
        && LE_DROP_DATA == callback::ChangeFlags::DROP_DATA.bits()
        && LE_RETURN_HANDLE == callback::ChangeFlags::RETURN_HANDLE.bits()
        && LE_CLOSE_HANDLE == callback::ChangeFlags::CLOSE_HANDLE.bits()
);
