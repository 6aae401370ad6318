//! Calls on an Inotify and its Watches.

use super::{Call, Request, reply};
use crate::options::rules::{array, boolean, some, text};
use crate::options::{Argument, CommonOptions, Options, options};
use linux_event_core::base::error::{Result, refuse};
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
    ("new", |call, args| call.create(Watch::new(watch_request(args)?))),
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

options! {
    struct WatchOptions {
        only_dir: bool = false => boolean,
        dont_follow: bool = false => boolean,
        excl_unlink: bool = false => boolean,
        recursive: bool = false => boolean,
        exclude: Option<Vec<Vec<u8>>> = None => some(folder_names),
    }
    callbacks {
        on_create, on_open, on_access, on_modify, on_attrib, on_close_write, on_close_nowrite, on_moved_from,
        on_moved_to, on_move_self, on_delete, on_delete_self, on_unmount, on_ignored, on_event, on_ready,
    }
}

fn folder_names(list: Argument<'_>) -> Result<Vec<Vec<u8>>> {
    let name = |item| text(item).ok().filter(|name| !name.contains(&b'/'));
    let names = array(list).ok().and_then(|items| items.map(name).collect());
    names.map_or_else(|| list.must("be an array of folder names, without slashes"), Ok)
}

/// From the options, the absolute path, the bits of the callbacks, and whether it follows its path.
fn watch_request(args: Argument<'_>) -> Result<inotify::Request> {
    let options = WatchOptions::read(args.at(0))?;
    let WatchOptions { only_dir, dont_follow, excl_unlink, recursive, .. } = options;
    if !recursive && (options.exclude.is_some() || options.on_ready) {
        return refuse(format!(
            "{} requires recursive => 1",
            if options.exclude.is_some() { "exclude" } else { "on_ready" }
        ));
    }
    let flags = Flags { only_dir, dont_follow, excl_unlink, follows_path: args.at(3).flag() };
    let request = inotify::Request::new(args.at(1).bytes()?, args.at(2).integer()?, options.on_event, flags)?;
    Ok(if recursive { request.recursive(options.exclude.unwrap_or_default()) } else { request })
}
