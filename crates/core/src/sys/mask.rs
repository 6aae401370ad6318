//! Blocking signals for the length of one operation.
//!
//! Sets are built and read raw, since nix's `Signal` has no real-time signals.

use super::{Errno, Result};
use nix::sys::signal::{SigSet, SigmaskHow};
use std::ptr::null_mut;

/// A set of signals.
#[derive(Clone, Copy)]
pub struct SignalSet(pub(super) SigSet);

impl SignalSet {
    /// The given signals. Numbers that the C library does not accept are left out.
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = *SigSet::empty().as_ref();
        // SAFETY: the set is initialised, and sigaddset(3) only writes within it.
        unsafe {
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            Self(SigSet::from_sigset_t_unchecked(set))
        }
    }

    /// The signals that this thread blocks.
    pub(super) fn blocked() -> Self {
        Self::of([]).block()
    }

    /// Whether the signal is a member.
    pub fn contains(&self, signal: i32) -> bool {
        // SAFETY: the set is initialised.
        unsafe { libc::sigismember(self.0.as_ref(), signal) == 1 }
    }

    /// Adds the set to this thread's mask, and returns the mask as it was.
    pub(super) fn block(&self) -> Self {
        self.apply(SigmaskHow::SIG_BLOCK)
    }

    pub(super) fn unblock(&self) {
        self.apply(SigmaskHow::SIG_UNBLOCK);
    }

    fn restore(&self) {
        self.apply(SigmaskHow::SIG_SETMASK);
    }

    fn apply(&self, how: SigmaskHow) -> Self {
        Self(self.0.thread_swap_mask(how).expect("it fails only for an unknown `how`"))
    }

    /// Discards one pending signal of the set, if there is one. nix lacks sigtimedwait(2).
    pub(super) fn take_pending(&self) -> bool {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the timeout outlive the call, and no details are asked for.
        unsafe { libc::sigtimedwait(self.0.as_ref(), null_mut(), &at_once) > 0 }
    }
}

/// Runs `work` with every signal blocked, and passes it the earlier mask. A thread that it starts has
/// every signal blocked too.
pub fn with_all_blocked<T>(work: impl FnOnce(&SignalSet) -> T) -> T {
    let before = SignalSet(SigSet::all()).block();
    let outcome = work(&before);
    before.restore();
    outcome
}

/// Runs a write that has no flag against `SIGPIPE`, and swallows the signal that it raises.
pub(super) fn without_sigpipe(length: usize, write: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let sigpipe = SignalSet::of([libc::SIGPIPE]);
    let before = sigpipe.block();
    // A SIGPIPE that the program has blocked and not yet taken must stay pending.
    let already_pending = before.contains(libc::SIGPIPE) && is_pending(libc::SIGPIPE);
    let outcome = write();
    // A reader that leaves in mid-write raises the signal although the call returns a count.
    let may_have_raised = outcome.map_or_else(|errno| errno == Errno::EPIPE, |count| count < length);
    if may_have_raised && !already_pending {
        sigpipe.take_pending();
    }
    before.restore();
    outcome
}

/// nix lacks sigpending(2).
fn is_pending(signal: i32) -> bool {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised and writable.
    unsafe { libc::sigpending(&mut set) == 0 && libc::sigismember(&set, signal) == 1 }
}
