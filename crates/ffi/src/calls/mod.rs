//! The calls that share one export, [`le_call`].
//!
//! Each family is a list of names and handlers, and `table.rs` lists the families. A handler converts
//! values, checks what the program gave (see [`crate::options`]), and leaves the rest to the core.

// The tables turn a method's `()` into no value, as they do any other result.
#![allow(clippy::unit_arg)]

mod checks;
mod dgram;
mod event_loop;
mod file;
mod inotify;
mod kernel;
mod listener;
mod lookup;
mod operation;
mod pool;
mod process;
mod registration;
mod resource;
mod stream;
mod stream_setup;
mod table;
mod tail;
mod tls;
mod tty;
pub(crate) mod web;
mod worker;

use crate::abi::LeBytes;
use crate::abi::LeValue;
use crate::abi::{LeRuntime, LeStatus};
use crate::options::Argument;
use linux_event_core::Runtime;
use linux_event_core::base::error::{Error, ErrorKind, Result, refuse};
use linux_event_core::base::handle::{Handle, Kind, Owner};
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::{Context, Resource};

pub use table::LeCall;

/// Takes the call and the list of its arguments.
type Handler = fn(&mut Request<'_>, Argument<'_>) -> Result<Value>;
type Call = (&'static str, Handler);

/// One call in progress.
struct Request<'a> {
    core: &'a mut Runtime,
    /// The object that it is made on.
    handle: Handle,
    /// The object that a constructor is making.
    owner: Owner,
}

impl Request<'_> {
    /// For an accessor.
    fn view<T: Resource, R: Into<Value>>(&self, accessor: impl FnOnce(&T) -> R) -> Result<Value> {
        reply(accessor(self.subject()?))
    }

    /// For an accessor that may refuse.
    fn try_view<T: Resource, R: Into<Value>>(&self, accessor: impl FnOnce(&T) -> Result<R>) -> Result<Value> {
        reply(accessor(self.subject()?)?)
    }

    /// For a method of the runtime that takes a handle of this kind.
    fn on_kind<R: Into<Value>>(
        &mut self,
        kind: Kind,
        method: impl FnOnce(&mut Runtime, Handle) -> Result<R>,
    ) -> Result<Value> {
        if self.handle.kind() == kind { reply(method(self.core, self.handle)?) } else { wrong_class() }
    }

    fn on_loop<R: Into<Value>>(
        &mut self,
        method: impl FnOnce(&mut Runtime, Handle) -> Result<R>,
    ) -> Result<Value> {
        self.on_kind(Kind::Loop, method)
    }

    fn subject<T: Resource>(&self) -> Result<&T> {
        self.find(self.handle)
    }

    fn find<T: Resource>(&self, handle: Handle) -> Result<&T> {
        self.core.get(handle).map_or_else(wrong_class, Ok)
    }

    fn create(&mut self, body: impl Resource) -> Result<Value> {
        Ok(Value::Handle(self.core.resource_new(self.owner, body)))
    }

    fn call_mut<T: Resource, R: Into<Value>>(
        &mut self,
        method: impl FnOnce(&mut T, &mut Context<'_>) -> Result<R>,
    ) -> Result<Value> {
        self.core.command(self.handle, method).map(Into::into)
    }

    /// For a method that cannot fail, and that is harmless in a child of a plain fork.
    fn call_fork_safe<T: Resource, R: Into<Value>>(
        &mut self,
        method: impl FnOnce(&mut T, &mut Context<'_>) -> R,
    ) -> Result<Value> {
        self.core.command_anywhere(self.handle, |body, cx| Ok(method(body, cx).into()))
    }

    /// For a method that cannot fail.
    fn call_infallible<T: Resource, R: Into<Value>>(
        &mut self,
        method: impl FnOnce(&mut T, &mut Context<'_>) -> R,
    ) -> Result<Value> {
        self.call_mut(|body, cx| Ok(method(body, cx)))
    }
}

fn reply(result: impl Into<Value>) -> Result<Value> {
    Ok(result.into())
}

/// `configure_socket` has died with this message.
fn hook_error(message: Argument<'_>) -> Box<Error> {
    Error::new(ErrorKind::SocketConfiguration, "configure_socket", message.to_value())
}

fn wrong_class<T>() -> Result<T> {
    refuse("the object is not of this class")
}

/// The number of the call with this name, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_call_number(name: LeBytes) -> LeCall {
    // SAFETY: the name is lent for this call.
    unsafe { name.get() }.and_then(table::number_of).unwrap_or(0)
}

/// Makes a call. `nodes` is a list of its arguments, and the result is the reply. A constructor
/// takes `owner`, and writes the new object's handle over `handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_call(
    runtime: &mut LeRuntime,
    number: LeCall,
    owner: Owner,
    handle: &mut Handle,
    nodes: *const LeValue,
    node_count: usize,
) -> LeStatus {
    runtime.guard(|runtime| {
        // SAFETY: the nodes and their strings are lent for this call.
        let arguments = unsafe { Argument::new(std::slice::from_raw_parts(nodes, node_count)) };
        let Some(handler) = table::find(number) else { return refuse("the core has no such call") };
        let result = handler(&mut Request { core: &mut runtime.core, handle: *handle, owner }, arguments)?;
        if let Value::Handle(made) = result {
            *handle = made;
        }
        runtime.reply_with(result);
        Ok(0)
    })
}
