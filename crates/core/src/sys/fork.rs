//! Telling, without a system call, whether the process has forked.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static DEPTH: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Identifies a process among its ancestors and descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForkEpoch(u32);

impl ForkEpoch {
    /// The calling process.
    #[inline]
    pub fn current() -> Self {
        Self(DEPTH.load(Relaxed))
    }

    /// False in a child that inherited this value.
    #[inline]
    pub fn is_current(self) -> bool {
        self == Self::current()
    }
}

/// Changes with every fork, on both sides: older descriptors may then have copies elsewhere.
pub fn count() -> u32 {
    FORKS.load(Relaxed)
}

/// posix_spawn(3) copies the descriptors too, but runs no fork handler.
pub(super) fn count_spawn() {
    FORKS.fetch_add(1, Relaxed);
}

/// Starts counting forks, through pthread_atfork(3), which nix lacks. May be called any number of times.
pub fn follow() {
    extern "C" fn before() {
        FORKS.fetch_add(1, Relaxed);
    }
    extern "C" fn in_child() {
        DEPTH.fetch_add(1, Relaxed);
        super::signal::forget_inherited();
        super::environment::forget_readers();
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handlers only touch atomics and the signal mask, and the library is never unloaded.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), None, Some(in_child));
    });
}
