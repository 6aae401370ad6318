//! Packets that wait to be sent, each whole and with its destination. No I/O happens here.

use crate::error::Error;
use std::collections::VecDeque;

/// How far the queue may grow. A hard limit of 0 is none.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Limits {
    pub high_watermark: usize,
    pub low_watermark: usize,
    pub max_pending_bytes: usize,
    pub max_pending_datagrams: usize,
}

struct Packet {
    /// The payload, then the packed destination.
    bytes: Box<[u8]>,
    length: usize,
}

pub(super) struct Queue {
    packets: VecDeque<Packet>,
    bytes: usize,
    limits: Limits,
    is_blocked: bool,
}

impl Queue {
    pub fn new(limits: Limits) -> Self {
        Self { packets: VecDeque::new(), bytes: 0, limits, is_blocked: false }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    pub fn len(&self) -> usize {
        self.packets.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// True from passing the high watermark until `take_drain`.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    #[inline]
    pub fn take_drain(&mut self) -> bool {
        let has_drained = self.is_blocked && self.bytes <= self.limits.low_watermark;
        self.is_blocked &= !has_drained;
        has_drained
    }

    pub fn push(&mut self, payload: &[u8], to: &[u8]) -> Result<(), Box<Error>> {
        let (bytes, datagrams) = (self.bytes + payload.len(), self.packets.len() + 1);
        let checks = [
            (bytes, self.limits.max_pending_bytes, "bytes"),
            (datagrams, self.limits.max_pending_datagrams, "datagrams"),
        ];
        if let Some((_, limit, unit)) = checks.into_iter().find(|&(size, limit, _)| limit > 0 && size > limit)
        {
            let error =
                Error::new("output_limit", "send", format!("pending output would exceed {limit} {unit}"));
            return Err(error
                .with("pending_bytes", bytes)
                .with("pending_datagrams", datagrams)
                .with("limit", limit));
        }
        self.packets.push_back(Packet { bytes: [payload, to].concat().into(), length: payload.len() });
        self.bytes = bytes;
        self.is_blocked |= bytes > self.limits.high_watermark;
        Ok(())
    }

    /// Each payload with its destination, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.packets.iter().map(|packet| packet.bytes.split_at(packet.length))
    }

    pub fn remove(&mut self, count: usize) {
        self.bytes -= self.packets.drain(..count).map(|packet| packet.length).sum::<usize>();
        if self.packets.is_empty() {
            self.packets = VecDeque::new();
        }
    }

    pub fn discard(&mut self) {
        *self = Self::new(self.limits);
    }
}
