//! Calls that only a TTY takes.

use super::Call;
use linux_event_core::base::value::Value;
use linux_event_core::resources::stream::Stream;

pub(super) const CALLS: &[Call] = &[
    ("size", |call, _| {
        call.try_view(|tty: &Stream| {
            Ok(Value::list(tty.window_size()?.iter().flat_map(|size| [size.rows, size.columns])))
        })
    }),
    ("is_raw", |call, _| call.view(Stream::is_raw)),
    ("set_raw", |call, args| call.call_mut(|tty: &mut Stream, cx| tty.set_raw(cx, args.at(0).flag()))),
    ("set_resize_callback", |call, args| {
        call.call_mut(|tty: &mut Stream, cx| tty.set_resize_callback(cx, args.at(0).flag()))
    }),
];
