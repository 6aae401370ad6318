//! Calls on an Inotify and its Watches.

use super::Request;
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::state::ObjectState;
use linux_event_core::base::value::Value;
use linux_event_core::resources::inotify::{self, Flags, Inotify, Watch};

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let (first, inotify) = (request.argument(0), request.subject::<Inotify>());
    Ok(match request.name {
        "new" => request.create(Inotify::default())?,
        "state" => inotify?.state().into(),
        "is_active" => (inotify?.state() == ObjectState::Active).into(),
        "is_terminal" => inotify?.is_terminal().into(),
        "fd" => inotify?.fd().into(),
        "watch_count" => inotify?.watch_count().into(),
        "add" => request.call_mut(|inotify: &mut Inotify, cx| inotify.add(cx, first.handle()))?,
        "close" => request.call_fork_safe(Inotify::close)?,
        _ => return request.unknown(),
    })
}

pub(super) fn watch(request: &mut Request<'_>) -> Result<Value> {
    let watch = request.subject::<Watch>();
    Ok(match request.name {
        "new" => request.create(Watch::new(watch_request(request.argument(0))?))?,
        "path" => watch?.path().to_vec().into(),
        "inotify" => request.core.owner_of(watch?.parent()).into(),
        "state" => watch?.state(request.core).into(),
        "is_active" => (watch?.state(request.core) == ObjectState::Active).into(),
        "is_terminal" => {
            (!matches!(watch?.state(request.core), ObjectState::Active | ObjectState::Pending)).into()
        }
        "cancel" => watch.map(drop).and_then(|()| Watch::cancel(request.core, request.handle))?.into(),
        _ => return request.unknown(),
    })
}

fn watch_request(options: Argument<'_>) -> Result<inotify::Request> {
    let flag = |name| options.get(name).flag();
    let flags = Flags {
        only_dir: flag("only_dir"),
        dont_follow: flag("dont_follow"),
        excl_unlink: flag("excl_unlink"),
        follows_path: flag("follows_path"),
    };
    inotify::Request::new(
        options.get("path").bytes()?,
        options.get("named").integer()?,
        flag("has_on_event"),
        flags,
    )
}
