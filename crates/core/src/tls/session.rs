//! One connection: the handshake, records in both directions, and close_notify.

use super::report::{Agreement, Counters};
use super::wire::Wire;
use super::{Limits, reason};
use crate::error::{Error, Result, refuse};
use crate::resource::Resource;
use crate::sys::Errno;
use crate::transport::{Attempt, Ceremony, Halt, Received, Transport};
use crate::value::Value;
use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream, SslVersion};
use openssl::x509::X509VerifyResult;
use std::cell::{Cell, OnceCell, RefCell};
use std::os::fd::RawFd;
use std::rc::Rc;

/// The most plaintext in one record.
const RECORD: usize = 16384;

/// The program's view of a connection. It outlives the stream; OpenSSL's state does not.
#[derive(Clone)]
pub struct Session(Rc<Shared>);

struct Shared {
    /// Until a stream takes it.
    unbound: Cell<Option<SslStream<Wire>>>,
    limits: Limits,
    counters: RefCell<Counters>,
    agreement: OnceCell<Agreement>,
}

impl Resource for Session {}

impl Session {
    pub(super) fn new(ssl: Ssl, limits: Limits) -> Result<Self> {
        let unbound = Cell::new(Some(SslStream::new(ssl, Wire::default())?));
        Ok(Self(Rc::new(Shared {
            unbound,
            limits,
            counters: RefCell::default(),
            agreement: OnceCell::new(),
        })))
    }

    /// The transport for its one stream.
    pub fn bind(&self) -> Result<Box<dyn Transport>> {
        let Some(ssl) = self.0.unbound.take() else {
            return refuse("TLS transport is already bound to a Stream");
        };
        let awaits_peer = ssl.ssl().is_server();
        Ok(Box::new(Connection {
            session: self.clone(),
            ssl,
            awaits_peer,
            has_said_goodbye: false,
            ending: None,
        }))
    }

    /// Once the handshake has succeeded.
    pub fn agreement(&self) -> Option<&Agreement> {
        self.0.agreement.get()
    }

    /// Its counters, by name.
    pub fn stats(&self) -> Value {
        self.0.counters.borrow().record()
    }

    fn count(&self, counter: impl FnOnce(&mut Counters) -> &mut u64, amount: usize) {
        *counter(&mut self.0.counters.borrow_mut()) += amount as u64;
    }
}

struct Connection {
    session: Session,
    ssl: SslStream<Wire>,
    /// The handshake cannot go on without input.
    awaits_peer: bool,
    has_said_goodbye: bool,
    /// How input ended, if bytes that came before had to be returned first.
    ending: Option<Attempt<Received>>,
}

/// SSL_get_error(3) blames a call for whatever is in the thread's queue, which other libraries share.
fn forget_old_errors() {
    drop(ErrorStack::get());
}

impl Connection {
    fn wire(&mut self) -> &mut Wire {
        self.ssl.get_mut()
    }

    /// Runs a step of OpenSSL's that then never has to wait for the socket.
    fn gathering<T>(&mut self, step: impl FnOnce(&mut SslStream<Wire>) -> T) -> T {
        forget_old_errors();
        self.wire().is_gathering = true;
        let outcome = step(&mut self.ssl);
        self.wire().is_gathering = false;
        outcome
    }

    fn wait(&self, halt: Halt) -> Halt {
        let is_read = matches!(halt, Halt::WantsRead);
        self.session
            .count(|all| if is_read { &mut all.want_read_count } else { &mut all.want_write_count }, 1);
        halt
    }

    #[cold]
    fn failure(&self, operation: &'static str, message: impl Into<Value>) -> Halt {
        self.session.count(|all| &mut all.error_count, 1);
        Halt::Failed(Error::new("tls", operation, message))
    }

    fn socket_halt(&self, operation: &'static str, errno: Errno, wait: Halt) -> Halt {
        match operation {
            _ if errno == Errno::AGAIN => self.wait(wait),
            "handshake" => self.failure(operation, format!("TLS handshake failed: {errno}")),
            _ => Halt::Failed(Error::system("io", operation, errno)),
        }
    }

    fn halt(&self, operation: &'static str, error: &ssl::Error) -> Halt {
        match (error.code(), error.io_error().and_then(std::io::Error::raw_os_error)) {
            (ErrorCode::WANT_READ, _) => self.wait(Halt::WantsRead),
            (ErrorCode::WANT_WRITE, _) => self.wait(Halt::WantsWrite),
            (_, Some(errno)) => self.socket_halt(operation, Errno(errno), Halt::WantsWrite),
            _ => self.failure(operation, format!("TLS {operation} failed: {}", self.explain(error))),
        }
    }

    #[cold]
    fn explain(&self, error: &ssl::Error) -> String {
        const UNVERIFIED: &str = "certificate verify failed";
        let Some(errors) = error.ssl_error() else { return "the peer closed the connection".into() };
        let verdict = self.ssl.ssl().verify_result();
        if verdict != X509VerifyResult::OK
            && errors.errors().iter().any(|one| one.reason() == Some(UNVERIFIED))
        {
            format!("{UNVERIFIED}: {}", verdict.error_string())
        } else {
            reason(errors).into()
        }
    }

    /// Says whether bytes came, and not the end of input.
    fn receive(&mut self, operation: &'static str) -> Attempt<bool> {
        let count =
            self.wire().receive().map_err(|errno| self.socket_halt(operation, errno, Halt::WantsRead))?;
        Ok(count > 0)
    }

    fn send_flight(&mut self) -> Attempt<()> {
        self.wire().send_gathered().map_err(|errno| self.socket_halt("handshake", errno, Halt::WantsWrite))
    }

    fn negotiate(&mut self) -> Attempt<()> {
        self.send_flight()?;
        if self.ssl.ssl().is_init_finished() {
            return Ok(());
        }
        if self.awaits_peer && self.wire().held() == 0 && !self.receive("handshake")? {
            return Err(self.failure("handshake", "TLS handshake failed: the peer closed the connection"));
        }
        self.awaits_peer = true;
        let outcome = self.gathering(SslStream::do_handshake).map_err(|error| self.halt("handshake", &error));
        let ssl = self.ssl.ssl();
        match outcome {
            // All that is left is a session ticket, which waits for the first output. On its own it
            // would delay that output, by Nagle's algorithm, and make a peer that never reads reset us.
            Ok(()) if ssl.is_server() && ssl.version2() == Some(SslVersion::TLS1_3) => {}
            Err(Halt::Failed(_)) => drop(self.wire().send_gathered()),
            _ => self.send_flight()?,
        }
        outcome
    }

    /// An upper bound for what OpenSSL can decrypt next, unless it holds the start of a record.
    fn held(&self) -> usize {
        self.ssl.ssl().pending() + self.ssl.get_ref().held()
    }

    /// Fills `buffer` up to `end`, with at most one `recv`. `Ok(true)` is the peer's close_notify.
    fn decrypt(&mut self, buffer: &mut Vec<u8>, end: usize) -> Attempt<bool> {
        let mut may_receive = true;
        while buffer.len() < end {
            let (at, held) = (buffer.len(), self.held());
            if held == 0 {
                if !std::mem::take(&mut may_receive) {
                    break;
                }
                if !self.receive("read")? {
                    self.session.count(|all| &mut all.unclean_eof_count, 1);
                    return Err(self.failure("read", "TLS peer closed without close_notify"));
                }
                continue;
            }
            buffer.resize(end.min(at + held.min(RECORD)), 0);
            let outcome = self.ssl.ssl_read(&mut buffer[at..]);
            buffer.truncate(at + outcome.as_ref().map_or(0, |&count| count));
            match outcome {
                Ok(_) => may_receive = false,
                Err(error) if error.code() == ErrorCode::WANT_READ => {}
                Err(error) if error.code() == ErrorCode::ZERO_RETURN => {
                    self.session.count(|all| &mut all.clean_eof_count, 1);
                    return Ok(true);
                }
                Err(error) => return Err(self.halt("read", &error)),
            }
        }
        Ok(false)
    }
}

impl Transport for Connection {
    fn start(&mut self, fd: RawFd, received: &[u8]) {
        self.wire().connect(fd, received);
    }

    fn handshake(&mut self) -> Attempt<()> {
        self.session.count(|all| &mut all.handshake_calls, 1);
        let outcome = self.negotiate();
        self.wire().settle();
        outcome?;
        self.wire().acknowledge();
        self.session.count(|all| &mut all.handshake_successes, 1);
        self.session.0.agreement.get_or_init(|| Agreement::of(self.ssl.ssl()));
        Ok(())
    }

    fn read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Attempt<Received> {
        if let Some(ending) = self.ending.take() {
            return ending;
        }
        forget_old_errors();
        let start = buffer.len();
        let outcome = self.decrypt(buffer, start + limit);
        self.wire().settle();
        let count = buffer.len() - start;
        self.session.count(|all| &mut all.read_calls, 1);
        self.session.count(|all| &mut all.bytes_read, count);
        let ending = match outcome {
            Ok(true) => Some(Ok(Received::End)),
            Ok(false) => None,
            Err(halt) => Some(Err(halt)),
        };
        if count == 0 {
            return ending.unwrap_or(Err(Halt::WantsRead));
        }
        self.ending = ending;
        Ok(Received::Bytes { count, more: self.holds_input() || self.wire().was_full })
    }

    fn write(&mut self, bytes: &[u8]) -> Attempt<usize> {
        forget_old_errors();
        self.session.count(|all| &mut all.write_calls, 1);
        let count = self.ssl.ssl_write(bytes).map_err(|error| self.halt("write", &error))?;
        self.session.count(|all| &mut all.bytes_written, count);
        Ok(count)
    }

    fn shutdown(&mut self) -> Attempt<()> {
        self.session.count(|all| &mut all.shutdown_calls, 1);
        // Only once: a second SSL_shutdown would wait for the peer's, and fail on any data before it.
        if !self.has_said_goodbye {
            self.gathering(SslStream::shutdown).map_err(|error| self.halt("shutdown", &error))?;
            self.has_said_goodbye = true;
        }
        match self.wire().send_gathered() {
            // A peer need not wait for our close_notify. Whether it left in good order, reading tells.
            Ok(()) | Err(Errno(libc::EPIPE)) => Ok(()),
            Err(errno) => Err(self.socket_halt("shutdown", errno, Halt::WantsWrite)),
        }
    }

    fn holds_input(&self) -> bool {
        self.ending.is_some() || self.held() > 0
    }

    fn time_limit(&self, ceremony: Ceremony) -> u64 {
        let limits = self.session.0.limits;
        if ceremony == Ceremony::Handshake { limits.handshake } else { limits.shutdown }
    }

    fn timed_out(&mut self, ceremony: Ceremony) -> Box<Error> {
        if ceremony == Ceremony::Handshake {
            self.session.count(|all| &mut all.handshake_timeout_count, 1);
            Error::new("tls", "handshake", "TLS handshake timed out")
        } else {
            self.session.count(|all| &mut all.shutdown_timeout_count, 1);
            Error::new("tls", "shutdown", "TLS shutdown timed out")
        }
    }
}
