//! The runtime as the host sees it, and the guard around every call.

use super::status::{LE_CHANGED, LE_FAILED, LE_FOLLOW_UP, LE_REFUSED, LeStatus};
use super::value::{LeValue, Reply};
use linux_event_core::Runtime;
use linux_event_core::base::error::{Failure, Result};
use linux_event_core::base::value::Value;
use linux_event_core::engine::callback::Change;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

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
    pub(crate) output: LeOutput,
    reply: Reply,
}

impl Default for LeRuntime {
    fn default() -> Self {
        let output = LeOutput { changes: null(), change_count: 0, reply: null(), is_busy: false };
        Self { core: Runtime::default(), output, reply: Reply::default() }
    }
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
    pub(crate) fn set_busy(&mut self, is_busy: bool) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::LE_BLOCKED;

    #[test]
    fn a_panic_becomes_a_failure_and_the_runtime_goes_on() {
        let mut runtime = LeRuntime::default();
        assert_eq!(runtime.guard(|_| panic!("broken {}", 1)), LE_FAILED);
        // SAFETY: a failure leaves one string in the reply.
        let text = unsafe { (*runtime.output.reply).bytes() };
        assert_eq!(text, b"Linux::Event internal error: broken 1");
        assert_eq!(runtime.guard(|_| Ok(LE_BLOCKED)), LE_BLOCKED);
    }
}
