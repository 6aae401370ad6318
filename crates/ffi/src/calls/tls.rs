//! Calls on a TLS session, and on a Listener's TLS settings.

use super::{Call, Request};
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::value::Value;
use linux_event_core::net::tls::{
    Agreement, ClientCheck, ClientSettings, Contexts, KeyFiles, Limits, Server, ServerSettings, Session,
};

pub(super) const CALLS: &[Call] = &[
    ("client", |call, args| {
        let session = call.core.shared::<Contexts>().client(&client(args.at(0))?)?;
        call.create(session)
    }),
    ("server", |call, args| {
        let session = call.core.shared::<Contexts>().server(&server(args.at(0))?)?;
        call.create(session)
    }),
    ("accept", |call, args| call.create(call.find::<Server>(args.at(0).handle())?.session()?)),
    ("load", |call, args| call.create(Server::load(server(args.at(0))?)?)),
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

fn client(options: Argument<'_>) -> Result<ClientSettings> {
    Ok(ClientSettings {
        server_name: options.get("server_name").bytes()?,
        verify: options.get("verify").flag(),
        ca_file: options.get("ca_file").map(Argument::path)?,
        ca_path: options.get("ca_path").map(Argument::path)?,
        identity: options
            .get("client_cert_file")
            .map(|_| key_files(options, "client_cert_file", "client_key_file"))?,
        alpn: options.get("alpn").bytes()?,
        limits: limits(options)?,
    })
}

fn server(options: Argument<'_>) -> Result<ServerSettings> {
    let identity = |files| key_files(files, "cert_file", "key_file");
    let named = options
        .get("sni")
        .entries()
        .map(|(name, files)| Ok((name.to_ascii_lowercase().into_bytes(), identity(files)?)));
    let mut named_identities = named.collect::<Result<Vec<_>>>()?;
    // Equal settings must compare equal, whatever the order of the host's hash.
    named_identities.sort_by(|(one, _), (other, _)| one.cmp(other));
    let is_required = !options.get("verify_client").text().is_ok_and(|mode| mode == "optional");
    Ok(ServerSettings {
        identity: identity(options)?,
        named_identities,
        client_check: options
            .get("client_ca_file")
            .map(|file| Ok(ClientCheck { ca_file: file.path()?, is_required }))?,
        alpn: options.get("alpn").bytes()?,
        limits: limits(options)?,
    })
}

fn key_files(options: Argument<'_>, certificate: &str, key: &str) -> Result<KeyFiles> {
    Ok(KeyFiles { certificate: options.get(certificate).path()?, key: options.get(key).path()? })
}

fn limits(options: Argument<'_>) -> Result<Limits> {
    Ok(Limits {
        handshake: options.get("handshake_timeout").duration()?,
        shutdown: options.get("shutdown_timeout").duration()?,
    })
}
