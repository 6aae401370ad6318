//! Reading and checking what a call is given.

mod argument;

pub(crate) use argument::Argument;
