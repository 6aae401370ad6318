//! Everything that one interpreter owns.

use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::base::handle::{Handle, Kind, Table};
use crate::base::value::Value;
use crate::engine::batch::Batch;
use crate::engine::callback::{CallBytes, Change, Changes};
use crate::engine::defer::Deferred;
use crate::engine::event_loop::Loop;
use crate::engine::io::Io;
use crate::engine::operation::Operation;
use crate::engine::resource::{AbandonReason, Entry};
use crate::engine::shared::Shared;
use crate::engine::timer::Timer;
use crate::engine::watch::Watch;
use crate::sys;

/// The tables of Loops and resources, and what they share.
pub struct Runtime {
    pub(crate) loops: Table<Loop>,
    pub(crate) timers: Table<Timer>,
    pub(crate) watches: Table<Watch>,
    pub(crate) ios: Table<Io>,
    pub(crate) deferred: Table<Deferred>,
    pub(crate) operations: Table<Operation>,
    pub(crate) resources: Table<Entry>,
    pub(crate) changes: Changes,
    pub(crate) arguments: Vec<Value>,
    /// The bytes that the latest callback is passed.
    pub call_bytes: CallBytes,
    /// The method just called left callbacks to run before it returns.
    pub(crate) follow_up: bool,
    /// Resources whose output waits for the end of the turn.
    pub(crate) corked: Vec<Handle>,
    pub(crate) batch: Batch,
    /// The read buffer, while no resource has leased it.
    pub(crate) read_buffer: Vec<u8>,
    /// Where the parts of a small frame are joined.
    pub(crate) scratch: Vec<u8>,
    /// The time that deadlines follow.
    pub clock: Clock,
    shared: Shared,
    /// What a managed fork calls first. Each may refuse it.
    pub(crate) fork_guards: Vec<fn(&mut Self) -> Result<()>>,
}

impl Default for Runtime {
    fn default() -> Self {
        sys::fork::follow();
        Self {
            loops: Table::new(Kind::Loop),
            timers: Table::new(Kind::Timer),
            watches: Table::new(Kind::Watch),
            ios: Table::new(Kind::Io),
            deferred: Table::new(Kind::Deferred),
            operations: Table::new(Kind::Operation),
            resources: Table::new(Kind::Resource),
            changes: Changes::default(),
            arguments: Vec::new(),
            call_bytes: CallBytes::default(),
            follow_up: false,
            corked: Vec::new(),
            batch: Batch::default(),
            read_buffer: Vec::new(),
            scratch: Vec::new(),
            clock: Clock::default(),
            shared: Shared::default(),
            fork_guards: Vec::new(),
        }
    }
}

impl Runtime {
    /// This interpreter's one `T`, which is made on first use.
    #[inline]
    pub fn shared<T: std::any::Any + Default>(&mut self) -> &mut T {
        self.shared.get()
    }

    /// The host makes these changes before it runs any other code, then calls `clear_changes`.
    #[inline]
    pub fn changes(&self) -> &[Change] {
        &self.changes.0
    }

    /// The host has made the changes.
    #[inline]
    pub fn clear_changes(&mut self) {
        self.changes.0.clear();
    }

    /// The arguments of the latest call that passes values.
    pub fn arguments(&self) -> &[Value] {
        &self.arguments
    }

    /// Whether the host must now run [`crate::engine::turn::Run::follow`] on the object that it called.
    #[inline]
    pub fn take_follow_up(&mut self) -> bool {
        std::mem::take(&mut self.follow_up)
    }

    /// Starts a Timer or any other resource on a Loop.
    pub fn attach(&mut self, handle: Handle, loop_id: Handle) -> Result<()> {
        match handle.kind() {
            Kind::Timer => self.timer_attach(handle, loop_id),
            _ => self.resource_attach(handle, loop_id),
        }
    }

    /// Ends a Timer, a registration or a deferred call. Repeating it does nothing.
    #[inline(always)]
    pub fn cancel(&mut self, handle: Handle) -> Result<()> {
        match handle.kind() {
            Kind::Timer => return self.timer_cancel(handle),
            Kind::Watch => self.watch_cancel(handle),
            Kind::Io => self.io_cancel(handle),
            Kind::Deferred => self.defer_cancel(handle),
            Kind::Operation => self.operation_cancel(handle),
            Kind::Nothing | Kind::Loop | Kind::Resource => {}
        }
        Ok(())
    }

    /// Ends a Timer or any other resource at once, with no callback, in whichever process.
    pub fn discard(&mut self, handle: Handle) {
        match handle.kind() {
            Kind::Timer if self.timer_cancel(handle).is_err() => self.timer_abandon(handle),
            Kind::Resource => self.abandon(handle, AbandonReason::Dropped),
            _ => {}
        }
    }

    /// The host's object is being destroyed. No callback follows.
    #[inline(always)]
    pub fn free(&mut self, handle: Handle) {
        match handle.kind() {
            Kind::Timer => self.timer_free(handle),
            Kind::Loop => self.loop_free(handle),
            Kind::Watch => self.watch_free(handle),
            Kind::Io => self.io_free(handle),
            Kind::Deferred => self.defer_free(handle),
            Kind::Operation => self.operation_free(handle),
            Kind::Resource => self.resource_free(handle),
            Kind::Nothing => {}
        }
    }

    /// Stops the clock until `thaw_clock`.
    pub fn freeze_clock(&mut self, jumps_when_idle: bool) -> Result<()> {
        self.clock.freeze(jumps_when_idle)?;
        self.clock_changed();
        Ok(())
    }

    /// Moves a frozen clock forward.
    pub fn advance_clock(&mut self, nanoseconds: u64) {
        self.clock.move_to(self.clock.now().saturating_add(nanoseconds));
        self.clock_changed();
    }

    /// Lets the clock run on from where it stands.
    pub fn thaw_clock(&mut self) {
        self.clock.thaw();
        self.clock_changed();
    }

    fn clock_changed(&mut self) {
        for loop_id in self.loops.handles() {
            self.publish_readiness(loop_id);
        }
    }

    /// Keeps `poll_fd` truthful after the Loop's work has changed.
    #[inline]
    pub(crate) fn publish_readiness(&mut self, loop_id: Handle) {
        if let Some(event_loop) = self.loops.get_mut(loop_id) {
            event_loop.publish_readiness(&mut self.timers, &self.clock);
        }
    }
}
