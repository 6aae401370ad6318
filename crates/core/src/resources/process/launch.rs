//! Starting a child with its three standard descriptors in place.

use crate::base::error::{Error, ErrorKind, Result};
use crate::sys::process::{self, Pid, PidFd};
use crate::sys::spawn::{self, Action, Program};
use crate::sys::{self, Errno, io};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Where one of the child's standard descriptors leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stdio {
    /// Where ours does.
    Inherit,
    /// To us.
    Pipe,
    /// To the null device.
    Null,
    /// Where the child's stdout does.
    Stdout,
    /// Where this descriptor of the program does, at attachment.
    Descriptor(RawFd),
}

/// A child that has just started.
pub(super) struct Child {
    pub pid: Pid,
    /// `None` if something else has reaped it already.
    pub pidfd: Option<PidFd>,
    /// Our ends, by the child's descriptor number.
    pub pipes: [Option<OwnedFd>; 3],
}

pub(super) fn failed(operation: &'static str) -> impl Fn(Errno) -> Box<Error> {
    move |errno| Error::system(ErrorKind::Process, operation, errno)
}

/// After an error no descriptor or child is left.
pub(super) fn launch(program: &Program, stdio: [Stdio; 3]) -> Result<Child> {
    let wiring = Wiring::new(stdio)?;
    // A program that could not be watched must not get to run at all.
    PidFd::open(std::process::id() as Pid).map_err(failed("pidfd_open"))?;
    let pid = spawn::spawn(program, &wiring.actions).map_err(|errno| cannot_start(program, errno))?;
    let pidfd = match PidFd::open(pid) {
        Ok(pidfd) => Some(pidfd),
        // Some kernels give one of the last two for a process that is just being reaped.
        Err(Errno::ESRCH | Errno::EINVAL | Errno::ENOENT) => None,
        Err(errno) => {
            process::destroy(pid, program.leads_group);
            return Err(failed("pidfd_open")(errno).into());
        }
    };
    Ok(Child { pid, pidfd, pipes: wiring.ours })
}

/// The call does not say whether the program or the directory was at fault, so both are named.
fn cannot_start(program: &Program, errno: Errno) -> Box<Error> {
    let mut message = [b"cannot start ", program.arguments[0].as_bytes()].concat();
    if let Some(directory) = &program.directory {
        message.extend([b" in ", directory.as_bytes()].concat());
    }
    message.extend(format!(": {errno}").bytes());
    failed("posix_spawn")(errno).with("message", message)
}

#[derive(Default)]
struct Wiring {
    actions: Vec<Action>,
    ours: [Option<OwnedFd>; 3],
    /// All above 2, so that no action overwrites the source of a later one.
    theirs: Vec<OwnedFd>,
}

impl Wiring {
    fn new(stdio: [Stdio; 3]) -> Result<Self> {
        let mut wiring = Self::default();
        for (to, source) in (0..).zip(stdio) {
            let shared = match source {
                Stdio::Inherit => Some(to),
                Stdio::Descriptor(from) => Some(from),
                _ => None,
            };
            if let Some(blocking) = shared.and_then(spawn::reopen_blocking) {
                wiring.give(blocking, to);
                continue;
            }
            match source {
                Stdio::Inherit => {}
                Stdio::Pipe => wiring.pipe(to).map_err(failed("pipe2"))?,
                Stdio::Null => wiring.actions.push(Action::OpenNull(to)),
                // With stdout closed, its number may be one of the library's descriptors.
                Stdio::Stdout if !wiring.sets(1) && !spawn::survives_exec(1) => {
                    wiring.actions.push(Action::Close(to));
                }
                Stdio::Stdout => wiring.actions.push(Action::Copy { from: 1, to }),
                Stdio::Descriptor(from @ 3..) => wiring.actions.push(Action::Copy { from, to }),
                Stdio::Descriptor(low) => wiring.give(io::duplicate(low).map_err(failed("posix_spawn"))?, to),
            }
        }
        for source in stdio {
            if let Stdio::Descriptor(original @ 3..) = source {
                wiring.actions.push(Action::Close(original));
            }
        }
        Ok(wiring)
    }

    fn sets(&self, fd: RawFd) -> bool {
        self.actions
            .iter()
            .any(|it| matches!(*it, Action::Copy { to, .. } | Action::OpenNull(to) if to == fd))
    }

    fn pipe(&mut self, to: RawFd) -> sys::Result<()> {
        let (reader, writer) = spawn::pipe()?;
        let (ours, theirs) = if to == sys::io::STDIN_FILENO { (writer, reader) } else { (reader, writer) };
        io::prepare(ours.as_raw_fd())?;
        self.ours[to as usize] = Some(ours);
        self.give(theirs, to);
        Ok(())
    }

    fn give(&mut self, source: OwnedFd, to: RawFd) {
        self.actions.push(Action::Copy { from: source.as_raw_fd(), to });
        self.theirs.push(source);
    }
}
