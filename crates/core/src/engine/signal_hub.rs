//! A Loop's one signalfd, and the resources that subscribe to its signals. It exists while one does.
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::handle::Handle;
use crate::engine::resource::{AbandonReason, Context, Next, Resource};
use crate::sys::epoll::Events;
use crate::sys::signal::{Claim, READ_BATCH, SignalFd, SignalSet, Thread};
use std::collections::{BTreeMap, VecDeque};

/// The most instances that one turn collects, so that a flood of real-time signals starves nobody.
const TURN_BUDGET: usize = 1 << 16;

/// The subscribers of one signal number.
struct Subscribers {
    _claim: Claim,
    /// In the order in which they subscribed.
    by_order: BTreeMap<u64, Handle>,
    /// Instances that were read, and whose delivery has not begun.
    collected: u64,
}

pub(crate) struct SignalHub {
    signalfd: SignalFd,
    thread: Thread,
    by_number: BTreeMap<i32, Subscribers>,
    last_order: u64,
    /// The calls that remain of the number being delivered: subscriber, number and count.
    delivery: VecDeque<(Handle, i32, u64)>,
}

impl SignalHub {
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

    /// Subscribes `cx`'s resource to all the numbers or to none, and returns its place in the order of
    /// delivery. The resource's `signalled` is then called for each.
    pub fn subscribe(cx: &mut Context<'_>, numbers: &[i32]) -> Result<u64> {
        Self::check_thread(cx)?;
        if cx.other::<Self>(Self::of(cx)).is_none() {
            Self::start(cx)?;
        }
        let subscriber = cx.handle;
        cx.with_other(Self::of(cx), |hub: &mut Self, cx| {
            hub.last_order += 1;
            let order = hub.last_order;
            hub.add(numbers, order, subscriber).inspect_err(|_| hub.remove(cx, numbers, order))?;
            Ok(order)
        })
        .expect("the hub exists, and is never running while the program is")
    }

    /// Undoes `subscribe`. The hub may be gone already, if the Loop is ending.
    pub fn unsubscribe(cx: &mut Context<'_>, numbers: &[i32], order: u64) {
        cx.with_other(Self::of(cx), |hub: &mut Self, cx| hub.remove(cx, numbers, order));
    }

    fn start(cx: &mut Context<'_>) -> Result<()> {
        let signalfd = SignalFd::new().map_err(|errno| Error::system(ErrorKind::Setup, "signalfd", errno))?;
        let (by_number, delivery) = Default::default();
        let hub = Self { signalfd, thread: Thread::current(), by_number, last_order: 0, delivery };
        cx.start_service(hub).map(drop)
    }

    fn add(&mut self, numbers: &[i32], order: u64, subscriber: Handle) -> Result<()> {
        let before = self.by_number.len();
        let is_new = |number: &&i32| !self.by_number.contains_key(number);
        let new: Vec<i32> = numbers.iter().filter(is_new).copied().collect();
        match Claim::all(&new) {
            Ok(claims) => {
                self.by_number.extend(new.into_iter().zip(claims.into_iter().map(Subscribers::new)))
            }
            Err(number) => return refuse(format!("signal {number} is already owned by another Loop")),
        }
        for (_, entry) in self.by_number.iter_mut().filter(|(number, _)| numbers.contains(number)) {
            entry.by_order.insert(order, subscriber);
        }
        if self.by_number.len() == before { Ok(()) } else { self.update_signalfd() }
    }

    fn remove(&mut self, cx: &mut Context<'_>, numbers: &[i32], order: u64) {
        let before = self.by_number.len();
        self.by_number.retain(|number, entry| {
            if numbers.contains(number) {
                entry.by_order.remove(&order);
            }
            !entry.by_order.is_empty()
        });
        if self.by_number.is_empty() {
            cx.unwatch(self.signalfd.fd(), 0);
            cx.release();
        } else if self.by_number.len() < before && cx.is_ours() {
            // This fails only if the program closed our descriptor, and then nothing is read.
            let _ = self.update_signalfd();
        }
    }

    fn update_signalfd(&self) -> Result<()> {
        let wanted = SignalSet::of(self.by_number.keys().copied());
        Ok(self.signalfd.set(&wanted).map_err(|errno| Error::system(ErrorKind::Setup, "signalfd", errno))?)
    }

    /// Queues the calls for the lowest pending number. A later subscriber does not get it.
    fn begin_delivery(&mut self) {
        if let Some((&number, entry)) = self.by_number.iter_mut().find(|(_, entry)| entry.collected > 0) {
            let count = std::mem::take(&mut entry.collected);
            self.delivery.extend(entry.by_order.values().map(|&subscriber| (subscriber, number, count)));
        }
    }
}

impl Subscribers {
    fn new(claim: Claim) -> Self {
        Self { _claim: claim, by_order: BTreeMap::new(), collected: 0 }
    }
}

impl Resource for SignalHub {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        Ok(cx.watch(self.signalfd.fd(), 0, Events::READ).map_err(Error::unwatchable)?)
    }

    fn ready(&mut self, _cx: &mut Context<'_>, _part: u32, ready: Events) {
        if !ready.has(Events::READ) {
            return;
        }
        for _ in 0..TURN_BUDGET / READ_BATCH {
            let taken = self.signalfd.read(|number| {
                self.by_number.entry(number).and_modify(|entry| entry.collected += 1);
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
            let tell = |body: &mut dyn Resource, _: &mut Context<'_>| body.signalled(number, count);
            if cx.is_beside(subscriber) && cx.notify(subscriber, tell) {
                return Some(Next::Serve(subscriber));
            }
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, _why: AbandonReason) {
        cx.unwatch(self.signalfd.fd(), 0);
    }
}
