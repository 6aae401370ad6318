//! Making the socket of `connect`: the lookup, then each address until the kernel takes one.

use super::source::{Demand, keep_suitable};
use super::{Dgram, Phase, Policy, SOCKET_PART};
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, ErrorKind, Failure, Result, refuse};
use crate::engine::resource::Context;
use crate::net::endpoint::{Endpoint, LocalBinding, PathOptions, SocketFile, is_own_address, setup_error};
use crate::net::options::Settings;
use crate::net::resolver::{Lookup, resolve_error};
use crate::sys::address::Address;
use crate::sys::{Errno, lookup, socket};
use std::collections::VecDeque;

const LOOKUP_PART: u32 = 1;

type Failable = std::result::Result<(), Box<Error>>;

/// What `connect` was asked for.
#[allow(missing_docs)]
pub struct Request {
    pub target: Endpoint,
    pub settings: Settings,
    pub local: LocalBinding,
    pub local_path: Option<(Vec<u8>, PathOptions)>,
    /// Whether `configure_socket` must see each socket.
    pub has_hook: bool,
}

pub(super) struct Dial {
    request: Request,
    lookup: Option<Lookup>,
    /// The first is the one being tried.
    candidates: VecDeque<Address>,
    is_hook_due: bool,
}

impl Dial {
    /// The address for `configure_socket`, if that is the next step.
    pub fn take_hook(&mut self) -> Option<Address> {
        self.candidates.front().filter(|_| std::mem::take(&mut self.is_hook_due)).cloned()
    }

    pub fn stop_lookup(&mut self) {
        self.lookup = None;
    }

    fn find_addresses(&mut self, cx: &mut Context<'_>) -> Failable {
        let address = match &self.request.target {
            Endpoint::Packed { address, .. } => address.clone(),
            Endpoint::Path(path) => Address::unix(path).map_err(|errno| setup_error("connect", errno))?,
            Endpoint::Host { host, port } => match lookup::literal(host, *port) {
                Some(address) => address,
                None => {
                    let started = crate::net::resolver::start_lookup(cx, LOOKUP_PART, host, *port);
                    self.lookup = Some(started.map_err(|errno| resolve_error(errno.into()))?);
                    return Ok(());
                }
            },
        };
        self.choose(vec![address], false)
    }

    fn take_answer(&mut self) -> Failable {
        let Some(answer) = self.lookup.as_ref().and_then(Lookup::take) else { return Ok(()) };
        self.stop_lookup();
        self.choose(answer.map_err(resolve_error)?, true)
    }

    fn choose(&mut self, mut addresses: Vec<Address>, were_looked_up: bool) -> Failable {
        keep_suitable(&mut addresses, &self.request.settings, were_looked_up)?;
        addresses
            .retain(|address| self.request.local.family().is_none_or(|family| family == address.family()));
        self.candidates = addresses.into();
        if self.candidates.is_empty() { Err(LocalBinding::mismatch()) } else { Ok(()) }
    }

    /// Moves on to the next address. The error stands if there is none.
    fn pass_over(&mut self, error: Box<Error>) -> Failable {
        self.candidates.pop_front();
        if self.candidates.is_empty() { Err(error) } else { Ok(()) }
    }

    /// A failed local bind names the local address, and keeps it.
    fn describe(&self, error: Box<Error>) -> Box<Error> {
        let has_place = error.fields().iter().any(|(name, _)| matches!(*name, "port" | "path"));
        if has_place { error } else { self.request.target.describe(error) }
    }
}

impl Dgram {
    /// A Dgram whose socket is made at attachment.
    pub fn connect(request: Request, policy: Policy) -> Result<Self> {
        let demand = Demand::of(&request.settings);
        if let Some(demand) =
            demand.filter(|demand| request.local.family().is_some_and(|own| own != demand.family))
        {
            return refuse(format!("local_host conflicts with {}", demand.option));
        }
        let dial = Dial { request, lookup: None, candidates: VecDeque::new(), is_hook_due: false };
        Ok(Self { is_connected: true, ..Self::new(Phase::Dialling(Box::new(dial)), policy) })
    }

    pub(super) fn start_dialling(&mut self, cx: &mut Context<'_>) {
        self.dial(cx, |_, dial, cx| dial.find_addresses(cx));
    }

    pub(super) fn lookup_ready(&mut self, cx: &mut Context<'_>) {
        self.dial(cx, |_, dial, _| dial.take_answer());
    }

    pub(super) fn hook_returned(&mut self, cx: &mut Context<'_>) {
        self.dial(cx, Self::bind_and_connect);
    }

    /// Takes one step, and goes on until the socket is connected, has failed, or has to wait.
    fn dial(&mut self, cx: &mut Context<'_>, step: fn(&mut Self, &mut Dial, &mut Context<'_>) -> Failable) {
        let mut dial = match std::mem::replace(&mut self.phase, Phase::Open) {
            Phase::Dialling(dial) => dial,
            other => return self.phase = other,
        };
        let mut outcome = step(self, &mut dial, cx);
        while outcome.is_ok() && self.socket.is_none() && !dial.candidates.is_empty() {
            outcome = self.make_socket(&mut dial, cx);
        }
        match outcome.and_then(|()| if self.peer.is_some() { self.activate(cx) } else { Ok(()) }) {
            Err(error) => {
                dial.stop_lookup();
                self.fail(cx, dial.describe(error));
            }
            Ok(()) if self.peer.is_none() => {
                cx.request_callbacks();
                self.phase = Phase::Dialling(dial);
            }
            Ok(()) => {}
        }
    }

    fn make_socket(&mut self, dial: &mut Dial, cx: &mut Context<'_>) -> Failable {
        let family = dial.candidates[0].family();
        let socket = match socket::create(family, socket::SockType::Datagram) {
            Ok(socket) => self.socket.insert(Descriptor::Own(socket)),
            Err(errno) => return dial.pass_over(setup_error("socket", errno)),
        };
        self.family = family;
        dial.request.settings.apply(socket.fd(), family)?;
        dial.is_hook_due = dial.request.has_hook;
        if dial.is_hook_due { Ok(()) } else { self.bind_and_connect(dial, cx) }
    }

    fn bind_and_connect(&mut self, dial: &mut Dial, cx: &mut Context<'_>) -> Failable {
        let (Some(fd), Some(address)) = (self.fd(), dial.candidates.front()) else { return Ok(()) };
        dial.request.local.bind(fd, self.family)?;
        if let Some((path, options)) = &dial.request.local_path {
            self.file = Some(SocketFile::bind(fd, path, *options).map_err(|failure| match failure {
                Failure::Error(error) => error,
                Failure::Refused(text) => Error::new(ErrorKind::Connect, "connect", text.into_owned()),
                Failure::Message(text) => Error::new(ErrorKind::Connect, "connect", text),
            })?);
        }
        let connected = socket::connect(fd, address).and_then(|()| {
            let is_by_chance = !dial.request.local.has_port();
            let is_own_peer = socket::peer_address(fd).is_ok_and(|peer| is_own_address(fd, &peer));
            if is_by_chance && is_own_peer { Err(Errno::ECONNREFUSED) } else { Ok(()) }
        });
        if let Err(errno) = connected {
            self.socket.take().into_iter().for_each(|socket| cx.release_descriptor(socket, SOCKET_PART));
            return dial.pass_over(setup_error("connect", errno));
        }
        self.local = socket::local_address(fd).ok();
        self.peer = Some(socket::peer_address(fd).unwrap_or_else(|_| address.clone()));
        Ok(())
    }
}
