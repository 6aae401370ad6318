//! Making a byte stream, and the policy of its class.

use super::{Call, Request, reply, socket};
use crate::options::Argument;
use crate::options::framer::{self, framer};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::ResourceKind;
use linux_event_core::net::connector;
use linux_event_core::resources::stream::{Coalescing, Policy, Stream, StreamPolicy, Tuning};
use linux_event_core::sys::address::Address;
use std::rc::Rc;

pub(super) const TIMEOUTS: [&str; 3] = ["idle_timeout", "read_timeout", "write_timeout"];

pub(super) const CALLS: &[Call] = &[
    ("framer_names", |_, _| Ok(Value::list(framer::names()))),
    ("check_framer", |_, args| reply(framer(args.at(0).named("framer")).map(drop)?)),
    ("policy", |call, args| call.create(new_policy(args.at(0))?)),
    ("examine", |_, args| {
        reply(Stream::examine_socket(args.at(0).get("fd").integer()?, peer(args.at(0))?).map(drop)?)
    }),
    ("adopt", |call, args| create(call, args.at(0), adopt)),
    ("connect", |call, args| {
        create(call, args.at(0), |policy, options| Ok(Stream::connect(policy, connect_request(options)?)))
    }),
];

fn create(
    call: &mut Request<'_>,
    options: Argument<'_>,
    begin: fn(StreamPolicy, Argument<'_>) -> Result<Stream>,
) -> Result<Value> {
    let mut stream = begin(call.find::<StreamPolicy>(options.get("policy").handle())?.clone(), options)?;
    let [idle, read, write] = TIMEOUTS.map(|name| options.get(name).map(Argument::duration));
    stream.fix_timeouts([idle?, read?, write?]);
    call.create(stream)
}

fn peer(options: Argument<'_>) -> Result<Option<Address>> {
    options.get("peer").map(|peer| peer.slice().map(Address::from_packed))
}

fn adopt(policy: StreamPolicy, options: Argument<'_>) -> Result<Stream> {
    let fd = |name| options.get(name).map(Argument::integer);
    let kind = match options.get("kind").text()? {
        "pipe" => ResourceKind::Pipe,
        "tty" => ResourceKind::Tty,
        _ => return Stream::adopt_socket(policy, options.get("read_fd").integer()?, peer(options)?),
    };
    Stream::adopt(policy, kind, fd("read_fd")?, fd("write_fd")?, options.get("owns_handles").flag())
}

fn connect_request(options: Argument<'_>) -> Result<connector::Request> {
    Ok(connector::Request {
        target: socket::target(options)?,
        settings: socket::settings(options)?,
        local: socket::local_binding(options)?,
        timeout: options.get("timeout").map(Argument::duration)?,
        has_hook: options.get("has_hook").flag(),
        veto: options.get("veto").map(|reason| reason.text().map(String::from))?,
    })
}

fn new_policy(options: Argument<'_>) -> Result<StreamPolicy> {
    let policy = Policy {
        tuning: retuned(Tuning::default(), options.get("tuning"))?,
        framer: options.get("framer").map(framer)?.map(Rc::new),
        is_pull: options.get("pull").flag(),
        settings: socket::settings(options.get("socket_options"))?,
    };
    policy.check()?;
    Ok(StreamPolicy(Rc::new(policy)))
}

pub(super) fn retuned(mut tuning: Tuning, changes: Argument<'_>) -> Result<Tuning> {
    for (key, value) in changes.entries() {
        match key {
            "read_size" => tuning.read_size = value.integer()?,
            "read_budget_bytes" => tuning.read_budget_bytes = value.integer()?,
            "read_batch_bytes" => tuning.read_batch_bytes = value.integer()?,
            "message_batch_size" => tuning.message_batch_size = value.integer()?,
            "max_buffer" => tuning.max_buffer = value.integer()?,
            "high_watermark" => tuning.watermarks.high = value.integer()?,
            "low_watermark" => tuning.watermarks.low = value.integer()?,
            "max_pending_bytes" => {
                (tuning.watermarks.limit, tuning.has_output_limit) = (value.integer()?, true)
            }
            "hold_input_above" => tuning.hold_input_above = Some(value.integer()?),
            "idle_timeout" => tuning.timeouts[0] = value.duration()?,
            "read_timeout" => tuning.timeouts[1] = value.duration()?,
            "write_timeout" => tuning.timeouts[2] = value.duration()?,
            "write_coalescing" => {
                tuning.coalescing = match value.text()? {
                    "turn" => Coalescing::Turn,
                    "off" => Coalescing::Off,
                    _ => Coalescing::Replies,
                }
            }
            _ => return refuse(format!("unknown options: {key}")),
        }
    }
    Ok(tuning)
}
