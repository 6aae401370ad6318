//! What the core asks its host to do: call back, or change the references that it holds.

use crate::base::handle::Owner;
use crate::base::value::Lent;
use crate::codec::protocol::Content;
use std::ffi::CStr;
use std::os::fd::RawFd;

macro_rules! callbacks {
    ($($variant:ident = $name:literal,)*) => {
        /// Every callback. The host keeps an object's subs in a table with this index.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum Callback { $($variant,)* }

        impl Callback {
            /// Their names, in order.
            pub const NAMES: &[&CStr] = &[$($name,)*];
        }
    };
}

// Callbacks of objects that come by the thousand go first, to keep their tables short.
callbacks! {
    Read = c"read",
    Write = c"write",
    Error = c"error",
    OnData = c"on_data",
    OnMessage = c"on_message",
    OnMessages = c"on_messages",
    OnReady = c"on_ready",
    OnTransportReady = c"on_transport_ready",
    OnDrain = c"on_drain",
    OnEof = c"on_eof",
    OnError = c"on_error",
    OnClose = c"on_close",
    ConfigureSocket = c"configure_socket",
    OnTimer = c"on_timer",
    Io = c"io",
    Deferred = c"defer",
    Accept = c"accept",
    OnAccept = c"on_accept",
    OnDone = c"on_done",
    OnDatagram = c"on_datagram",
    OnSignal = c"on_signal",
    OnEvent = c"on_event",
    OnRecord = c"on_record",
    OnOverflow = c"on_overflow",
    OnStdout = c"on_stdout",
    OnStderr = c"on_stderr",
    OnStdoutEof = c"on_stdout_eof",
    OnStderrEof = c"on_stderr_eof",
    OnStdinDrain = c"on_stdin_drain",
    OnExit = c"on_exit",
    ConsumerCreate = c"consumer_create",
    ConsumerMessage = c"consumer_message",
    ConsumerInput = c"consumer_input",
    ConsumerFlush = c"consumer_flush",
    ConsumerEvent = c"consumer_event",
    ConsumerSwap = c"consumer_swap",
    CheckReferences = c"check_references",
    OnLine = c"on_line",
    Operation = c"operation",
    OnStdoutLine = c"on_stdout_line",
    OnStderrLine = c"on_stderr_line",
    OnResize = c"on_resize",
    OnProtocol = c"on_protocol",
}

/// What a callback is passed.
#[derive(Clone, Copy, Debug)]
pub enum Arguments {
    /// Nothing at all.
    None,
    /// The object.
    Object,
    /// The object and the [`CallBytes`]'s bytes.
    Bytes,
    /// The object, and the [`CallBytes`]'s bytes and address.
    Packet,
    /// The object, the [`CallBytes`]'s bytes as text or as they are, and which of the two.
    Message(Content),
    /// The object and two booleans.
    Flags(bool, bool),
    /// The object and [`crate::Runtime::arguments`].
    Values,
}

/// What the latest call lends.
pub struct CallBytes {
    /// A message, or a packet's payload.
    pub bytes: Lent,
    /// A packet's sender, packed.
    pub address: Lent,
}

impl Default for CallBytes {
    fn default() -> Self {
        Self { bytes: Lent(&[]), address: Lent(&[]) }
    }
}

/// One callback to run. It fits in two registers.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The callback's place in the object's table.
    pub callback: Callback,
    /// The object whose callback it is.
    pub owner: Owner,
    /// What it is passed.
    pub arguments: Arguments,
    /// If it dies, the source's remaining callbacks still run before the exception goes on.
    pub guarded: bool,
}

impl Call {
    /// A call that passes only the object.
    #[inline]
    pub fn new(callback: Callback, owner: Owner) -> Self {
        Self { callback, owner, arguments: Arguments::Object, guarded: false }
    }

    /// Passes other arguments.
    #[inline]
    pub fn passing(self, arguments: Arguments) -> Self {
        Self { arguments, ..self }
    }

    /// Makes it a guarded call.
    pub fn guarded(self) -> Self {
        Self { guarded: true, ..self }
    }
}

/// A change to the references that the host holds for one object.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Change {
    /// The object.
    pub owner: u64,
    /// The bits of a [`ChangeFlags`].
    pub flags: u32,
    /// The descriptor, for the two flags that concern a handle.
    pub fd: i32,
}

bitflags::bitflags! {
    /// What changes for one object.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ChangeFlags: u32 {
        /// A Loop now keeps the object alive.
        const RETAIN = 1;
        /// It no longer does.
        const RELEASE = 2;
        /// No callback of the object will run again.
        const DROP_CALLBACKS = 4;
        /// The object gives up its `data`.
        const DROP_DATA = 8;
        /// The core is done with a handle's descriptor, and the handle stays open.
        const RETURN_HANDLE = 16;
        /// The core is done with a handle's descriptor, and the handle is to be closed.
        const CLOSE_HANDLE = 32;
        /// All that an attached object gives up at its end.
        const END = Self::RELEASE.bits() | Self::DROP_CALLBACKS.bits() | Self::DROP_DATA.bits();
    }
}

/// The changes that the host has yet to make.
#[derive(Default)]
pub(crate) struct Changes(pub Vec<Change>);

impl Changes {
    #[inline]
    pub fn push(&mut self, owner: Owner, flags: ChangeFlags) {
        self.push_for(owner, flags, -1);
    }

    #[inline]
    pub fn push_for(&mut self, owner: Owner, flags: ChangeFlags, fd: RawFd) {
        if owner != Owner::NOBODY {
            self.0.push(Change { owner: owner.0, flags: flags.bits(), fd });
        }
    }
}
