//! Checks for the classes whose work the host does. Each returns the values to use, with the defaults.

use super::{Call, reply};
use crate::abi::LeKind;
use crate::options::rules::{
    at_most, byte_string, coderef, event_loop, non_negative, optional, positive, required, seconds, text,
};
use crate::options::{Argument, CommonOptions, Options, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::handle::Handle;
use linux_event_core::base::value::Value;
use linux_event_core::sys::worker::cpu_count;

pub(super) const CALLS: &[Call] = &[
    // These take a name and one value.
    ("seconds", |_, args| reply(plain_seconds(args.at(0).as_name_of(args.at(1)))?)),
    ("coderef", |_, args| reply(coderef(args.at(0).as_name_of(args.at(1)))?)),
    ("non_negative", |_, args| reply(non_negative::<u64>(args.at(0).as_name_of(args.at(1)))?)),
    ("pool", |_, args| {
        let options = PoolOptions::read(args.at(0))?;
        required("work", options.work.then_some(()))?;
        Ok(Value::record([
            ("workers", options.workers.unwrap_or_else(cpu_count).into()),
            ("max_calls", options.max_calls.into()),
            ("max_queue", options.max_queue.into()),
        ]))
    }),
    ("service", |_, args| {
        let options = ServiceOptions::read(args.at(0))?;
        required("on_worker", options.on_worker.then_some(()))?;
        Ok(Value::record([
            ("workers", options.workers.unwrap_or_else(cpu_count).into()),
            ("grace", options.grace.into()),
            ("start_timeout", options.start_timeout.into()),
            ("user", options.user.into()),
            ("group", options.group.into()),
        ]))
    }),
    // Of Process->run, whose other options are those of `spawn`.
    ("run", |_, args| {
        let options = RunOptions::read(args.at(0))?;
        required("loop", options.r#loop)?;
        Ok(Value::record([("input", options.input.into()), ("max_output", options.max_output.into())]))
    }),
];

options! {
    struct PoolOptions {
        workers: Option<usize> = None => optional(workers),
        max_calls: u64 = 0 => non_negative,
        max_queue: u64 = 10_000 => positive,
        keep_handles: () = () => open_handles,
    }
    callbacks { work, on_start }
    includes { common: CommonOptions }
}

const GRACE: f64 = 30.0;
const START_TIMEOUT: f64 = 60.0;

options! {
    struct ServiceOptions {
        listen: () = () => sources,
        workers: Option<usize> = None => optional(workers),
        grace: f64 = GRACE => |value: Argument<'_>| Ok(value.map(plain_seconds)?.unwrap_or(GRACE)),
        start_timeout: f64 = START_TIMEOUT => |value: Argument<'_>| Ok(value.map(plain_seconds)?.unwrap_or(START_TIMEOUT)),
        user: Option<Vec<u8>> = None => optional(text),
        group: Option<Vec<u8>> = None => optional(text),
    }
    callbacks { on_worker, on_drain, on_ready }
}

options! {
    struct RunOptions {
        r#loop: Option<Handle> = None => optional(event_loop),
        input: Option<Vec<u8>> = None => optional(byte_string),
        max_output: u64 = 64 << 20 => positive,
    }
}

fn plain_seconds(value: Argument<'_>) -> Result<f64> {
    seconds(value).and_then(|_| value.number())
}

fn workers(value: Argument<'_>) -> Result<usize> {
    at_most(value, positive::<u64>(value)?.into(), 4096)
}

/// A worker only keeps them open, so one with a layer or a tie will do.
fn open_handles(value: Argument<'_>) -> Result<()> {
    let is_open = |handle: Argument<'_>| !matches!(handle.descriptor(), Ok(None));
    if value.kind() == LeKind::List && value.items().all(is_open) {
        Ok(())
    } else {
        value.must("be an array of open handles")
    }
}

fn sources(value: Argument<'_>) -> Result<()> {
    const OF_WORKER: [&str; 7] =
        ["loop", "stream", "on_accept", "on_error", "max_accept_per_tick", "edge_triggered", "retry_after"];
    if value.kind() != LeKind::List || value.items().any(|source| source.kind() != LeKind::Record) {
        return value.must("be an array of hash references");
    }
    match OF_WORKER.into_iter().find(|key| value.items().any(|source| source.has(key))) {
        Some(key) => {
            refuse(format!("{key} does not belong in listen; give it to the Listener that on_worker makes"))
        }
        None => Ok(()),
    }
}
