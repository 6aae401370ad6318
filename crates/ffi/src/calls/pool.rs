//! Calls on a Pool.

use super::Call;
use linux_event_core::resources::pool::Pool;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, _| call.create(Pool::default())),
    ("state", |call, _| call.view(Pool::state)),
    ("is_terminal", |call, _| call.view(|pool: &Pool| pool.state().is_terminal())),
    ("check_active", |call, _| call.call_mut(Pool::check_active)),
    ("begin_closing", |call, _| call.call_infallible(Pool::begin_closing)),
    ("finish_closing", |call, _| call.call_infallible(Pool::finish_closing)),
];
