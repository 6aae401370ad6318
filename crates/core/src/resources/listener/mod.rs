//! A listening socket. It hands each connection to its host, and knows nothing of Streams.

mod accept;
mod events;
mod sharing;

pub use sharing::SharedSockets;

use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::resource::Context;
use crate::net::bind::{Bound, Role, Source};
use crate::net::endpoint::Endpoint;
use crate::net::options::Settings;
use crate::net::resolver::Resolver;
use crate::net::socket_file::SocketFile;
use crate::sys::address::Address;
use crate::sys::epoll::Events;
use std::os::fd::{OwnedFd, RawFd};

/// How a Listener accepts.
#[derive(Clone, Copy)]
pub struct AcceptBudget {
    /// The most accepts in one turn; 0 for no limit.
    pub per_turn: usize,
    /// Whether it is registered with `EPOLLET`.
    pub edge_triggered: bool,
    /// How long it pauses after running out of descriptors, where 0 waits for `resume`. If this is given,
    /// each failed try is reported.
    pub retry_after: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unattached,
    Listening,
    Paused,
    Ended(ObjectState),
}

/// The connection that was accepted last, until its first callbacks have run.
enum Arrival {
    None,
    /// The host is to make an object for it.
    Socket(OwnedFd, Address),
    /// `on_accept` is due.
    Made(Handle),
    /// Its own first callbacks are due.
    Announced(Handle),
}

#[derive(Clone, Copy)]
enum Drain {
    None,
    Waiting { forced: usize },
    Reported,
}

/// The state of one `Linux::Event::IO::Sock::Listener`.
pub struct Listener {
    socket: Option<Descriptor>,
    file: Option<SocketFile>,
    local: Address,
    endpoint: Option<Endpoint>,
    policy: AcceptBudget,
    state: State,
    accepted: u64,
    /// The kernel may hold more connections.
    has_backlog: bool,
    bursts: accept::Bursts,
    last_accept_failed: bool,
    /// Until then, the present shortage is not reported again.
    quiet_until: u64,
    /// Connections may be waiting that arrived before the socket had the options that they inherit.
    backlog_lacks_options: bool,
    /// It takes turns with other processes.
    is_shared: bool,
    /// How many more connections this turn may accept.
    budget: usize,
    arrival: Arrival,
    error: Option<Box<Error>>,
    drain: Drain,
}

impl Listener {
    /// Binds and listens, or adopts.
    pub fn open(
        resolver: &Resolver,
        source: Source,
        backlog: i32,
        settings: &Settings,
        policy: AcceptBudget,
    ) -> Result<Self> {
        let is_adopted = matches!(source, Source::Adopted { .. });
        let Bound { socket, file, local, endpoint } =
            source.open(Role::Listener { backlog }, resolver, settings)?;
        if local.ip().is_some() {
            accept::set_connection_defaults(socket.fd());
        }
        let backlog_lacks_options = is_adopted && local.ip().is_some();
        let bound =
            local.ip().map(|at| Endpoint::Host { host: at.ip().to_string().into_bytes(), port: at.port() });
        Ok(Self {
            socket: Some(socket),
            file,
            local,
            endpoint: bound.or(endpoint),
            policy,
            state: State::Unattached,
            accepted: 0,
            has_backlog: false,
            bursts: accept::Bursts::default(),
            last_accept_failed: false,
            quiet_until: 0,
            backlog_lacks_options,
            is_shared: false,
            budget: 0,
            arrival: Arrival::None,
            error: None,
            drain: Drain::None,
        })
    }

    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        match self.state {
            State::Unattached => ObjectState::Unattached,
            State::Listening => ObjectState::Listening,
            State::Paused => ObjectState::Paused,
            State::Ended(state) => state,
        }
    }

    /// The socket, until the end.
    pub fn fd(&self) -> Option<RawFd> {
        self.socket.as_ref().map(Descriptor::fd)
    }

    /// The bound address.
    pub fn local(&self) -> &Address {
        &self.local
    }

    /// The path that it created.
    pub fn path(&self) -> Option<&[u8]> {
        if let Some(Endpoint::Path(path)) = &self.endpoint { Some(path) } else { None }
    }

    /// How many connections it has taken.
    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    /// The host has made a handle for the socket.
    pub fn pass_to_handle(&mut self) {
        self.socket.iter_mut().for_each(Descriptor::pass_to_handle);
    }

    /// Leaves new clients in the backlog.
    pub fn pause(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if matches!(self.state, State::Listening | State::Paused) {
            let _ = cx.set_alarm(None);
            self.set_state(cx, State::Paused)?;
        }
        Ok(())
    }

    /// Undoes `pause`.
    pub fn resume(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.state == State::Paused {
            self.quiet_until = 0;
            self.set_state(cx, State::Listening)?;
            let _ = cx.set_alarm(None);
        }
        Ok(())
    }

    fn set_state(&mut self, cx: &mut Context<'_>, state: State) -> std::result::Result<(), Box<Error>> {
        // The kernel refuses these two flags together.
        let extra = if self.is_shared { Events::EXCLUSIVE } else { Events::PEER_DONE };
        let reading = Events::READ | extra | Events::EDGE.when(self.policy.edge_triggered);
        let interest = reading.when(state == State::Listening).or_quiet();
        self.fd().map_or(Ok(()), |fd| cx.watch(fd, 0, interest)).map_err(Error::unwatchable)?;
        self.state = state;
        Ok(())
    }

    /// Stops for good. Accepted connections go on.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        if self.socket.is_some() {
            self.end(cx, ObjectState::Closed);
            cx.release();
        }
    }

    /// As `close`, but the handle stays open and the path stays.
    pub fn detach(&mut self, cx: &mut Context<'_>) {
        if let Some(socket) = &mut self.socket {
            socket.disown();
            self.file.iter_mut().for_each(SocketFile::leave);
            self.end(cx, ObjectState::Detached);
            cx.release();
        }
    }

    /// Closes, and reports once the connections are gone, closing those left after `timeout`.
    pub fn drain(&mut self, cx: &mut Context<'_>, timeout: Option<u64>) -> Result<()> {
        if !cx.is_current() {
            return refuse("Listener is not running");
        }
        cx.set_alarm(timeout.map(|timeout| cx.now().saturating_add(timeout))).map_err(Error::unwatchable)?;
        self.end(cx, ObjectState::Closed);
        self.drain = Drain::Waiting { forced: 0 };
        cx.schedule_next_turn();
        Ok(())
    }

    fn end(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        if let Some(socket) = self.socket.take() {
            self.state = State::Ended(state);
            self.file = None;
            cx.release_descriptor(socket, 0);
            cx.retire();
        }
        if let Arrival::Made(connection) | Arrival::Announced(connection) = self.arrival {
            cx.schedule_other(connection);
        }
    }

    /// Takes the connection that the `Accept` callback is about.
    pub fn take_arrival(&mut self) -> Option<(OwnedFd, Address)> {
        match std::mem::replace(&mut self.arrival, Arrival::None) {
            Arrival::Socket(socket, peer) => Some((socket, peer)),
            _ => None,
        }
    }

    /// The host has made and attached an object for that connection.
    pub(crate) fn announce(&mut self, connection: Handle) {
        self.arrival = Arrival::Made(connection);
    }

    /// Queues `on_error`.
    pub(crate) fn report(&mut self, error: Box<Error>) {
        self.error = Some(if let Some(endpoint) = &self.endpoint { endpoint.describe(error) } else { error });
    }
}
