//! The Dgram of `connect`, until its socket is connected.

use super::{Dgram, Phase, Policy, SOCKET_PART};
use crate::base::descriptor::Descriptor;
use crate::base::error::{Error, Result, refuse};
use crate::engine::resource::Context;
use crate::net::connector::{self, Connector, Progress};
use crate::net::endpoint::{Endpoint, LocalBinding, PathOptions, setup_error};
use crate::net::options::Settings;
use crate::sys::address::Address;
use crate::sys::{io, socket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// What `connect` was asked for.
pub struct Request {
    /// The peer.
    pub target: Endpoint,
    /// The options for each socket that is tried.
    pub settings: Settings,
    /// The source address, for an IP peer.
    pub local: LocalBinding,
    /// Its own name, for a Unix peer.
    pub local_path: Option<(Vec<u8>, PathOptions)>,
    /// Whether `configure_socket` must see each socket.
    pub has_hook: bool,
}

pub(super) struct Connecting {
    pub connector: Connector,
    /// The address for `configure_socket`, while that call is due.
    pub hook_target: Option<Address>,
}

impl Dgram {
    /// A Dgram whose socket is made at attachment.
    pub fn connect(request: Request, policy: Policy) -> Result<Self> {
        let Request { target, settings, local, local_path, has_hook } = request;
        match (settings.family_limit(), local.family()) {
            (Some(limit), Some(family)) if family != limit.family => {
                return refuse(format!("local_host conflicts with {}", limit.option));
            }
            _ => {}
        }
        let request = connector::Request { target, settings, local, timeout: Some(0), has_hook, veto: None };
        let connecting =
            Connecting { connector: Connector::datagram(request, local_path), hook_target: None };
        Ok(Self { is_connected: true, ..Self::new(Phase::Connecting(Box::new(connecting)), policy) })
    }

    /// Lets the Connector take a step, and acts on its progress.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context<'_>,
        step: impl FnOnce(&mut Connector, &mut Context<'_>),
    ) {
        let Phase::Connecting(connecting) = &mut self.phase else { return };
        step(&mut connecting.connector, cx);
        let outcome = match connecting.connector.progress() {
            Progress::Waiting => Ok(()),
            Progress::Configure(fd, target) => {
                connecting.hook_target = Some(target.clone());
                self.expose_to_hook(cx, fd, target.family())
            }
            Progress::Connected { socket, peer, .. } => {
                self.file = connecting.connector.take_file();
                self.establish(cx, socket, peer)
            }
            Progress::Failed(error) => Err(error),
        };
        if let Err(error) = outcome {
            self.fail(cx, error);
        }
    }

    /// The hook may use the Dgram's methods, so the Dgram gets its own descriptor for the socket.
    fn expose_to_hook(
        &mut self,
        cx: &mut Context<'_>,
        fd: RawFd,
        family: i32,
    ) -> std::result::Result<(), Box<Error>> {
        self.socket.take().into_iter().for_each(|earlier| cx.release_descriptor(earlier, SOCKET_PART));
        self.socket = Some(Descriptor::Own(io::duplicate(fd).map_err(|errno| setup_error("fcntl", errno))?));
        self.family = family;
        cx.request_callbacks();
        Ok(())
    }

    fn establish(
        &mut self,
        cx: &mut Context<'_>,
        socket: OwnedFd,
        peer: Address,
    ) -> std::result::Result<(), Box<Error>> {
        self.local = socket::local_address(socket.as_raw_fd()).ok();
        self.socket.get_or_insert(Descriptor::Own(socket));
        (self.phase, self.family, self.peer) = (Phase::Open, peer.family(), Some(peer));
        self.activate(cx)
    }
}
