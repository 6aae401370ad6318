//! Taking signals away from their dispositions, and reading them from a descriptor.

use super::fork::ForkEpoch;
pub use super::mask::SignalSet;
use super::{Result, call};
use nix::sys::signalfd::{self, SfdFlags, SigSet};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering::SeqCst};

pub use libc::{SIGKILL, SIGTERM, SIGWINCH};

const FREE: u8 = 0;
const CLAIMED: u8 = 1;
/// Claimed, and the program had not blocked it.
const BLOCKED: u8 = 2;

/// By signal number, for the whole process. Atomics, as a lock could be held across a fork.
static CLAIMS: [AtomicU8; 129] = [const { AtomicU8::new(FREE) }; 129];

/// The thread that made each claim.
static CLAIMANTS: [AtomicI32; 129] = [const { AtomicI32::new(0) }; 129];

/// Those that were `BLOCKED` at the fork that made this process.
static INHERITED: [AtomicBool; 129] = [const { AtomicBool::new(false) }; 129];

/// The most instances that a [`Claim`] discards, so that a flood cannot hold it for ever.
const DISCARD_BUDGET: usize = 1 << 20;

/// How many instances one read of a [`SignalFd`] takes at most.
pub const READ_BATCH: usize = 32;

/// The signals that the library has blocked, and the program had not.
pub fn blocked_by_us() -> SignalSet {
    let blocked = (0..).zip(&CLAIMS).filter(|(_, claim)| claim.load(SeqCst) == BLOCKED);
    SignalSet::of(blocked.map(|(number, _)| number))
}

/// Whether this thread has claimed the signal. If so, and the host has unblocked it, blocks it again.
pub fn renew_claim(number: i32) -> bool {
    let Some(claim) = CLAIMS.get(number as usize).filter(|claim| claim.load(SeqCst) != FREE) else {
        return false;
    };
    let is_ours = CLAIMANTS[number as usize].load(SeqCst) == Thread::current().0;
    if is_ours && !SignalSet::of([number]).block().contains(number) {
        claim.store(BLOCKED, SeqCst);
    }
    is_ours
}

/// In a new child: unblocks what the library had blocked, and frees every claim.
pub(super) fn forget_inherited() {
    for (claim, inherited) in CLAIMS.iter().zip(&INHERITED) {
        inherited.store(claim.swap(FREE, SeqCst) == BLOCKED, SeqCst);
    }
    if has_inherited() {
        unblock_inherited();
    }
}

/// Whether the library had blocked any signal when this process was forked.
pub fn has_inherited() -> bool {
    INHERITED.iter().any(|inherited| inherited.load(SeqCst))
}

/// Unblocks those signals, for a host that has put the parent's mask back since.
pub fn unblock_inherited() {
    let inherited = (0..).zip(&INHERITED).filter(|(_, inherited)| inherited.load(SeqCst));
    SignalSet::of(inherited.map(|(number, _)| number)).unblock();
}

/// Whether a signal can be blocked. The C library keeps a few numbers for itself.
pub fn is_blockable(number: i32) -> bool {
    !matches!(number, libc::SIGKILL | libc::SIGSTOP) && SignalSet::of([number]).contains(number)
}

/// An operating-system thread. Each has a signal mask of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Thread(libc::pid_t);

impl Thread {
    /// The calling thread.
    pub fn current() -> Self {
        Self(nix::unistd::gettid().as_raw())
    }
}

/// The sole right to one signal in this process. The signal is blocked while this lives.
pub struct Claim {
    number: i32,
    epoch: ForkEpoch,
    thread: Thread,
}

impl Claim {
    /// Claims all the signals, or names one that is taken. They must be [blockable](is_blockable).
    pub fn all(numbers: &[i32]) -> std::result::Result<Vec<Self>, i32> {
        // Nothing is blocked until all are ours: undoing a block would discard what came meanwhile.
        let claims = numbers.iter().map(|&number| Self::reserve(number).ok_or(number));
        let claims = claims.collect::<std::result::Result<Vec<_>, _>>()?;
        if !claims.is_empty() {
            let before = SignalSet::of(numbers.iter().copied()).block();
            for &number in numbers.iter().filter(|&&number| !before.contains(number)) {
                CLAIMS[number as usize].store(BLOCKED, SeqCst);
            }
        }
        Ok(claims)
    }

    fn reserve(number: i32) -> Option<Self> {
        CLAIMS[number as usize].compare_exchange(FREE, CLAIMED, SeqCst, SeqCst).ok()?;
        CLAIMANTS[number as usize].store(Thread::current().0, SeqCst);
        Some(Self { number, epoch: ForkEpoch::current(), thread: Thread::current() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.epoch.is_current() {
            return;
        }
        let claim = &CLAIMS[self.number as usize];
        // A finished ithread is destroyed by the thread that joins it, whose mask we never changed.
        if claim.load(SeqCst) == BLOCKED && self.thread == Thread::current() {
            let signal = SignalSet::of([self.number]);
            discard_pending(&signal);
            signal.unblock();
        }
        claim.store(FREE, SeqCst);
    }
}

/// What was sent to a subscriber must not reach the disposition, which may be to kill the process.
fn discard_pending(signals: &SignalSet) {
    (0..DISCARD_BUDGET).all(|_| signals.take_pending());
}

/// signalfd(2): readable while one of its signals is pending.
pub struct SignalFd(signalfd::SignalFd);

impl SignalFd {
    /// A nonblocking, close-on-exec descriptor that takes no signal yet.
    pub fn new() -> Result<Self> {
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        call("signalfd", || signalfd::SignalFd::with_flags(&SigSet::empty(), flags)).map(Self)
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Replaces the signals that it takes, for every process that shares it.
    pub fn set(&self, signals: &SignalSet) -> Result<()> {
        call("signalfd", || self.0.set_mask(&signals.0))
    }

    /// Takes pending instances, passes the number of each to `each`, and returns how many they were.
    pub fn read(&self, mut each: impl FnMut(i32)) -> Result<usize> {
        // nix's `read_signal` takes one record a call. A record starts with the signal's number.
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let mut room = [MaybeUninit::uninit(); READ_BATCH * RECORD];
        let filled = super::io::read_into(self.fd(), &mut room)?;
        for number in filled.chunks_exact(RECORD).filter_map(<[u8]>::first_chunk) {
            each(i32::from_ne_bytes(*number));
        }
        Ok(filled.len() / RECORD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_blocked(number: i32) -> bool {
        SignalSet::blocked().contains(number)
    }

    #[test]
    fn a_claim_is_exclusive_and_undoes_its_own_block() {
        let number = libc::SIGRTMIN() + 5;
        let claim = Claim::all(&[number]);
        assert!(claim.is_ok() && Claim::all(&[number + 2, number]).err() == Some(number));
        assert!(is_blocked(number) && blocked_by_us().contains(number));
        assert!(!is_blocked(number + 2) && Claim::all(&[number + 2]).is_ok());
        drop(claim);
        assert!(!is_blocked(number) && !blocked_by_us().contains(number));
    }

    #[test]
    fn a_block_of_the_program_stays_the_programs() {
        let number = libc::SIGRTMIN() + 6;
        SignalSet::of([number]).block();
        let claim = Claim::all(&[number]);
        assert!(claim.is_ok() && !blocked_by_us().contains(number));
        drop(claim);
        assert!(is_blocked(number));
    }

    #[test]
    fn only_real_catchable_signals_are_blockable() {
        assert!([1, libc::SIGTERM, libc::SIGRTMAX()].into_iter().all(is_blockable));
        let others = [-1, 0, libc::SIGKILL, libc::SIGSTOP, libc::SIGRTMIN() - 1, libc::SIGRTMAX() + 1];
        assert!(!others.into_iter().any(is_blockable));
    }
}
