//! Timers, and the private deadlines of resources, which share their heap.

mod heap;
mod in_order;
pub(crate) mod queue;
mod schedule;
pub(crate) mod wall_clock;

pub use schedule::Schedule;

use crate::base::error::{Error, Result, refuse, refuse_after_fork};
use crate::base::handle::{Handle, Owner};
use crate::base::state::ObjectState;
use crate::engine::callback::{Call, Callback, ChangeFlags};
use crate::engine::runtime::Runtime;
use crate::sys;

/// The bits of a Timer's `flags`, which a new schedule resets.
const HAS_FIRED: u8 = 1;
const FOLLOWS_WALL_CLOCK: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Unattached, and `deadline` is a delay.
    Delayed,
    /// Unattached, and `deadline` is a time: since the epoch, if it follows the wall clock.
    Dated,
    Active,
    Cancelled,
    Expired,
    /// A resource's private deadline; `owner` is that resource's handle.
    Alarm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum QueueSlot {
    Nowhere,
    Heap,
    InOrderQueue,
    Held,
    /// It came due inside its own callback, and goes back when that returns.
    Overdue,
}

struct Repeat {
    interval: u64,
    expirations: u64,
}

/// Kept small: programs have millions.
pub(crate) struct Timer {
    owner: u64,
    deadline: u64,
    repeat: Option<Box<Repeat>>,
    sequence: u32,
    position: u32,
    /// The Loop's index. A Loop ends its timers before it goes.
    loop_id: u32,
    state: State,
    place: QueueSlot,
    running: bool,
    flags: u8,
}

impl Timer {
    #[inline]
    fn new(owner: u64, state: State) -> Self {
        let (place, running, flags) = (QueueSlot::Nowhere, false, 0);
        Self {
            owner,
            deadline: 0,
            repeat: None,
            sequence: 0,
            position: 0,
            loop_id: 0,
            state,
            place,
            running,
            flags,
        }
    }

    #[inline(always)]
    fn reset(&mut self, schedule: Schedule) {
        self.repeat = schedule.interval.map(|interval| Box::new(Repeat { interval, expirations: 0 }));
        self.flags = if schedule.is_epoch { FOLLOWS_WALL_CLOCK } else { 0 };
    }

    fn interval(&self) -> Option<u64> {
        self.repeat.as_ref().map(|repeat| repeat.interval)
    }
}

/// What a Timer's accessors report. Times are in nanoseconds.
#[allow(missing_docs)]
pub struct TimerView {
    pub state: ObjectState,
    pub deadline: Option<u64>,
    pub interval: u64,
    pub expirations: u64,
    pub loop_id: Option<Handle>,
}

/// What is due first: a Timer, or a resource's deadline.
pub(crate) enum Due {
    Timer(Handle, Call),
    Alarm(Handle),
}

impl Runtime {
    /// An unattached Timer.
    #[inline(always)]
    pub fn timer_new(&mut self, owner: Owner, schedule: Schedule) -> Handle {
        let mut timer = Timer::new(owner.0, if schedule.is_relative { State::Delayed } else { State::Dated });
        timer.deadline = schedule.first;
        timer.reset(schedule);
        self.timers.insert(timer)
    }

    /// Starts a Timer on a Loop.
    #[inline(always)]
    pub fn timer_attach(&mut self, handle: Handle, loop_id: Handle) -> Result<()> {
        let event_loop = crate::engine::event_loop::usable(&mut self.loops, loop_id)?;
        let Some(timer @ Timer { state: State::Delayed | State::Dated, .. }) = self.timers.get_mut(handle)
        else {
            return refuse("Timer is not unattached");
        };
        let deadline = match timer.state {
            State::Delayed => schedule::after(timer.deadline, self.clock.now())?,
            _ if timer.flags & FOLLOWS_WALL_CLOCK == 0 => timer.deadline,
            _ => event_loop
                .wall_clock_deadline(&self.clock, timer.deadline, timer.interval())
                .map_err(Error::unwatchable)?,
        };
        event_loop.prepare_timerfd().map_err(Error::unwatchable)?;
        (timer.state, timer.loop_id) = (State::Active, loop_id.index());
        self.changes.push(Owner(timer.owner), ChangeFlags::RETAIN);
        event_loop.timer_queue.active += 1;
        event_loop.poller.stats.timer_schedule_calls += 1;
        event_loop.schedule(&mut self.timers, &self.clock, handle.index(), deadline);
        Ok(())
    }

    /// Where the Timer with this index lies, for a prefetch.
    #[inline]
    pub fn timer_location(&self, index: u32) -> *const u8 {
        self.timers.location(index)
    }

    /// Replaces an active Timer's whole schedule.
    #[inline]
    pub fn timer_reschedule(&mut self, handle: Handle, schedule: Schedule) -> Result<()> {
        // First, since reading the clock waits for every earlier load, and the Timer's may miss the cache.
        let deadline = schedule.deadline(|| self.clock.now());
        let Some(timer @ Timer { state: State::Active, .. }) = self.timers.get_mut(handle) else {
            return refuse("Timer is not active");
        };
        let event_loop = self.loops.at(timer.loop_id);
        if !event_loop.is_ours() {
            return refuse_after_fork("Timer");
        }
        let mut deadline = deadline?;
        if schedule.is_epoch {
            deadline = event_loop
                .wall_clock_deadline(&self.clock, deadline, schedule.interval)
                .map_err(Error::unwatchable)?;
        }
        timer.reset(schedule);
        event_loop.poller.stats.timer_reschedule_calls += 1;
        event_loop.schedule(&mut self.timers, &self.clock, handle.index(), deadline);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn timer_cancel(&mut self, handle: Handle) -> Result<()> {
        let Some(timer) = self.timers.get_mut(handle) else { return Ok(()) };
        match timer.state {
            State::Active if !self.loops.at(timer.loop_id).is_ours() => return refuse_after_fork("Timer"),
            State::Active => {
                self.loops.at(timer.loop_id).poller.stats.timer_cancel_calls += 1;
                self.timer_end(handle.index(), State::Cancelled);
            }
            State::Delayed | State::Dated => {
                timer.state = State::Cancelled;
                self.changes.push(Owner(timer.owner), ChangeFlags::END - ChangeFlags::RELEASE);
            }
            State::Cancelled | State::Expired | State::Alarm => {}
        }
        Ok(())
    }

    /// Ends an active Timer. Inside its own callback, it keeps its references until that returns.
    #[inline(always)]
    fn timer_end(&mut self, index: u32, state: State) {
        let timer = self.timers.at(index);
        timer.state = state;
        if !timer.running {
            self.changes.push(Owner(timer.owner), ChangeFlags::END);
        }
        let event_loop = self.loops.at(timer.loop_id);
        event_loop.timer_queue.active -= 1;
        event_loop.unschedule(&mut self.timers, &self.clock, index);
    }

    /// Ends a Timer without regard to the owning process: only memory changes in a child.
    pub(crate) fn timer_abandon(&mut self, handle: Handle) {
        if self.timers.get(handle).is_some_and(|timer| timer.state == State::Active) {
            self.timer_end(handle.index(), State::Cancelled);
        }
    }

    #[inline(always)]
    pub(crate) fn timer_free(&mut self, handle: Handle) {
        // Only global destruction frees an object that its Loop holds.
        if let Some(timer) = self.timers.get_mut(handle).filter(|timer| timer.state == State::Active) {
            timer.owner = Owner::NOBODY.0;
            self.timer_end(handle.index(), State::Cancelled);
        }
        self.timers.remove(handle);
    }

    /// Ends the Timers of a Loop that is gone, in linear time: there is no heap left to keep in order.
    pub(crate) fn timers_orphaned(&mut self, timer_queue: &queue::TimerQueue) {
        for index in timer_queue.timers(&mut self.timers) {
            let timer = self.timers.at(index);
            (timer.state, timer.place, timer.running) = (State::Cancelled, QueueSlot::Nowhere, false);
            self.changes.push(Owner(timer.owner), ChangeFlags::END);
        }
    }

    /// The active Timers of a Loop, with their owners.
    pub(crate) fn timers_of(&mut self, loop_id: Handle) -> Vec<(Handle, Owner)> {
        let all = self.loops.get(loop_id).map(|event_loop| event_loop.timer_queue.timers(&mut self.timers));
        let active = all.into_iter().flatten().filter_map(|index| {
            let &mut Timer { state, owner, .. } = self.timers.at(index);
            (state == State::Active).then(|| (self.timers.handle_at(index), Owner(owner)))
        });
        active.collect()
    }

    /// What the Timer's accessors report.
    pub fn timer_view(&self, handle: Handle) -> Option<TimerView> {
        let timer = self.timers.get(handle)?;
        Some(TimerView {
            state: match timer.state {
                State::Delayed | State::Dated => ObjectState::Unattached,
                State::Active | State::Alarm => ObjectState::Active,
                State::Cancelled => ObjectState::Cancelled,
                State::Expired => ObjectState::Expired,
            },
            deadline: match timer.state {
                State::Dated if timer.flags & FOLLOWS_WALL_CLOCK != 0 => None,
                State::Dated | State::Active => Some(timer.deadline),
                _ => None,
            },
            interval: timer.interval().unwrap_or(0),
            expirations: timer
                .repeat
                .as_ref()
                .map_or((timer.flags & HAS_FIRED).into(), |repeat| repeat.expirations),
            loop_id: (timer.state == State::Active || timer.running)
                .then(|| self.loops.handle_at(timer.loop_id)),
        })
    }

    /// Takes the next due timer of the turn. A repeat is already rescheduled when its callback runs.
    #[inline]
    pub(crate) fn timer_next_due(&mut self, loop_id: Handle) -> Option<Due> {
        let event_loop = self.loops.get_mut(loop_id)?;
        let (timer_queue, stats) = (&mut event_loop.timer_queue, &mut event_loop.poller.stats);
        loop {
            let index = timer_queue.next_due(&mut self.timers)?;
            let timer = self.timers.at(index);
            let owner = timer.owner;
            if timer.state == State::Alarm {
                timer_queue.unschedule(&mut self.timers, index);
                return Some(Due::Alarm(Handle(owner)));
            }
            if timer.running {
                timer_queue.unschedule(&mut self.timers, index);
                self.timers.at(index).place = QueueSlot::Overdue;
                continue;
            }
            (timer.running, timer.flags) = (true, timer.flags | HAS_FIRED);
            if let Some(repeat) = &mut timer.repeat {
                repeat.expirations = 1 + self.clock.now().saturating_sub(timer.deadline) / repeat.interval;
                stats.timer_coalesced_expirations += repeat.expirations - 1;
                let next = timer.deadline.saturating_add(repeat.expirations.saturating_mul(repeat.interval));
                timer_queue.schedule(&mut self.timers, index, next);
            } else {
                timer_queue.unschedule(&mut self.timers, index);
            }
            timer_queue.running.push(index);
            stats.timer_callback_calls += 1;
            return Some(Due::Timer(
                self.timers.handle_at(index),
                Call::new(Callback::OnTimer, Owner(owner)),
            ));
        }
    }

    /// After `on_timer`, whether it returned or died.
    #[inline]
    pub(crate) fn timer_finish(&mut self, handle: Handle) {
        let Some(timer) = self.timers.get_mut(handle).filter(|timer| timer.running) else { return };
        timer.running = false;
        let event_loop = self.loops.at(timer.loop_id);
        event_loop.timer_queue.running.retain(|&index| index != handle.index());
        match (timer.state, timer.place) {
            (State::Active, QueueSlot::Heap | QueueSlot::InOrderQueue | QueueSlot::Held) => {}
            (State::Active, QueueSlot::Overdue) => {
                event_loop.timer_queue.insert(&mut self.timers, handle.index())
            }
            (State::Active, QueueSlot::Nowhere) => {
                event_loop.poller.stats.timer_expired_calls += 1;
                self.timer_end(handle.index(), State::Expired);
            }
            _ => self.changes.push(Owner(timer.owner), ChangeFlags::END),
        }
    }

    /// A private deadline for `owner`, on a Loop whose timerfd has been prepared.
    pub(crate) fn alarm_new(&mut self, loop_id: Handle, owner: Handle, deadline: u64) -> Handle {
        let alarm = self.timers.insert(Timer::new(owner.0, State::Alarm));
        self.loops.at(loop_id.index()).schedule(&mut self.timers, &self.clock, alarm.index(), deadline);
        alarm
    }

    #[inline]
    pub(crate) fn alarm_free(&mut self, loop_id: Handle, alarm: Handle) {
        if alarm != Handle::NONE {
            self.loops.at(loop_id.index()).unschedule(&mut self.timers, &self.clock, alarm.index());
            self.timers.remove(alarm);
        }
    }

    /// Sets or clears the one private deadline of an attached resource.
    pub(crate) fn set_alarm(&mut self, resource: Handle, deadline: Option<u64>) -> sys::Result<()> {
        let Some(entry) = self.resources.get_mut(resource) else { return Ok(()) };
        let Some(event_loop) = self.loops.get_mut(entry.loop_id) else { return Ok(()) };
        if let Some(deadline) = deadline {
            event_loop.prepare_timerfd()?;
            if entry.alarm == Handle::NONE {
                entry.alarm = self.timers.insert(Timer::new(resource.0, State::Alarm));
            }
            event_loop.schedule(&mut self.timers, &self.clock, entry.alarm.index(), deadline);
        } else if entry.alarm != Handle::NONE {
            event_loop.unschedule(&mut self.timers, &self.clock, entry.alarm.index());
            self.timers.remove(std::mem::take(&mut entry.alarm));
        }
        Ok(())
    }
}
