//! The program's view of a connection. It outlives the stream; OpenSSL's state does not.

use super::Limits;
use super::burst::{Counted, Load};
use super::connection::Connection;
use super::report::{Agreement, Counters};
use super::wire::Wire;
use crate::base::error::{Result, refuse};
use crate::base::value::Value;
use crate::engine::resource::Resource;
use crate::net::transport::Transport;
use openssl::ssl::{Ssl, SslRef, SslStream};
use std::cell::{OnceCell, RefCell, RefMut};
use std::rc::Rc;

/// The state of one `Linux::Event::TLS` object.
#[derive(Clone)]
pub struct Session(Rc<Shared>);

struct Shared {
    /// The connection, until a stream takes it.
    unbound: RefCell<Option<(SslStream<Wire>, Limits)>>,
    counters: RefCell<Counters>,
    agreement: OnceCell<Agreement>,
    /// Last, so that the rest is free when it is dropped.
    _load: Counted,
}

impl Resource for Session {}

impl Session {
    pub(super) fn new(ssl: Ssl, limits: Limits) -> Result<Self> {
        let unbound = RefCell::new(Some((SslStream::new(ssl, Wire::default())?, limits)));
        Ok(Self(Rc::new(Shared {
            unbound,
            counters: RefCell::default(),
            agreement: OnceCell::new(),
            _load: Counted::new(Load::Session),
        })))
    }

    /// The transport for its one stream.
    pub fn bind(&self) -> Result<Box<dyn Transport>> {
        match self.0.unbound.take() {
            Some((ssl, limits)) => Ok(Box::new(Connection::new(self.clone(), ssl, limits))),
            None => refuse("TLS transport is already bound to a Stream"),
        }
    }

    /// Whether a stream has taken it.
    pub fn is_bound(&self) -> bool {
        self.0.unbound.borrow().is_none()
    }

    /// What was negotiated; `None` until the handshake has succeeded.
    pub fn agreement(&self) -> Option<&Agreement> {
        self.0.agreement.get()
    }

    /// Its counters, by name.
    pub fn stats(&self) -> Value {
        self.counters().record()
    }

    pub(super) fn counters(&self) -> RefMut<'_, Counters> {
        self.0.counters.borrow_mut()
    }

    pub(super) fn note_agreement(&self, ssl: &SslRef) {
        self.counters().handshake_successes += 1;
        self.0.agreement.get_or_init(|| Agreement::of(ssl));
    }
}
