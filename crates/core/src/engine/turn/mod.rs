//! The one turn that every driver shares, as a state machine that the host steps through.
//!
//! The host calls [`Run::begin`], then [`Run::next`] until it says `Done`, and always
//! [`Run::end`], also when an exception is passing. No borrow spans a callback.

mod fast_path;
mod source;
#[cfg(test)]
mod tests;
mod wait;

use crate::base::clock::nanoseconds;
use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::engine::callback::{Call, Callback};
use crate::engine::defer::{Batch, Moment};
use crate::engine::runtime::Runtime;
use crate::engine::stats::Stopwatch;
use crate::sys::io::UninitBuf;
use crate::sys::time::monotonic;
use source::Source;
use std::sync::atomic::AtomicI32;

const LONGEST_RUN_FOR: f64 = 18_446_744_073.0;

/// Which of the Loop's drivers was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum RunMode {
    /// Until `stop`.
    Run,
    /// Until `stop`, or until nothing is alive.
    RunUntilIdle,
    /// Until `stop`, or for some seconds.
    RunFor,
    /// One turn, waiting at most some milliseconds.
    RunOnce,
    /// One turn, without waiting.
    Poll,
    /// One turn, waiting at most some seconds; it may nest, and ignores `stop`.
    Turn,
    /// No turn: only the callbacks that one resource's method left.
    MethodCallbacks,
}

/// What the host does next.
pub enum Step {
    /// Runs a callback.
    Call(Call),
    /// Makes the runtime's changes.
    Changes,
    /// Runs its own pending signal handlers.
    Signals,
    /// Ends the run.
    Done,
}

/// How the last callback ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Outcome {
    /// It returned, or there was none.
    Returned,
    /// It died, and the host has dealt with the exception.
    Handled,
    /// It died, and the exception goes on once its source has no callback left.
    Pending,
}

#[derive(Clone, Copy)]
enum Limit {
    None,
    NoWait,
    /// On the kernel's clock.
    Real(u64),
    /// On the clock that deadlines follow.
    Clock(u64),
}

#[derive(Clone, Copy)]
enum Stage {
    ForkRequests { batch: Batch, is_last: bool },
    Wait,
    Dispatch,
    Done,
}

/// One call of a driver. It lives on the host's stack.
#[derive(Clone, Copy)]
pub struct Run {
    loop_id: Handle,
    mode: RunMode,
    limit: Limit,
    stage: Stage,
    source: Source,
    /// The callback that the host is running, and whose it is.
    running: Option<(Handle, Callback)>,
    is_unwinding: bool,
    /// Counted in the Loop's depth. False while a fork request runs.
    is_counted: bool,
    /// Counts the callbacks that followed one another by `FastPath::Repeat`.
    repeats: u8,
    ready_count: usize,
    dispatch_time: Stopwatch,
}

impl Run {
    fn new(loop_id: Handle, mode: RunMode, limit: Limit, stage: Stage, source: Source) -> Self {
        let (is_unwinding, is_counted, dispatch_time) =
            (false, mode != RunMode::MethodCallbacks, Stopwatch::default());
        Self {
            loop_id,
            mode,
            limit,
            stage,
            source,
            running: None,
            is_unwinding,
            is_counted,
            repeats: 0,
            ready_count: 0,
            dispatch_time,
        }
    }

    /// Starts a run. `time` is the driver's argument; for `MethodCallbacks`, `handle` is the resource.
    #[inline]
    pub fn begin(runtime: &mut Runtime, handle: Handle, mode: RunMode, time: f64) -> Result<Self> {
        if mode == RunMode::MethodCallbacks {
            let source = Source::Resource { handle, then: Handle::NONE };
            return Ok(Self::new(Handle::NONE, mode, Limit::None, Stage::Done, source));
        }
        let event_loop = crate::engine::event_loop::usable(&mut runtime.loops, handle)?;
        if mode != RunMode::Turn && event_loop.depth > 0 {
            return refuse("the Loop is already running; only turn() may nest");
        }
        let limit = Limit::of(mode, time, || runtime.clock.now())?;
        let stats = &mut event_loop.poller.stats;
        match mode {
            RunMode::Run => stats.run_calls += 1,
            RunMode::RunFor => stats.run_for_calls += 1,
            RunMode::RunOnce => stats.run_once_calls += 1,
            RunMode::Poll => stats.poll_calls += 1,
            RunMode::RunUntilIdle | RunMode::Turn | RunMode::MethodCallbacks => {}
        }
        event_loop.stopping &= event_loop.depth > 0;
        event_loop.depth += 1;
        let stage = Stage::ForkRequests { batch: event_loop.fork_requests.batch(), is_last: false };
        Ok(Self::new(handle, mode, limit, stage, Source::None))
    }

    /// The number of ready sources in the latest turn.
    pub fn ready_count(&self) -> usize {
        self.ready_count
    }

    /// Goes on until the host is needed. `signals` is non-zero while the host has handlers to run.
    /// A callback's bytes may be read into `room`, which may be empty.
    #[inline(never)]
    pub fn next(
        &mut self,
        runtime: &mut Runtime,
        outcome: Outcome,
        signals: &AtomicI32,
        room: &mut UninitBuf,
    ) -> Result<Step> {
        self.is_unwinding |= outcome == Outcome::Pending;
        self.finish_callback(runtime, outcome != Outcome::Returned);
        loop {
            runtime.flush_batch_if_due(self.loop_id);
            if !runtime.changes().is_empty() {
                return Ok(Step::Changes);
            }
            // The callback may have forked.
            let stopping = match self.mode {
                RunMode::MethodCallbacks => false,
                mode => runtime.usable_loop(self.loop_id)?.stopping && mode != RunMode::Turn,
            };
            if let Some(call) = self.next_of_source(runtime, stopping) {
                return Ok(Step::Call(call));
            }
            if !runtime.changes().is_empty() {
                return Ok(Step::Changes);
            }
            match self.stage {
                _ if self.is_unwinding => return Ok(Step::Done),
                Stage::Dispatch if stopping => self.end_turn(runtime),
                Stage::Dispatch => match self.take_work(runtime, room) {
                    Some(Some(call)) => return Ok(Step::Call(call)),
                    Some(None) => {}
                    None => self.end_turn(runtime),
                },
                Stage::ForkRequests { batch, is_last } => {
                    match self.next_fork_request(runtime, batch, stopping) {
                        Some(call) => return Ok(Step::Call(call)),
                        None if is_last || stopping || self.is_over(runtime) => self.stage = Stage::Done,
                        None => self.stage = Stage::Wait,
                    }
                }
                Stage::Wait if stopping => self.stage = Stage::Done,
                Stage::Wait => {
                    if self.wait(runtime, signals)? {
                        return Ok(Step::Signals);
                    }
                }
                Stage::Done => return Ok(Step::Done),
            }
        }
    }

    /// Leaves the run, at any point. Work that was not handed out stays for the next one.
    #[inline]
    pub fn end(&mut self, runtime: &mut Runtime) {
        self.finish_callback(runtime, true);
        self.interrupt_source(runtime);
        if self.mode == RunMode::MethodCallbacks {
            return;
        }
        self.tidy(runtime);
        let Some(event_loop) = runtime.loops.get_mut(self.loop_id) else { return };
        event_loop.depth -= u32::from(self.is_counted);
        if event_loop.depth == 0 {
            event_loop.keep_valid_leftovers();
            runtime.publish_readiness(self.loop_id);
        }
    }

    fn is_over(&self, runtime: &mut Runtime) -> bool {
        match (self.mode, self.limit) {
            (RunMode::RunUntilIdle, _) => runtime.loops.at(self.loop_id.index()).alive() == 0,
            (_, Limit::Clock(deadline)) => runtime.clock.now() >= deadline,
            _ => false,
        }
    }

    /// While a request runs, this run is not counted in the Loop's depth, so that a fork is allowed.
    #[inline]
    fn next_fork_request(&mut self, runtime: &mut Runtime, batch: Batch, stopping: bool) -> Option<Call> {
        let event_loop = runtime.loops.at(self.loop_id.index());
        event_loop.depth += u32::from(!std::mem::replace(&mut self.is_counted, true));
        if stopping || event_loop.depth > 1 || event_loop.fork_requests.pending() == 0 {
            return None;
        }
        let (handle, call) = runtime.defer_next(self.loop_id, Moment::BetweenTurns, batch)?;
        runtime.loops.at(self.loop_id.index()).depth -= 1;
        self.is_counted = false;
        Some(self.hand_out(handle, call))
    }

    #[inline]
    fn end_turn(&mut self, runtime: &mut Runtime) {
        self.tidy(runtime);
        let is_last = matches!(self.mode, RunMode::RunOnce | RunMode::Poll | RunMode::Turn);
        self.stage = Stage::ForkRequests {
            batch: runtime.loops.at(self.loop_id.index()).fork_requests.batch(),
            is_last,
        };
    }

    #[inline]
    fn tidy(&mut self, runtime: &mut Runtime) {
        runtime.flush_corked_output();
        runtime.release_ended_watches(self.loop_id);
        if let Some(event_loop) = runtime.loops.get_mut(self.loop_id) {
            event_loop.timer_queue.end_batch(&mut runtime.timers);
            event_loop.poller.stats.dispatch_ns += std::mem::take(&mut self.dispatch_time).elapsed();
        }
    }
}

impl Limit {
    #[inline]
    fn of(mode: RunMode, time: f64, now: impl FnOnce() -> u64) -> Result<Self> {
        let within = |seconds: f64| match nanoseconds(seconds) {
            _ if seconds == 0.0 => Self::NoWait,
            Some(wait) => Self::Real(monotonic().saturating_add(wait)),
            None => Self::None,
        };
        Ok(match mode {
            RunMode::RunFor if !(time.is_finite() && time >= 0.0) => {
                return refuse("seconds must be a finite non-negative number");
            }
            RunMode::RunFor if time >= LONGEST_RUN_FOR => return refuse("seconds is too large"),
            RunMode::RunFor => Self::Clock(now().saturating_add(nanoseconds(time).unwrap_or(u64::MAX))),
            RunMode::RunOnce | RunMode::Turn if time.is_nan() => return refuse("timeout must be a number"),
            RunMode::RunOnce if time > f64::from(i32::MAX) => return refuse("timeout is too large"),
            RunMode::RunOnce => within(time.trunc() / 1e3),
            RunMode::Turn => within(time),
            RunMode::Poll => Self::NoWait,
            RunMode::Run | RunMode::RunUntilIdle | RunMode::MethodCallbacks => Self::None,
        })
    }
}
