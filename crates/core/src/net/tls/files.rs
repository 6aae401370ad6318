//! Certificates and keys on disk.
//!
//! Files are read on every use and compared by content, so a shared context is never out of date.
//! A pipe gives its content only once, so that is kept.

use super::reason;
use crate::base::error::{Failure, Result};
use crate::sys::{Errno, x509};
use openssl::pkey::{PKey, Private};
use openssl::ssl::SslContextBuilder;
use openssl::x509::X509;
use std::cell::RefCell;
use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 16 << 20;
const MAX_PIPES: usize = 64;
const NO_CERTIFICATE: &str = "it holds no PEM certificate";

/// Device, inode and time of the last write.
type PipeIdentity = (u64, u64, i64, i64);

thread_local! {
    /// What pipes have given, the latest used last.
    static PIPES: RefCell<Vec<(PipeIdentity, Vec<u8>)>> = const { RefCell::new(Vec::new()) };
}

fn pipe_identity(file: Metadata) -> Option<PipeIdentity> {
    file.file_type().is_fifo().then(|| (file.dev(), file.ino(), file.mtime(), file.mtime_nsec()))
}

fn content(path: &Path) -> io::Result<Vec<u8>> {
    PIPES.with_borrow_mut(|pipes| {
        let pipe = pipe_identity(path.metadata()?);
        if let Some(at) = pipes.iter().position(|(known, _)| Some(*known) == pipe) {
            let bytes = pipes[at].1.clone();
            pipes[at..].rotate_left(1);
            return Ok(bytes);
        }
        let (file, mut bytes) = (File::open(path)?, Vec::with_capacity(8192));
        (&file).take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
        if pipe.is_some() && !bytes.is_empty() {
            pipes.drain(..pipes.len().saturating_sub(MAX_PIPES - 1));
            pipes.extend(pipe_identity(file.metadata()?).map(|pipe| (pipe, bytes.clone())));
        }
        Ok(bytes)
    })
}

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

impl Text {
    pub fn read(option: &'static str, path: &Path) -> Result<Self> {
        match content(path) {
            Err(error) => Err(unusable(option, path, Errno::from(error))),
            Ok(bytes) if bytes.len() as u64 > LARGEST_FILE => {
                Err(unusable(option, path, "it exceeds 16 MiB"))
            }
            Ok(bytes) => Ok(Self { option, path: path.into(), bytes }),
        }
    }

    pub fn unusable(&self, why: impl Display) -> Failure {
        unusable(self.option, &self.path, why)
    }

    /// Its certificates; an error if it has none.
    pub fn certificates(&self) -> Result<Vec<X509>> {
        match x509::certificates(&self.bytes) {
            Ok(found) if found.is_empty() => Err(self.unusable(NO_CERTIFICATE)),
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

    /// Makes its certificates trust anchors, as far as their own trust settings allow.
    pub fn trust(&self, context: &mut SslContextBuilder) -> Result<()> {
        match x509::trust(context, &self.bytes) {
            Ok(0) => Err(self.unusable(NO_CERTIFICATE)),
            outcome => outcome.map(drop).map_err(|errors| self.unusable(reason(&errors))),
        }
    }
}

/// Where a certificate chain and its private key are.
#[derive(Clone)]
pub struct KeyFiles {
    /// PEM: the leaf, and then any intermediates.
    pub certificate: PathBuf,
    /// PEM, with no passphrase.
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
