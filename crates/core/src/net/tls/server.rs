//! The server's role: its certificates, its choice of protocol, and what it asks of clients.

use super::files::{KeyFiles, KeyTexts, Text};
use super::{Contexts, Limits, Session, new_context, reason};
use crate::base::error::Result;
use crate::engine::resource::Resource;
use crate::sys::ssl::{expire_tickets_with_chain, offer_dhe};
use openssl::ssl::{
    AlpnError, NameType, SniError, Ssl, SslContext, SslContextBuilder, SslMethod, SslVerifyMode,
};
use std::collections::HashMap;
use std::path::PathBuf;

/// The server's options.
pub struct ServerSettings {
    /// For a client that asks for none of the names.
    pub identity: KeyFiles,
    /// By lower-case name, which may begin with `*.`.
    pub named_identities: Vec<(Vec<u8>, KeyFiles)>,
    /// Given if clients are asked for a certificate.
    pub client_check: Option<ClientCheck>,
    /// The protocols to choose from, in the wire format; empty for none.
    pub alpn: Vec<u8>,
    /// For the handshake and the shutdown.
    pub limits: Limits,
}

/// Mutual TLS.
pub struct ClientCheck {
    /// The authorities that may sign a client's certificate.
    pub ca_file: PathBuf,
    /// Whether a client without a certificate is refused.
    pub is_required: bool,
}

/// All that a server's context depends on.
#[derive(PartialEq)]
pub(super) struct Material {
    identity: KeyTexts,
    named_identities: Vec<(Vec<u8>, KeyTexts)>,
    client_check: Option<(Text, SslVerifyMode)>,
    alpn: Vec<u8>,
}

impl ServerSettings {
    fn read(&self) -> Result<Material> {
        super::forget_old_errors();
        let named = self.named_identities.iter();
        let client_check = self.client_check.as_ref().map(|check| {
            let mut mode = SslVerifyMode::PEER;
            mode.set(SslVerifyMode::FAIL_IF_NO_PEER_CERT, check.is_required);
            Text::read("client_ca_file", &check.ca_file).map(|authorities| (authorities, mode))
        });
        Ok(Material {
            identity: self.identity.read("cert_file", "key_file")?,
            named_identities: named
                .map(|(name, files)| Ok((name.clone(), files.read("cert_file", "key_file")?)))
                .collect::<Result<_>>()?,
            client_check: client_check.transpose()?,
            alpn: self.alpn.clone(),
        })
    }

    fn session(&self, context: &SslContext) -> Result<Session> {
        let mut ssl = Ssl::new(context)?;
        ssl.set_accept_state();
        Session::new(ssl, self.limits)
    }
}

impl Material {
    fn context(&self) -> Result<SslContext> {
        let mut context = self.context_for(&self.identity)?;
        let mut named = HashMap::new();
        for (name, identity) in &self.named_identities {
            named.insert(name.clone(), self.context_for(identity)?.build());
        }
        // Even with nothing to choose from: only an acknowledged name is kept for a resumed session.
        context.set_servername_callback(move |ssl, _alert| {
            let chosen = ssl.servername_raw(NameType::HOST_NAME).and_then(|name| find_name(&named, name));
            chosen.map_or(Ok(()), |chosen| ssl.set_ssl_context(chosen).map_err(|_| SniError::ALERT_FATAL))
        });
        Ok(context.build())
    }

    /// After SNI, OpenSSL takes ALPN and client authorities from the chosen context, so each has all.
    fn context_for(&self, texts: &KeyTexts) -> Result<SslContextBuilder> {
        let (mut context, identity) = (new_context(SslMethod::tls_server())?, texts.parse()?);
        let presented = context.set_certificate(&identity.leaf).and_then(|()| {
            identity.intermediates.into_iter().try_for_each(|link| context.add_extra_chain_cert(link))?;
            context.set_private_key(&identity.key)
        });
        presented.map_err(|errors| texts.certificate.unusable(reason(&errors)))?;
        // Without it, a client that resumes is refused by a server that verifies.
        context.set_session_id_context(b"Linux::Event")?;
        // The default is two. One is enough, since each resumed connection brings the next.
        context.set_num_tickets(1)?;
        offer_dhe(&mut context)?;
        if let Some((authorities, mode)) = &self.client_check {
            authorities.trust(&mut context)?;
            authorities.certificates()?.iter().try_for_each(|authority| context.add_client_ca(authority))?;
            context.set_verify(*mode);
            expire_tickets_with_chain(&mut context)?;
        }
        if !self.alpn.is_empty() {
            let ours = self.alpn.clone();
            context.set_alpn_select_callback(move |_, offered| {
                protocols(&ours)
                    .find_map(|wanted| protocols(offered).find(|&protocol| protocol == wanted))
                    .ok_or(AlpnError::NOACK)
            });
        }
        Ok(context)
    }
}

fn find_name<'a, T>(named: &'a HashMap<Vec<u8>, T>, name: &[u8]) -> Option<&'a T> {
    let name = name.to_ascii_lowercase();
    named.get(&name).or_else(|| {
        let dot = memchr::memchr(b'.', &name).filter(|&dot| dot > 0)?;
        named.get(&[b"*", &name[dot..]].concat())
    })
}

/// The entries of an ALPN list, each of which follows its length.
fn protocols(mut list: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&length, rest) = list.split_first()?;
        let protocol;
        (protocol, list) = rest.split_at_checked(length.into())?;
        Some(protocol)
    })
}

impl Contexts {
    /// A server's session, for a connection that no Listener's [`Server`] covers.
    pub fn server(&mut self, settings: &ServerSettings) -> Result<Session> {
        settings.session(self.servers.get(settings.read()?, Material::context)?)
    }
}

/// A Listener's settings, loaded once. Each load makes new keys for session tickets.
pub struct Server {
    settings: ServerSettings,
    context: SslContext,
}

impl Resource for Server {}

impl Server {
    /// Reads the files.
    pub fn load(settings: ServerSettings) -> Result<Self> {
        Ok(Self { context: settings.read()?.context()?, settings })
    }

    /// Reads the files again. A failure changes nothing.
    pub fn reload(&mut self) -> Result<()> {
        self.context = self.settings.read()?.context()?;
        Ok(())
    }

    /// A session for a new connection.
    pub fn session(&self) -> Result<Session> {
        self.settings.session(&self.context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_name_wins_and_a_wildcard_covers_one_label() {
        let named = HashMap::from([(b"*.a.test".to_vec(), "wild"), (b"www.a.test".to_vec(), "exact")]);
        let found = ["WWW.a.test", "x.A.test", "x.y.a.test", "a.test", ".a.test", ""]
            .map(|name| find_name(&named, name.as_bytes()).copied());
        assert_eq!(found, [Some("exact"), Some("wild"), None, None, None, None]);
    }

    #[test]
    fn a_protocol_list_ends_where_it_is_cut_short() {
        assert_eq!(protocols(b"\x02h2\x03abc\x05ab").collect::<Vec<_>>(), [&b"h2"[..], b"abc"]);
    }
}
