//! The reads of a pull object, as `await` makes them.

use crate::abi::{LeBytes, LeRuntime, LeStatus};
use linux_event_core::base::clock::nanoseconds;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::base::value::Lent;
use linux_event_core::resources::stream::{Item, Stream};

/// Which method a read is.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub enum LeReadKind {
    Recv,
    Line,
    Until,
    Exactly,
}

/// A read's arguments, which the host has checked.
#[repr(C)]
pub struct LeRead {
    /// Its method.
    pub kind: LeReadKind,
    /// For `Until`.
    pub delimiter: LeBytes,
    /// For `Exactly`.
    pub count: usize,
    /// In seconds, or negative for none.
    pub timeout: f64,
}

impl LeRead {
    /// # Safety
    /// The delimiter is lent for as long as the result is used.
    #[inline]
    unsafe fn item(&self) -> Item<'_> {
        match self.kind {
            LeReadKind::Recv => Item::Next,
            LeReadKind::Line => Item::Line,
            // SAFETY: the caller's promise.
            LeReadKind::Until => Item::Until(unsafe { self.delimiter.get() }.unwrap_or_default()),
            LeReadKind::Exactly => Item::Exactly(self.count),
        }
    }
}

/// Lends the item if it is there already. If it is not, `item` stays as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_read_now(
    runtime: &mut LeRuntime,
    stream: Handle,
    read: &LeRead,
    item: &mut LeBytes,
) -> LeStatus {
    // SAFETY: the delimiter is lent for this call.
    let wanted = unsafe { read.item() };
    runtime.guard(|LeRuntime { core, .. }| {
        if let Some(Lent(bytes)) =
            core.command(stream, |stream: &mut Stream, cx| stream.read_now(cx, wanted))?
        {
            *item = LeBytes { start: bytes.cast(), length: bytes.len() };
        }
        Ok(0)
    })
}

/// Makes the operation of a read that has to wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_read_later(
    runtime: &mut LeRuntime,
    owner: Owner,
    stream: Handle,
    read: &LeRead,
    operation: &mut Handle,
) -> LeStatus {
    // SAFETY: the delimiter is lent for this call.
    let wanted = unsafe { read.item() };
    let timeout = if read.timeout < 0.0 { None } else { nanoseconds(read.timeout) };
    runtime.guard(|LeRuntime { core, .. }| -> Result<LeStatus> {
        let made =
            core.operation_new(owner, core.loop_to_wait_on(stream)?, wanted.method().into(), timeout)?;
        let started = core.command(stream, |stream: &mut Stream, cx| stream.read_later(cx, wanted, made));
        started.inspect_err(|_| _ = core.cancel_operation(made))?;
        *operation = made;
        Ok(0)
    })
}
