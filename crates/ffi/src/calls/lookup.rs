//! A Loop's lookups. Each call takes the operation first.

use super::Call;
use crate::options::rules::{integer, optional, text};
use crate::options::{Argument, Options, options};
use linux_event_core::base::error::Result;
use linux_event_core::resources::lookup::Query;
use linux_event_core::sys::socket::{AF_INET, AF_INET6};

pub(super) const CALLS: &[Call] = &[
    ("resolve", |call, args| {
        let ResolveOptions { port, family } = ResolveOptions::read(args.at(2))?;
        let query = Query::Addresses { host: text(args.at(1).named("host"))?, port, family };
        call.on_loop(|core, loop_id| core.look_up(loop_id, args.at(0).handle(), query))
    }),
    ("reverse", |call, args| {
        let query = Query::Name(args.at(1).system_bytes().unwrap_or_default().into_owned());
        call.on_loop(|core, loop_id| core.look_up(loop_id, args.at(0).handle(), query))
    }),
];

options! {
    struct ResolveOptions {
        port: u16 = 0 => integer(0, u16::MAX),
        family: Option<i32> = None => optional(family),
    }
}

fn family(value: Argument<'_>) -> Result<i32> {
    let is_named = |&(name, number): &(&str, i32)| {
        value.text().is_ok_and(|text| text == name) || value.digits() == number.try_into().ok()
    };
    let found = [("inet", AF_INET), ("inet6", AF_INET6)].into_iter().find(is_named);
    found.map_or_else(|| value.must("be inet, inet6, AF_INET or AF_INET6"), |(_, number)| Ok(number))
}
