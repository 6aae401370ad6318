//! Timers that follow the wall clock.
//!
//! They wait in the one queue, under a monotonic deadline. The two clocks run at the same rate, so that
//! deadline is right until the wall clock is set or the machine sleeps. A timerfd reports those changes,
//! and then the deadlines move.

use super::{FOLLOWS_WALL_CLOCK, QueueSlot, Timer};
use crate::base::clock::Clock;
use crate::base::handle::Table;
use crate::engine::event_loop::{Loop, Wakeup};
use crate::sys;
use crate::sys::epoll::Events;
use crate::sys::time::{ClockChanges, monotonic, wall_clock_offset};

/// A Loop has one from its first such Timer on.
pub(crate) struct WallClock {
    changes: ClockChanges,
    /// What the present deadlines assume.
    offset: i128,
}

impl Loop {
    /// The deadline for a time since the epoch.
    #[cold]
    pub(super) fn wall_clock_deadline(
        &mut self,
        clock: &Clock,
        epoch: u64,
        interval: Option<u64>,
    ) -> sys::Result<u64> {
        let offset = match &self.wakeup.wall_clock {
            Some(wall_clock) => wall_clock.offset,
            None => self.start_wall_clock(None)?,
        };
        let test_clock_lead = -i128::from(monotonic()) + i128::from(clock.now());
        Ok(within_range(i128::from(epoch) - offset + test_clock_lead, interval))
    }

    fn start_wall_clock(&mut self, offset: Option<i128>) -> sys::Result<i128> {
        let changes = ClockChanges::new()?;
        self.poller.set(changes.fd(), Wakeup::WALL_CLOCK, Events::READ | Events::EDGE)?;
        let offset = offset.unwrap_or_else(wall_clock_offset);
        self.wakeup.wall_clock = Some(WallClock { changes, offset });
        Ok(offset)
    }

    /// In the child of a fork, which must not share the parent's timerfd.
    pub(crate) fn inherit_wall_clock(
        &mut self,
        timers: &mut Table<Timer>,
        inherited: WallClock,
    ) -> sys::Result<()> {
        self.start_wall_clock(Some(inherited.offset))?;
        self.follow_wall_clock(timers);
        Ok(())
    }

    /// The wall clock may have changed.
    #[cold]
    pub(crate) fn follow_wall_clock(&mut self, timers: &mut Table<Timer>) {
        let Some(wall_clock) = &mut self.wakeup.wall_clock else { return };
        // This fails only if the program has closed our descriptor.
        let _ = wall_clock.changes.rearm();
        let offset = wall_clock_offset();
        let step = offset - std::mem::replace(&mut wall_clock.offset, offset);
        for index in self.timer_queue.timers(timers) {
            let timer = timers.at(index);
            if timer.flags & FOLLOWS_WALL_CLOCK != 0 && timer.place != QueueSlot::Nowhere {
                let deadline = within_range(i128::from(timer.deadline) - step, timer.interval());
                self.timer_queue.schedule(timers, index, deadline);
            }
        }
    }
}

/// A deadline before the machine's start moves up by whole intervals, so that repeats keep their phase.
fn within_range(deadline: i128, interval: Option<u64>) -> u64 {
    let deadline =
        if deadline < 0 { interval.map_or(0, |it| deadline.rem_euclid(it.into())) } else { deadline };
    deadline.try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use crate::base::handle::Owner;
    use crate::engine::runtime::Runtime;
    use crate::engine::timer::Schedule;
    use crate::sys::time::SECOND;
    use std::time::UNIX_EPOCH;

    #[test]
    fn setting_the_clock_moves_only_the_timers_that_follow_it() {
        let mut runtime = Runtime::default();
        let loop_id = runtime.loop_new(Owner(8)).unwrap();
        let epoch = UNIX_EPOCH.elapsed().unwrap().as_secs_f64() + 1000.0;
        let on_wall = Schedule::at_epoch(epoch, None, false).unwrap();
        let ordinary = Schedule::new(Some(1000.0), None, None).unwrap();
        let timers =
            [on_wall, ordinary, on_wall, ordinary].map(|schedule| runtime.timer_new(Owner(16), schedule));
        timers.iter().for_each(|&timer| runtime.timer_attach(timer, loop_id).unwrap());
        runtime.timer_reschedule(timers[2], ordinary).unwrap();
        runtime.timer_reschedule(timers[3], on_wall).unwrap();

        let deadlines =
            |runtime: &Runtime| timers.map(|it| runtime.timer_view(it).unwrap().deadline.unwrap() as f64);
        for step in [600, -3600] {
            let before = deadlines(&runtime);
            let event_loop = runtime.loops.at(loop_id.index());
            // To the Loop, this is the same as the clock having been set forward by `step`.
            event_loop.wakeup.wall_clock.as_mut().unwrap().offset -= i128::from(step) * i128::from(SECOND);
            event_loop.follow_wall_clock(&mut runtime.timers);
            let after = deadlines(&runtime);
            let moved = [0, 1, 2, 3].map(|index| ((after[index] - before[index]) / 1e9).round() as i32);
            assert_eq!(moved, [-step, 0, 0, -step]);
        }
    }
}
