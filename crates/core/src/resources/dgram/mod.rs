//! A datagram socket: UDP or Unix, bound, connected or adopted.

mod closing;
mod connect;
mod cork;
mod events;
mod input;
mod output;
mod pull;
mod queue;
mod receive;

pub use connect::Request;
pub use output::Verdict;
pub use queue::Limits;

use crate::base::coalescing::Coalescing;
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::base::value::Value;
use crate::engine::resource::Context;
use crate::net::bind::{Bound, Role, Source};
use crate::net::multicast;
use crate::net::options::{FamilyLimit, Settings, SocketOption};
use crate::net::resolver::Resolver;
use crate::net::socket_file::SocketFile;
use crate::sys::address::Address;
use crate::sys::epoll::Events;
use crate::sys::{pktinfo, socket};
use connect::Connecting;
use cork::Cork;
use input::Input;
use queue::Queue;
use std::collections::VecDeque;
use std::os::fd::RawFd;

const SOCKET_PART: u32 = 0;

/// How a Dgram receives and queues.
#[derive(Clone, Copy)]
pub struct Policy {
    /// The largest payload, in both directions.
    pub max_datagram_size: usize,
    /// The most packets delivered in one turn; 0 for no limit.
    pub per_turn: usize,
    /// Whether it is registered with `EPOLLET`.
    pub edge_triggered: bool,
    /// Packets go to `recv`.
    pub is_pull: bool,
    /// How far the queue of unsent packets may grow.
    pub limits: Limits,
    /// When packets may wait for a batch.
    pub coalescing: Coalescing,
}

enum Phase {
    Connecting(Box<Connecting>),
    Open,
    Ended(ObjectState),
}

/// A callback that runs before the method that caused it returns.
enum Immediate {
    Error(Box<Error>),
    Close,
}

/// The state of one `Linux::Event::IO::Sock::Dgram`.
pub struct Dgram {
    phase: Phase,
    policy: Policy,
    socket: Option<Descriptor>,
    family: i32,
    file: Option<SocketFile>,
    local: Option<Address>,
    peer: Option<Address>,
    is_connected: bool,
    /// It is bound to a wildcard, so each packet comes with the address that it was sent to.
    has_pktinfo: bool,
    is_attached: bool,
    is_paused: bool,
    /// The pending `recv`, or `NONE`.
    read: Handle,
    /// Registered with `EPOLLET`: by policy, or because a lasting error would make the Loop spin.
    is_edge: bool,
    /// The kernel may hold more packets.
    has_backlog: bool,
    /// How many more packets this turn may deliver.
    budget: usize,
    /// The latest callback that it handed out is `on_datagram`, and the run of them is not over.
    is_delivering: bool,
    input: Input,
    cork: Cork,
    queue: Queue,
    /// Set while the alarm, and not epoll, says when to try the queue again.
    retry_delay: Option<u64>,
    is_on_ready_due: bool,
    immediate: VecDeque<Immediate>,
    /// Errors that a turn has yet to report.
    errors: VecDeque<Box<Error>>,
}

impl Dgram {
    /// Binds or adopts.
    pub fn open(resolver: &Resolver, source: Source, settings: &Settings, policy: Policy) -> Result<Self> {
        let Bound { socket, file, local, .. } = source.open(Role::Datagram, resolver, settings)?;
        let peer = socket::peer_address(socket.fd()).ok();
        let is_wildcard = local.ip().is_some_and(|local| local.ip().to_canonical().is_unspecified());
        Ok(Self {
            has_pktinfo: is_wildcard && pktinfo::enable(socket.fd(), local.family()).is_ok(),
            queue: Queue::new(policy.limits, local.family() == socket::AF_UNIX && peer.is_none()),
            socket: Some(socket),
            family: local.family(),
            file,
            local: Some(local),
            is_connected: peer.is_some(),
            peer,
            ..Self::new(Phase::Open, policy)
        })
    }

    fn new(phase: Phase, policy: Policy) -> Self {
        Self {
            phase,
            policy,
            socket: None,
            family: socket::AF_UNSPEC,
            file: None,
            local: None,
            peer: None,
            is_connected: false,
            has_pktinfo: false,
            is_attached: false,
            is_paused: false,
            read: Handle::NONE,
            is_edge: policy.edge_triggered,
            has_backlog: false,
            budget: 0,
            is_delivering: false,
            input: Input::default(),
            cork: Cork::default(),
            queue: Queue::new(policy.limits, false),
            retry_delay: None,
            is_on_ready_due: false,
            immediate: VecDeque::new(),
            errors: VecDeque::new(),
        }
    }

    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        match self.phase {
            Phase::Ended(state) => state,
            _ if !self.is_attached => ObjectState::Unattached,
            Phase::Connecting(_) => ObjectState::Resolving,
            Phase::Open => ObjectState::Active,
        }
    }

    /// Whether it has ended.
    #[inline]
    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    /// It ended by itself and has reported why, so further use is no mistake of the program's.
    fn has_failed(&self) -> bool {
        matches!(self.phase, Phase::Ended(ObjectState::Failed))
    }

    /// Whether it has, or will have, one fixed peer.
    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// Whether reading is paused.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// The socket, while there is one.
    #[inline]
    pub fn fd(&self) -> Option<RawFd> {
        self.socket.as_ref().map(Descriptor::fd)
    }

    /// Its own address.
    pub fn local(&self) -> Option<&Address> {
        self.local.as_ref()
    }

    /// The address that it is connected to.
    pub fn peer(&self) -> Option<&Address> {
        self.peer.as_ref()
    }

    /// The payload bytes in the queue.
    pub fn pending_bytes(&self) -> usize {
        self.queue.bytes()
    }

    /// The packets in the queue.
    pub fn pending_datagrams(&self) -> usize {
        self.queue.len()
    }

    /// The host has made a handle for the socket.
    pub fn pass_to_handle(&mut self) {
        self.socket.iter_mut().for_each(Descriptor::pass_to_handle);
    }

    /// Sets an option if there is a value, and returns what the kernel then reports.
    pub fn option(&self, option: &SocketOption, value: Option<f64>) -> Result<Value> {
        if self.has_failed() && value.is_some() {
            return Ok(None::<i32>.into());
        }
        let Some(fd) = self.fd() else { return refuse("Datagram has no active socket") };
        if option.name() == FamilyLimit::BROADCAST.option {
            FamilyLimit::BROADCAST
                .check(if value.is_some() { "setsockopt" } else { "getsockopt" }, self.family)?;
        }
        value.map_or(Ok(()), |value| option.set(fd, self.family, value))?;
        Ok(option.get(fd, self.family)?)
    }

    /// Joins or leaves a multicast group.
    pub fn set_membership(&self, group: &[u8], interface: Option<&[u8]>, is_member: bool) -> Result<()> {
        match self.fd() {
            Some(fd) => multicast::set_membership(fd, self.family, group, interface, is_member),
            None if self.has_failed() => Ok(()),
            None => refuse("Datagram has no active socket"),
        }
    }

    /// Stops or restarts delivery. No packet is lost either way.
    pub fn set_paused(&mut self, cx: &mut Context<'_>, is_paused: bool) {
        if !self.is_terminal() {
            self.flush_corked(cx);
            self.is_paused = is_paused;
            self.update_interest(cx);
            if !is_paused && !self.input.is_empty() {
                cx.schedule_next_turn();
            }
        }
    }

    fn report_now(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        self.immediate.push_back(Immediate::Error(error));
        cx.request_callbacks();
    }

    fn report_later(&mut self, cx: &mut Context<'_>, error: Box<Error>) {
        self.errors.push_back(error);
        cx.schedule_next_turn();
    }

    fn activate(&mut self, cx: &mut Context<'_>) -> std::result::Result<(), Box<Error>> {
        self.register(cx)?;
        self.is_on_ready_due = true;
        self.flush_queue(cx);
        cx.schedule_next_turn();
        Ok(())
    }

    fn register(&self, cx: &mut Context<'_>) -> std::result::Result<(), Box<Error>> {
        let (Phase::Open, Some(fd)) = (&self.phase, self.fd()) else { return Ok(()) };
        let interest = (Events::READ | Events::PEER_DONE).when(self.wants_packets())
            | Events::WRITE.when(!self.queue.is_empty() && self.retry_delay.is_none())
            | Events::EDGE.when(self.is_edge);
        cx.watch(fd, SOCKET_PART, interest.or_quiet()).map_err(Error::unwatchable)
    }

    /// Brings its registration up to date.
    fn update_interest(&mut self, cx: &mut Context<'_>) {
        if let Err(error) = self.register(cx) {
            self.report_later(cx, error);
        }
    }
}
