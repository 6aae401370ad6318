//! A Pool's place in its Loop. The queue and the workers are the host's, which runs the work.

use crate::base::error::{Result, refuse};
use crate::base::state::ObjectState;
use crate::engine::resource::{AbandonReason, Context, Resource, ResourceKind};

/// The native state of one `Linux::Event::Pool`.
pub struct Pool {
    state: ObjectState,
}

impl Default for Pool {
    fn default() -> Self {
        Self { state: ObjectState::Unattached }
    }
}

impl Pool {
    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        self.state
    }

    /// Refuses unless it takes calls.
    pub fn check_active(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        match self.state {
            ObjectState::Active => Ok(()),
            ObjectState::Unattached => refuse("the Pool must be attached to a Loop"),
            _ => refuse("Pool is closed"),
        }
    }

    /// Takes no more calls.
    pub fn begin_closing(&mut self, _cx: &mut Context<'_>) {
        if !self.state.is_terminal() {
            self.state = ObjectState::Closing;
        }
    }

    /// Its last worker has gone.
    pub fn finish_closing(&mut self, cx: &mut Context<'_>) {
        self.state = ObjectState::Closed;
        cx.release();
    }
}

impl Resource for Pool {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Pool)
    }

    fn attach(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        self.state = ObjectState::Active;
        Ok(())
    }

    fn abandon(&mut self, _cx: &mut Context<'_>, why: AbandonReason) {
        self.state = why.state(ObjectState::Closed);
    }
}
