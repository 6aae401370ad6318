//! Blocking signals for the length of one operation.

use super::{Errno, Result};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// A set of signals.
#[derive(Clone, Copy)]
pub struct SignalSet(pub(super) libc::sigset_t);

impl SignalSet {
    /// The given signals. Numbers that the C library does not accept are left out.
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: all zeroes is a valid set, and both calls only write within it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    /// Whether the signal is a member.
    pub fn contains(&self, signal: i32) -> bool {
        // SAFETY: the set is initialised.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }

    /// Applies the set to this thread's mask, as `how` says, and returns the mask as it was.
    pub(super) fn apply(&self, how: i32) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are initialised. The call fails only for an unknown `how`.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }
}

/// Runs `work` with every signal blocked, and passes it the earlier mask. A thread that it starts has
/// every signal blocked too.
pub fn with_all_blocked<T>(work: impl FnOnce(&SignalSet) -> T) -> T {
    let before = SignalSet::of(1..=libc::SIGRTMAX()).apply(libc::SIG_BLOCK);
    let outcome = work(&before);
    before.apply(libc::SIG_SETMASK);
    outcome
}

/// Runs a write that has no flag against `SIGPIPE`, and swallows the signal that it raises.
pub(super) fn without_sigpipe(length: usize, write: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let sigpipe = SignalSet::of([libc::SIGPIPE]);
    let before = sigpipe.apply(libc::SIG_BLOCK);
    // One that the program has blocked and not yet taken is the program's.
    let already_pending = before.contains(libc::SIGPIPE) && pending().contains(libc::SIGPIPE);
    let outcome = write();
    // A reader that leaves in mid-write raises the signal although the call returns a count.
    let may_have_raised = outcome.map_or_else(|errno| errno == Errno::EPIPE, |count| count < length);
    if may_have_raised && !already_pending {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the timeout outlive the call, and no details are asked for.
        unsafe { libc::sigtimedwait(&sigpipe.0, null_mut(), &at_once) };
    }
    before.apply(libc::SIG_SETMASK);
    outcome
}

fn pending() -> SignalSet {
    let mut set = SignalSet::of([]);
    // SAFETY: the set is writable.
    unsafe { libc::sigpending(&mut set.0) };
    set
}
