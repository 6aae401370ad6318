//! Idle, read, write and explicit deadlines, on one entry of the Loop's heap.
//!
//! Activity only stores the time. The alarm may then come early, and is set again.

use super::delivery::Delivery;
use super::input::Side;
use super::{Phase, Stream, Timeouts};
use crate::base::clock::seconds;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::value::Value;
use crate::engine::resource::Context;
use crate::sys::{self, queues};
use std::rc::Rc;

const IDLE: usize = 0;
const READ: usize = 1;
const WRITE: usize = 2;
const LABELS: [&str; 3] = ["idle", "read", "write"];

/// An explicit deadline, in nanoseconds.
#[derive(Clone, Copy)]
pub enum When {
    /// From now, or from when the clocks start.
    After(u64),
    /// On the Timers' clock.
    At(u64),
}

struct Explicit {
    when: When,
    due: Option<u64>,
    label: String,
}

/// Most streams have no deadline, so their `Clocks` are made only when one is changed.
#[derive(Default)]
pub(super) struct Deadlines {
    is_started: bool,
    clocks: Option<Box<Clocks>>,
}

static UNSET: Clocks =
    Clocks { since: [0; 3], is_fixed: [false; 3], explicit: None, unsent: 0, sampled_at: 0 };

impl std::ops::Deref for Deadlines {
    type Target = Clocks;

    #[inline]
    fn deref(&self) -> &Clocks {
        self.clocks.as_deref().unwrap_or(&UNSET)
    }
}

impl std::ops::DerefMut for Deadlines {
    #[inline]
    fn deref_mut(&mut self) -> &mut Clocks {
        self.clocks.get_or_insert_default()
    }
}

#[derive(Default)]
pub(super) struct Clocks {
    /// When each of the three intervals began.
    since: [u64; 3],
    /// Timeouts that were set for this object, and so outlast a transition.
    is_fixed: [bool; 3],
    explicit: Option<Box<Explicit>>,
    /// What the kernel held after the latest long or refused write.
    unsent: u32,
    /// When that was asked, in wrapping milliseconds of the kernel's clock.
    sampled_at: u32,
}

const MILLISECOND: u64 = sys::time::SECOND / 1000;

fn kernel_milliseconds() -> u32 {
    (sys::time::monotonic() / MILLISECOND) as u32
}

impl Deadlines {
    /// Exact only while the stream has a timeout or is closing.
    pub fn last_written(&self) -> u64 {
        self.since[WRITE]
    }

    pub fn is_explicit_due(&self, now: u64) -> bool {
        self.explicit.as_ref().and_then(|explicit| explicit.due).is_some_and(|due| due <= now)
    }

    pub fn stop(&mut self) {
        self.is_started = false;
    }
}

/// A write of this size may keep a slow peer busy for a while.
const LONG_WRITE: usize = 16 << 10;

enum Expiry {
    Transport,
    Closing,
    Protocol,
    Explicit,
    Interval(usize),
}

impl Stream {
    #[inline]
    fn has_timeouts(&self) -> bool {
        self.policy.tuning.timeouts != [0; 3] || self.closing.is_some()
    }

    #[inline]
    fn note_activity(&mut self, cx: &Context<'_>, direction: usize) {
        if self.has_timeouts() {
            let now = cx.now();
            (self.deadlines.since[IDLE], self.deadlines.since[direction]) = (now, now);
        }
    }

    #[inline]
    pub(super) fn note_read(&mut self, cx: &Context<'_>) {
        let timeouts = &self.policy.tuning.timeouts;
        if timeouts[IDLE] > 0 || timeouts[READ] > 0 {
            self.note_activity(cx, READ);
        }
    }

    #[inline]
    pub(super) fn note_written(&mut self, cx: &Context<'_>, count: usize) {
        self.note_activity(cx, WRITE);
        if self.has_timeouts() && (count >= LONG_WRITE || self.output.is_waiting()) {
            self.sample_unsent();
        }
    }

    fn sample_unsent(&mut self) {
        (self.deadlines.unsent, self.deadlines.sampled_at) =
            (self.link.unsent() as u32, kernel_milliseconds());
    }

    /// Asks the kernel whether the peer has done anything that we have not yet seen.
    fn note_hidden_progress(&mut self, cx: &mut Context<'_>, interval: usize) -> bool {
        let has_input = interval != WRITE
            && self.wants_input()
            && (self.secure.as_ref().is_some_and(|secure| secure.has_plaintext())
                || self.link.read_fd().is_some_and(queues::is_readable));
        if has_input {
            self.note_activity(cx, READ);
            return true;
        }
        if interval == READ || self.output.is_finished() {
            return false;
        }
        let (unsent_before, sampled_at) = (self.deadlines.unsent, self.deadlines.sampled_at);
        if self.output.is_waiting()
            && self.can_use_room()
            && self.link.write_fd().is_some_and(queues::is_writable)
        {
            self.note_activity(cx, WRITE);
            self.flush_queue(cx, false);
            return true;
        }
        self.sample_unsent();
        let unsent = self.deadlines.unsent;
        if unsent >= unsent_before || (unsent == 0 && !self.output.is_waiting()) {
            return false;
        }
        let mut progress_at = cx.now();
        if let Some(Ok(age)) = self.link.write_fd().map(queues::since_data_was_sent) {
            // What leaves just after a write only fills the peer's kernel buffer.
            let since_sample = u64::from(self.deadlines.sampled_at.wrapping_sub(sampled_at)) * MILLISECOND;
            if since_sample.saturating_sub(age) <= self.policy.tuning.timeouts[interval] / 8 {
                return false;
            }
            progress_at = progress_at.saturating_sub(age);
        }
        for interval in [IDLE, WRITE] {
            self.deadlines.since[interval] = self.deadlines.since[interval].max(progress_at);
        }
        true
    }

    fn can_use_room(&self) -> bool {
        self.secure.as_ref().is_none_or(|secure| secure.interest((false, true)).1)
    }

    pub(super) fn restart_read_clock(&mut self, cx: &mut Context<'_>) {
        self.restart(cx, READ);
    }

    pub(super) fn restart_write_clock(&mut self, cx: &mut Context<'_>) {
        if self.has_timeouts() {
            self.sample_unsent();
        }
        self.restart(cx, WRITE);
    }

    fn restart(&mut self, cx: &mut Context<'_>, interval: usize) {
        if self.policy.tuning.timeouts[interval] > 0 {
            self.deadlines.since[interval] = cx.now();
            self.rearm(cx);
        }
    }

    pub(super) fn start_clocks(&mut self, cx: &mut Context<'_>) -> sys::Result<()> {
        let was_started = std::mem::replace(&mut self.deadlines.is_started, true);
        if !was_started && (self.has_timeouts() || self.deadlines.explicit.is_some()) {
            let now = cx.now();
            self.deadlines.since = [now; 3];
            self.deadlines.explicit.iter_mut().for_each(|explicit| explicit.start(now));
        }
        self.arm(cx)
    }

    pub(super) fn arm(&self, cx: &mut Context<'_>) -> sys::Result<()> {
        cx.set_alarm(self.first_expiry().map(|(due, _)| due))
    }

    /// Of equal times the first in this order wins.
    fn first_expiry(&self) -> Option<(u64, Expiry)> {
        let transport =
            self.secure.as_ref().and_then(|secure| secure.deadline).map(|due| (due, Expiry::Transport));
        let explicit = self
            .deadlines
            .explicit
            .as_ref()
            .and_then(|explicit| explicit.due)
            .map(|due| (due, Expiry::Explicit));
        let is_asked = self.delivery != Delivery::Pull || self.has_pending_read();
        let is_reading = self.input.side == Side::Open && !self.is_input_withheld() && is_asked;
        let intervals = [(WRITE, self.output.is_waiting()), (READ, is_reading), (IDLE, true)].map(
            |(interval, applies)| {
                let timeout = self.policy.tuning.timeouts[interval];
                (applies && timeout > 0).then(|| {
                    (self.deadlines.since[interval].saturating_add(timeout), Expiry::Interval(interval))
                })
            },
        );
        let intervals = intervals.into_iter().flatten().filter(|_| self.deadlines.is_started);
        let closing = self.closing.as_ref().filter(|_| self.deadlines.is_started);
        let closing = closing.map(|closing| (closing.check_at, Expiry::Closing));
        let protocol =
            self.protocol.as_ref().and_then(|hosted| hosted.alarm).map(|due| (due, Expiry::Protocol));
        let all = transport.into_iter().chain(explicit).chain(intervals).chain(closing).chain(protocol);
        all.min_by_key(|&(due, _)| due)
    }

    pub(super) fn rearm(&mut self, cx: &mut Context<'_>) {
        if let Some(Err(errno)) = self.is_open().then(|| self.arm(cx)) {
            self.fail(cx, Error::unwatchable(errno));
        }
    }

    pub(super) fn check_deadlines(&mut self, cx: &mut Context<'_>) {
        let Some((due, expiry)) = self.first_expiry().filter(|&(due, _)| due <= cx.now()) else {
            return self.rearm(cx);
        };
        match expiry {
            Expiry::Closing => return self.check_closing(cx),
            Expiry::Protocol => return self.note_protocol_alarm(cx),
            Expiry::Interval(interval) if self.note_hidden_progress(cx, interval) => return self.rearm(cx),
            _ => {}
        }
        let (label, timeout) = match (expiry, &self.deadlines.explicit) {
            (Expiry::Interval(interval), _) => {
                (LABELS[interval].to_owned(), Some(self.policy.tuning.timeouts[interval]))
            }
            (Expiry::Explicit, Some(explicit)) => (
                explicit.label.clone(),
                if let When::After(delay) = explicit.when { Some(delay) } else { None },
            ),
            _ => return self.time_out_transport(cx),
        };
        let error = Error::new(
            ErrorKind::Timeout,
            Value::Text(label.clone()),
            Value::Text(format!("{label} deadline expired")),
        );
        self.fail(cx, error.with("timeout", timeout.map(seconds)).with("deadline", seconds(due)));
    }

    /// Sets timeouts for this object alone, before it is attached.
    pub fn fix_timeouts(&mut self, timeouts: [Option<u64>; 3]) {
        for (interval, timeout) in timeouts.into_iter().enumerate() {
            if let Some(timeout) = timeout {
                Rc::make_mut(&mut self.policy).tuning.timeouts[interval] = timeout;
                self.deadlines.is_fixed[interval] = true;
            }
        }
    }

    /// After `tune`. The idle interval goes on if it was already being timed.
    pub(super) fn retime(&mut self, cx: &mut Context<'_>, before: Timeouts, named: [bool; 3]) {
        for interval in [IDLE, READ, WRITE].into_iter().filter(|&interval| named[interval]) {
            self.deadlines.is_fixed[interval] = true;
            if interval != IDLE || before[IDLE] == 0 {
                self.deadlines.since[interval] = cx.now();
            }
        }
        self.rearm(cx);
    }

    /// After a transition, which restarts all three intervals.
    pub(super) fn keep_fixed_timeouts(&mut self, cx: &mut Context<'_>, before: Timeouts) {
        self.fix_timeouts(
            [IDLE, READ, WRITE].map(|interval| self.deadlines.is_fixed[interval].then_some(before[interval])),
        );
        self.deadlines.since = [cx.now(); 3];
        self.rearm(cx);
    }

    /// Replaces or removes the explicit deadline.
    pub fn set_deadline(&mut self, cx: &mut Context<'_>, deadline: Option<(When, String)>) -> Result<()> {
        if !self.check_live()? {
            return Ok(());
        }
        self.deadlines.explicit = deadline.map(|(when, label)| {
            let mut explicit =
                Explicit { when, due: if let When::At(time) = when { Some(time) } else { None }, label };
            if self.deadlines.is_started {
                explicit.start(cx.now());
            }
            Box::new(explicit)
        });
        if let Phase::Connecting(connector) = &mut self.phase {
            connector.wake_at(cx, self.deadlines.explicit.as_ref().and_then(|explicit| explicit.due));
        }
        self.rearm(cx);
        Ok(())
    }

    /// The explicit deadline's time, once it has one, and its label.
    pub fn deadline(&self) -> Option<(Option<u64>, &str)> {
        let explicit = self.deadlines.explicit.as_ref().filter(|_| !self.is_terminal())?;
        Some((explicit.due, &explicit.label))
    }
}

impl Explicit {
    fn start(&mut self, now: u64) {
        if let When::After(delay) = self.when {
            self.due = Some(now.saturating_add(delay));
        }
    }
}
