//! The keys of the two TLS roles.

use super::rules::{array, hash, nested, optional, path, seconds, text, word};
use super::{Argument, Options, options};
use crate::abi::LeKind;
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::net::tls::{ClientCheck, ClientSettings, KeyFiles, Limits, ServerSettings};
use linux_event_core::words;
use std::path::PathBuf;

const SECOND: u64 = 1_000_000_000;

words! {
    enum VerifyClient {
        Require = "require",
        Optional = "optional",
    }
}

options! {
    struct EitherRole {
        alpn: Option<Vec<u8>> = None => optional(alpn),
        handshake_timeout: u64 = 10 * SECOND => seconds,
        shutdown_timeout: u64 = 5 * SECOND => seconds,
    }
}

options! {
    struct ClientRole {
        server_name: Option<Vec<u8>> = None => optional(server_name),
        verify: bool = true => verify,
        ca_file: Option<PathBuf> = None => optional(path),
        ca_path: Option<PathBuf> = None => optional(path),
        client_cert_file: Option<PathBuf> = None => optional(path),
        client_key_file: Option<PathBuf> = None => optional(path),
    }
}

options! {
    struct KeyPair {
        cert_file: Option<PathBuf> = None => optional(path),
        key_file: Option<PathBuf> = None => optional(path),
    }
}

options! {
    struct ServerRole {
        client_ca_file: Option<PathBuf> = None => optional(path),
        verify_client: Option<VerifyClient> = None => optional(word),
        sni: Option<Vec<(Vec<u8>, KeyFiles)>> = None => optional(named_identities),
    }
    includes { identity: KeyPair }
}

options! {
    /// What `use Linux::Event::TLS` takes.
    struct Declaration {}
    includes { either: EitherRole, client: ClientRole, server: ServerRole }
}

options! {
    struct ClientKeys {}
    includes { either: EitherRole, role: ClientRole }
}

options! {
    struct ServerKeys {}
    includes { either: EitherRole, role: ServerRole }
}

pub(crate) fn check_declaration(record: Argument<'_>) -> Result<()> {
    let KeyPair { cert_file, key_file } = Declaration::read(record)?.server.identity;
    together(cert_file, key_file, "cert_file and key_file").map(drop)
}

/// The keys win over what the class has `declared`, and `host` stands in for a missing `server_name`.
pub(crate) fn client(
    record: Argument<'_>,
    declared: Argument<'_>,
    host: Argument<'_>,
) -> Result<ClientSettings> {
    let Declaration { either, client: role, .. } = Declaration::read(declared)?;
    let mut keys = ClientKeys { either, role };
    keys.apply(record)?;
    let ClientKeys { either, role } = keys;
    let server_name = match role.server_name {
        Some(name) => name,
        None if host.is_given() => server_name(host.named("server_name"))?,
        None if declared.is_given() => return refuse("a TLS client requires server_name"),
        None => return refuse("missing server_name"),
    };
    Ok(ClientSettings {
        server_name,
        verify: role.verify,
        ca_file: role.ca_file,
        ca_path: role.ca_path,
        identity: together(
            role.client_cert_file,
            role.client_key_file,
            "client_cert_file and client_key_file",
        )?,
        limits: either.limits(),
        alpn: either.alpn.unwrap_or_default(),
    })
}

pub(crate) fn server(record: Argument<'_>, declared: Argument<'_>) -> Result<ServerSettings> {
    let Declaration { either, server: role, .. } = Declaration::read(declared)?;
    let mut keys = ServerKeys { either, role };
    keys.apply(record)?;
    let missing =
        if keys.role.identity.cert_file.is_none() { "missing cert_file" } else { "missing key_file" };
    keys.into_settings(missing)
}

/// For a recipe, whose keys win over what `tls_defaults` returned.
pub(crate) fn listener(record: Argument<'_>, of_class: Argument<'_>) -> Result<ServerSettings> {
    let mut keys = ServerKeys::default();
    keys.apply_class(of_class)?;
    keys.apply(hash(record.named("tls"))?)?;
    keys.into_settings("tls requires cert_file and key_file")
}

impl EitherRole {
    fn limits(&self) -> Limits {
        Limits { handshake: self.handshake_timeout, shutdown: self.shutdown_timeout }
    }
}

impl KeyPair {
    fn into_files(self) -> Option<KeyFiles> {
        Some(KeyFiles { certificate: self.cert_file?, key: self.key_file? })
    }
}

impl ServerKeys {
    fn into_settings(self, without_identity: &'static str) -> Result<ServerSettings> {
        let Self { either, role } = self;
        let Some(identity) = role.identity.into_files() else { return refuse(without_identity) };
        if role.verify_client.is_some() && role.client_ca_file.is_none() {
            return refuse("verify_client requires client_ca_file");
        }
        let is_required = role.verify_client != Some(VerifyClient::Optional);
        Ok(ServerSettings {
            identity,
            named_identities: role.sni.unwrap_or_default(),
            client_check: role.client_ca_file.map(|ca_file| ClientCheck { ca_file, is_required }),
            limits: either.limits(),
            alpn: either.alpn.unwrap_or_default(),
        })
    }
}

fn together(cert_file: Option<PathBuf>, key_file: Option<PathBuf>, names: &str) -> Result<Option<KeyFiles>> {
    if cert_file.is_some() != key_file.is_some() {
        return refuse(format!("TLS requires {names} together"));
    }
    Ok(KeyPair { cert_file, key_file }.into_files())
}

/// An IPv6 literal may come in brackets.
fn server_name(value: Argument<'_>) -> Result<Vec<u8>> {
    let name = text(value)?;
    match name.trim_ascii() {
        b"[]" => value.must("not be empty"),
        [b'[', bare @ .., b']'] => Ok(bare.to_vec()),
        _ => Ok(name),
    }
}

/// A plain empty string, as from an unset setting, must not turn it off.
fn verify(value: Argument<'_>) -> Result<bool> {
    match value.scalar().as_deref() {
        _ if value.kind() == LeKind::False => Ok(false),
        Some(b"0") => Ok(false),
        Some(b"1") => Ok(true),
        _ => value.must("be 0 or 1"),
    }
}

/// In the wire format.
fn alpn(value: Argument<'_>) -> Result<Vec<u8>> {
    let mut list = Vec::new();
    for protocol in array(value)? {
        let protocol = protocol.octets().unwrap_or_default();
        let Ok(length @ 1..) = u8::try_from(protocol.len()) else {
            return refuse("each ALPN protocol must be a byte string of 1 to 255 bytes");
        };
        list.push(length);
        list.extend_from_slice(&protocol);
        if list.len() > u16::MAX.into() {
            return refuse("the ALPN list must not exceed 65535 bytes");
        }
    }
    Ok(list)
}

/// Sorted, since equal settings must compare equal whatever the order of the host's hash.
fn named_identities(value: Argument<'_>) -> Result<Vec<(Vec<u8>, KeyFiles)>> {
    let mut hosts: Vec<_> = hash(value)?.fields().collect();
    hosts.sort_by_key(|files| files.key().to_ascii_lowercase());
    let identity = |files: Argument<'_>| {
        let host = files.key().strip_prefix(b"*.").unwrap_or(files.key());
        if host.is_empty() || !host.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'*') {
            return refuse("sni names must be host names, which may begin with *.");
        }
        let title = format!("sni {}", files.name());
        match nested::<KeyPair>(files.named(&title))?.into_files() {
            Some(identity) => Ok((files.key().to_ascii_lowercase(), identity)),
            None => refuse(format!("{title} requires cert_file and key_file")),
        }
    };
    hosts.into_iter().map(identity).collect()
}
