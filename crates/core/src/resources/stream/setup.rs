//! The three ways in which a byte stream begins: adopted, accepted or connected.

use super::delivery::Delivery;
use super::link::Link;
use super::{Deadlines, ErrorState, Input, Output, PendingCallbacks, Phase, Stream, StreamPolicy};
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::value::Value;
use crate::engine::resource::{Context, ResourceKind};
use crate::net::connector::{Connector, Request};
use crate::net::endpoint::Endpoint;
use crate::net::options::{RECEIVE_HANDLES, Settings, SocketOption, is_ip};
use crate::sys::address::Address;
use crate::sys::socket;
use crate::sys::sockopt::{self, Sockopt};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

impl Stream {
    fn new(policy: StreamPolicy, phase: Phase, link: Link, (has_read, has_write): (bool, bool)) -> Self {
        let mut stream = Self {
            pull: policy.0.is_pull.then(Box::default),
            waiters: None,
            is_error_received: false,
            policy: policy.0,
            phase,
            is_attached: false,
            is_accepted: false,
            is_ended_by_program: false,
            has_failed: false,
            has_connect_timeout: false,
            closing: None,
            link,
            secure: None,
            input: Input::new(has_read),
            output: Output::new(has_write),
            deadlines: Deadlines::default(),
            relays: None,
            consumer: None,
            protocol: None,
            error_state: ErrorState::None,
            pending: PendingCallbacks::default(),
            addresses: None,
            delivery: Delivery::Raw,
        };
        stream.choose_delivery();
        stream
    }

    /// A Pipe or TTY on the host's handles.
    pub fn adopt(
        policy: StreamPolicy,
        kind: ResourceKind,
        read: Option<RawFd>,
        write: Option<RawFd>,
        owned: bool,
    ) -> Result<Self> {
        let link = Link::adopt(kind, read, write, owned)
            .map_err(|errno| Error::system(ErrorKind::Setup, "fcntl", errno))?;
        Ok(Self::new(policy, Phase::Open, link, (read.is_some(), write.is_some())))
    }

    /// The local and peer address of a connected stream socket; anything else is refused. A socket
    /// that was just accepted may have been reset already, and so comes with its `peer`.
    pub fn examine_socket(fd: RawFd, peer: Option<Address>) -> Result<(Address, Address)> {
        let Ok((kind, local)) = sockopt::kind(fd).and_then(|kind| Ok((kind, socket::local_address(fd)?)))
        else {
            return refuse("fh is not a socket");
        };
        if kind != Some(socket::SockType::Stream) {
            return refuse("fh is not a SOCK_STREAM socket");
        }
        match peer.or_else(|| socket::peer_address(fd).ok()) {
            Some(peer) => Ok((local, peer)),
            None => refuse("fh is not a connected SOCK_STREAM socket"),
        }
    }

    /// A Stream on the host's socket handle.
    pub fn adopt_socket(policy: StreamPolicy, fd: RawFd, peer: Option<Address>) -> Result<Self> {
        let addresses = Some(Self::examine_socket(fd, peer)?);
        if addresses.as_ref().is_some_and(|(local, _)| is_ip(local.family())) {
            // A protocol other than TCP lacks the option, and the delay too.
            let _ = Sockopt::NoDelay.set(fd, 1);
        }
        Ok(Self { addresses, ..Self::adopt(policy, ResourceKind::Stream, Some(fd), Some(fd), true)? })
    }

    pub(crate) fn accepted(
        policy: StreamPolicy,
        socket: OwnedFd,
        local: Address,
        peer: Address,
    ) -> Result<Self> {
        policy.0.settings.apply(socket.as_raw_fd(), local.family())?;
        let mut link = Link::socket(Some(Descriptor::Own(socket)));
        link.set_receives_handles(policy.0.settings.receives_handles());
        let protocol = policy.0.protocol.as_ref().map(|make| make(&local, &peer));
        let mut stream =
            Self { addresses: Some((local, peer)), ..Self::new(policy, Phase::Open, link, (true, true)) };
        protocol.into_iter().for_each(|protocol| stream.speak(protocol));
        Ok(stream)
    }

    /// An accepted Stream gets `on_ready`: now if it is plain, or else after its handshake.
    pub(crate) fn announce_accepted(&mut self) {
        self.is_accepted = true;
        self.pending.ready = self.is_open() && self.secure.is_none();
    }

    /// A Stream that starts to connect when it is attached.
    pub fn connect(policy: StreamPolicy, mut request: Request) -> Self {
        let is_tcp = match request.target {
            Endpoint::Host { .. } => true,
            Endpoint::Packed { family, .. } => is_ip(family),
            Endpoint::Path(_) => false,
        };
        if is_tcp && request.settings.value("tcp_nodelay").is_none() {
            request.settings.values.extend(SocketOption::named("tcp_nodelay").map(|option| (option, 1.0)));
        }
        let has_connect_timeout = request.timeout.is_some();
        let phase = Phase::Connecting(Box::new(Connector::new(request)));
        Self { has_connect_timeout, ..Self::new(policy, phase, Link::socket(None), (true, true)) }
    }

    /// Applies socket options to an adopted socket.
    pub fn configure(&mut self, settings: &Settings) -> Result<()> {
        let (fd, family) = self.socket()?;
        settings.apply(fd, family)?;
        self.link.set_receives_handles(settings.receives_handles());
        Ok(())
    }

    /// Sets an option if there is a value, and returns what is then in force.
    pub fn option(&mut self, option: &SocketOption, value: Option<f64>) -> Result<Value> {
        let (fd, family) = self.socket()?;
        value.map_or(Ok(()), |value| option.set(fd, family, value))?;
        if option.name() != RECEIVE_HANDLES {
            return Ok(option.get(fd, family)?);
        }
        value.into_iter().for_each(|value| self.link.set_receives_handles(value != 0.0));
        Ok(self.link.received_handles().is_some().into())
    }

    /// The host has made a handle for the socket.
    pub fn pass_to_handle(&mut self) {
        self.link.descriptors().for_each(Descriptor::pass_to_handle);
    }

    /// After a reset, queued output waits, so that its failure cannot overtake what the peer sent.
    pub(super) fn establish(
        &mut self,
        cx: &mut Context<'_>,
        socket: OwnedFd,
        addresses: (Address, Address),
        may_be_reset: bool,
    ) {
        let was_reset = may_be_reset
            && !self.output.queue.is_empty()
            && socket::peer_address(socket.as_raw_fd()).is_err();
        self.addresses = Some(addresses);
        self.link = Link::socket(Some(Descriptor::Own(socket)));
        if let Phase::Connecting(connector) = std::mem::replace(&mut self.phase, Phase::Open) {
            self.link.set_receives_handles(connector.request().settings.receives_handles());
        }
        self.pending.ready = self.secure.is_none();
        // A queue that is written first needs no interest in writing, which saves a call of epoll_ctl.
        let is_written_first = !was_reset && self.secure.is_none() && self.is_output_open();
        if is_written_first {
            self.write_queue(cx);
        }
        if let Err(error) = self.start(cx) {
            self.fail(cx, error);
        }
        if !was_reset && self.is_healthy() {
            if is_written_first { self.update_blocked(cx) } else { self.catch_up(cx) }
        }
    }

    /// It is both attached and established.
    pub(super) fn start(&mut self, cx: &mut Context<'_>) -> std::result::Result<(), Box<Error>> {
        if let Some((secure, fd)) = self.secure.as_mut().zip(self.link.read_fd()) {
            secure.begin(fd, cx.now(), self.output.side != super::output::Side::Open);
        }
        // The Listener serves it next. If its request has come and is its last, epoll never hears of it.
        let reads_first = self.policy.protocol.is_some() && self.secure.is_none();
        if reads_first {
            self.input.note(crate::sys::epoll::Events::READ, self.policy.tuning.read_budget_bytes);
        }
        let started = if reads_first { Ok(()) } else { self.watch(cx) }.and_then(|()| match &self.secure {
            Some(_) => self.arm(cx),
            None => self.start_clocks(cx),
        });
        if let Err(errno) = started {
            self.link.unwatch(cx);
            self.deadlines.stop();
            return Err(Error::unwatchable(errno));
        }
        if self.secure.is_some() || !self.input.buffer.buffered().is_empty() {
            cx.schedule_next_turn();
        }
        Ok(())
    }
}
