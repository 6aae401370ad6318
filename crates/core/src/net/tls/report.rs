//! What a session tells the program, during its life and after it.

use crate::base::value::Value;
use crate::sys::x509::name_text;
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::ssl::{NameType, SslRef};
use openssl::x509::X509;

macro_rules! counters {
    ($($name:ident)*) => {
        #[derive(Default)]
        pub(super) struct Counters { $(pub $name: u64,)* }

        impl Counters {
            pub fn record(&self) -> Value {
                Value::record([$((stringify!($name), self.$name.into()),)*])
            }
        }
    };
}

counters! {
    handshake_calls handshake_successes read_calls write_calls writev_calls shutdown_calls
    bytes_read bytes_written want_read_count want_write_count interrupt_count
    clean_eof_count unclean_eof_count handshake_timeout_count shutdown_timeout_count error_count
}

/// What a handshake agreed on.
pub struct Agreement {
    /// Such as `TLSv1.3`.
    pub protocol: &'static str,
    /// OpenSSL's name for the cipher suite.
    pub cipher: Option<&'static str>,
    /// The application protocol that was chosen.
    pub alpn: Option<Vec<u8>>,
    /// The name that the client asked for.
    pub server_name: Option<Vec<u8>>,
    peer: Option<X509>,
}

impl Agreement {
    pub(super) fn of(ssl: &SslRef) -> Self {
        Self {
            protocol: ssl.version_str(),
            cipher: ssl.current_cipher().map(|cipher| cipher.name()),
            alpn: ssl.selected_alpn_protocol().map(Vec::from),
            server_name: ssl.servername_raw(NameType::HOST_NAME).map(Vec::from),
            peer: ssl.peer_certificate(),
        }
    }

    /// The fields of `peer_certificate`. One that is malformed in the certificate has no value.
    pub fn peer_certificate(&self) -> Option<Value> {
        let peer = self.peer.as_ref()?;
        let [subject, issuer] =
            [peer.subject_name(), peer.issuer_name()].map(|name| name_text(&name.to_der().ok()?));
        let lifetime = Asn1Time::from_unix(0).and_then(|epoch| epoch.diff(peer.not_after())).ok();
        let digest = peer.digest(MessageDigest::sha256()).ok();
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        Some(Value::record([
            ("subject", subject.into()),
            ("issuer", issuer.into()),
            ("not_after", lifetime.map(|span| i64::from(span.days) * 86_400 + i64::from(span.secs)).into()),
            ("sha256", digest.as_deref().map(hex).into()),
            ("pem", peer.to_pem().ok().into()),
        ]))
    }
}
