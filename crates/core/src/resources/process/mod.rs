//! One operating-system process, started by us or merely observed, and its pipes.

mod events;
mod launch;
mod output;
mod pipe;
mod stdin;
mod timeout;

pub use launch::Wiring;
pub use output::Reading;
pub use timeout::Timeout;

use crate::base::error::{Error, Result, refuse};
use crate::base::handle::Handle;
use crate::base::output_queue::Watermarks;
use crate::base::state::ObjectState;
use crate::engine::resource::{CallSite, Context};
use crate::engine::runtime::Runtime;
use crate::sys::Errno;
use crate::sys::process::{Pid, PidFd, Status};
use crate::sys::spawn::Program;
use crate::sys::terminal::{Pty, Size};
use launch::failed;
use output::Output;
use std::collections::{BTreeSet, VecDeque};
use std::os::fd::RawFd;
use stdin::Stdin;
use timeout::Countdown;

// The parts under which its descriptors are registered.
const STDIN: u32 = 0;
const STDOUT: u32 = 1;
const STDERR: u32 = 2;
const PIDFD: u32 = 3;

/// A child to be started.
pub struct Recipe {
    /// What to run.
    pub program: Program,
    /// Its descriptors by number: stdin, stdout and stderr first, in that order.
    pub descriptors: Vec<(RawFd, Wiring)>,
    /// The size of its terminal, if it is to have one.
    pub terminal: Option<Size>,
    /// How long it may take.
    pub timeout: Option<Timeout>,
    /// How long after its exit its descendants may go on writing to the pipes, in nanoseconds.
    pub output_grace: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unattached,
    Running,
    /// The exit has been seen, but a descendant holds an output pipe open.
    AwaitingEof,
    /// The exit has been seen, and the last output is being delivered.
    Draining,
    Exited,
    Failed,
    NotInherited,
}

/// Whether the exit status is collected.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reaping {
    /// It is our child, and we reap it.
    Wanted,
    /// A status was asked for, but it is not our child.
    NotOurChild,
    Unwanted,
}

/// A process, from before it starts until its last callback.
pub struct Process {
    state: State,
    recipe: Option<Recipe>,
    pid: Option<Pid>,
    pidfd: Option<PidFd>,
    leads_group: bool,
    reaping: Reaping,
    /// The pidfd was readable, and the status has not been asked for since.
    is_exit_check_due: bool,
    has_ended: bool,
    output_grace: u64,
    status: Option<Status>,
    countdown: Countdown,
    /// Open until the end: closing it would hang up on a child that has only closed its descriptors.
    pty: Option<Pty>,
    has_terminal: bool,
    stdin: Stdin,
    outputs: [Output; 2],
    is_paused: bool,
    errors: VecDeque<Box<Error>>,
}

impl Process {
    /// A child that attachment will start.
    pub fn spawning(recipe: Recipe, reading: Reading, marks: Watermarks) -> Self {
        let has_terminal = recipe.terminal.is_some();
        let is_writable = has_terminal || recipe.descriptors.contains(&(0, Wiring::Pipe));
        Self {
            leads_group: recipe.program.leads_group(),
            has_terminal,
            stdin: Stdin::new(is_writable.then_some(marks), has_terminal),
            outputs: Output::both(reading, has_terminal),
            output_grace: recipe.output_grace,
            recipe: Some(recipe),
            pid: None,
            ..Self::observing(0, true)
        }
    }

    /// A process that exists already.
    pub fn observing(pid: Pid, reaps: bool) -> Self {
        Self {
            state: State::Unattached,
            recipe: None,
            pid: Some(pid),
            pidfd: None,
            leads_group: false,
            reaping: if reaps { Reaping::Wanted } else { Reaping::Unwanted },
            is_exit_check_due: false,
            has_ended: false,
            output_grace: 0,
            status: None,
            countdown: Countdown::Off,
            pty: None,
            has_terminal: false,
            stdin: Stdin::new(None, false),
            outputs: Output::both(Reading::default(), false),
            is_paused: false,
            errors: VecDeque::new(),
        }
    }

    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        match self.state {
            State::Unattached => ObjectState::Unattached,
            State::Running | State::AwaitingEof | State::Draining => ObjectState::Running,
            State::Exited => ObjectState::Exited,
            State::Failed => ObjectState::Failed,
            State::NotInherited => ObjectState::NotInherited,
        }
    }

    /// Its number, once it has one.
    pub fn pid(&self) -> Option<Pid> {
        self.pid
    }

    /// How it ended, once the exit has been seen.
    pub fn status(&self) -> Option<Status> {
        self.status.filter(|_| self.state != State::Running)
    }

    /// Whether the timeout expired while it ran.
    pub fn timed_out(&self) -> bool {
        self.countdown.has_timed_out()
    }

    /// The bytes queued for its stdin.
    pub fn pending_stdin_bytes(&self) -> u64 {
        self.stdin.pending()
    }

    /// Before attachment: the child's descriptor `number` is to be a copy of `fd`.
    pub fn redirect(&mut self, number: RawFd, fd: RawFd) {
        let Some(recipe) = &mut self.recipe else { return };
        match recipe.descriptors.iter_mut().find(|(other, _)| *other == number) {
            Some((_, wiring)) => *wiring = Wiring::Descriptor(fd),
            None => recipe.descriptors.push((number, Wiring::Descriptor(fd))),
        }
    }

    /// Sets the size of its terminal, which sends it `SIGWINCH`. Does nothing once it has ended.
    pub fn resize(&mut self, size: Size) -> Result<()> {
        if !self.has_terminal {
            return refuse("the Process was not spawned with pty");
        }
        if let Some(recipe) = &mut self.recipe {
            recipe.terminal = Some(size);
        }
        Ok(self.pty.as_ref().map_or(Ok(()), |pty| pty.resize(size)).map_err(failed("resize"))?)
    }

    /// Says whether the caller may go on writing; `None` if the bytes were not accepted.
    pub fn write_stdin(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Result<Option<bool>> {
        if !self.stdin.check_writable()? {
            return Ok(None);
        }
        Ok(self.stdin.write(cx, bytes).map_err(|error| self.report(cx, error)).ok())
    }

    /// The child sees end of file after the bytes that are queued.
    pub fn close_stdin(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if let Err(error) = self.stdin.close(cx)? {
            self.report(cx, error);
        }
        Ok(())
    }

    /// Stops or starts reading stdout and stderr.
    pub fn set_paused(&mut self, cx: &mut Context<'_>, is_paused: bool) -> Result<()> {
        if self.state == State::Running && is_paused != self.is_paused {
            if let Err(errno) = self.watch_outputs(cx, !is_paused) {
                let _ = self.watch_outputs(cx, false);
                return Err(failed("watch")(errno).into());
            }
        }
        self.is_paused = is_paused;
        Ok(())
    }

    /// Signals the process, unless it has gone.
    pub fn signal(&self, signal: i32) -> Result<()> {
        if self.state != State::Running && !self.has_ended {
            return refuse("Process is not running");
        }
        let pidfd = self.pidfd.as_ref().filter(|_| !self.has_ended);
        ignore_missing(pidfd.map_or(Ok(()), |pidfd| pidfd.signal(signal)))
    }

    /// Signals whatever is left of its group, until the last callback has returned.
    pub fn signal_group(&self, signal: i32) -> Result<()> {
        if !self.leads_group {
            return refuse("the Process was not spawned with process_group => 1");
        }
        match &self.pidfd {
            Some(leader) => ignore_missing(leader.signal_group(signal)),
            None if self.has_ended || self.state == State::Running => Ok(()),
            None => refuse("Process is not running"),
        }
    }

    fn report(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        self.errors.push_back(error);
        cx.request_callbacks();
    }
}

fn ignore_missing(sent: crate::sys::Result<()>) -> Result<()> {
    match sent {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(errno) => Err(failed("signal")(errno).into()),
    }
}

/// The attached Processes, by number.
#[derive(Default)]
pub(crate) struct ByPid(BTreeSet<(Pid, u64)>);

impl Runtime {
    /// Other code has reaped a child. Says whether a Process was waiting for that status.
    pub fn process_reaped(&mut self, pid: Pid, status: Status) -> bool {
        let handles: Vec<_> =
            self.shared::<ByPid>().0.range((pid, 0)..=(pid, u64::MAX)).map(|key| key.1).collect();
        let mut was_awaited = false;
        for handle in handles.into_iter().filter(|_| status.is_final()) {
            self.with(Handle(handle), CallSite::Background, |body, cx| {
                let process = body.as_any_mut().downcast_mut::<Process>().filter(|_| cx.is_ours());
                if let Some(process) =
                    process.filter(|it| it.reaping == Reaping::Wanted && it.status.is_none())
                {
                    process.status = Some(status);
                    was_awaited = true;
                }
            });
        }
        was_awaited
    }
}
