//! What joins several resources.

pub mod accept;
pub mod introspection;
