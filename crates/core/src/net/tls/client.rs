//! The client's role: whom it trusts, and whom it expects.

use super::files::{KeyFiles, KeyTexts, Text};
use super::{Contexts, Limits, Session, forget_old_errors, new_context, reason};
use crate::base::error::{Result, refuse};
use crate::sys::ssl::trust_directory;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslVerifyMode};
use openssl::x509::verify::X509CheckFlags;
use std::ffi::CString;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The client's options.
pub struct ClientSettings {
    /// For SNI and verification; an IPv6 address has no brackets.
    pub server_name: Vec<u8>,
    /// Whether the server's certificate and name are checked.
    pub verify: bool,
    /// Trust anchors, as one PEM file.
    pub ca_file: Option<PathBuf>,
    /// Trust anchors, as a hashed directory.
    pub ca_path: Option<PathBuf>,
    /// Its own certificate, for mutual TLS.
    pub identity: Option<KeyFiles>,
    /// The protocols to offer, in the wire format; empty for none.
    pub alpn: Vec<u8>,
    /// For the handshake and the shutdown.
    pub limits: Limits,
}

/// A file or directory that OpenSSL reads by itself, and when it last changed.
type Dated = Option<(PathBuf, Option<SystemTime>)>;

fn dated(path: Option<impl Into<PathBuf>>) -> Dated {
    let path = path?.into();
    let changed = path.metadata().and_then(|found| found.modified()).ok();
    Some((path, changed))
}

/// OpenSSL looks into it only at each handshake, and takes its name for a list.
fn directory(path: &Path) -> Result<PathBuf> {
    match std::path::absolute(path) {
        Ok(path) if path.as_os_str().as_encoded_bytes().contains(&b':') => {
            refuse("ca_path must not contain a colon")
        }
        Ok(path) => Ok(path),
        Err(error) => refuse(format!("cannot use ca_path: {error}")),
    }
}

/// All that a client's context depends on. The rest is set for each connection.
#[derive(PartialEq)]
pub(super) enum Trust {
    Anyone,
    /// With the two places that the environment may name.
    System([Dated; 2]),
    Named(Option<Text>, Dated),
}

impl Trust {
    fn of(settings: &ClientSettings) -> Result<Self> {
        Ok(match (&settings.ca_file, &settings.ca_path) {
            _ if !settings.verify => Self::Anyone,
            (None, None) => Self::System(["SSL_CERT_FILE", "SSL_CERT_DIR"].map(std::env::var_os).map(dated)),
            (file, path) => Self::Named(
                file.as_ref().map(|file| Text::read("ca_file", file)).transpose()?,
                dated(path.as_deref().map(directory).transpose()?),
            ),
        })
    }

    fn context(&self) -> Result<SslContext> {
        let mut context = new_context(SslMethod::tls_client())?;
        context.set_verify(if *self == Self::Anyone { SslVerifyMode::NONE } else { SslVerifyMode::PEER });
        match self {
            Self::Anyone => {}
            Self::System(_) => context.set_default_verify_paths()?,
            Self::Named(file, directory) => {
                file.iter().try_for_each(|file| file.trust(&mut context))?;
                if let Some((path, _)) = directory {
                    let name = CString::new(path.as_os_str().as_encoded_bytes());
                    trust_directory(
                        &mut context,
                        &name.or_else(|_| refuse("ca_path must not contain NUL"))?,
                    )?;
                }
            }
        }
        Ok(context.build())
    }
}

/// Sets the name that the certificate must bear.
fn expect_server(ssl: &mut Ssl, name: &[u8]) -> Result<()> {
    let Ok(name) = std::str::from_utf8(name) else { return refuse("server_name must be ASCII or UTF-8") };
    let unscoped = name.split_once('%').map_or(name, |(address, _zone)| address);
    if let Ok(address) = unscoped.trim().parse::<IpAddr>() {
        return Ok(ssl.param_mut().set_ip(address)?);
    }
    // X509_VERIFY_PARAM_set1_host(3): an empty name checks nothing, and a leading dot admits any subdomain.
    if name.is_empty() || name.starts_with('.') || name.len() > 255 {
        return refuse("server_name must have 1 to 255 bytes, and must not begin with a dot");
    }
    // Neither SNI nor a certificate has the final dot of an absolute name.
    let name = name.strip_suffix('.').unwrap_or(name);
    ssl.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
    ssl.param_mut().set_host(name)?;
    Ok(ssl.set_hostname(name)?)
}

impl Contexts {
    /// A client's session.
    pub fn client(&mut self, settings: &ClientSettings) -> Result<Session> {
        forget_old_errors();
        let mut ssl = Ssl::new(self.trusts.get(Trust::of(settings)?, Trust::context)?)?;
        expect_server(&mut ssl, &settings.server_name)?;
        if !settings.alpn.is_empty() {
            ssl.set_alpn_protos(&settings.alpn)?;
        }
        if let Some(files) = &settings.identity {
            let texts = files.read("client_cert_file", "client_key_file")?;
            let identity = self.identities.get(texts, KeyTexts::parse)?;
            let presented = ssl.set_certificate(&identity.leaf).and_then(|()| {
                identity.intermediates.iter().try_for_each(|link| ssl.add_chain_cert(link.clone()))?;
                ssl.set_private_key(&identity.key)
            });
            presented
                .or_else(|errors| refuse(format!("cannot use client_cert_file: {}", reason(&errors))))?;
        }
        ssl.set_connect_state();
        Session::new(ssl, settings.limits)
    }
}
