//! TLS as a [`Transport`](crate::net::transport::Transport), on the system's OpenSSL.
//!
//! Settings become a context, which many connections share. A [`Session`] is one connection.

mod burst;
mod client;
mod connection;
mod files;
mod report;
mod server;
mod session;
mod wire;

pub use client::ClientSettings;
pub use files::KeyFiles;
pub use report::Agreement;
pub use server::{ClientCheck, Server, ServerSettings};
pub use session::Session;

use crate::base::error::{Failure, Result};
use openssl::error::ErrorStack;
use openssl::ssl::{
    SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslSessionCacheMode, SslVersion,
};
use openssl::x509::verify::X509VerifyFlags;

/// Time limits, in nanoseconds; 0 for none.
#[derive(Clone, Copy)]
pub struct Limits {
    /// `handshake_timeout`
    pub handshake: u64,
    /// `shutdown_timeout`
    pub shutdown: u64,
}

/// What earlier connections have loaded. Parsing keys and trust stores costs more than a handshake.
#[derive(Default)]
pub struct Contexts {
    trusts: Recent<client::Trust, SslContext>,
    identities: Recent<files::KeyTexts, files::Identity>,
    servers: Recent<server::Material, SslContext>,
}

/// The values that were asked for last, latest first.
struct Recent<K, V>(Vec<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    const CAPACITY: usize = 32;

    fn get(&mut self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<&V> {
        if let Some(at) = self.0.iter().position(|(known, _)| *known == key) {
            self.0[..=at].rotate_right(1);
        } else {
            let value = make(&key)?;
            self.0.truncate(Self::CAPACITY - 1);
            self.0.insert(0, (key, value));
        }
        Ok(&self.0[0].1)
    }
}

/// What both roles have in common. Ciphers and key strength are left to the system's policy.
fn new_context(method: SslMethod) -> std::result::Result<SslContextBuilder, ErrorStack> {
    let mut context = SslContext::builder(method)?;
    if context.min_proto_version() != Some(SslVersion::TLS1_3) {
        context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    }
    context.set_options(SslOptions::NO_COMPRESSION | SslOptions::NO_RENEGOTIATION);
    context.set_mode(SslMode::RELEASE_BUFFERS | SslMode::NO_AUTO_CHAIN);
    // Any trusted certificate is an anchor, whether or not it is a root.
    context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    // Servers resume through tickets, which take no memory.
    context.set_session_cache_mode(SslSessionCacheMode::OFF);
    Ok(context)
}

/// SSL_get_error(3) blames a call for whatever is in the thread's queue, which other libraries share.
fn forget_old_errors() {
    drop(ErrorStack::get());
}

/// The deepest cause in OpenSSL's queue of errors.
fn reason(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("unknown OpenSSL error")
}

impl From<ErrorStack> for Failure {
    fn from(errors: ErrorStack) -> Self {
        Self::Refused(format!("cannot set up TLS: {}", reason(&errors)).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_once_while_it_stays_in_use() {
        let (mut recent, mut made) = (Recent::default(), Vec::new());
        for key in (1..100).flat_map(|key| [0, key]).chain([1]) {
            let value = recent.get(key, |&key| {
                made.push(key);
                Ok(-key)
            });
            assert_eq!(value.ok(), Some(&-key));
        }
        assert_eq!(made, (0..100).chain([1]).collect::<Vec<_>>());
        assert_eq!(recent.0.len(), Recent::<i32, i32>::CAPACITY);
    }
}
