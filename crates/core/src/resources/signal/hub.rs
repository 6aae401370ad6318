//! A Loop's one signalfd, and who gets what it reads. It exists while the Loop has a Signal.

use super::Signal;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::handle::Handle;
use crate::engine::resource::{AbandonReason, Context, Next, Resource};
use crate::sys::epoll::Events;
use crate::sys::signal::{Claim, READ_BATCH, SignalFd, SignalSet, Thread};
use std::collections::{BTreeMap, VecDeque};

/// The most instances that one turn collects, so that a flood of real-time signals starves nobody.
const TURN_BUDGET: usize = 1 << 16;

/// All that concerns one signal number.
struct Channel {
    _claim: Claim,
    /// By ticket, which is the order of attachment.
    subscribers: BTreeMap<u64, Handle>,
    /// Instances that were read, and whose delivery has not begun.
    collected: u64,
}

pub(super) struct Hub {
    source: SignalFd,
    thread: Thread,
    channels: BTreeMap<i32, Channel>,
    last_ticket: u64,
    /// The calls that remain of the number being delivered: subscriber, number and count.
    delivery: VecDeque<(Handle, i32, u64)>,
}

impl Hub {
    fn of(cx: &Context<'_>) -> Handle {
        cx.service::<Self>()
    }

    /// Refuses a thread whose mask is not the one that the subscriptions changed.
    pub fn check_thread(cx: &Context<'_>) -> Result<()> {
        match cx.other::<Self>(Self::of(cx)) {
            Some(hub) if hub.thread != Thread::current() => {
                refuse("the Signals of a Loop may be changed only by their owning thread")
            }
            _ => Ok(()),
        }
    }

    /// Subscribes `cx`'s resource to all the numbers or to none, and returns its ticket.
    pub fn subscribe(cx: &mut Context<'_>, numbers: &[i32]) -> Result<u64> {
        Self::check_thread(cx)?;
        if cx.other::<Self>(Self::of(cx)).is_none() {
            Self::start(cx)?;
        }
        let subscriber = cx.handle;
        cx.with_other(Self::of(cx), |hub: &mut Self, cx| {
            hub.last_ticket += 1;
            let ticket = hub.last_ticket;
            hub.add(numbers, ticket, subscriber).inspect_err(|_| hub.remove(cx, numbers, ticket))?;
            Ok(ticket)
        })
        .expect("the hub exists, and is never running while the program is")
    }

    /// Undoes `subscribe`. The hub may be gone already, if the Loop is ending.
    pub fn unsubscribe(cx: &mut Context<'_>, numbers: &[i32], ticket: u64) {
        cx.with_other(Self::of(cx), |hub: &mut Self, cx| hub.remove(cx, numbers, ticket));
    }

    fn start(cx: &mut Context<'_>) -> Result<()> {
        let source = SignalFd::new().map_err(|errno| Error::system(ErrorKind::Setup, "signalfd", errno))?;
        let (channels, delivery) = Default::default();
        let hub = Self { source, thread: Thread::current(), channels, last_ticket: 0, delivery };
        cx.start_service(hub).map(drop)
    }

    fn add(&mut self, numbers: &[i32], ticket: u64, subscriber: Handle) -> Result<()> {
        let before = self.channels.len();
        let is_new = |number: &&i32| !self.channels.contains_key(number);
        let new: Vec<i32> = numbers.iter().filter(is_new).copied().collect();
        match Claim::all(&new) {
            Ok(claims) => self.channels.extend(new.into_iter().zip(claims.into_iter().map(Channel::new))),
            Err(number) => return refuse(format!("signal {number} is already owned by another Loop")),
        }
        for (_, channel) in self.channels.iter_mut().filter(|(number, _)| numbers.contains(number)) {
            channel.subscribers.insert(ticket, subscriber);
        }
        if self.channels.len() == before { Ok(()) } else { self.tell_kernel() }
    }

    fn remove(&mut self, cx: &mut Context<'_>, numbers: &[i32], ticket: u64) {
        let before = self.channels.len();
        self.channels.retain(|number, channel| {
            if numbers.contains(number) {
                channel.subscribers.remove(&ticket);
            }
            !channel.subscribers.is_empty()
        });
        if self.channels.is_empty() {
            cx.unwatch(self.source.fd(), 0);
            cx.release();
        } else if self.channels.len() < before && cx.is_ours() {
            // This fails only if the program closed our descriptor, and then nothing is read.
            let _ = self.tell_kernel();
        }
    }

    fn tell_kernel(&self) -> Result<()> {
        let wanted = SignalSet::of(self.channels.keys().copied());
        Ok(self.source.set(&wanted).map_err(|errno| Error::system(ErrorKind::Setup, "signalfd", errno))?)
    }

    /// Begins the lowest number that waits. Those who subscribe from now on miss it.
    fn begin_delivery(&mut self) {
        if let Some((&number, channel)) = self.channels.iter_mut().find(|(_, channel)| channel.collected > 0)
        {
            let count = std::mem::take(&mut channel.collected);
            self.delivery.extend(channel.subscribers.values().map(|&subscriber| (subscriber, number, count)));
        }
    }
}

impl Channel {
    fn new(claim: Claim) -> Self {
        Self { _claim: claim, subscribers: BTreeMap::new(), collected: 0 }
    }
}

impl Resource for Hub {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        Ok(cx.watch(self.source.fd(), 0, Events::READ).map_err(Error::unwatchable)?)
    }

    fn ready(&mut self, _cx: &mut Context<'_>, _part: u32, ready: Events) {
        if !ready.has(Events::READ) {
            return;
        }
        for _ in 0..TURN_BUDGET / READ_BATCH {
            let taken = self.source.read(|number| {
                self.channels.entry(number).and_modify(|channel| channel.collected += 1);
            });
            if taken != Ok(READ_BATCH) {
                break;
            }
        }
    }

    /// Each call is the subscriber's own, so that a nested turn can go on delivering to the others.
    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        loop {
            if self.delivery.is_empty() {
                self.begin_delivery();
            }
            let (subscriber, number, count) = self.delivery.pop_front()?;
            if cx.is_beside(subscriber) {
                cx.with_other(subscriber, |signal: &mut Signal, _| signal.receive(number, count));
                return Some(Next::Serve(subscriber));
            }
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, _why: AbandonReason) {
        cx.unwatch(self.source.fd(), 0);
    }
}
