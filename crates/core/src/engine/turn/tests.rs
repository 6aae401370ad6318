use super::{Run, RunMode};
use crate::base::error::Result;
use crate::engine::callback::Callback;
use crate::engine::resource::{Context, Next, Resource};
use crate::engine::test_host::Host;
use crate::sys::epoll::Events;

/// Has a number of callbacks to run, and no descriptor.
struct Backlog(usize);

impl Resource for Backlog {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        cx.schedule_next_turn();
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        self.0 = self.0.checked_sub(1)?;
        Some(Next::Call(cx.call(Callback::OnEvent)))
    }
}

/// Asks for another turn whenever it gets one.
struct Restless(bool);

impl Resource for Restless {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        cx.schedule_next_turn();
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, _ready: Events) {
        self.0 = true;
        cx.schedule_next_turn();
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        std::mem::take(&mut self.0).then(|| Next::Call(cx.call(Callback::OnEvent)))
    }
}

fn host_with(backlogs: &[usize]) -> Host {
    let mut host = Host::new();
    for (&count, owner) in backlogs.iter().zip(1..) {
        host.attach(owner, Backlog(count));
    }
    host
}

/// The owners whose callbacks one turn runs.
fn owners(host: &mut Host, mut callback: impl FnMut(&mut Host) -> bool) -> Vec<u64> {
    let mut owners = Vec::new();
    host.poll(|host, call| {
        owners.push(call.owner.0);
        callback(host)
    });
    owners
}

#[test]
fn a_source_finishes_before_the_next_begins() {
    let mut host = host_with(&[2, 1, 2]);
    assert_eq!(owners(&mut host, |_| true), [1, 1, 2, 3, 3]);
    assert_eq!(owners(&mut host, |_| true), []);
}

#[test]
fn work_asked_for_during_a_turn_waits_for_the_next() {
    let mut host = Host::new();
    host.attach(1, Restless(false));
    host.attach(2, Backlog(1));
    assert_eq!(owners(&mut host, |_| true), [1, 2]);
    assert_eq!(owners(&mut host, |_| true), [1]);
}

#[test]
fn stop_lets_the_source_finish_and_keeps_the_rest() {
    let mut host = host_with(&[2, 1]);
    assert_eq!(owners(&mut host, |host| host.runtime.stop(host.loop_id).is_ok()), [1, 1]);
    assert_eq!(owners(&mut host, |_| true), [2]);
}

#[test]
fn after_an_exception_the_others_go_first_and_nothing_is_lost() {
    let mut host = host_with(&[3, 1]);
    assert_eq!(owners(&mut host, |_| false), [1]);
    assert_eq!(owners(&mut host, |_| true), [2, 1, 1]);
}

#[test]
fn a_nested_turn_serves_the_others_but_not_the_running_source() {
    let (mut host, mut inner) = (host_with(&[2, 1]), Vec::new());
    let outer = owners(&mut host, |host| {
        host.run(host.loop_id, RunMode::Turn, |_, call| {
            inner.push(call.owner.0);
            true
        });
        true
    });
    assert_eq!((outer, inner), (vec![1, 1], vec![2]));
}

#[test]
fn only_turn_may_nest() {
    let is_refused =
        |host: &mut Host| Run::begin(&mut host.runtime, host.loop_id, RunMode::Poll, 0.0).is_err();
    assert_eq!(owners(&mut host_with(&[2]), is_refused), [1, 1]);
}

#[test]
fn a_source_that_is_freed_in_mid_turn_is_not_called() {
    let mut host = host_with(&[1]);
    let doomed = host.attach(2, Backlog(1));
    let free = |host: &mut Host| {
        host.runtime.free(doomed);
        true
    };
    assert_eq!(owners(&mut host, free), [1]);
}
