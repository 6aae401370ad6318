//! One operating-system process, started by us or merely observed, and its pipes.

mod input;
mod launch;
mod life;
mod output;
mod pipe;
mod timeout;

pub use launch::Stdio;
pub use output::ReadBudget;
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
use input::Input;
use launch::failed;
use output::Output;
use std::collections::{BTreeSet, VecDeque};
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
    /// Its stdin, stdout and stderr.
    pub stdio: [Stdio; 3],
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

/// Where the status comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reaping {
    /// It is our child.
    Ours,
    /// It is not, although a status was asked for.
    Impossible,
    Unwanted,
}

/// See the module.
pub struct Process {
    state: State,
    recipe: Option<Recipe>,
    pid: Option<Pid>,
    pidfd: Option<PidFd>,
    leads_group: bool,
    reaping: Reaping,
    may_have_ended: bool,
    has_gone: bool,
    output_grace: u64,
    status: Option<Status>,
    countdown: Countdown,
    stdin: Input,
    outputs: [Output; 2],
    is_paused: bool,
    errors: VecDeque<Box<Error>>,
}

impl Process {
    /// A child that attachment will start.
    pub fn spawning(recipe: Recipe, pace: ReadBudget, marks: Watermarks) -> Self {
        Self {
            leads_group: recipe.program.leads_group,
            stdin: Input::new(Some(marks).filter(|_| recipe.stdio[0] == Stdio::Pipe)),
            outputs: Output::both(pace),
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
            reaping: if reaps { Reaping::Ours } else { Reaping::Unwanted },
            may_have_ended: false,
            has_gone: false,
            output_grace: 0,
            status: None,
            countdown: Countdown::Off,
            stdin: Input::new(None),
            outputs: Output::both(ReadBudget::default()),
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

    /// Whether the timeout struck while it ran.
    pub fn timed_out(&self) -> bool {
        self.countdown.has_timed_out()
    }

    /// The bytes queued for its stdin.
    pub fn pending_stdin_bytes(&self) -> u64 {
        self.stdin.pending()
    }

    /// Before attachment: one of the child's standard descriptors is to be a copy of `fd`.
    pub fn redirect(&mut self, standard: usize, fd: i32) {
        if let Some(stdio) = self.recipe.as_mut().and_then(|recipe| recipe.stdio.get_mut(standard)) {
            *stdio = Stdio::Descriptor(fd);
        }
    }

    /// Says whether the caller may go on writing; `None` if the bytes were not accepted.
    pub fn write_stdin(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Result<Option<bool>> {
        self.stdin.check_open()?;
        if self.stdin.is_broken() {
            return Ok(None);
        }
        Ok(self.stdin.write(cx, bytes).map_err(|error| self.report(cx, error)).ok())
    }

    /// The child sees end of file after the bytes that are queued.
    pub fn close_stdin(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.stdin.close(cx)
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
        if self.state != State::Running && !self.has_gone {
            return refuse("Process is not running");
        }
        let pidfd = self.pidfd.as_ref().filter(|_| !self.has_gone);
        unless_gone(pidfd.map_or(Ok(()), |pidfd| pidfd.signal(signal)))
    }

    /// Signals whatever is left of its group, until the last callback has returned.
    pub fn signal_group(&self, signal: i32) -> Result<()> {
        if !self.leads_group {
            return refuse("the Process was not spawned with process_group => 1");
        }
        match &self.pidfd {
            Some(leader) => unless_gone(leader.signal_group(signal)),
            None if self.has_gone || self.state == State::Running => Ok(()),
            None => refuse("Process is not running"),
        }
    }

    fn report(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        self.errors.push_back(error);
        cx.request_callbacks();
    }
}

fn unless_gone(sent: crate::sys::Result<()>) -> Result<()> {
    match sent {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(errno) => Err(failed("signal")(errno).into()),
    }
}

/// The attached Processes, by number.
#[derive(Default)]
pub(crate) struct Index(BTreeSet<(Pid, u64)>);

impl Runtime {
    /// Other code has reaped a child. Says whether a Process was waiting for that status.
    pub fn process_reaped(&mut self, pid: Pid, status: Status) -> bool {
        let handles: Vec<_> =
            self.shared::<Index>().0.range((pid, 0)..=(pid, u64::MAX)).map(|key| key.1).collect();
        let mut was_awaited = false;
        for handle in handles.into_iter().filter(|_| status.is_final()) {
            self.with(Handle(handle), CallSite::Background, |body, cx| {
                let process = body.as_any_mut().downcast_mut::<Process>().filter(|_| cx.is_ours());
                if let Some(process) = process.filter(|it| it.reaping == Reaping::Ours && it.status.is_none())
                {
                    process.status = Some(status);
                    was_awaited = true;
                }
            });
        }
        was_awaited
    }
}
