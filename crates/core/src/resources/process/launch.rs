//! Starting a child with its descriptors in place.

use crate::base::error::{Error, ErrorKind, Result};
use crate::sys::process::{self, Pid, PidFd};
use crate::sys::spawn::{self, Action, Program};
use crate::sys::terminal::{Pty, Size};
use crate::sys::{self, Errno, io};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Where one of the child's descriptors leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wiring {
    /// Where ours of that number does.
    Inherit,
    /// To us. The child reads its stdin, and writes any other.
    Pipe,
    /// To the child's new terminal.
    Terminal,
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
    /// Our ends, each with the number that the other end has in the child.
    pub ends: Vec<(RawFd, OwnedFd)>,
    pub pty: Option<Pty>,
}

pub(super) fn failed(operation: &'static str) -> impl Fn(Errno) -> Box<Error> {
    move |errno| Error::system(ErrorKind::Process, operation, errno)
}

/// After an error no descriptor or child is left.
pub(super) fn launch(
    program: &Program,
    descriptors: &[(RawFd, Wiring)],
    size: Option<Size>,
) -> Result<Child> {
    let pty = size.map(Pty::open).transpose().map_err(failed("openpty"))?;
    let plan = Plan::new(descriptors, pty.as_ref())?;
    // A program that could not be watched must not get to run at all.
    PidFd::open(std::process::id() as Pid).map_err(failed("pidfd_open"))?;
    let pid = spawn::spawn(program, &plan.actions).map_err(|errno| cannot_start(program, errno))?;
    let pidfd = match PidFd::open(pid) {
        Ok(pidfd) => Some(pidfd),
        // Some kernels give one of the last two for a process that is just being reaped.
        Err(Errno::ESRCH | Errno::EINVAL | Errno::ENOENT) => None,
        Err(errno) => {
            process::destroy(pid, program.leads_group());
            return Err(failed("pidfd_open")(errno).into());
        }
    };
    Ok(Child { pid, pidfd, ends: plan.ours, pty })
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

/// The actions that give the child its descriptors.
#[derive(Default)]
struct Plan {
    actions: Vec<Action>,
    /// The numbers that the actions overwrite. No action may read from one of these.
    targets: Vec<RawFd>,
    ours: Vec<(RawFd, OwnedFd)>,
    /// Held open until the child has started.
    theirs: Vec<OwnedFd>,
}

impl Plan {
    fn new(descriptors: &[(RawFd, Wiring)], pty: Option<&Pty>) -> Result<Self> {
        let mut plan = Self { targets: descriptors.iter().map(|&(to, _)| to).collect(), ..Self::default() };
        for &(to, wiring) in descriptors {
            let operation = if wiring == Wiring::Pipe { "pipe2" } else { "posix_spawn" };
            plan.wire(to, wiring, pty).map_err(failed(operation))?;
        }
        // The child has a handle only under the numbers that it was given for.
        for &(_, wiring) in descriptors {
            match wiring {
                Wiring::Descriptor(from) if !plan.targets.contains(&from) => {
                    plan.actions.push(Action::Close(from))
                }
                _ => {}
            }
        }
        Ok(plan)
    }

    fn wire(&mut self, to: RawFd, wiring: Wiring, pty: Option<&Pty>) -> sys::Result<()> {
        match wiring {
            Wiring::Inherit => {
                spawn::reopen_blocking(to).map_or(Ok(()), |blocking| self.give(blocking, to))?
            }
            Wiring::Descriptor(from) => match spawn::reopen_blocking(from) {
                Some(blocking) => self.give(blocking, to)?,
                None => self.copy(from, to)?,
            },
            Wiring::Pipe => {
                let (reader, writer) = spawn::pipe()?;
                let (ours, theirs) = if to == 0 { (writer, reader) } else { (reader, writer) };
                io::prepare(ours.as_raw_fd())?;
                self.ours.push((to, ours));
                self.give(theirs, to)?;
            }
            Wiring::Terminal => {
                let pty = pty.ok_or(Errno::ENOTTY)?;
                self.ours.push((to, io::duplicate(pty.fd())?));
                self.actions.push(Action::OpenTerminal { number: pty.number(), to });
            }
            Wiring::Null => self.actions.push(Action::OpenNull(to)),
            // With stdout closed, its number may be one of the library's descriptors.
            Wiring::Stdout if !self.sets(1) && !spawn::survives_exec(1) => {
                self.actions.push(Action::Close(to))
            }
            Wiring::Stdout => self.actions.push(Action::Copy { from: 1, to }),
        }
        Ok(())
    }

    fn sets(&self, fd: RawFd) -> bool {
        self.actions.iter().any(|action| match *action {
            Action::Copy { to, .. } | Action::OpenNull(to) | Action::OpenTerminal { to, .. } => to == fd,
            Action::Close(_) => false,
        })
    }

    fn give(&mut self, source: OwnedFd, to: RawFd) -> sys::Result<()> {
        let from = source.as_raw_fd();
        self.theirs.push(source);
        self.copy(from, to)
    }

    fn copy(&mut self, mut from: RawFd, to: RawFd) -> sys::Result<()> {
        // Each duplicate stays open, so the next gets another number.
        while self.targets.contains(&from) {
            let duplicate = io::duplicate(from)?;
            from = duplicate.as_raw_fd();
            self.theirs.push(duplicate);
        }
        self.actions.push(Action::Copy { from, to });
        Ok(())
    }
}
