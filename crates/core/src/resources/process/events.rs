//! A Process in its Loop: attachment, readiness, and the order of its callbacks.

use super::launch::{failed, launch};
use super::timeout::{Countdown, GroupTimeout};
use super::{Output, PIDFD, Process, Reaping, STDIN, State};
use crate::base::error::Result;
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::{AbandonReason, Context, Next, Resource, ResourceKind};
use crate::sys::epoll::Events;
use crate::sys::process::{self, PidFd, Status};
use crate::sys::{self, Errno};

impl Process {
    fn start(&mut self, cx: &Context<'_>) -> Result<()> {
        if let Some(recipe) = &self.recipe {
            let mut child = launch(&recipe.program, &recipe.descriptors, recipe.terminal)?;
            (self.pid, self.pidfd, self.pty) = (Some(child.pid), child.pidfd, child.pty);
            self.stdin.pipe.open(&mut child.ends);
            self.outputs.iter_mut().for_each(|output| output.pipe.open(&mut child.ends));
            self.countdown = recipe.timeout.map_or(Countdown::Off, |it| Countdown::start(it, cx.now()));
        } else if let Some(pid) = self.pid {
            let pidfd = self.pidfd.insert(PidFd::open(pid).map_err(failed("pidfd_open"))?);
            if self.reaping == Reaping::Wanted && !pidfd.is_unreaped_child() {
                self.reaping = Reaping::NotOurChild;
            }
        }
        Ok(())
    }

    fn register(&mut self, cx: &mut Context<'_>) -> sys::Result<()> {
        match &self.pidfd {
            // Edge-triggered: while a debugger holds back the status, the pidfd is readable all the time.
            Some(pidfd) => cx.watch(pidfd.fd(), PIDFD, Events::READ | Events::EDGE)?,
            None => {
                self.is_exit_check_due = true;
                cx.schedule_next_turn();
            }
        }
        self.watch_outputs(cx, !self.is_paused)?;
        cx.set_alarm(self.countdown.deadline())
    }

    pub(super) fn watch_outputs(&mut self, cx: &mut Context<'_>, is_reading: bool) -> sys::Result<()> {
        self.outputs.iter_mut().try_for_each(|output| output.set_reading(cx, is_reading))
    }

    fn flush_stdin(&mut self, cx: &mut Context<'_>) {
        self.errors.extend(self.stdin.flush(cx).err());
        cx.request_callbacks();
    }

    /// `None` if the status is still to come.
    fn exit_status(&self) -> sys::Result<Option<Status>> {
        let lost = Errno::ECHILD;
        match &self.pidfd {
            _ if self.status.is_some() => Ok(self.status),
            Some(pidfd) if self.reaping == Reaping::Wanted => match pidfd.reap() {
                Err(errno) if errno == lost => pidfd.recall().or(Err(lost)),
                outcome => outcome,
            },
            _ => Err(lost),
        }
    }

    fn notice_exit(&mut self, cx: &mut Context<'_>) {
        if self.reaping != Reaping::Unwanted {
            match self.exit_status() {
                Ok(None) => return,
                Ok(status) => self.status = status,
                Err(errno) => {
                    self.has_ended = true;
                    self.errors.push_back(failed("waitid")(errno));
                    return self.end(cx, State::Failed);
                }
            }
        }
        self.has_ended = true;
        self.stop_watching(cx);
        if self.output_grace == 0 || self.timed_out() || !self.outputs.iter().any(Output::has_writer) {
            self.begin_drain(cx);
        } else if let Err(errno) = self.await_eof(cx) {
            self.errors.push_back(failed("watch")(errno));
            self.begin_drain(cx);
        }
    }

    /// The wait ends with the pipes, the grace period or the timeout, whichever is first.
    fn await_eof(&mut self, cx: &mut Context<'_>) -> sys::Result<()> {
        self.state = State::AwaitingEof;
        self.watch_outputs(cx, true)?;
        let end = cx.now().saturating_add(self.output_grace);
        cx.set_alarm(Some(self.countdown.deadline().map_or(end, |timeout| timeout.min(end))))
    }

    /// From now on its end does not wait for descendants that hold its pipes.
    pub fn end_grace(&mut self, cx: &mut Context<'_>) {
        self.output_grace = 0;
        if self.state == State::AwaitingEof {
            self.begin_drain(cx);
            cx.schedule_next_turn();
        }
    }

    fn begin_drain(&mut self, cx: &mut Context<'_>) {
        self.state = State::Draining;
        let _ = cx.set_alarm(None);
        self.outputs.iter_mut().for_each(Output::begin_final_drain);
    }

    fn stop_watching(&mut self, cx: &mut Context<'_>) {
        if let Some(pidfd) = &self.pidfd {
            cx.unwatch(pidfd.fd(), PIDFD);
        }
        if let Some(pid) = self.pid {
            let key = (pid, cx.handle.0);
            cx.shared::<super::ByPid>().0.remove(&key);
        }
        let _ = cx.set_alarm(None);
        self.stdin.discard(cx);
        self.stdin.take_drain();
    }

    fn end(&mut self, cx: &mut Context<'_>, state: State) {
        self.state = state;
        self.stop_watching(cx);
        self.outputs.iter_mut().for_each(|output| output.close(cx));
        self.pty = None;
        cx.retire();
    }

    fn release(&mut self, cx: &mut Context<'_>) {
        if let Some(leader) = self.pidfd.take().filter(|_| self.leads_group && cx.is_ours()) {
            GroupTimeout::start(cx, leader, self.countdown);
        }
        cx.release();
    }

    fn next_call(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if cx.is_in_turn() && self.state == State::Running && std::mem::take(&mut self.is_exit_check_due) {
            self.notice_exit(cx);
        }
        if self.state == State::AwaitingEof && !self.outputs.iter().any(Output::is_open) {
            self.begin_drain(cx);
        }
        if let Some(error) = self.errors.pop_front() {
            return Some(cx.call_with(Callback::OnError, [error.into()]));
        }
        if self.stdin.take_drain() {
            return Some(cx.call(Callback::OnStdinDrain));
        }
        match self.state {
            State::Running | State::AwaitingEof if cx.is_in_turn() => self.next_output(cx),
            State::Draining if cx.is_in_turn() => self.next_output(cx).or_else(|| {
                self.end(cx, State::Exited);
                Some(cx.call(Callback::OnExit))
            }),
            _ => None,
        }
    }

    fn next_output(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        self.outputs.iter_mut().find_map(|output| output.next(cx, &mut self.errors))
    }
}

impl Resource for Process {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Process)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.start(cx)?;
        let is_spawned = self.recipe.take().is_some();
        if let Err(errno) = self.register(cx) {
            if let Some(pid) = self.pid.filter(|_| is_spawned && self.pidfd.is_some()) {
                process::destroy(pid, self.leads_group);
            }
            self.abandon(cx, AbandonReason::Dropped);
            cx.release();
            return Err(failed("watch")(errno).into());
        }
        self.state = State::Running;
        let key = self.pid.map(|pid| (pid, cx.handle.0));
        cx.shared::<super::ByPid>().0.extend(key);
        self.flush_stdin(cx);
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        match part {
            PIDFD => self.is_exit_check_due = true,
            STDIN => self.flush_stdin(cx),
            _ if ready != Events::NONE => self.outputs[part as usize - 1].ready(),
            _ => {}
        }
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        if self.state == State::AwaitingEof {
            return self.begin_drain(cx);
        }
        // A process that ended in time has not timed out, however late the Loop hears of it.
        let Some(pidfd) = self.pidfd.as_ref().filter(|pidfd| !pidfd.has_ended()) else { return };
        if let Some(signal) = self.countdown.take_signal(cx.now()) {
            let sent = if self.leads_group { pidfd.signal_group(signal) } else { pidfd.signal(signal) };
            self.errors.extend(sent.err().filter(|&errno| errno != Errno::ESRCH).map(failed("signal")));
        }
        self.errors.extend(cx.set_alarm(self.countdown.deadline()).err().map(failed("watch")));
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        let call = self.next_call(cx)?;
        let is_ending = match self.state {
            State::Unattached | State::Running => false,
            State::AwaitingEof => !self.outputs.iter().any(Output::is_open),
            _ => true,
        };
        Some(Next::Call(if is_ending { call.guarded() } else { call }))
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, died: bool) {
        match self.state {
            State::Draining if died => {
                self.outputs.iter_mut().for_each(|it| it.skip_rest_after(cx, callback))
            }
            State::Exited if callback == Callback::OnExit => self.release(cx),
            State::Failed if self.errors.is_empty() => self.release(cx),
            _ => {}
        }
    }

    fn interrupt(&mut self, cx: &mut Context<'_>) {
        self.outputs.iter_mut().for_each(|output| output.end_run(cx));
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        let state = match self.state {
            State::Exited | State::Failed => self.state,
            _ if why == AbandonReason::NotInherited => State::NotInherited,
            State::AwaitingEof | State::Draining => State::Exited,
            _ => State::Failed,
        };
        self.end(cx, state);
        self.errors.clear();
        self.pidfd = None;
    }

    fn awaits_real_time(&self) -> bool {
        self.state == State::Running
    }
}
