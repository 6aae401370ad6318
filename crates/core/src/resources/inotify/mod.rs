//! One inotify instance, and the Watches that it serves.

mod delivery;
mod folders;
mod instance;
mod recursion;
mod tree;
mod watch;

pub use watch::{Flags, Request, Watch};

use crate::base::descriptor::Descriptor;
use crate::base::error::{Failure, Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::callback::Callback;
use crate::engine::resource::{AbandonReason, Context, Disposition, Next, Resource, ResourceKind};
use crate::sys::epoll::Events;
use crate::sys::inotify;
use delivery::Delivery;
use instance::Instance;
use recursion::Trees;
use std::collections::BTreeMap;
use std::os::fd::RawFd;

/// The state of one `Linux::Event::Kernel::Inotify`.
#[derive(Default)]
pub struct Inotify {
    instance: Option<Instance>,
    terminal_state: Option<ObjectState>,
    /// The unfinished Watches, by a serial number in order of creation. The host keeps them alive.
    watches: BTreeMap<u64, Handle>,
    next_serial: u64,
    trees: Trees,
    delivery: Delivery,
}

impl Inotify {
    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        self.terminal_state.unwrap_or(if self.instance.is_some() {
            ObjectState::Active
        } else {
            ObjectState::Unattached
        })
    }

    /// Whether it has ended.
    pub fn is_terminal(&self) -> bool {
        self.terminal_state.is_some()
    }

    /// The descriptor, while it is active.
    pub fn fd(&self) -> Option<RawFd> {
        self.instance.as_ref().map(Instance::fd)
    }

    /// How many Watches are pending or active.
    pub fn watch_count(&self) -> usize {
        self.watches.len()
    }

    /// Takes on a new Watch, and installs it if it is active. A failure changes nothing.
    pub fn add(&mut self, cx: &mut Context<'_>, handle: Handle) -> Result<()> {
        if self.is_terminal() {
            return refuse("Inotify is closed");
        }
        let (parent, serial) = (cx.handle, self.next_serial);
        let added = cx.with_other(handle, |watch: &mut Watch, cx| {
            if let Some(instance) = &mut self.instance {
                self.trees.install(instance, serial, &watch.request)?;
            }
            (watch.parent, watch.serial) = (parent, serial);
            cx.keep_alive(true);
            Ok(())
        });
        self.schedule_rest(cx);
        added.unwrap_or_else(|| refuse("the object is not a Watch"))?;
        self.watches.insert(serial, handle);
        self.next_serial += 1;
        Ok(())
    }

    /// Stops for good, with no callback.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        self.end(cx, ObjectState::Closed);
        cx.release();
    }

    /// Ends a Watch that the kernel has not ended.
    fn remove_watch(&mut self, cx: &mut Context<'_>, serial: u64, state: ObjectState) {
        if let Some((wd, fd)) = self.end_watch(cx, serial, state).zip(self.fd()) {
            // The kernel may have ended it first.
            let _ = inotify::remove_watch(fd, wd);
        }
        self.schedule_rest(cx);
    }

    /// Returns the watch descriptor if no Watch uses it any more.
    fn end_watch(&mut self, cx: &mut Context<'_>, serial: u64, state: ObjectState) -> Option<i32> {
        cx.with_other(self.watches.remove(&serial)?, |watch: &mut Watch, cx| {
            watch.terminal_state = Some(state);
            cx.release();
            cx.keep_alive(false);
        });
        let instance = self.instance.as_mut()?;
        self.trees.remove(instance, serial);
        instance.forget(serial)
    }

    /// Closing the descriptor ends the kernel's watches, unless another process still has it.
    fn end(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        self.terminal_state.get_or_insert(state);
        if let Some(instance) = self.instance.take() {
            cx.release_descriptor(Descriptor::Own(instance.descriptor), 0);
        }
        while let Some((&serial, _)) = self.watches.first_key_value() {
            self.end_watch(cx, serial, state);
        }
        (self.trees, self.delivery) = Default::default();
    }

    /// A new instance with every Watch installed, or else nothing.
    fn build_instance(&self, cx: &Context<'_>) -> Result<(Instance, Trees)> {
        let (mut instance, mut trees) = (Instance::new()?, Trees::default());
        for (&serial, &handle) in &self.watches {
            if let Some(watch) = cx.other::<Watch>(handle) {
                trees.install(&mut instance, serial, &watch.request)?;
            }
        }
        Ok((instance, trees))
    }
}

fn register(cx: &mut Context<'_>, instance: &Instance) -> Result<()> {
    cx.watch(instance.fd(), 0, Events::READ).map_err(|errno| Failure::Message(format!("epoll_ctl: {errno}")))
}

impl Resource for Inotify {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Inotify)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let (instance, trees) = self.build_instance(cx)?;
        register(cx, &instance)?;
        (self.instance, self.trees) = (Some(instance), trees);
        self.schedule_rest(cx);
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, ready: Events) {
        self.delivery.begin_turn(cx, ready);
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        if cx.is_in_turn() { self.next_call(cx).map(Next::Call) } else { None }
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, died: bool) {
        match callback {
            Callback::OnError => self.close(cx),
            Callback::OnRecord => self.finish_watch_call(cx, died),
            _ => {}
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        self.end(cx, why.state(ObjectState::Closed));
    }

    fn drops_data(&self) -> bool {
        true
    }

    fn dispositions(&self) -> &'static [Disposition] {
        &[Disposition::Clone, Disposition::Move]
    }

    fn rejoin(&mut self, cx: &mut Context<'_>, disposition: Disposition) -> Result<()> {
        if disposition == Disposition::Clone {
            self.delivery = Delivery::default();
            return self.attach(cx);
        }
        self.schedule_rest(cx);
        self.instance.as_ref().map_or(Ok(()), |instance| register(cx, instance))
    }
}
