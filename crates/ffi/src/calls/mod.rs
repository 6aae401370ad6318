//! The cold paths: one export, which finds a call by a name such as `stream.close`.
//!
//! Each family is a table from names to the core's methods. It converts values and decides nothing.

// The tables turn a method's `()` into no value, as they do any other result.
#![allow(clippy::unit_arg)]

mod dgram;
mod event_loop;
mod inotify;
mod kernel;
mod listener;
mod operation;
mod process;
mod registration;
mod resource;
mod socket;
mod stream;
mod stream_setup;
mod tls;
mod worker;

use crate::abi::LeBytes;
use crate::abi::value::{self, LeValue};
use crate::abi::{LeRuntime, LeStatus};
use crate::options::Argument;
use linux_event_core::Runtime;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::{Context, Resource};

/// One call in progress.
struct Request<'a> {
    core: &'a mut Runtime,
    name: &'a str,
    /// The object that it is made on.
    handle: Handle,
    /// The object that a constructor is making.
    owner: Owner,
    arguments: Argument<'a>,
}

impl<'a> Request<'a> {
    fn argument(&self, index: usize) -> Argument<'a> {
        self.arguments.at(index)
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

    fn unknown<T>(&self) -> Result<T> {
        refuse(format!("the core has no call named {}", self.name))
    }
}

fn wrong_class<T>() -> Result<T> {
    refuse("the object is not of this class")
}

fn dispatch(family: &str, request: &mut Request<'_>) -> Result<Value> {
    match family {
        "stream" => stream::call(request),
        "stream_setup" => stream_setup::call(request),
        "consumer" => stream::consumer(request),
        "resource" => resource::call(request),
        "loop" => event_loop::call(request),
        "timer" => kernel::timer(request),
        "watch" => registration::watch(request),
        "io" => registration::io(request),
        "deferred" => registration::deferred(request),
        "listener" => listener::call(request),
        "dgram" => dgram::call(request),
        "operation" => operation::call(request),
        "signal" => kernel::signal(request),
        "event" => kernel::event(request),
        "inotify" => inotify::call(request),
        "inotify_watch" => inotify::watch(request),
        "process" => process::call(request),
        "tls" => tls::call(request),
        "worker" => worker::call(request),
        "runtime" => resource::runtime(request),
        _ => request.unknown(),
    }
}

/// Makes a call. `nodes` is a list of its arguments, and the result is the reply. A constructor
/// takes `owner`, and writes the new object's handle over `handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn le_call(
    runtime: &mut LeRuntime,
    name: LeBytes,
    owner: Owner,
    handle: &mut Handle,
    nodes: *const LeValue,
    node_count: usize,
) -> LeStatus {
    runtime.guard(|runtime| {
        // SAFETY: the name, the nodes and their strings are lent for this call.
        let (name, arguments) = unsafe {
            let nodes = std::slice::from_raw_parts(nodes, node_count);
            (name.get().unwrap_or_default(), value::read(&mut nodes.iter()))
        };
        let (family, name) =
            std::str::from_utf8(name).ok().and_then(|name| name.split_once('.')).unwrap_or_default();
        let arguments = Argument(Some(&arguments));
        let result = dispatch(
            family,
            &mut Request { core: &mut runtime.core, name, handle: *handle, owner, arguments },
        )?;
        if let Value::Handle(made) = result {
            *handle = made;
        }
        runtime.reply_with(result);
        Ok(0)
    })
}
