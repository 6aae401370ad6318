//! Certificates and keys on disk.
//!
//! Files are read on every use and compared by content, so a shared context is never out of date.

use super::reason;
use crate::error::{Failure, Result};
use crate::sys::Errno;
use openssl::pkey::{PKey, Private};
use openssl::ssl::SslContextBuilder;
use openssl::x509::X509;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 16 << 20;

/// The content of a PEM file, and the option that named it.
#[derive(PartialEq)]
pub(super) struct Text {
    option: &'static str,
    path: PathBuf,
    bytes: Vec<u8>,
}

fn unusable(option: &str, path: &Path, why: impl Display) -> Failure {
    Failure::Refused(format!("cannot use {option} '{}': {why}", path.display()).into())
}

/// The `openssl` crate takes file names as text.
pub(super) fn textual<'a>(option: &str, path: &'a Path) -> Result<&'a Path> {
    path.to_str().map(Path::new).ok_or_else(|| unusable(option, path, "its name is not UTF-8"))
}

impl Text {
    pub fn read(option: &'static str, path: &Path) -> Result<Self> {
        let mut bytes = Vec::with_capacity(8192);
        match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
            Err(error) => Err(unusable(option, path, Errno::from(error))),
            Ok(length) if length as u64 > LARGEST_FILE => Err(unusable(option, path, "it exceeds 16 MiB")),
            Ok(_) => Ok(Self { option, path: path.into(), bytes }),
        }
    }

    pub fn unusable(&self, why: impl Display) -> Failure {
        unusable(self.option, &self.path, why)
    }

    /// At least one.
    pub fn certificates(&self) -> Result<Vec<X509>> {
        match X509::stack_from_pem(&self.bytes) {
            Ok(found) if found.is_empty() => Err(self.unusable("it holds no PEM certificate")),
            outcome => outcome.map_err(|errors| self.unusable(reason(&errors))),
        }
    }

    fn private_key(&self) -> Result<PKey<Private>> {
        // Without a callback, OpenSSL would ask the terminal for a passphrase.
        let mut why = "it holds no PEM private key";
        let key = PKey::private_key_from_pem_callback(&self.bytes, |_| {
            why = "the key is encrypted";
            Ok(0)
        });
        key.map_err(|_| self.unusable(why))
    }

    /// OpenSSL's own loader also understands the trust settings that a bundle may carry.
    pub fn trust(&self, context: &mut SslContextBuilder) -> Result<()> {
        context
            .set_ca_file(textual(self.option, &self.path)?)
            .map_err(|errors| self.unusable(reason(&errors)))
    }
}

/// Where a certificate chain and its private key are.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct KeyFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(PartialEq)]
pub(super) struct KeyTexts {
    pub certificate: Text,
    key: Text,
}

pub(super) struct Identity {
    pub leaf: X509,
    pub intermediates: Vec<X509>,
    pub key: PKey<Private>,
}

impl KeyFiles {
    pub(super) fn read(
        &self,
        certificate_option: &'static str,
        key_option: &'static str,
    ) -> Result<KeyTexts> {
        Ok(KeyTexts {
            certificate: Text::read(certificate_option, &self.certificate)?,
            key: Text::read(key_option, &self.key)?,
        })
    }
}

impl KeyTexts {
    pub fn parse(&self) -> Result<Identity> {
        let mut intermediates = self.certificate.certificates()?;
        let (leaf, key) = (intermediates.remove(0), self.key.private_key()?);
        if !leaf.public_key().is_ok_and(|public| public.public_eq(&key)) {
            let certificate = self.certificate.path.display();
            return Err(self
                .key
                .unusable(format!("key values mismatch with the certificate in '{certificate}'")));
        }
        Ok(Identity { leaf, intermediates, key })
    }
}
