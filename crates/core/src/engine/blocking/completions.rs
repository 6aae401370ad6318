//! How a Loop learns that jobs have finished.

use super::lock;
use crate::base::error::{Error, Failure, Result};
use crate::base::handle::Handle;
use crate::engine::resource::{AbandonReason, Context, Next, Resource};
use crate::sys::epoll::Events;
use crate::sys::io::EventFd;
use crate::sys::{self, Errno};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

/// The resource and part of each finished job.
pub(super) struct Mailbox {
    finished: Mutex<Vec<(Handle, u32)>>,
    notifier: EventFd,
}

impl Mailbox {
    pub fn post(&self, waiter: (Handle, u32)) {
        let mut finished = lock(&self.finished);
        finished.push(waiter);
        let is_first = finished.len() == 1;
        drop(finished);
        if is_first {
            // The counter cannot overflow in steps of one.
            let _ = self.notifier.add(1);
        }
    }
}

/// A Loop's service. Jobs refer to its mailbox weakly, so the descriptor closes with the Loop.
pub(super) struct Completions {
    mailbox: Arc<Mailbox>,
    /// Taken from the mailbox, and not yet passed on.
    batch: VecDeque<(Handle, u32)>,
}

impl Completions {
    /// The mailbox of `cx`'s Loop, which is made on first use.
    pub fn mailbox(cx: &mut Context<'_>) -> sys::Result<Weak<Mailbox>> {
        if let Some(service) = cx.other::<Self>(cx.service::<Self>()) {
            return Ok(Arc::downgrade(&service.mailbox));
        }
        let mailbox = Arc::new(Mailbox { finished: Mutex::default(), notifier: EventFd::new()? });
        let link = Arc::downgrade(&mailbox);
        match cx.start_service(Self { mailbox, batch: VecDeque::new() }) {
            Ok(_) => Ok(link),
            Err(Failure::Error(error)) => Err(error.errno().unwrap_or(Errno::AGAIN)),
            Err(_) => Err(Errno::AGAIN),
        }
    }
}

impl Resource for Completions {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        // Edge-triggered, so that the counter need not be read.
        Ok(cx
            .watch(self.mailbox.notifier.fd(), 0, Events::READ | Events::EDGE)
            .map_err(Error::unwatchable)?)
    }

    fn ready(&mut self, _cx: &mut Context<'_>, _part: u32, _ready: Events) {
        self.batch.extend(lock(&self.mailbox.finished).drain(..));
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        let mut next = None;
        while next.is_none() && cx.may_take_more() {
            let (resource, part) = self.batch.pop_front()?;
            let is_free = cx.notify(resource, |body, cx| body.ready(cx, part, Events::READ));
            next = is_free.then_some(Next::Serve(resource));
        }
        // The eventfd will not announce these again, and a callback may stop the Loop or nest a turn.
        if !self.batch.is_empty() {
            cx.schedule_next_turn();
        }
        next
    }

    fn abandon(&mut self, cx: &mut Context<'_>, _why: AbandonReason) {
        cx.unwatch(self.mailbox.notifier.fd(), 0);
    }
}
