//! Following a log file by its name, line by line.

mod files;
mod notifier;
mod position;
mod reader;

pub use files::Start;
pub use position::Position;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::state::ObjectState;
use crate::engine::callback::Callback;
use crate::engine::resource::{AbandonReason, Context, Next, Resource, ResourceKind};
use crate::sys::Errno;
use crate::sys::epoll::Events;
use crate::sys::time::SECOND;
use files::{Files, Step};
use notifier::Subscription;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// For changes that inotify does not report: on a network file system, or in a folder yet to be made.
const POLL_INTERVAL: u64 = SECOND;
/// The lines that one turn delivers.
const TURN_BUDGET: usize = 1024;
/// How many of those a read costs.
const READ_COST: usize = 64;

/// The state of one `Linux::Event::Tail`.
pub struct Tail {
    state: ObjectState,
    start: Start,
    max_line: usize,
    files: Files,
    subscription: Subscription,
    is_paused: bool,
    /// The files may have changed since they were last read to their end.
    may_have_lines: bool,
    budget: usize,
    /// The failure that lasts, which is reported once.
    failure: Option<Errno>,
    has_failed_in_turn: bool,
    error: Option<Box<Error>>,
}

impl Tail {
    /// `path` is absolute.
    pub fn new(path: PathBuf, start: Start, max_line: usize) -> Self {
        Self {
            state: ObjectState::Unattached,
            start,
            max_line,
            files: Files::new(path),
            subscription: Subscription::default(),
            is_paused: false,
            may_have_lines: false,
            budget: 0,
            failure: None,
            has_failed_in_turn: false,
            error: None,
        }
    }

    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        self.state
    }

    /// The path that it follows.
    pub fn path(&self) -> Vec<u8> {
        self.files.path.as_os_str().as_bytes().to_vec()
    }

    /// Whether `pause_read` is in force.
    pub fn is_read_paused(&self) -> bool {
        self.is_paused
    }

    /// Where a later Tail would go on. `None` if it is to begin at an end that it has not looked for.
    pub fn position(&self) -> Option<Position> {
        match self.start {
            Start::At(position) => self.files.position().or(Some(position)),
            Start::End => None,
        }
    }

    /// Holds lines back. Rotation is still followed.
    pub fn pause_read(&mut self, _cx: &mut Context<'_>) {
        self.is_paused = true;
    }

    /// Undoes `pause_read`.
    pub fn resume_read(&mut self, cx: &mut Context<'_>) {
        if std::mem::take(&mut self.is_paused) {
            cx.schedule_next_turn();
        }
    }

    /// Stops for good, with no callback.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        self.end(cx, ObjectState::Closed);
        cx.release();
    }

    fn end(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        if !self.state.is_terminal() {
            self.start = self.position().map_or(Start::End, Start::At);
            self.state = state;
            self.subscription.cancel(cx);
            self.files.close();
        }
    }

    fn describe(&self, operation: &'static str, errno: Errno) -> Box<Error> {
        let error = match errno {
            Errno::ESPIPE => Error::new(ErrorKind::File, operation, "not a regular file"),
            errno => Error::system(ErrorKind::File, operation, errno),
        };
        error.with("path", self.path())
    }

    fn fail(&mut self, operation: &'static str, errno: Errno) {
        self.has_failed_in_turn = true;
        if self.failure.replace(errno) != Some(errno) {
            self.error = Some(self.describe(operation, errno));
        }
    }

    fn renew_subscription(&mut self, cx: &mut Context<'_>) {
        if std::mem::take(&mut self.files.has_changed) {
            let folders = self.files.folders();
            let folders: Vec<_> = folders.iter().map(PathBuf::as_path).collect();
            self.subscription.renew(cx, &folders, &self.files.descriptors());
        }
    }

    fn next_line(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        while self.may_have_lines && !self.is_paused && self.budget > 0 && cx.may_take_more() {
            let mut scratch = std::mem::take(cx.scratch());
            let step = self.files.next(self.max_line, || cx.now(), &mut scratch);
            *cx.scratch() = scratch;
            match step {
                Ok(Step::Line(line)) => {
                    self.budget -= 1;
                    return Some(Next::Call(cx.call_with_bytes(Callback::OnLine, line)));
                }
                Ok(Step::Worked) => self.budget = self.budget.saturating_sub(READ_COST),
                Ok(Step::Idle) => self.may_have_lines = false,
                Err(errno) => {
                    self.may_have_lines = false;
                    self.fail("read", errno);
                }
            }
        }
        if self.error.is_some() || self.may_have_lines && !self.is_paused {
            cx.schedule_next_turn();
        }
        None
    }
}

impl Resource for Tail {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Tail)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        cx.set_alarm(Some(cx.now() + POLL_INTERVAL)).map_err(Error::unwatchable)?;
        self.files.open(self.start).map_err(|errno| self.describe("open", errno))?;
        (self.state, self.start) = (ObjectState::Active, Start::At(Position::default()));
        self.renew_subscription(cx);
        cx.schedule_next_turn();
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, _ready: Events) {
        if self.state != ObjectState::Active {
            return;
        }
        cx.renew_budget(&mut self.budget, TURN_BUDGET);
        if !std::mem::take(&mut self.has_failed_in_turn) {
            self.failure = None;
        }
        if let Err(errno) = self.files.refresh() {
            self.fail("open", errno);
        }
        self.renew_subscription(cx);
        self.files.note_successors();
        self.may_have_lines = true;
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        // This cannot fail once the Loop has its timerfd.
        let _ = cx.set_alarm(Some(cx.now() + POLL_INTERVAL));
        cx.schedule_next_turn();
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        if self.state != ObjectState::Active || !cx.is_in_turn() {
            return None;
        }
        match self.error.take() {
            Some(error) => Some(Next::Call(cx.call_with(Callback::OnError, [error.into()]))),
            None => self.next_line(cx),
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        self.end(cx, why.state(ObjectState::Closed));
    }
}
