//! What a class decides for its objects.

use crate::base::error::{Result, refuse};
use crate::base::output_queue::Watermarks;
use crate::codec::framer::{Envelope, Framer};
use crate::codec::protocol::Factory;
use crate::engine::resource::Resource;
use crate::net::options::Settings;
use std::rc::Rc;

pub use crate::base::coalescing::Coalescing;

/// Idle, read and write timeouts, in that order, in nanoseconds; 0 is off.
pub type Timeouts = [u64; 3];

/// The values of `stream_tuning`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Tuning {
    pub read_size: usize,
    pub read_budget_bytes: usize,
    pub read_batch_bytes: usize,
    pub message_batch_size: usize,
    pub max_buffer: usize,
    pub watermarks: Watermarks,
    /// Whether the program gave `max_pending_bytes`, even as 0.
    pub has_output_limit: bool,
    pub hold_input_above: Option<u64>,
    pub timeouts: Timeouts,
    pub coalescing: Coalescing,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            read_size: 64 << 10,
            read_budget_bytes: 64 << 10,
            read_batch_bytes: 0,
            message_batch_size: 0,
            max_buffer: 8 << 20,
            watermarks: Watermarks { high: 1 << 20, low: 256 << 10, limit: 0 },
            has_output_limit: false,
            hold_input_above: None,
            timeouts: [0; 3],
            coalescing: Coalescing::Replies,
        }
    }
}

/// The settings that the objects of one class or recipe share.
#[derive(Clone, Default)]
pub struct Policy {
    /// Sizes, limits and timeouts.
    pub tuning: Tuning,
    /// `None` for a raw class.
    pub framer: Option<Rc<Framer>>,
    /// Input goes to reads. An object keeps this through a transition.
    pub is_pull: bool,
    /// For sockets that the core accepts.
    pub settings: Settings,
    /// What those sockets speak, if native code is to get their input.
    pub protocol: Option<Rc<Factory>>,
}

impl Policy {
    /// The frame for a payload.
    #[inline]
    pub fn wrap<'a>(&'a self, payload: &'a [u8]) -> Result<Envelope<'a>> {
        let Some(framer) = &self.framer else {
            return refuse("requires a framed ordered-byte class: add framer => 'Line', or use write");
        };
        framer.wrap(payload).or_else(|error| refuse(error.to_string()))
    }

    /// Refuses values that contradict each other.
    pub fn check(&self) -> Result<()> {
        let tuning = &self.tuning;
        if tuning.watermarks.low > tuning.watermarks.high {
            refuse("low_watermark must be <= high_watermark")
        } else if self.framer.is_some() && tuning.read_batch_bytes > 0 {
            refuse("read_batch_bytes is available only to raw ordered-byte classes")
        } else if self.framer.is_none() && tuning.message_batch_size > 0 {
            refuse("message_batch_size is available only to framed ordered-byte classes")
        } else {
            Ok(())
        }
    }
}

/// A policy that many objects share. The host keeps one for each class and each recipe.
#[derive(Clone)]
pub struct StreamPolicy(pub Rc<Policy>);

impl Resource for StreamPolicy {}
