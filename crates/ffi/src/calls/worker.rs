//! Calls that a Service or a Pool makes on its own process, or in a worker.

use super::{Call, reply};
use crate::options::Argument;
use linux_event_core::base::error::{Error, ErrorKind, Result, refuse};
use linux_event_core::resources::listener::SharedSockets;
use linux_event_core::sys::{Errno, worker};
use std::ffi::CString;

pub(super) const CALLS: &[Call] = &[
    ("die_with_parent", |_, _| reply(worker::die_with_parent().map_err(failed("prctl"))?)),
    ("share_socket", |call, args| reply(call.core.shared::<SharedSockets>().add(args.at(0).integer()?))),
    ("change_identity", |_, args| {
        let [name, uid, gid] = [0, 1, 2].map(|index| args.at(index));
        let Ok(name) = name.map(Argument::bytes)?.map(CString::new).transpose() else {
            return refuse("user must not contain NUL");
        };
        let user = name.as_deref().zip(uid.map(Argument::integer)?);
        reply(worker::change_identity(user, gid.integer()?).map_err(failed("drop_privileges"))?)
    }),
    ("disconnect", |call, args| {
        let kept = args.at(0).items().map(Argument::integer).collect::<Result<Vec<_>>>()?;
        call.core.drop_inherited_loops();
        reply(worker::disconnect_descriptors(&kept).map_err(failed("disconnect"))?)
    }),
];

fn failed(operation: &'static str) -> impl Fn(Errno) -> Box<Error> {
    move |errno| Error::system(ErrorKind::Setup, operation, errno)
}
