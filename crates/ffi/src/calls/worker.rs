//! Calls that a Service or a Pool makes on its own process, or in a worker.

use super::Request;
use crate::options::Argument;
use linux_event_core::base::error::{Error, ErrorKind, Result, refuse};
use linux_event_core::base::value::Value;
use linux_event_core::resources::listener::SharedSockets;
use linux_event_core::sys::worker;
use std::ffi::CString;

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let first = request.argument(0);
    let failed = |operation| move |errno| Error::system(ErrorKind::Setup, operation, errno);
    Ok(match request.name {
        "cpu_count" => worker::cpu_count().into(),
        "die_with_parent" => worker::die_with_parent().map_err(failed("prctl"))?.into(),
        "share_socket" => request.core.shared::<SharedSockets>().add(first.integer()?).into(),
        "change_identity" => {
            let name = first.get("name").map(Argument::bytes)?.map(CString::new).transpose();
            let Ok(name) = name else { return refuse("user must not contain NUL") };
            let user = name.as_deref().zip(first.get("uid").map(Argument::integer)?);
            worker::change_identity(user, first.get("gid").integer()?)
                .map_err(failed("drop_privileges"))?
                .into()
        }
        "disconnect" => {
            let kept = first.items().map(Argument::integer).collect::<Result<Vec<_>>>()?;
            request.core.drop_inherited_loops();
            worker::disconnect_descriptors(&kept).map_err(failed("disconnect"))?.into()
        }
        _ => return request.unknown(),
    })
}
