//! What the connections of one server share.

use super::{Connection, Request};
use crate::SECOND;
use linux_event_core::codec::protocol::Factory;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

/// What a client may cost. Sizes are in bytes. Times are in nanoseconds, and 0 is no limit.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The request line and the fields together.
    pub max_head: usize,
    /// The body, once decoded.
    pub max_body: u64,
    /// For the whole head.
    pub head_timeout: u64,
    /// Between two pieces of the body.
    pub body_timeout: u64,
    /// Between a response and the next request.
    pub keepalive_timeout: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_head: 64 << 10,
            max_body: 256 << 20,
            head_timeout: 30 * SECOND,
            body_timeout: 60 * SECOND,
            keepalive_timeout: 75 * SECOND,
        }
    }
}

/// A server's settings, and the memory that its connections take turns to use.
pub struct Server {
    pub(super) limits: Limits,
    pub(super) scheme: &'static [u8],
    wall_clock: fn() -> SystemTime,
    date_field: RefCell<Vec<u8>>,
    /// When `date_field` goes out of date, on the clock that deadlines follow.
    date_expiry: Cell<u64>,
    pub(super) spare_request: Cell<Option<Box<Request>>>,
}

impl Server {
    /// `wall_clock` gives the time for `Date`.
    pub fn new(limits: Limits, is_secure: bool, wall_clock: fn() -> SystemTime) -> Rc<Self> {
        Rc::new(Self {
            limits,
            scheme: if is_secure { b"https" } else { b"http" },
            wall_clock,
            date_field: RefCell::default(),
            date_expiry: Cell::new(0),
            spare_request: Cell::new(None),
        })
    }

    /// What makes its connections.
    pub fn factory(self: Rc<Self>) -> Rc<Factory> {
        Rc::new(move |local, peer| Box::new(Connection::new(Rc::clone(&self), local.ip(), peer.ip())))
    }

    #[inline]
    pub(super) fn write_date(&self, output: &mut Vec<u8>, now: u64) {
        if now >= self.date_expiry.get() {
            let time = (self.wall_clock)().max(UNIX_EPOCH);
            let into_second = time.duration_since(UNIX_EPOCH).unwrap_or_default().subsec_nanos();
            self.date_field.replace(format!("Date: {}\r\n", httpdate::HttpDate::from(time)).into_bytes());
            self.date_expiry.set(now + SECOND - u64::from(into_second));
        }
        output.extend_from_slice(&self.date_field.borrow());
    }
}
