//! Taking signals away from their dispositions, and reading them from a descriptor.

use super::fork::ForkEpoch;
pub use super::mask::SignalSet;
use super::{Result, call, own};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering::SeqCst};

pub use libc::{SIGKILL, SIGTERM};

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
    if is_ours && !SignalSet::of([number]).apply(libc::SIG_BLOCK).contains(number) {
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
    SignalSet::of(inherited.map(|(number, _)| number)).apply(libc::SIG_UNBLOCK);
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
        // SAFETY: the call takes nothing and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t)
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
            let before = SignalSet::of(numbers.iter().copied()).apply(libc::SIG_BLOCK);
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
            signal.apply(libc::SIG_UNBLOCK);
        }
        claim.store(FREE, SeqCst);
    }
}

/// What was sent to a subscriber must not reach the disposition, which may be to kill the process.
fn discard_pending(signals: &SignalSet) {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    for _ in 0..DISCARD_BUDGET {
        // SAFETY: the set and the timeout outlive the call, and no details are asked for.
        if call("sigtimedwait", || unsafe { libc::sigtimedwait(&signals.0, null_mut(), &at_once) }).is_err() {
            break;
        }
    }
}

/// signalfd(2): readable while one of its signals is pending.
pub struct SignalFd(OwnedFd);

impl SignalFd {
    /// A nonblocking, close-on-exec descriptor that takes no signal yet.
    pub fn new() -> Result<Self> {
        let (none, flags) = (SignalSet::of([]), libc::SFD_NONBLOCK | libc::SFD_CLOEXEC);
        // SAFETY: the set outlives the call, and the descriptor is new.
        unsafe { Ok(Self(own(call("signalfd", || libc::signalfd(-1, &none.0, flags))?))) }
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Replaces the signals that it takes, for every process that shares it.
    pub fn set(&self, signals: &SignalSet) -> Result<()> {
        // SAFETY: the set outlives the call.
        call("signalfd", || unsafe { libc::signalfd(self.fd(), &signals.0, 0) }).map(drop)
    }

    /// Takes pending instances, passes the number of each to `each`, and returns how many they were.
    pub fn read(&self, mut each: impl FnMut(i32)) -> Result<usize> {
        let mut records = [const { MaybeUninit::<libc::signalfd_siginfo>::uninit() }; READ_BATCH];
        let room = size_of_val(&records);
        // SAFETY: `records` has that much room.
        let bytes = call("read", || unsafe { libc::read(self.fd(), records.as_mut_ptr().cast(), room) })?;
        let filled = &records[..bytes / size_of::<libc::signalfd_siginfo>()];
        for record in filled {
            // SAFETY: the kernel writes whole records.
            each(unsafe { record.assume_init_ref() }.ssi_signo as i32);
        }
        Ok(filled.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_blocked(number: i32) -> bool {
        SignalSet::of([]).apply(libc::SIG_BLOCK).contains(number)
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
        SignalSet::of([number]).apply(libc::SIG_BLOCK);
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
