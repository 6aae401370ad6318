//! Calls on a TLS session, and on a Listener's TLS settings.

use super::{Call, Request, reply};
use crate::options::tls;
use linux_event_core::base::error::Result;
use linux_event_core::base::value::Value;
use linux_event_core::net::tls::{Agreement, Contexts, Server, Session};

pub(super) const CALLS: &[Call] = &[
    ("check_declaration", |_, args| reply(tls::check_declaration(args.at(0))?)),
    ("client", |call, args| {
        let session =
            call.core.shared::<Contexts>().client(&tls::client(args.at(0), args.at(1), args.at(2))?)?;
        call.create(session)
    }),
    ("server", |call, args| {
        let session = call.core.shared::<Contexts>().server(&tls::server(args.at(0), args.at(1))?)?;
        call.create(session)
    }),
    ("accept", |call, args| call.create(call.find::<Server>(args.at(0).handle())?.session()?)),
    ("load", |call, args| call.create(Server::load(tls::listener(args.at(0), args.at(1))?)?)),
    ("reload", |call, _| call.call_mut(|server: &mut Server, _| server.reload())),
    ("stats", |call, _| call.view(Session::stats)),
    ("is_bound", |call, _| call.view(Session::is_bound)),
    ("protocol", |call, _| agreed(call, |agreed| agreed.protocol)),
    ("cipher", |call, _| agreed(call, |agreed| agreed.cipher)),
    ("selected_alpn", |call, _| agreed(call, |agreed| agreed.alpn.clone())),
    ("server_name", |call, _| agreed(call, |agreed| agreed.server_name.clone())),
    ("peer_certificate", |call, _| agreed(call, Agreement::peer_certificate)),
];

/// Nothing until the handshake is over.
fn agreed<R: Into<Value>>(call: &Request<'_>, view: fn(&Agreement) -> R) -> Result<Value> {
    call.view(|session: &Session| session.agreement().map(view))
}
