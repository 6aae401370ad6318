//! A subscription to some signals. The Loop's `SignalHub` reads them and passes them on.

use crate::base::error::{Result, refuse};
use crate::base::state::ObjectState;
use crate::engine::callback::Callback;
use crate::engine::resource::{AbandonReason, Context, Next, Resource, ResourceKind};
use crate::engine::signal_hub::SignalHub;
use crate::sys::signal::is_blockable;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unattached,
    /// With its place in the order of delivery.
    Active {
        order: u64,
    },
    Cancelled,
}

/// Some signals, and a callback for them.
pub struct Signal {
    numbers: Vec<i32>,
    state: State,
    /// Numbers and counts that await its callback. More than one only after a nested turn.
    due: Vec<(i32, u64)>,
    is_calling: bool,
}

impl Signal {
    /// Drops repeats, and refuses what cannot be blocked.
    pub fn new(wanted: impl IntoIterator<Item = u64>) -> Result<Self> {
        let mut numbers = Vec::new();
        for number in wanted {
            match i32::try_from(number).ok().filter(|&number| is_blockable(number)) {
                Some(number) if numbers.contains(&number) => {}
                Some(number) => numbers.push(number),
                None => return refuse(format!("signal {number} cannot be used with signalfd")),
            }
        }
        if numbers.is_empty() {
            return refuse("signals must hold at least one signal");
        }
        Ok(Self { numbers, state: State::Unattached, due: Vec::new(), is_calling: false })
    }

    /// Its signals, in the order first given.
    pub fn numbers(&self) -> &[i32] {
        &self.numbers
    }

    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        match self.state {
            State::Unattached => ObjectState::Unattached,
            State::Active { .. } => ObjectState::Active,
            State::Cancelled => ObjectState::Cancelled,
        }
    }

    /// Ends it. Inside its own callback, it keeps its Loop and its data until that returns.
    pub fn cancel(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if let State::Active { .. } = self.state {
            SignalHub::check_thread(cx)?;
        }
        self.end(cx);
        if self.is_calling {
            cx.retire()
        } else {
            cx.release()
        }
        Ok(())
    }

    fn end(&mut self, cx: &mut Context<'_>) {
        if let State::Active { order } = std::mem::replace(&mut self.state, State::Cancelled) {
            self.due.clear();
            SignalHub::unsubscribe(cx, &self.numbers, order);
        }
    }
}

impl Resource for Signal {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Signal)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.state = State::Active { order: SignalHub::subscribe(cx, &self.numbers)? };
        Ok(())
    }

    fn signalled(&mut self, number: i32, count: u64) {
        match self.due.iter_mut().find(|(other, _)| *other == number) {
            Some((_, sum)) => *sum += count,
            None => self.due.push((number, count)),
        }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        if self.is_calling || self.due.is_empty() {
            return None;
        }
        let (number, count) = self.due.remove(0);
        self.is_calling = true;
        Some(Next::Call(cx.call_with(Callback::OnSignal, [number.into(), count.into()]).guarded()))
    }

    fn finish(&mut self, cx: &mut Context<'_>, _callback: Callback, _died: bool) {
        self.is_calling = false;
        if self.state == State::Cancelled {
            cx.release();
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, _why: AbandonReason) {
        self.end(cx);
    }

    fn drops_data(&self) -> bool {
        true
    }
}
