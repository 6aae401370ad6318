//! The C ABI of the engine.
//!
//! Every export but the first few follows one pattern:
//!
//! - It takes the runtime, and returns a [`LeStatus`]. Outputs are written only on success.
//! - What the status announces is in the runtime's [`LeOutput`], which lends it until the next call.
//! - Pointers from the host are valid for the call and are not kept. The host never frees what it gets.
//! - No panic leaves it, and it never calls the host.
//!
//! The host is the XS layer. `abi` has the types that cross, and `options` checks what programs give. The
//! hot paths have an export each, in `exports`; everything else is a row of `calls`, behind [`calls::le_call`].

// The pattern above is the safety contract of every export.
#![allow(clippy::missing_safety_doc)]

pub mod abi;
pub mod calls;
pub mod exports;
mod options;
