//! OpenSSL at work on one connection: the handshake, records in both directions, and close_notify.

use super::burst::{Counted, Load};
use super::wire::{BATCH, RECORD, Wire};
use super::{Limits, Session, forget_old_errors, reason};
use crate::base::error::{Error, ErrorKind};
use crate::base::value::Value;
use crate::net::transport::{Attempt, Halt, Received, Transport, TransportPhase};
use crate::sys::Errno;
use openssl::ssl::{self, ErrorCode, SslStream, SslVersion};
use openssl::x509::X509VerifyResult;
use std::os::fd::RawFd;

/// A peer that provokes alerts, and never reads them, is cut off when this much is unsent.
const MAX_UNSENT: usize = 2 * BATCH;

pub(super) struct Connection {
    session: Session,
    ssl: SslStream<Wire>,
    limits: Limits,
    /// The handshake cannot go on without input.
    awaits_peer: bool,
    has_said_goodbye: bool,
    /// Bytes that are encrypted already, but count as written only as their records leave.
    in_flight: usize,
    /// How input ended, if bytes that came before had to be returned first.
    ending: Option<Attempt<Received>>,
    /// After a protocol error, OpenSSL must not be asked to write.
    fault: Option<Box<Error>>,
    /// These two come last, so that OpenSSL's memory is free when they are dropped.
    handshake_load: Option<Counted>,
    _load: Counted,
}

impl Connection {
    pub fn new(session: Session, ssl: SslStream<Wire>, limits: Limits) -> Self {
        let awaits_peer = ssl.ssl().is_server();
        Self {
            session,
            ssl,
            limits,
            awaits_peer,
            has_said_goodbye: false,
            in_flight: 0,
            ending: None,
            fault: None,
            handshake_load: Some(Counted::new(Load::Handshake)),
            _load: Counted::new(Load::Connection),
        }
    }

    fn wire(&mut self) -> &mut Wire {
        self.ssl.get_mut()
    }

    fn wait(&self, halt: Halt) -> Halt {
        match halt {
            Halt::WantsRead => self.session.counters().want_read_count += 1,
            _ => self.session.counters().want_write_count += 1,
        }
        halt
    }

    #[cold]
    fn failure(&self, operation: &'static str, message: impl Into<Value>) -> Box<Error> {
        self.session.counters().error_count += 1;
        Error::new(ErrorKind::Tls, operation, message)
    }

    fn socket_halt(&self, operation: &'static str, errno: Errno, wait: Halt) -> Halt {
        match operation {
            _ if errno == Errno::AGAIN => self.wait(wait),
            "handshake" => Halt::Failed(self.failure(operation, format!("TLS handshake failed: {errno}"))),
            _ => Halt::Failed(Error::system(ErrorKind::Io, operation, errno)),
        }
    }

    fn halt(&mut self, operation: &'static str, error: &ssl::Error) -> Halt {
        if error.code() == ErrorCode::WANT_READ {
            return self.wait(Halt::WantsRead);
        }
        // The alert tells the peer why, if it can be sent at once.
        let _ = self.wire().send();
        let failure = self.failure(operation, format!("TLS {operation} failed: {}", self.explain(error)));
        Halt::Failed(self.fault.insert(failure).clone())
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

    fn send(&mut self, operation: &'static str) -> Attempt<()> {
        self.wire().send().map_err(|errno| self.socket_halt(operation, errno, Halt::WantsWrite))
    }

    fn negotiate(&mut self) -> Attempt<()> {
        self.send("handshake")?;
        if self.ssl.ssl().is_init_finished() {
            return Ok(());
        }
        if self.awaits_peer && self.wire().buffered() == 0 && !self.receive("handshake")? {
            let message = "TLS handshake failed: the peer closed the connection";
            return Err(Halt::Failed(self.failure("handshake", message)));
        }
        self.awaits_peer = true;
        forget_old_errors();
        let outcome = self.ssl.do_handshake().map_err(|error| self.halt("handshake", &error));
        let ssl = self.ssl.ssl();
        match outcome {
            // All that is left is a session ticket, which waits for the first output. On its own it
            // would delay that output, by Nagle's algorithm, and make a peer that never reads reset us.
            Ok(()) if ssl.is_server() && ssl.version2() == Some(SslVersion::TLS1_3) => {}
            Err(Halt::Failed(_)) => {}
            _ => self.send("handshake")?,
        }
        outcome
    }

    /// An upper bound for what OpenSSL can decrypt next, unless it holds the start of a record.
    fn buffered(&self) -> usize {
        self.ssl.ssl().pending() + self.ssl.get_ref().buffered()
    }

    /// Fills `buffer` up to `end`, with at most one `recv`. `Ok(true)` is the peer's close_notify.
    fn decrypt(&mut self, buffer: &mut Vec<u8>, end: usize) -> Attempt<bool> {
        let mut may_receive = true;
        while buffer.len() < end {
            let (at, held) = (buffer.len(), self.buffered());
            if held == 0 {
                if !std::mem::take(&mut may_receive) {
                    break;
                }
                if !self.receive("read")? {
                    self.session.counters().unclean_eof_count += 1;
                    return Err(Halt::Failed(self.failure("read", "TLS peer closed without close_notify")));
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
                    self.session.counters().clean_eof_count += 1;
                    return Ok(true);
                }
                Err(error) => return Err(self.halt("read", &error)),
            }
        }
        Ok(false)
    }

    /// Encrypts the start of `bytes`, unless an earlier try has.
    fn encrypt(&mut self, bytes: &[u8]) -> Attempt<()> {
        if self.in_flight == 0 {
            let batch = &bytes[..bytes.len().min(BATCH)];
            self.wire().make_room(batch.len());
            forget_old_errors();
            self.in_flight = self.ssl.ssl_write(batch).map_err(|error| self.halt("write", &error))?;
        }
        Ok(())
    }

    /// How many more of the `offered` bytes have left.
    fn count_written(&mut self, offered: usize) -> usize {
        let count = self.in_flight.saturating_sub(self.wire().unsent()).min(offered);
        self.in_flight -= count;
        self.session.counters().bytes_written += count as u64;
        count
    }

    /// Reading made OpenSSL write: it has declined a renegotiation.
    #[cold]
    fn send_warning(&mut self) -> Attempt<()> {
        if self.wire().send().is_err() && self.wire().unsent() > MAX_UNSENT {
            return Err(Halt::Failed(self.failure("read", "TLS read failed: the peer ignores our alerts")));
        }
        Ok(())
    }
}

impl Transport for Connection {
    fn start(&mut self, fd: RawFd, received: &[u8]) {
        self.wire().connect(fd, received);
    }

    fn handshake(&mut self) -> Attempt<()> {
        self.session.counters().handshake_calls += 1;
        let outcome = self.negotiate();
        self.wire().end_lease();
        outcome?;
        self.wire().acknowledge();
        self.handshake_load = None;
        self.session.note_agreement(self.ssl.ssl());
        Ok(())
    }

    fn read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Attempt<Received> {
        if let Some(ending) = self.ending.take() {
            return ending;
        }
        forget_old_errors();
        let (start, unsent) = (buffer.len(), self.wire().unsent());
        let mut outcome = self.decrypt(buffer, start + limit);
        self.wire().end_lease();
        if self.wire().unsent() > unsent && matches!(outcome, Ok(false)) {
            outcome = self.send_warning().map(|()| false);
        }
        let count = buffer.len() - start;
        self.session.counters().read_calls += 1;
        self.session.counters().bytes_read += count as u64;
        let ending = outcome.map(|has_ended| has_ended.then_some(Received::End)).transpose();
        if count == 0 {
            return ending.unwrap_or(Err(Halt::WantsRead));
        }
        self.ending = ending;
        Ok(Received::Bytes { count, more: self.has_plaintext() || self.wire().was_full })
    }

    fn write(&mut self, bytes: &[u8]) -> Attempt<usize> {
        self.session.counters().write_calls += 1;
        // Reading reports the fault, after the bytes that preceded it.
        if self.fault.is_some() {
            return Err(Halt::WantsRead);
        }
        self.encrypt(bytes)?;
        let outcome = self.send("write");
        if self.in_flight <= self.wire().unsent() || matches!(outcome, Err(Halt::Failed(_))) {
            outcome?;
        }
        Ok(self.count_written(bytes.len()))
    }

    fn prepare_write(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        (self.fault.is_none() && self.ssl.ssl().is_init_finished()).then_some(())?;
        self.session.counters().write_calls += 1;
        self.encrypt(bytes).ok()?;
        Some(self.wire().take_unsent())
    }

    fn complete_write(&mut self, prepared: Vec<u8>, sent: usize, offered: usize) -> usize {
        self.wire().return_unsent(&prepared[sent..]);
        self.count_written(offered)
    }

    fn shutdown(&mut self) -> Attempt<()> {
        self.session.counters().shutdown_calls += 1;
        if let Some(fault) = &self.fault {
            return Err(Halt::Failed(fault.clone()));
        }
        // Only once: a second SSL_shutdown would wait for the peer's, and fail on any data before it.
        if !self.has_said_goodbye {
            // OpenSSL refuses in the middle of a session ticket.
            if !self.ssl.ssl().is_init_finished() {
                return Err(Halt::WantsRead);
            }
            forget_old_errors();
            self.ssl.shutdown().map_err(|error| self.halt("shutdown", &error))?;
            self.has_said_goodbye = true;
        }
        match self.wire().send() {
            // A peer need not wait for our close_notify. Whether it left in good order, reading tells.
            Ok(()) | Err(Errno::EPIPE) => Ok(()),
            Err(errno) => Err(self.socket_halt("shutdown", errno, Halt::WantsWrite)),
        }
    }

    fn has_plaintext(&self) -> bool {
        self.ending.is_some() || self.buffered() > 0
    }

    fn time_limit(&self, phase: TransportPhase) -> u64 {
        if phase == TransportPhase::Handshake { self.limits.handshake } else { self.limits.shutdown }
    }

    fn timed_out(&mut self, phase: TransportPhase) -> Box<Error> {
        if phase == TransportPhase::Handshake {
            self.session.counters().handshake_timeout_count += 1;
            Error::new(ErrorKind::Tls, "handshake", "TLS handshake timed out")
        } else {
            self.session.counters().shutdown_timeout_count += 1;
            Error::new(ErrorKind::Tls, "shutdown", "TLS shutdown timed out")
        }
    }
}
