//! Connecting a stream or datagram socket: the lookup, and then staggered attempts (RFC 8305).

use super::endpoint::{Endpoint, LocalBinding, PathOptions, setup_error};
use super::options::Settings;
use super::socket_file::SocketFile;
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Failure};
use crate::engine::resource::Context;
use crate::net::resolver::{Lookup, resolve_error};
use crate::sys::address::Address;
use crate::sys::epoll::Events;
use crate::sys::io::unread_bytes;
use crate::sys::socket::SockType;
use crate::sys::{Errno, lookup, socket};
use std::collections::VecDeque;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

const DEFAULT_TIMEOUT: u64 = 10_000_000_000;
const STAGGER: u64 = 250_000_000;
/// Nothing announces room in a Unix listener's backlog, so the attempt is repeated.
const BACKLOG_RETRY: u64 = 20_000_000;

/// The first attempt has the part of the established stream, which so takes over its registration.
const FIRST_PART: u32 = 0;
/// Later attempts have the parts above this.
const LOOKUP_PART: u32 = 2;

type Failable<T = ()> = Result<T, Box<Error>>;

/// What `connect` was asked for.
pub struct Request {
    /// The peer.
    pub target: Endpoint,
    /// The options for each socket that is tried.
    pub settings: Settings,
    /// The source address.
    pub local: LocalBinding,
    /// In nanoseconds; 0 for none.
    pub timeout: Option<u64>,
    /// Whether `configure_socket` must see each socket.
    pub has_hook: bool,
    /// Why the connection, once made, cannot be put to use.
    pub veto: Option<String>,
}

/// What the Connector's owner is to do next.
pub(crate) enum Progress {
    Waiting,
    /// The hook is to run on this socket.
    Configure(RawFd, Address),
    Connected {
        socket: OwnedFd,
        local: Address,
        peer: Address,
        /// The peer may have answered and reset already.
        may_be_reset: bool,
    },
    Failed(Box<Error>),
}

struct Attempt {
    socket: OwnedFd,
    address: Address,
    part: u32,
}

/// An attempt that has not yet called `connect` with success.
enum Paused {
    BeforeHook(Attempt),
    InHook(Attempt),
    Backlogged(Attempt),
}

pub(crate) struct Connector {
    request: Request,
    kind: SockType,
    /// A Unix name to bind to first, and then its file.
    local_path: Option<Box<(Vec<u8>, PathOptions)>>,
    file: Option<SocketFile>,
    lookup: Option<Lookup>,
    candidates: VecDeque<Address>,
    paused: Option<Paused>,
    running: Vec<Attempt>,
    tried: u32,
    last_failure: Option<Box<Error>>,
    deadline: Option<u64>,
    next_start: Option<u64>,
    /// A deadline of the stream, which shares the one alarm.
    stream_deadline: Option<u64>,
    outcome: Option<Progress>,
}

impl Connector {
    pub fn new(request: Request) -> Self {
        Self {
            request,
            kind: SockType::Stream,
            local_path: None,
            file: None,
            lookup: None,
            candidates: VecDeque::new(),
            paused: None,
            running: Vec::new(),
            tried: 0,
            last_failure: None,
            deadline: None,
            next_start: None,
            stream_deadline: None,
            outcome: None,
        }
    }

    /// A datagram socket connects at once, so its addresses are tried one by one, in the resolver's order.
    pub fn datagram(request: Request, local_path: Option<(Vec<u8>, PathOptions)>) -> Self {
        Self { kind: SockType::Datagram, local_path: local_path.map(Box::new), ..Self::new(request) }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The file that was made for the local Unix name.
    pub fn take_file(&mut self) -> Option<SocketFile> {
        self.file.take()
    }

    /// Asks for a turn if there is progress to report already.
    pub fn start(&mut self, cx: &mut Context<'_>) {
        let timeout = self.request.timeout.unwrap_or(DEFAULT_TIMEOUT);
        self.deadline = (timeout > 0).then(|| cx.now().saturating_add(timeout));
        self.step(cx, Self::find_addresses);
        if self.outcome.is_some() || matches!(self.paused, Some(Paused::BeforeHook(_))) {
            cx.schedule_next_turn();
        }
    }

    pub fn ready(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        self.step(cx, |this, cx| {
            if part == LOOKUP_PART { this.take_answer(cx) } else { this.judge_attempt(cx, part, ready) }
        });
    }

    pub fn alarm(&mut self, cx: &mut Context<'_>) {
        self.step(cx, |this, cx| {
            if this.deadline.is_some_and(|deadline| deadline <= cx.now()) {
                let error = Error::new(ErrorKind::Timeout, "connect", "connection deadline expired");
                return Err(this.describe(error.with("errno", Errno::ETIMEDOUT.0)));
            }
            match this.paused.take() {
                Some(Paused::Backlogged(attempt)) => this.connect(cx, attempt),
                paused => {
                    this.paused = paused;
                    this.start_next(cx)
                }
            }
        });
    }

    /// Makes the alarm come at this time too.
    pub fn wake_at(&mut self, cx: &mut Context<'_>, time: Option<u64>) {
        self.stream_deadline = time;
        self.step(cx, |_, _| Ok(()));
    }

    pub fn progress(&mut self) -> Progress {
        if let Some(outcome) = self.outcome.take() {
            return outcome;
        }
        let Some(Paused::BeforeHook(attempt)) =
            self.paused.take_if(|paused| matches!(paused, Paused::BeforeHook(_)))
        else {
            return Progress::Waiting;
        };
        let progress = Progress::Configure(attempt.socket.as_raw_fd(), attempt.address.clone());
        self.paused = Some(Paused::InHook(attempt));
        progress
    }

    pub fn hook_returned(&mut self, cx: &mut Context<'_>) {
        if let Some(Paused::InHook(attempt)) = self.paused.take() {
            self.step(cx, |this, cx| this.bind_and_connect(cx, attempt));
        }
    }

    /// Abandons the lookup and every attempt, even one that has won.
    pub fn stop(&mut self, cx: &mut Context<'_>) {
        if let Some(Progress::Connected { socket, .. }) = self.outcome.take() {
            cx.release_descriptor(Descriptor::Own(socket), FIRST_PART);
        }
        self.stop_trying(cx);
    }

    fn stop_trying(&mut self, cx: &mut Context<'_>) {
        self.lookup = None;
        for attempt in self.running.drain(..) {
            cx.release_descriptor(Descriptor::Own(attempt.socket), attempt.part);
        }
        self.paused = None;
        self.candidates.clear();
        let _ = cx.set_alarm(None);
    }

    fn step(&mut self, cx: &mut Context<'_>, work: impl FnOnce(&mut Self, &mut Context<'_>) -> Failable) {
        if self.outcome.is_some() {
            return;
        }
        let stepped = work(self, cx).and_then(|()| {
            let alarm = self.deadline.into_iter().chain(self.next_start).chain(self.stream_deadline).min();
            cx.set_alarm(alarm.filter(|_| self.outcome.is_none())).map_err(Error::unwatchable)
        });
        if let Err(error) = stepped {
            self.outcome = Some(Progress::Failed(error));
        }
        if self.outcome.is_some() {
            self.stop_trying(cx);
        }
    }

    fn describe(&self, error: Box<Error>) -> Box<Error> {
        let error = self.request.target.describe(error);
        if self.kind == SockType::Stream { error.with("attempts", self.tried) } else { error }
    }

    /// A Dgram reports every failed call as a failure of setup.
    fn system_error(&self, kind: ErrorKind, operation: &'static str, errno: Errno) -> Box<Error> {
        if self.kind == SockType::Stream {
            Error::system(kind, operation, errno)
        } else {
            setup_error(operation, errno)
        }
    }

    fn find_addresses(&mut self, cx: &mut Context<'_>) -> Failable {
        let address = match &self.request.target {
            Endpoint::Packed { address, .. } => address.clone(),
            Endpoint::Path(path) => Address::unix(path)
                .map_err(|errno| self.describe(self.system_error(ErrorKind::Connect, "connect", errno)))?,
            Endpoint::Host { host, port } => match lookup::literal(host, *port) {
                Some(address) => address,
                None => {
                    let started = super::resolver::start_lookup(cx, LOOKUP_PART, host, *port);
                    self.lookup = Some(started.map_err(|errno| self.describe(resolve_error(errno.into())))?);
                    return Ok(());
                }
            },
        };
        self.try_addresses(cx, vec![address], false)
    }

    fn take_answer(&mut self, cx: &mut Context<'_>) -> Failable {
        let Some(answer) = self.lookup.as_ref().and_then(Lookup::take) else { return Ok(()) };
        self.lookup = None;
        let addresses = answer.map_err(|failure| self.describe(resolve_error(failure)))?;
        self.try_addresses(cx, addresses, true)
    }

    fn try_addresses(
        &mut self,
        cx: &mut Context<'_>,
        mut addresses: Vec<Address>,
        were_looked_up: bool,
    ) -> Failable {
        self.request
            .settings
            .keep_suitable(&mut addresses, were_looked_up)
            .map_err(|error| self.describe(error))?;
        addresses
            .retain(|address| self.request.local.family().is_none_or(|family| family == address.family()));
        if addresses.is_empty() {
            return Err(self.describe(LocalBinding::mismatch()));
        }
        let may_race = self.kind == SockType::Stream && addresses.len() > 1;
        self.candidates = if may_race { alternate_families(addresses) } else { addresses.into() };
        self.start_next(cx)
    }

    fn start_next(&mut self, cx: &mut Context<'_>) -> Failable {
        self.next_start = None;
        while self.paused.is_none() {
            let Some(address) = self.candidates.pop_front() else {
                let failure = self.last_failure.take_if(|_| self.running.is_empty());
                return failure.map_or(Ok(()), |error| Err(self.describe(error)));
            };
            self.tried += 1;
            let family = if let Endpoint::Packed { family, .. } = self.request.target {
                family
            } else {
                address.family()
            };
            match socket::create(family, self.kind) {
                Err(errno) => self.last_failure = Some(self.system_error(ErrorKind::Socket, "socket", errno)),
                Ok(socket) => {
                    let applied = self.request.settings.apply(socket.as_raw_fd(), family);
                    applied.map_err(|error| self.request.target.describe(error))?;
                    let part = if self.tried == 1 { FIRST_PART } else { LOOKUP_PART + self.tried };
                    let attempt = Attempt { socket, address, part };
                    if !self.request.has_hook {
                        return self.bind_and_connect(cx, attempt);
                    }
                    self.paused = Some(Paused::BeforeHook(attempt));
                }
            }
        }
        Ok(())
    }

    fn bind_and_connect(&mut self, cx: &mut Context<'_>, attempt: Attempt) -> Failable {
        self.request.local.bind(attempt.socket.as_raw_fd(), attempt.address.family())?;
        if let Some((path, options)) = self.local_path.as_deref() {
            let refused = |text: String| self.describe(Error::new(ErrorKind::Connect, "connect", text));
            let bound = SocketFile::bind(attempt.socket.as_raw_fd(), path, *options);
            self.file = bound.map_err(|failure| match failure {
                Failure::Error(error) => error,
                Failure::Refused(text) => refused(text.into_owned()),
                Failure::Message(text) => refused(text),
            })?;
        }
        self.connect(cx, attempt)
    }

    fn connect(&mut self, cx: &mut Context<'_>, attempt: Attempt) -> Failable {
        match socket::connect(attempt.socket.as_raw_fd(), &attempt.address) {
            Ok(()) => return self.win(cx, attempt, None, false),
            Err(Errno::EINPROGRESS) => {
                // Over loopback the handshake is usually done inside `connect`, and there is nothing to wait for.
                if attempt.address.ip().is_some_and(|peer| peer.ip().is_loopback()) {
                    if let Ok(peer) = socket::peer_address(attempt.socket.as_raw_fd()) {
                        return self.win(cx, attempt, Some(peer), true);
                    }
                }
                cx.watch(attempt.socket.as_raw_fd(), attempt.part, Events::WRITE)
                    .map_err(Error::unwatchable)?;
                self.running.push(attempt);
                self.next_start = (!self.candidates.is_empty()).then(|| cx.now().saturating_add(STAGGER));
            }
            Err(Errno::AGAIN) if attempt.address.family() == socket::AF_UNIX => {
                self.paused = Some(Paused::Backlogged(attempt));
                self.next_start = Some(cx.now().saturating_add(BACKLOG_RETRY));
            }
            Err(errno) => return self.lose(cx, errno),
        }
        Ok(())
    }

    fn judge_attempt(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) -> Failable {
        let position = self.running.iter().position(|attempt| attempt.part == part);
        let Some(position) = position.filter(|_| ready.has(Events::WRITE | Events::BROKEN)) else {
            return Ok(());
        };
        let attempt = self.running.swap_remove(position);
        // A peer may answer and reset before we look. Reading then meets the error, after the answer.
        let fd = attempt.socket.as_raw_fd();
        let was_reset = ready.has(Events::ERROR) && unread_bytes(fd).is_ok_and(|count| count > 0);
        match (ready.has(Events::BROKEN) && !was_reset).then(|| socket::take_error(fd)).flatten() {
            Some(errno) => {
                cx.release_descriptor(Descriptor::Own(attempt.socket), part);
                self.lose(cx, errno)
            }
            None => {
                if part != FIRST_PART {
                    cx.unwatch(fd, part);
                }
                self.win(cx, attempt, None, was_reset)
            }
        }
    }

    fn win(
        &mut self,
        cx: &mut Context<'_>,
        attempt: Attempt,
        peer: Option<Address>,
        may_be_reset: bool,
    ) -> Failable {
        let Attempt { socket, address, part } = attempt;
        let fd = socket.as_raw_fd();
        let local = socket::local_address(fd).unwrap_or_else(|_| Address::from_packed(&[]));
        // The kernel may put another address in place of a wildcard, a path, or one that the program packed.
        let is_exact = matches!(self.request.target, Endpoint::Host { .. })
            && address.ip().is_some_and(|peer| !peer.ip().to_canonical().is_unspecified());
        let peer = peer.or_else(|| (!is_exact).then(|| socket::peer_address(fd).ok())?).unwrap_or(address);

        // A socket becomes its own peer if it goes to a closed local port, and is given that port as its source.
        let may_be_own_peer = self.kind == SockType::Datagram && self.request.local.has_port();
        if !may_be_own_peer && peer.ip().is_some() && peer.ip() == local.ip() {
            // A reset leaves no TIME_WAIT behind, which would keep the server from binding its port.
            let _ = crate::sys::sockopt::reset_on_close(fd);
            cx.release_descriptor(Descriptor::Own(socket), part);
            return self.lose(cx, Errno::ECONNREFUSED);
        }
        if let Some(reason) = self.request.veto.take() {
            cx.release_descriptor(Descriptor::Own(socket), part);
            return Err(self.describe(Error::new(ErrorKind::Connect, "attach", reason)));
        }
        self.outcome = Some(Progress::Connected { socket, local, peer, may_be_reset });
        Ok(())
    }

    fn lose(&mut self, cx: &mut Context<'_>, errno: Errno) -> Failable {
        self.last_failure = Some(self.system_error(ErrorKind::Connect, "connect", errno));
        self.start_next(cx)
    }
}

/// Keeps the resolver's order within each family, and leads with the family of its first choice.
fn alternate_families(addresses: Vec<Address>) -> VecDeque<Address> {
    let leading = addresses.first().map(Address::family);
    let (first, second): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| Some(address.family()) == leading);
    let mut others = second.into_iter();
    let mut order: VecDeque<_> =
        first.into_iter().flat_map(|address| [Some(address), others.next()]).flatten().collect();
    order.extend(others);
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_alternate_and_the_first_result_leads() {
        let addresses =
            |hosts: [&str; 5]| hosts.map(|host| Address::inet(host.parse().unwrap(), 80)).to_vec();
        let order = alternate_families(addresses(["::1", "::2", "127.0.0.1", "127.0.0.2", "127.0.0.3"]));
        assert_eq!(order, addresses(["::1", "127.0.0.1", "::2", "127.0.0.2", "127.0.0.3"]));
    }
}
