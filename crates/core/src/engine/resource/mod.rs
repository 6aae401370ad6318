//! What every resource but Timer has in common: one interface, one table and one life cycle.

mod context;
mod table;

pub(crate) use context::CallSite;
pub use context::Context;
pub(crate) use table::{Entry, Lifecycle};

use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::callback::{Arguments, Call, CallBytes, Callback};
use crate::sys::epoll::Events;
use crate::sys::io::UninitBuf;
use std::any::Any;
use std::os::fd::RawFd;

macro_rules! resource_kinds {
    ($($variant:ident $name:literal $title:literal,)*) => {
        /// The public kinds of resource.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum ResourceKind { $($variant,)* }

        impl ResourceKind {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in `census` and `inspect`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Its name in messages.
            pub fn title(self) -> &'static str {
                match self { $(Self::$variant => $title,)* }
            }
        }
    };
}

resource_kinds! {
    Pipe "pipe" "Pipe",
    Tty "tty" "TTY",
    Stream "stream" "Stream",
    Listener "listener" "Listener",
    Dgram "dgram" "Datagram",
    Timer "timer" "Timer",
    Signal "signal" "Signal",
    Event "event" "Event",
    Inotify "inotify" "Inotify",
    Process "process" "Process",
    File "file" "File",
    Pool "pool" "Pool",
    Tail "tail" "Tail",
}

/// Why a resource ends without callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbandonReason {
    /// The host's object is being destroyed.
    Dropped,
    /// Its Loop is being destroyed.
    LoopGone,
    /// This is a child's copy, and it stays with the parent.
    NotInherited,
    /// This is the parent's copy, and it went to the child.
    Moved,
}

impl AbandonReason {
    /// The `state` that it leaves behind; `ordinary` is the resource's word for a plain end.
    pub fn state(self, ordinary: ObjectState) -> ObjectState {
        match self {
            Self::Dropped | Self::LoopGone => ordinary,
            Self::NotInherited => ObjectState::NotInherited,
            Self::Moved => ObjectState::Moved,
        }
    }
}

/// The list of a managed fork that a resource is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Disposition {
    Share,
    Clone,
    Move,
}

/// What a resource wants done next.
pub enum Next {
    /// Run this callback.
    Call(Call),
    /// Run the callback of this operation, or of `Handle::NONE`. A nested turn may serve the resource
    /// meanwhile, and no `finish` follows.
    Reentrant(Handle, Call),
    /// Run another resource's callbacks, then come back.
    Serve(Handle),
}

/// What follows a callback that has returned.
pub enum FastPath {
    /// The same callback, with new bytes.
    Repeat(Arguments),
    /// Nothing. `finish` would do no harm, and is not needed.
    Done,
    /// Ask `finish` and `next`.
    Fallback,
}

/// Lets a `dyn Resource` be turned back into its own type.
pub trait AsAny: Any {
    /// For a downcast.
    fn as_any(&self) -> &dyn Any;
    /// For a mutable downcast.
    fn as_any_mut(&mut self) -> &mut dyn Any;
}

impl<T: Any> AsAny for T {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }
}

/// A state machine that the turn feeds with readiness, and then asks for callbacks.
///
/// It ends in two steps: [`Context::retire`] when it turns terminal, and [`Context::release`] after
/// its last callback. A plain value that the host holds, such as a class's policy, implements nothing.
#[allow(unused_variables)]
pub trait Resource: AsAny {
    /// `None` for what introspection does not show.
    fn kind(&self) -> Option<ResourceKind> {
        None
    }

    /// Whether `run_until_idle` waits for it; asked once. A Signal alone gives nothing to wait for.
    fn keeps_loop_busy(&self) -> bool {
        self.kind().is_some_and(|kind| kind != ResourceKind::Signal)
    }

    /// Starts on `cx`'s Loop. After an error it must have nothing registered.
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        Ok(())
    }

    /// It is at the front of the ready queue; `ready` is empty if it asked through [`Context::schedule_next_turn`].
    /// While one of its callbacks is on the stack it hears only of writability, and `next` waits.
    fn ready(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {}

    /// The time given to [`Context::set_alarm`] has come.
    fn alarm(&mut self, cx: &mut Context<'_>) {}

    /// A signal that it subscribed to has come `count` times.
    fn signalled(&mut self, number: i32, count: u64) {}

    /// Asked until it gives `None`: in a turn, and inside a method that called [`Context::request_callbacks`].
    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        None
    }

    /// A fast path for `ready`, when part 0 is readable and no more. It may go on to do what `next`
    /// would, and may use the host's `room` for the callback's bytes.
    fn read_into(&mut self, cx: &mut Context<'_>, room: &mut UninitBuf) -> Option<Call> {
        self.ready(cx, 0, Events::READ);
        None
    }

    /// A fast path for `finish` and `next`, asked first when a callback has returned.
    fn fast_path(&mut self, callback: Callback, call_bytes: &mut CallBytes) -> FastPath {
        FastPath::Fallback
    }

    /// A callback from `next` has returned or died.
    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, died: bool) {}

    /// An exception ended its run of callbacks. It gets a place in the next turn.
    fn interrupt(&mut self, cx: &mut Context<'_>) {}

    /// Writes the output that it announced through [`Context::cork_output`].
    fn flush(&mut self, cx: &mut Context<'_>) {}

    /// Whether its readable socket may be read before its place in the turn, along with others.
    fn wants_read_ahead(&self) -> bool {
        false
    }

    /// What that receive gave. `ready` then follows with no events.
    fn take_read_ahead(&mut self, cx: &mut Context<'_>, received: crate::sys::Result<&[u8]>) {}

    /// Lends that output, and names its socket, for a batch of sends. With `None`, `flush` is called instead.
    fn prepare_send(&mut self) -> Option<(RawFd, Vec<u8>)> {
        None
    }

    /// Takes back those bytes, and hears how many were sent. It must not act on other resources: if it
    /// returns false, `flush` follows and may.
    fn complete_send(
        &mut self,
        cx: &mut Context<'_>,
        bytes: Vec<u8>,
        outcome: crate::sys::Result<usize>,
    ) -> bool {
        true
    }

    /// An operation that it adopted was cancelled or has timed out. This may be the child of a fork.
    fn operation_cancelled(&mut self, cx: &mut Context<'_>, operation: Handle) {}

    /// Closes, with its usual callbacks, on behalf of the resource that made it.
    fn close_for_parent(&mut self, cx: &mut Context<'_>) {}

    /// Ends at once, with no callback, in any state. It is retired and released afterwards.
    /// In a forked child, or when `Moved`, it must not change anything that another process shares.
    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {}

    /// Whether it gives up `data` when it is released.
    fn drops_data(&self) -> bool {
        false
    }

    /// The lists of a managed fork that it may be in.
    fn dispositions(&self) -> &'static [Disposition] {
        &[]
    }

    /// Refuses a managed fork, listed or not, that its present state cannot survive.
    fn check_fork(&self) -> Result<()> {
        Ok(())
    }

    /// In the child of a managed fork: registers again, on an empty epoll set.
    fn rejoin(&mut self, cx: &mut Context<'_>, disposition: Disposition) -> Result<()> {
        refuse("this resource cannot be inherited")
    }

    /// Whether it waits for something that takes real time, so that a test clock must not jump.
    fn awaits_real_time(&self) -> bool {
        false
    }
}
