//! Making a byte stream, and the class or recipe behind it.
//!
//! Each constructor takes the class and the options. XS tries the `_directly` form, which makes nothing if
//! the host has more to do than keep the callbacks, `data` and the handle. The host then takes the steps
//! one by one: `check_`, its own checks, and the plain form.

use super::{Call, Request, reply};
use crate::options::framer::{self, framer};
use crate::options::socket::SocketClass;
use crate::options::stream::{
    AdoptOptions, ConnectOptions, PipeOptions, RecipeOptions, StreamOptions, TtyOptions,
};
use crate::options::stream_class::{Base, StreamCallbacks, StreamClass, StreamSocket};
use crate::options::{Argument, Options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::base::value::Value;
use linux_event_core::engine::resource::ResourceKind;
use linux_event_core::net::connector;
use linux_event_core::net::options::Settings;
use linux_event_core::resources::stream::{Policy, Stream, StreamPolicy};
use linux_event_core::sys::address::Address;
use std::os::fd::RawFd;
use std::rc::Rc;

pub(super) const CALLS: &[Call] = &[
    ("callback_names", |_, _| Ok(StreamCallbacks::callback_names())),
    ("socket_option_names", |_, _| Ok(Value::list(StreamSocket::OPTIONS.iter().copied()))),
    ("framer_names", |_, _| Ok(Value::list(framer::names()))),
    ("check_framer", |_, args| reply(framer(args.at(0).named("framer")).map(drop)?)),
    ("class", |call, args| call.create(StreamClass::new(args)?)),
    ("recipe", |call, args| call.create(recipe(class(call, args)?, args.at(1))?)),
    ("check_connect", |call, args| reply(Connection::read(class(call, args)?, args.at(1)).map(drop)?)),
    // Takes a reason too, if the connection is to fail once it is made.
    ("connect", |call, args| {
        let mut connection = Connection::read(class(call, args)?, args.at(1))?;
        connection.request.veto = connection.request.veto.or(args.at(2).characters());
        connection.create(call)
    }),
    ("connect_directly", |call, args| {
        let connection = Connection::read(class(call, args)?, args.at(1))?;
        if connection.needs_host { reply(()) } else { connection.create(call) }
    }),
    // These take the packed peer too, for an accepted socket. The check returns any complaint about input.
    ("check_adopt", |call, args| {
        let adoption = Adoption::read(call, args)?;
        if let Handles::Socket(fd, peer) = adoption.handles {
            Stream::examine_socket(fd, peer)?;
        }
        reply(adoption.complaint)
    }),
    ("adopt", |call, args| {
        let adoption = Adoption::read(call, args)?;
        create(call, adoption.open()?, adoption.options)
    }),
    ("configure", |call, args| {
        let settings = Adoption::read(call, args)?.settings;
        call.call_mut(|stream: &mut Stream, _| stream.configure(&settings))
    }),
    ("adopt_directly", |call, args| {
        let adoption = Adoption::read(call, args)?;
        if adoption.needs_host || adoption.complaint.is_some() {
            return reply(());
        }
        let mut stream = adoption.open()?;
        // The host meets the same failure, and closes the handle.
        if stream.configure(&adoption.settings).is_err() {
            reply(())
        } else {
            create(call, stream, adoption.options)
        }
    }),
    ("attach_or_discard", |call, args| {
        reply(
            call.core
                .attach(call.handle, args.at(0).handle())
                .inspect_err(|_| call.core.discard(call.handle))?,
        )
    }),
];

fn class<'a>(call: &'a Request<'_>, args: Argument<'_>) -> Result<&'a StreamClass> {
    call.find(args.at(0).handle())
}

fn create(call: &mut Request<'_>, mut stream: Stream, options: StreamOptions) -> Result<Value> {
    stream.fix_timeouts(options.timeouts.in_order());
    let made = call.core.resource_new(call.owner, stream);
    if let Some(deadline) = options.deadline {
        let outcome =
            call.core.command(made, |stream: &mut Stream, cx| stream.set_deadline(cx, Some(deadline)));
        outcome.inspect_err(|_| call.core.free(made))?;
    }
    Ok(Value::Handle(made))
}

fn recipe(class: &StreamClass, record: Argument<'_>) -> Result<StreamPolicy> {
    let mut options = RecipeOptions::read(record)?;
    if options.task && !*options.overrides.pull.get_or_insert(true) {
        return refuse("task cannot be combined with pull => 0");
    }
    let mut policy = class.policy_with(&class.policy, &options.overrides)?;
    if !options.socket.is_empty() {
        Rc::make_mut(&mut policy).settings = options.socket.over(class.policy.settings.clone());
    }
    class.check_callbacks(&policy, &options.given, true)?;
    class.input_complaint(&policy, &options.given).map_or(Ok(StreamPolicy(policy)), refuse)
}

/// A checked call of `connect`.
struct Connection {
    policy: Rc<Policy>,
    request: connector::Request,
    options: StreamOptions,
    needs_host: bool,
}

impl Connection {
    fn read(class: &StreamClass, record: Argument<'_>) -> Result<Self> {
        let mut keys = ConnectOptions::read(record)?;
        let policy = class.policy_with(&class.policy, &keys.stream.overrides)?;
        let (target, local) = keys.take_ends()?;
        let ConnectOptions { stream: options, timeout, .. } = keys;
        class.check_callbacks(&policy, &options.given, false)?;
        let settings = keys.socket.over(Settings { device: keys.bind_device, ..policy.settings.clone() });
        let veto = class.input_complaint(&policy, &options.given).map(String::from);
        let request = connector::Request { target, settings, local, timeout, has_hook: class.has_hook, veto };
        // The host keeps `tuning`, for a later transition.
        let needs_host = keys.tls || keys.transport || options.overrides.tuning.is_some();
        Ok(Self { policy, request, options, needs_host })
    }

    fn create(self, call: &mut Request<'_>) -> Result<Value> {
        create(call, Stream::connect(StreamPolicy(self.policy), self.request), self.options)
    }
}

enum Handles {
    Socket(RawFd, Option<Address>),
    Files { kind: ResourceKind, read: Option<RawFd>, write: Option<RawFd>, is_owned: bool },
}

/// A checked call of `new`.
struct Adoption {
    policy: Rc<Policy>,
    handles: Handles,
    settings: Settings,
    options: StreamOptions,
    complaint: Option<&'static str>,
    needs_host: bool,
}

impl Adoption {
    fn read(call: &Request<'_>, args: Argument<'_>) -> Result<Self> {
        let (class, record) = (class(call, args)?, args.at(1));
        match class.base {
            Base::Socket => Self::of_socket(call, class, AdoptOptions::read(record)?, args.at(2)),
            Base::Pipe => Self::of_files(class, ResourceKind::Pipe, PipeOptions::read(record)?, true),
            Base::Tty => {
                let keys = TtyOptions::read(record)?;
                Self::of_files(class, ResourceKind::Tty, keys.pipe, keys.owns_handles)
            }
        }
    }

    fn of_socket(
        call: &Request<'_>,
        class: &StreamClass,
        keys: AdoptOptions,
        peer: Argument<'_>,
    ) -> Result<Self> {
        let handles =
            Handles::Socket(keys.handles.socket()?, peer.map(Argument::slice)?.map(Address::from_packed));
        let recipe = keys._accepted.and_then(|recipe| call.core.get::<StreamPolicy>(recipe));
        let options = keys.stream;
        let policy =
            class.policy_with(recipe.map_or(&class.policy, |recipe| &recipe.0), &options.overrides)?;
        class.check_callbacks(&policy, &options.given, keys._accepted.is_some())?;
        let has_host_options = keys.peer || keys.transport || keys.tls_role || keys._accepted.is_some();
        Ok(Self {
            settings: keys.socket.over(policy.settings.clone()),
            complaint: class.input_complaint(&policy, &options.given),
            needs_host: has_host_options || options.overrides.tuning.is_some(),
            policy,
            handles,
            options,
        })
    }

    fn of_files(class: &StreamClass, kind: ResourceKind, keys: PipeOptions, is_owned: bool) -> Result<Self> {
        let ([read, write], options) = (keys.handles.directions()?, keys.stream);
        let policy = class.policy_with(&class.policy, &options.overrides)?;
        class.check_callbacks(&policy, &options.given, false)?;
        class.check_readable(read.is_some())?;
        Ok(Self {
            handles: Handles::Files { kind, read: read.flatten(), write: write.flatten(), is_owned },
            settings: Settings::default(),
            complaint: read.and(class.input_complaint(&policy, &options.given)),
            needs_host: true,
            policy,
            options,
        })
    }

    fn open(&self) -> Result<Stream> {
        let policy = StreamPolicy(self.policy.clone());
        match self.handles {
            Handles::Socket(fd, ref peer) => Stream::adopt_socket(policy, fd, peer.clone()),
            Handles::Files { kind, read, write, is_owned } => {
                Stream::adopt(policy, kind, read, write, is_owned)
            }
        }
    }
}
