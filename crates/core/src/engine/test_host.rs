//! A host for unit tests, whose callbacks are one closure.

use crate::base::handle::{Handle, Owner};
use crate::engine::callback::Call;
use crate::engine::resource::Resource;
use crate::engine::runtime::Runtime;
use crate::engine::turn::{Outcome, Run, RunMode, Step};
use std::sync::atomic::AtomicI32;

pub struct Host {
    pub runtime: Runtime,
    pub loop_id: Handle,
}

impl Host {
    pub fn new() -> Self {
        let mut runtime = Runtime::default();
        let loop_id = runtime.loop_new(Owner(u64::MAX)).unwrap();
        Self { runtime, loop_id }
    }

    pub fn attach(&mut self, owner: u64, resource: impl Resource) -> Handle {
        let handle = self.runtime.resource_new(Owner(owner), resource);
        self.runtime.attach(handle, self.loop_id).unwrap();
        handle
    }

    /// One turn, without waiting. A callback that returns false has died.
    pub fn poll(&mut self, callback: impl FnMut(&mut Self, Call) -> bool) {
        self.run(self.loop_id, RunMode::Poll, callback);
    }

    pub fn run(&mut self, subject: Handle, mode: RunMode, mut callback: impl FnMut(&mut Self, Call) -> bool) {
        let mut run = Run::begin(&mut self.runtime, subject, mode, 0.0).unwrap();
        loop {
            match run.next(&mut self.runtime, Outcome::Returned, &AtomicI32::new(0), &mut []).unwrap() {
                Step::Call(call) if !callback(self, call) => break,
                Step::Call(_) | Step::Signals => {}
                Step::Changes => self.runtime.clear_changes(),
                Step::Done => break,
            }
        }
        run.end(&mut self.runtime);
    }
}
