//! The two ways in which a call fails.

use crate::base::value::Value;
use crate::sys::Errno;
use std::borrow::Cow;

/// The outcome of a call on the core.
pub type Result<T> = std::result::Result<T, Failure>;

/// Why a call failed.
#[derive(Debug)]
pub enum Failure {
    /// The program misused the interface. It gets a plain string, after the method's name.
    Refused(Cow<'static, str>),
    /// As `Refused`, but the text stands alone.
    Message(String),
    /// A system call or a protocol failed. The program gets an Error object.
    Error(Box<Error>),
}

/// Refuses a call.
pub fn refuse<T>(reason: impl Into<Cow<'static, str>>) -> Result<T> {
    Err(Failure::Refused(reason.into()))
}

/// Refuses a call on something that belongs to an ancestor process.
#[cold]
pub(crate) fn refuse_after_fork<T>(what: &str) -> Result<T> {
    refuse(format!("{what} cannot be used in process {} after fork", std::process::id()))
}

impl From<Box<Error>> for Failure {
    fn from(error: Box<Error>) -> Self {
        Self::Error(error)
    }
}

crate::words! {
    /// An Error's `type`. The manual of `Linux::Event::Error` says when each arises.
    pub enum ErrorKind {
        Accept = "accept",
        Closed = "closed",
        Connect = "connect",
        DatagramSize = "datagram_size",
        File = "file",
        Framing = "framing",
        Io = "io",
        Listener = "listener",
        OutputLimit = "output_limit",
        Process = "process",
        ProcessIo = "process_io",
        Resolve = "resolve",
        Resource = "resource",
        Setup = "setup",
        Socket = "socket",
        SocketConfiguration = "socket_configuration",
        Timeout = "timeout",
        Tls = "tls",
    }
}

/// The fields of a `Linux::Event::Error`.
#[derive(Clone, Debug)]
pub struct Error {
    fields: Vec<(&'static str, Value)>,
}

impl Error {
    /// An error with a type, an operation and a message.
    pub fn new(kind: ErrorKind, operation: impl Into<Value>, message: impl Into<Value>) -> Box<Self> {
        let mut fields = Vec::with_capacity(6);
        fields.extend([("type", kind.into()), ("operation", operation.into()), ("message", message.into())]);
        Box::new(Self { fields })
    }

    /// A failed system call, with its number and the system's text.
    pub fn system(kind: ErrorKind, operation: &'static str, errno: Errno) -> Box<Self> {
        Self::new(kind, operation, errno.text()).with("errno", errno.0)
    }

    /// The Loop could not register a descriptor or a deadline.
    pub fn unwatchable(errno: Errno) -> Box<Self> {
        Self::system(ErrorKind::Setup, "watch", errno)
    }

    /// Sets a field.
    pub fn with(mut self: Box<Self>, name: &'static str, value: impl Into<Value>) -> Box<Self> {
        match self.fields.iter_mut().find(|(other, _)| *other == name) {
            Some(field) => field.1 = value.into(),
            None => self.fields.push((name, value.into())),
        }
        self
    }

    /// Marks it as one after which the object cannot go on.
    pub fn fatal(self: Box<Self>) -> Box<Self> {
        self.with("fatal", true)
    }

    /// Every field that was set.
    pub fn fields(&self) -> &[(&'static str, Value)] {
        &self.fields
    }

    /// The `errno` field.
    pub fn errno(&self) -> Option<Errno> {
        self.fields.iter().find_map(|field| match field {
            ("errno", Value::Integer(errno)) => Some(Errno(*errno as i32)),
            _ => None,
        })
    }

    /// The `message` field.
    pub fn message(&self) -> Cow<'_, str> {
        let text = self.fields.iter().find_map(|field| match field {
            ("message", Value::Bytes(text)) => Some(String::from_utf8_lossy(text)),
            _ => None,
        });
        text.unwrap_or_default()
    }
}
