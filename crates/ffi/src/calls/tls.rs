//! Calls on a TLS session, and on a Listener's TLS settings.

use super::Request;
use crate::options::Argument;
use linux_event_core::base::error::Result;
use linux_event_core::base::value::Value;
use linux_event_core::net::tls::{
    Agreement, ClientCheck, ClientSettings, KeyFiles, Limits, Server, ServerSettings, Session,
};

pub(super) fn call(request: &mut Request<'_>) -> Result<Value> {
    let first = request.argument(0);
    let session = match request.name {
        "client" => request.core.shared::<linux_event_core::net::tls::Contexts>().client(&client(first)?)?,
        "server" => request.core.shared::<linux_event_core::net::tls::Contexts>().server(&server(first)?)?,
        "accept" => request.find::<Server>(first.handle())?.session()?,
        "load" => return request.create(Server::load(server(first)?)?),
        "reload" => return request.call_mut(|server: &mut Server, _| server.reload()),
        _ => return report(request),
    };
    request.create(session)
}

fn report(request: &Request<'_>) -> Result<Value> {
    let session = request.subject::<Session>()?;
    let agreed = session.agreement();
    Ok(match request.name {
        "stats" => session.stats(),
        "is_bound" => session.is_bound().into(),
        "protocol" => agreed.map(|agreed| agreed.protocol).into(),
        "cipher" => agreed.and_then(|agreed| agreed.cipher).into(),
        "selected_alpn" => agreed.and_then(|agreed| agreed.alpn.clone()).into(),
        "server_name" => agreed.and_then(|agreed| agreed.server_name.clone()).into(),
        "peer_certificate" => agreed.and_then(Agreement::peer_certificate).into(),
        _ => return request.unknown(),
    })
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
