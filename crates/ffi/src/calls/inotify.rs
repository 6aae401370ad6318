//! Calls on an Inotify and its Watches.

use super::{Call, Request, reply};
use crate::options::{Argument, CommonOptions, Options, options};
use linux_event_core::base::error::Result;
use linux_event_core::base::state::ObjectState;
use linux_event_core::resources::inotify::{self, Flags, Inotify, Watch};

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| InotifyOptions::read(args.at(0)).and_then(|_| call.create(Inotify::default()))),
    ("callback_names", |_, _| Ok(InotifyOptions::callback_names())),
    ("state", |call, _| call.view(Inotify::state)),
    ("is_terminal", |call, _| call.view(Inotify::is_terminal)),
    ("fd", |call, _| call.view(Inotify::fd)),
    ("watch_count", |call, _| call.view(Inotify::watch_count)),
    ("is_active", |call, _| call.view(|inotify: &Inotify| inotify.state() == ObjectState::Active)),
    ("add", |call, args| call.call_mut(|inotify: &mut Inotify, cx| inotify.add(cx, args.at(0).handle()))),
    ("close", |call, _| call.call_fork_safe(Inotify::close)),
];

pub(super) const WATCH_CALLS: &[Call] = &[
    ("new", |call, args| call.create(Watch::new(watch_request(args.at(0))?))),
    ("path", |call, _| call.view(|watch: &Watch| watch.path().to_vec())),
    ("inotify", |call, _| reply(call.core.owner_of(call.subject::<Watch>()?.parent()))),
    ("state", |call, _| reply(watch_state(call)?)),
    ("is_active", |call, _| reply(watch_state(call)? == ObjectState::Active)),
    ("is_terminal", |call, _| reply(watch_state(call)?.is_terminal())),
    ("cancel", |call, _| {
        call.subject::<Watch>()?;
        reply(Watch::cancel(call.core, call.handle)?)
    }),
];

options! {
    struct InotifyOptions {}
    callbacks { on_error, on_overflow }
    includes { common: CommonOptions }
}

fn watch_state(call: &Request<'_>) -> Result<ObjectState> {
    Ok(call.subject::<Watch>()?.state(call.core))
}

fn watch_request(options: Argument<'_>) -> Result<inotify::Request> {
    let flag = |name| options.get(name).flag();
    let flags = Flags {
        only_dir: flag("only_dir"),
        dont_follow: flag("dont_follow"),
        excl_unlink: flag("excl_unlink"),
        follows_path: flag("follows_path"),
    };
    let request = inotify::Request::new(
        options.get("path").bytes()?,
        options.get("named").integer()?,
        flag("has_on_event"),
        flags,
    )?;
    let excluded = options.get("exclude").items().map(Argument::bytes).collect::<Result<_>>()?;
    Ok(if flag("recursive") { request.recursive(excluded) } else { request })
}
