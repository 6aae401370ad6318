//! Packets that wait to be sent, each whole and with its destination. No I/O happens here.
//!
//! Packets leave a lane in order. An unconnected Unix socket has a lane for each peer, since one peer
//! may be full while the others are not. Any other socket has one lane.

use crate::base::error::{Error, ErrorKind};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

/// A Unix peer's name; empty where there is only one lane.
pub(super) type LaneName = Box<[u8]>;

/// How far the queue may grow. A hard limit of 0 is none.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Above this many bytes the sender is told to wait.
    pub high_watermark: usize,
    /// At this many bytes it is told to go on.
    pub low_watermark: usize,
    /// A packet that would pass this many bytes is rejected.
    pub max_pending_bytes: usize,
    /// A packet that would pass this many packets is rejected.
    pub max_pending_datagrams: usize,
}

struct Packet {
    /// The payload, then the packed destination.
    bytes: Box<[u8]>,
    length: usize,
}

pub(super) struct Queue {
    /// A lane is removed when it becomes empty.
    lanes: BTreeMap<LaneName, VecDeque<Packet>>,
    is_by_peer: bool,
    /// The lane that had to wait before any other did.
    first_to_wait: LaneName,
    last_served: LaneName,
    count: usize,
    bytes: usize,
    limits: Limits,
    is_blocked: bool,
}

impl Queue {
    pub fn new(limits: Limits, is_by_peer: bool) -> Self {
        let (lanes, first_to_wait, last_served) = Default::default();
        Self { lanes, is_by_peer, first_to_wait, last_served, count: 0, bytes: 0, limits, is_blocked: false }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_by_peer(&self) -> bool {
        self.is_by_peer
    }

    pub fn lane_count(&self) -> usize {
        self.lanes.len()
    }

    /// A path ends at its first NUL, however long the packed address is. An abstract name starts with one.
    fn lane_of<'a>(&self, to: &'a [u8]) -> &'a [u8] {
        let name = to.get(2..).filter(|_| self.is_by_peer).unwrap_or_default();
        &name[..memchr::memchr(0, name).filter(|&end| end > 0).unwrap_or(name.len())]
    }

    /// Whether a packet for this destination would have to wait for earlier ones.
    #[inline]
    pub fn holds_back(&self, to: &[u8]) -> bool {
        !self.is_empty() && self.lanes.contains_key(self.lane_of(to))
    }

    /// Whether another peer was found full before this one.
    pub fn is_behind_another(&self, to: &[u8]) -> bool {
        !self.is_empty() && *self.first_to_wait != *self.lane_of(to)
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
        let (bytes, datagrams) = (self.bytes + payload.len(), self.count + 1);
        let checks = [
            (bytes, self.limits.max_pending_bytes, "bytes"),
            (datagrams, self.limits.max_pending_datagrams, "datagrams"),
        ];
        if let Some((_, limit, unit)) = checks.into_iter().find(|&(size, limit, _)| limit > 0 && size > limit)
        {
            let error = Error::new(
                ErrorKind::OutputLimit,
                "send",
                format!("pending output would exceed {limit} {unit}"),
            );
            return Err(error
                .with("pending_bytes", bytes)
                .with("pending_datagrams", datagrams)
                .with("limit", limit));
        }
        let lane = LaneName::from(self.lane_of(to));
        if self.is_empty() {
            self.first_to_wait = lane.clone();
        }
        let packet = Packet { bytes: [payload, to].concat().into(), length: payload.len() };
        self.lanes.entry(lane).or_default().push_back(packet);
        (self.bytes, self.count) = (bytes, datagrams);
        self.is_blocked |= bytes > self.limits.high_watermark;
        Ok(())
    }

    /// The lanes take turns.
    pub fn next_lane(&mut self) -> Option<LaneName> {
        let later = self.lanes.range::<LaneName, _>((Bound::Excluded(&self.last_served), Bound::Unbounded));
        self.last_served = later.chain(&self.lanes).next()?.0.clone();
        Some(self.last_served.clone())
    }

    /// The payload and destination of a lane's oldest packet.
    pub fn front(&self, lane: &[u8]) -> Option<(&[u8], &[u8])> {
        self.lanes.get(lane)?.front().map(|packet| packet.bytes.split_at(packet.length))
    }

    pub fn remove_front(&mut self, lane: &[u8]) {
        let Some(packets) = self.lanes.get_mut(lane) else { return };
        self.bytes -= packets.pop_front().map_or(0, |packet| packet.length);
        self.count -= 1;
        if packets.is_empty() {
            self.lanes.remove(lane);
        }
    }

    pub fn discard(&mut self) {
        *self = Self::new(self.limits, self.is_by_peer);
    }
}
