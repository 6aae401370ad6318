//! Reading and checking what a call is given.
//!
//! A program's options arrive unchecked, as a record. [`options!`] declares each once, with its type, its
//! default and the rule that reads it, and [`rules`] has the rules that many classes share.

mod argument;
pub(crate) mod dgram;
pub(crate) mod framer;
pub(crate) mod listener;
pub(crate) mod process;
pub(crate) mod rules;
mod schema;
pub(crate) mod socket;
pub(crate) mod stream;
pub(crate) mod stream_class;
pub(crate) mod tls;
pub(crate) mod tuning;
pub(crate) mod watch;

pub(crate) use argument::Argument;
pub(crate) use schema::{Options, key, options};

use linux_event_core::base::handle::Handle;

options! {
    /// What every resource's constructor takes. The host keeps `data`.
    pub(crate) struct CommonOptions {
        r#loop: Option<Handle> = None => rules::optional(rules::event_loop),
        data: () = () => rules::anything,
    }
}
