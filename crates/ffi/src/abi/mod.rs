//! The types that cross the ABI, and the guard around every call.

mod bytes;
mod guard;
mod status;
pub(crate) mod value;

pub use bytes::LeBytes;
pub use guard::{LeOutput, LeRuntime};
pub use status::*;
pub use value::{LeKind, LeValue};
