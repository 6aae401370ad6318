//! Where a Listener and the Streams that it accepts meet.

use crate::base::error::{Error, ErrorKind, Failure, Result};
use crate::base::handle::{Handle, Owner};
use crate::engine::runtime::Runtime;
use crate::net::tls::{Server, Session};
use crate::resources::listener::Listener;
use crate::resources::stream::{Stream, StreamPolicy};
use crate::sys::socket;
use std::os::fd::AsRawFd;

impl Runtime {
    /// Makes a Stream of the Listener's new connection, with no constructor in between.
    /// If that fails, the Listener reports it and there is no Stream. `tls` is a [`Server`], or finds
    /// nothing; with one, the Stream comes with its session.
    pub fn accept_stream(
        &mut self,
        listener: Handle,
        policy: Handle,
        tls: Handle,
        owner: Owner,
    ) -> Option<(Handle, Option<Session>)> {
        let policy = self.get::<StreamPolicy>(policy)?.clone();
        let loop_id = self.resources.get(listener)?.loop_id;
        let taken = self.command(listener, |listener: &mut Listener, _| {
            Ok((listener.take_arrival(), listener.local().clone()))
        });
        let (Some((socket, peer)), bound) = taken.ok()? else { return None };
        let is_wildcard = bound.ip().is_some_and(|at| at.ip().to_canonical().is_unspecified());
        let local =
            if is_wildcard { socket::local_address(socket.as_raw_fd()).unwrap_or(bound) } else { bound };

        let session = self.get::<Server>(tls).map(Server::session).transpose();
        let attached = session.and_then(|session| {
            let stream = self.resource_new(owner, Stream::accepted(policy, socket, local, peer)?);
            let secured = session.iter().try_for_each(|session| {
                self.command(stream, |stream: &mut Stream, cx| stream.secure(cx, session.bind()?, false))
            });
            match secured.and_then(|()| self.resource_attach(stream, loop_id)) {
                Ok(()) => self.register_accepted(listener, stream).map(|()| (stream, session)),
                Err(failure) => {
                    self.resources.remove(stream);
                    self.changes.0.retain(|change| change.owner != owner.0);
                    Err(failure)
                }
            }
        });
        attached.map_err(|failure| self.report_accept_failure(listener, failure)).ok()
    }

    /// Records that an attached Stream came from this Listener, whose `on_accept` is then due.
    pub fn register_accepted(&mut self, listener: Handle, stream: Handle) -> Result<()> {
        if self.is_retained(stream) {
            self.command(stream, |stream: &mut Stream, _| {
                stream.announce_accepted();
                Ok(())
            })?;
            self.command(listener, |listener: &mut Listener, _| {
                listener.announce(stream);
                Ok(())
            })?;
            self.resources.at(stream.index()).parent = listener;
            self.resources.at(listener.index()).children += 1;
        }
        Ok(())
    }

    #[cold]
    fn report_accept_failure(&mut self, listener: Handle, failure: Failure) {
        let error = match failure {
            Failure::Error(error) => error,
            Failure::Refused(reason) => Error::new(ErrorKind::Setup, "accepted_socket", reason.into_owned()),
            Failure::Message(text) => Error::new(ErrorKind::Setup, "accepted_socket", text),
        };
        let _ = self.command(listener, |listener: &mut Listener, _| {
            listener.report(error);
            Ok(())
        });
    }
}
