//! A listening socket. It hands each connection to its host, and knows nothing of Streams.

mod source;

pub use source::Source;

use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::engine::callback::Callback;
use crate::engine::resource::{AbandonReason, Context, Disposition, Next, Resource, ResourceKind};
use crate::net::endpoint::{Endpoint, SocketFile, setup_error};
use crate::net::options::Settings;
use crate::net::resolver::Resolver;
use crate::sys::address::Address;
use crate::sys::epoll::Events;
use crate::sys::time::SECOND;
use crate::sys::{Errno, socket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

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

/// The pause after a failure that lasts.
const RETRY_DELAY: u64 = SECOND / 10;
/// How often a lasting shortage is reported by default.
const REPORT_INTERVAL: u64 = 10 * SECOND;

/// On a shared socket a turn accepts one connection, and one more for this many that are open. So a burst
/// is left for the other workers to share, and a worker whose turns are long still keeps up.
const CONNECTIONS_PER_ACCEPT: usize = 64;
/// The most that `accept_backlog` takes: the kernel's usual limit for a backlog.
const FULL_BACKLOG: usize = 4096;

/// The addresses on which other processes accept too.
#[derive(Default)]
pub struct SharedSockets(Vec<Address>);

impl SharedSockets {
    /// Has every later Listener on this socket take turns with those processes.
    pub fn add(&mut self, fd: RawFd) {
        self.0.extend(socket::local_address(fd));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unattached,
    Listening,
    Paused,
    Ended(ObjectState),
}

/// The connection that is on its way in.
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

/// See the module.
pub struct Listener {
    socket: Option<Descriptor>,
    file: Option<SocketFile>,
    local: Address,
    place: Option<Endpoint>,
    pace: AcceptBudget,
    state: State,
    accepted: u64,
    /// The kernel has not yet said that nobody is waiting.
    has_backlog: bool,
    /// The latest `accept` failed.
    has_failed: bool,
    /// Until then, the present shortage is not reported again.
    quiet_until: u64,
    /// Connections may be waiting that arrived before the socket had the options that they inherit.
    has_older_clients: bool,
    /// It takes turns with other processes.
    is_shared: bool,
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
        settings: &Settings,
        pace: AcceptBudget,
    ) -> Result<Self> {
        let is_adopted = matches!(source, Source::Adopted { .. });
        let (socket, file, place) = source.open(resolver, settings)?;
        let local = socket::local_address(socket.fd()).map_err(|errno| setup_error("socket", errno))?;
        if local.ip().is_some() {
            source::set_connection_defaults(socket.fd());
        }
        let has_older_clients = is_adopted && local.ip().is_some();
        let bound =
            local.ip().map(|at| Endpoint::Host { host: at.ip().to_string().into_bytes(), port: at.port() });
        Ok(Self {
            socket: Some(socket),
            file,
            local,
            place: bound.or(place),
            pace,
            state: State::Unattached,
            accepted: 0,
            has_backlog: false,
            has_failed: false,
            quiet_until: 0,
            has_older_clients,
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
        if let Some(Endpoint::Path(path)) = &self.place { Some(path) } else { None }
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
            self.enter(cx, State::Paused)?;
        }
        Ok(())
    }

    /// Undoes `pause`.
    pub fn resume(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.state == State::Paused {
            self.quiet_until = 0;
            self.enter(cx, State::Listening)?;
            let _ = cx.set_alarm(None);
        }
        Ok(())
    }

    fn enter(&mut self, cx: &mut Context<'_>, state: State) -> std::result::Result<(), Box<Error>> {
        // The kernel refuses these two flags together.
        let extra = if self.is_shared { Events::EXCLUSIVE } else { Events::PEER_DONE };
        let reading = Events::READ | extra | Events::EDGE.when(self.pace.edge_triggered);
        let interest = reading.when(state == State::Listening).or_quiet();
        self.fd().map_or(Ok(()), |fd| cx.watch(fd, 0, interest)).map_err(Error::unwatchable)?;
        self.state = state;
        Ok(())
    }

    /// Has the next turn take every client that waits, as closing the socket would reset them.
    pub fn accept_backlog(&mut self, cx: &mut Context<'_>) {
        (self.is_shared, self.has_backlog, self.pace.per_turn) = (false, true, FULL_BACKLOG);
        cx.schedule_next_turn();
    }

    /// Registers again, which puts this process last in line for the next connection.
    fn yield_to_others(&mut self, cx: &mut Context<'_>) {
        let Some(fd) = self.fd() else { return };
        cx.unwatch(fd, 0);
        if self.enter(cx, State::Listening).is_err() {
            self.back_off(cx);
        }
    }

    fn accepts_per_turn(&self, cx: &Context<'_>) -> usize {
        let fair_share = 1 + cx.child_count() / CONNECTIONS_PER_ACCEPT;
        match self.pace.per_turn {
            limit if self.is_shared && limit > 0 => limit.min(fair_share),
            limit => limit,
        }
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
        self.error = Some(if let Some(place) = &self.place { place.describe(error) } else { error });
    }

    fn accept(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        while self.has_backlog && self.state == State::Listening && self.budget > 0 && cx.may_take_more() {
            self.budget -= 1;
            match socket::accept(self.fd()?) {
                Ok((socket, peer)) => {
                    (self.accepted, self.has_failed, self.quiet_until) = (self.accepted + 1, false, 0);
                    if self.has_older_clients {
                        source::set_connection_defaults(socket.as_raw_fd());
                    }
                    if self.is_shared {
                        self.yield_to_others(cx);
                    }
                    self.arrival = Arrival::Socket(socket, peer);
                    return Some(Next::Call(cx.call(Callback::Accept)));
                }
                Err(Errno::ECONNABORTED) => {}
                Err(Errno::AGAIN) => (self.has_backlog, self.has_older_clients) = (false, false),
                Err(errno) => {
                    self.accept_failed(cx, errno);
                    return self.next(cx);
                }
            }
        }
        if self.has_backlog && self.pace.edge_triggered && self.state == State::Listening {
            cx.schedule_next_turn();
        }
        None
    }

    /// An error that lasts, such as a security policy's, leaves the socket ready and would spin.
    fn back_off(&mut self, cx: &mut Context<'_>) {
        if let (Some(fd), Ok(())) = (self.fd(), cx.set_alarm(Some(cx.now().saturating_add(RETRY_DELAY)))) {
            self.has_backlog = false;
            let _ = cx.watch(fd, 0, Events::NONE.or_quiet());
        }
    }

    fn accept_failed(&mut self, cx: &mut Context<'_>, errno: Errno) {
        self.budget = 0;
        let is_exhaustion = matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOBUFS | Errno::ENOMEM);
        if is_exhaustion {
            let _ = self.enter(cx, State::Paused);
            let (now, delay) = (cx.now(), self.pace.retry_after.unwrap_or(RETRY_DELAY));
            let _ = cx.set_alarm((delay > 0).then(|| now.saturating_add(delay)));
            if self.pace.retry_after.is_none() && now < self.quiet_until {
                return;
            }
            self.quiet_until = now.saturating_add(REPORT_INTERVAL);
        } else if std::mem::replace(&mut self.has_failed, true) {
            self.back_off(cx);
        }
        self.report(Error::system(
            if is_exhaustion { ErrorKind::Resource } else { ErrorKind::Accept },
            "accept",
            errno,
        ));
    }
}

impl Resource for Listener {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::Listener)
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_shared = cx.shared::<SharedSockets>().0.contains(&self.local);
        if self.pace.retry_after != Some(0) {
            cx.prepare_alarm().map_err(Error::unwatchable)?;
        }
        Ok(self.enter(cx, if self.state == State::Paused { State::Paused } else { State::Listening })?)
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, ready: Events) {
        self.has_backlog |= ready.has(Events::READ);
        let per_turn = self.accepts_per_turn(cx);
        cx.renew_budget(&mut self.budget, per_turn);
        if let Some(fd) = self.fd().filter(|_| ready.has(Events::BROKEN | Events::PEER_DONE)) {
            let error = Error::new(ErrorKind::Listener, "watch", "the listening socket failed");
            self.report(error.with("errno", socket::take_error(fd).map(|errno| errno.0)).fatal());
            self.end(cx, ObjectState::Failed);
        }
    }

    fn alarm(&mut self, cx: &mut Context<'_>) {
        if let Drain::Waiting { forced } = &mut self.drain {
            let left = cx.children();
            *forced = left.len();
            left.into_iter().for_each(|connection| cx.close_for_parent(connection));
        } else if let Err(error) = self.fd().map_or(Ok(()), |_| self.enter(cx, State::Listening)) {
            self.report(error);
        }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        match std::mem::replace(&mut self.arrival, Arrival::None) {
            Arrival::Made(connection) if cx.is_retained(connection) => {
                self.arrival = Arrival::Announced(connection);
                let owner = cx.owner_of(connection);
                return Some(Next::Call(cx.call_with(Callback::OnAccept, [owner.into()])));
            }
            Arrival::Announced(connection) => return Some(Next::Serve(connection)),
            Arrival::None | Arrival::Socket(..) | Arrival::Made(_) => {}
        }
        if let Some(error) = self.error.take() {
            return Some(Next::Call(cx.call_with(Callback::OnError, [error.into()])));
        }
        match self.drain {
            Drain::Waiting { forced } if cx.await_children() => {
                self.drain = Drain::Reported;
                Some(Next::Call(cx.call_with(Callback::OnDone, [forced.into()])))
            }
            _ => self.accept(cx),
        }
    }

    fn finish(&mut self, cx: &mut Context<'_>, callback: Callback, _died: bool) {
        if callback == Callback::OnDone
            || (self.state == State::Ended(ObjectState::Failed) && self.error.is_none())
        {
            cx.release();
        }
    }

    fn interrupt(&mut self, cx: &mut Context<'_>) {
        if let Arrival::Announced(connection) = self.arrival {
            cx.schedule_other(connection);
        }
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        if why == AbandonReason::Moved {
            self.file.iter_mut().for_each(SocketFile::leave);
        }
        self.end(cx, why.state(ObjectState::Closed));
        self.drain = Drain::None;
    }

    fn dispositions(&self) -> &'static [Disposition] {
        &[Disposition::Share, Disposition::Move]
    }

    fn rejoin(&mut self, cx: &mut Context<'_>, disposition: Disposition) -> Result<()> {
        self.attach(cx)?;
        if disposition == Disposition::Move {
            self.file.iter_mut().for_each(SocketFile::inherit);
        }
        Ok(())
    }
}
