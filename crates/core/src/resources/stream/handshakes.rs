//! A Loop's budget for handshakes, which each cost far more than any read or write.

use super::Stream;
use crate::base::handle::Handle;
use crate::engine::resource::{Context, Resource};
use crate::sys::epoll::Events;
use crate::sys::time::{SECOND, monotonic};
use std::collections::VecDeque;

/// Once handshakes have taken this long in one turn, the rest wait for the next.
const TURN_BUDGET: u64 = SECOND / 200;

/// The streams whose next step of the handshake is due, oldest first.
#[derive(Default)]
pub(super) struct Handshakes {
    waiting: VecDeque<Handle>,
    turn: u32,
    spent: u64,
}

impl Handshakes {
    /// Whether `cx`'s stream may take a step now. If not, it is resumed in a later turn.
    pub fn admit(cx: &mut Context<'_>) -> bool {
        let stream = cx.handle;
        let admitted = cx.with_service(|this: &mut Self, cx| {
            let may_go = this.has_budget(cx) && this.waiting.is_empty();
            if !may_go {
                this.waiting.push_back(stream);
                cx.schedule_next_turn();
            }
            may_go
        });
        admitted.unwrap_or(true)
    }

    /// Counts a step that began at this time of the kernel's clock.
    pub fn charge(cx: &mut Context<'_>, started: u64) {
        cx.with_service(|this: &mut Self, _| this.spent += monotonic() - started);
    }

    fn has_budget(&mut self, cx: &Context<'_>) -> bool {
        if std::mem::replace(&mut self.turn, cx.turn()) != self.turn {
            self.spent = 0;
        }
        self.spent < TURN_BUDGET
    }
}

impl Resource for Handshakes {
    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, _ready: Events) {
        while self.has_budget(cx) {
            let Some(stream) = self.waiting.pop_front() else { return };
            let started = monotonic();
            cx.with_other(stream, Stream::resume_handshake);
            self.spent += monotonic() - started;
        }
        cx.schedule_next_turn();
    }
}
