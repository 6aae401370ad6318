//! Watching, signalling and reaping one process through a pidfd.
//!
//! Most calls are raw: nix lacks the pidfd calls, and its `kill` and `waitid` refuse real-time signals.

use super::{Errno, Result, call, own, queues};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr::null;

/// A process number.
pub type Pid = libc::pid_t;

/// How a process ended, in the form that wait(2) gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub i32);

impl Status {
    const CORE_DUMPED: i32 = 0x80;

    /// After an ordinary exit.
    pub fn exit_code(self) -> Option<i32> {
        libc::WIFEXITED(self.0).then(|| libc::WEXITSTATUS(self.0))
    }

    /// After death by signal.
    pub fn signal(self) -> Option<i32> {
        libc::WIFSIGNALED(self.0).then(|| libc::WTERMSIG(self.0))
    }

    /// Whether that death left a core dump.
    pub fn core_dumped(self) -> bool {
        self.signal().is_some() && libc::WCOREDUMP(self.0)
    }

    /// False for the status of a process that only stopped or continued.
    pub fn is_final(self) -> bool {
        self.exit_code().or(self.signal()).is_some()
    }
}

/// pidfd_open(2): stands for one process even after its number is reused. Readable once it has ended.
pub struct PidFd {
    fd: OwnedFd,
    pid: Pid,
}

impl PidFd {
    /// A close-on-exec descriptor for a process, which may be a zombie.
    pub fn open(pid: Pid) -> Result<Self> {
        // SAFETY: no pointers are passed, and the descriptor is new.
        let fd = unsafe { own(call("pidfd_open", || libc::syscall(libc::SYS_pidfd_open, pid, 0))?) };
        Ok(Self { fd, pid })
    }

    /// Its descriptor number.
    pub fn fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }

    /// Signals the process.
    pub fn signal(&self, signal: i32) -> Result<()> {
        match self.send(signal, 0) {
            // A filter forbids the call. Until the process ends, its number is as good.
            Err(Errno::ENOSYS | Errno::EPERM) if self.has_ended() => Ok(()),
            Err(Errno::ENOSYS | Errno::EPERM) => kill(self.pid, signal),
            outcome => outcome,
        }
    }

    /// Signals the group that the process leads, or led; `ESRCH` if that is empty.
    pub fn signal_group(&self, signal: i32) -> Result<()> {
        match self.send(signal, libc::PIDFD_SIGNAL_PROCESS_GROUP) {
            // The flag came with Linux 6.9. A number is not reused while a group has it, so finding
            // it in use again means that the group is gone.
            Err(Errno::EINVAL | Errno::ENOSYS | Errno::EPERM) if self.is_number_reused() => Err(Errno::ESRCH),
            Err(Errno::EINVAL | Errno::ENOSYS | Errno::EPERM) => kill(-self.pid, signal),
            outcome => outcome,
        }
    }

    fn send(&self, signal: i32, flags: u32) -> Result<()> {
        // SAFETY: the details may be null.
        call("pidfd_send_signal", || unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, self.fd(), signal, null::<libc::siginfo_t>(), flags)
        })
        .map(drop)
    }

    /// Whether the process is a zombie, or gone.
    pub fn has_ended(&self) -> bool {
        queues::is_readable(self.fd())
    }

    fn is_number_reused(&self) -> bool {
        !self.is_unreaped_child() && kill(self.pid, 0) != Err(Errno::ESRCH)
    }

    /// Whether [`Self::reap`] has something to wait for.
    pub fn is_unreaped_child(&self) -> bool {
        self.wait(libc::WNOWAIT) != Err(Errno::ECHILD)
    }

    /// Collects the status; `None` if the process still runs, or a debugger still holds it.
    pub fn reap(&self) -> Result<Option<Status>> {
        self.wait(0)
    }

    fn wait(&self, flags: i32) -> Result<Option<Status>> {
        let flags = flags | libc::WEXITED | libc::WNOHANG | libc::__WALL;
        // SAFETY: a zeroed record is valid, and stays so if there is nothing to report.
        let (code, value) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            call("waitid", || libc::waitid(libc::P_PIDFD, self.fd() as libc::id_t, &mut info, flags))?;
            (info.si_code, info.si_status())
        };
        Ok(match code {
            libc::CLD_EXITED => Some(Status(value << 8)),
            libc::CLD_KILLED => Some(Status(value)),
            libc::CLD_DUMPED => Some(Status(value | Status::CORE_DUMPED)),
            _ => None,
        })
    }

    /// The status of a child that something else reaped, which Linux keeps since 6.15. `None` while
    /// that reaping is under way: the descriptor is woken again when it is done.
    pub fn recall(&self) -> Result<Option<Status>> {
        // A question that arrives in the midst of the reaping finds neither the process nor its status.
        self.recall_once().or_else(|_| self.recall_once())
    }

    fn recall_once(&self) -> Result<Option<Status>> {
        let exit = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: a zeroed record is valid, and the request carries its size.
        let info = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = exit;
            call("ioctl", || libc::ioctl(self.fd(), libc::PIDFD_GET_INFO, &mut info))?;
            info
        };
        match info.mask & exit {
            0 if info.ppid == std::process::id() => Ok(None),
            0 => Err(Errno::ECHILD),
            _ => Ok(Some(Status(info.exit_code))),
        }
    }
}

fn kill(target: Pid, signal: i32) -> Result<()> {
    // SAFETY: no pointers are passed.
    call("kill", || unsafe { libc::kill(target, signal) }).map(drop)
}

/// Kills and reaps a child that was started a moment ago, with its group if it leads one.
pub fn destroy(child: Pid, leads_group: bool) {
    if kill(if leads_group { -child } else { child }, libc::SIGKILL).is_ok() {
        let _ = call("waitpid", || nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(child), None));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_tells_an_exit_from_a_death_and_from_a_stop() {
        let parts = |status: Status| (status.exit_code(), status.signal(), status.core_dumped());
        assert_eq!(parts(Status(0x8300)), (Some(0x83), None, false));
        assert_eq!(parts(Status(libc::SIGTERM)), (None, Some(libc::SIGTERM), false));
        assert_eq!(parts(Status(libc::SIGSEGV | 0x80)), (None, Some(libc::SIGSEGV), true));
        assert!(Status(0).is_final() && !Status(0x137f).is_final() && !Status(0xffff).is_final());
    }
}
