//! A Loop's lookups. Each call takes the operation first.

use super::Call;
use crate::options::rules::text;
use linux_event_core::resources::lookup::Query;

pub(super) const CALLS: &[Call] = &[
    ("resolve", |call, args| {
        let (host, port) = (text(args.at(1).named("host"))?, args.at(2).integer()?);
        let query = Query::Addresses { host, port, family: args.at(3).map(|family| family.integer())? };
        call.on_loop(|core, loop_id| core.look_up(loop_id, args.at(0).handle(), query))
    }),
    ("reverse", |call, args| {
        let query = Query::Name(args.at(1).system_bytes().unwrap_or_default().into_owned());
        call.on_loop(|core, loop_id| core.look_up(loop_id, args.at(0).handle(), query))
    }),
];
