//! The engine of Linux::Event. It knows nothing of Perl, and never calls its host.
//!
//! Each module is a layer, and may import only those before it in this order: `sys`, `base`, `codec`,
//! `engine`, `net`, `resources`, `compose`.

#![deny(unsafe_code)]

pub mod base;
pub mod codec;
pub mod compose;
pub mod engine;
pub mod net;
pub mod resources;
pub mod sys;

pub use engine::runtime::Runtime;
