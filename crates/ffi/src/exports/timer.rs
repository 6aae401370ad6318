//! Timers and the clock.

use crate::abi::{LeRuntime, LeStatus};
use linux_event_core::Runtime;
use linux_event_core::base::clock;
use linux_event_core::base::error::Result;
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::engine::timer::Schedule;

/// The seconds that a program gave for a Timer. NaN stands for anything that is not a number.
#[repr(C)]
#[allow(missing_docs)]
pub struct LeSchedule {
    pub after: f64,
    /// Also holds `at_epoch`.
    pub at: f64,
    pub every: f64,
    pub has_after: bool,
    pub has_at: bool,
    pub has_at_epoch: bool,
    pub has_every: bool,
}

impl LeSchedule {
    #[inline(always)]
    fn check(&self) -> Result<Schedule> {
        if self.has_at_epoch {
            return Schedule::at_epoch(
                self.at,
                self.has_every.then_some(self.every),
                self.has_after || self.has_at,
            );
        }
        let (after, at) = (self.has_after.then_some(self.after), self.has_at.then_some(self.at));
        Schedule::new(after, at, self.has_every.then_some(self.every))
    }
}

/// The time that deadlines follow, in seconds.
#[unsafe(no_mangle)]
pub extern "C" fn le_now(runtime: &LeRuntime) -> f64 {
    clock::seconds(runtime.core.clock.now())
}

/// Makes a Timer, and attaches it unless `loop_id` is 0.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_new(
    runtime: &mut LeRuntime,
    owner: Owner,
    schedule: &LeSchedule,
    loop_id: Handle,
    timer: &mut Handle,
) -> LeStatus {
    runtime.guard(|runtime| start(&mut runtime.core, owner, schedule.check()?, loop_id, timer))
}

/// The same, with seconds that are brought into range and never refused.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_new_clamped(
    runtime: &mut LeRuntime,
    owner: Owner,
    after: f64,
    every: f64,
    loop_id: Handle,
    timer: &mut Handle,
) -> LeStatus {
    runtime.guard(|runtime| start(&mut runtime.core, owner, Schedule::clamped(after, every), loop_id, timer))
}

#[inline(always)]
fn start(
    core: &mut Runtime,
    owner: Owner,
    schedule: Schedule,
    loop_id: Handle,
    timer: &mut Handle,
) -> Result<LeStatus> {
    let made = core.timer_new(owner, schedule);
    let attached = if loop_id == Handle::NONE { Ok(()) } else { core.timer_attach(made, loop_id) };
    if let Err(error) = attached {
        core.free(made);
        return Err(error);
    }
    *timer = made;
    Ok(0)
}

/// Replaces a Timer's schedule.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_reschedule(
    runtime: &mut LeRuntime,
    timer: Handle,
    schedule: &LeSchedule,
) -> LeStatus {
    runtime.guard(|runtime| runtime.core.timer_reschedule(timer, schedule.check()?).map(|()| 0))
}

/// Ends a Timer, even in a child of a plain fork.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_abandon(runtime: &mut LeRuntime, timer: Handle) -> LeStatus {
    runtime.guard(|runtime| {
        runtime.core.discard(timer);
        Ok(0)
    })
}

/// Where the Timer with this index lies. Only for a prefetch.
#[unsafe(no_mangle)]
pub extern "C" fn le_timer_location(runtime: &LeRuntime, index: u32) -> *const u8 {
    runtime.core.timer_location(index)
}
