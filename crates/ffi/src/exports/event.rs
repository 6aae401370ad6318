//! Events that are shared between threads.

use crate::abi::LeRuntime;
use linux_event_core::base::handle::{Handle, Owner};
use linux_event_core::resources::event::Event;

/// Puts another interpreter's view of an Event into `target`. Returns 0 for anything but an Event.
#[unsafe(no_mangle)]
pub extern "C" fn le_event_copy(
    target: &mut LeRuntime,
    source: &LeRuntime,
    event: Handle,
    is_for_join: bool,
) -> Handle {
    let copy = source.core.get(event).map(|event: &Event| event.copy(is_for_join));
    copy.map_or(Handle::NONE, |copy| target.core.resource_new(Owner::NOBODY, copy))
}
