//! Functions on certificates that the `openssl` crate does not wrap.

use libc::{c_int, c_long, c_ulong, c_void};
use openssl::error::ErrorStack;
use openssl::ssl::SslContextBuilder;
use openssl::x509::X509;
use std::ptr::null_mut;

/// How OpenSSL reports the end of a PEM file.
const PEM_R_NO_START_LINE: c_int = 108;

/// `XN_FLAG_RFC2253`, of X509_NAME_print_ex(3).
const RFC_2253: c_ulong = 0x0111_0317;

unsafe extern "C" {
    fn d2i_X509_NAME(reuse: *mut *mut c_void, der: *mut *const u8, length: c_long) -> *mut c_void;
    fn X509_NAME_print_ex(out: *mut c_void, name: *const c_void, indent: c_int, flags: c_ulong) -> c_int;
    fn X509_NAME_free(name: *mut c_void);
    fn BIO_s_mem() -> *const c_void;
    fn BIO_new(method: *const c_void) -> *mut c_void;
    fn BIO_ctrl_pending(bio: *mut c_void) -> usize;
    fn BIO_read(bio: *mut c_void, room: *mut c_void, length: c_int) -> c_int;
    fn BIO_free(bio: *mut c_void) -> c_int;
    fn BIO_new_mem_buf(bytes: *const c_void, length: c_int) -> *mut c_void;
    fn PEM_read_bio_X509_AUX(
        bio: *mut c_void,
        reuse: *mut c_void,
        ask: *const c_void,
        passphrase: *const c_void,
    ) -> *mut c_void;
    fn i2d_X509(certificate: *const c_void, der: *mut *mut u8) -> c_int;
    fn X509_free(certificate: *mut c_void);
    fn X509_STORE_add_cert(store: *mut c_void, certificate: *mut c_void) -> c_int;
    fn SSL_CTX_get_cert_store(context: *const c_void) -> *mut c_void;
}

/// A distinguished name in DER, as RFC 2253 spells it.
pub fn name_text(der: &[u8]) -> Option<Vec<u8>> {
    // SAFETY: `der` is read and `text` is filled within their lengths. Both objects are used only
    // if they were made, and both functions that free them accept null.
    unsafe {
        let name = d2i_X509_NAME(null_mut(), &mut der.as_ptr(), der.len() as c_long);
        let out = BIO_new(BIO_s_mem());
        let is_printed = !name.is_null() && !out.is_null() && X509_NAME_print_ex(out, name, 0, RFC_2253) >= 0;
        let text = is_printed.then(|| {
            let mut text = vec![0u8; BIO_ctrl_pending(out)];
            BIO_read(out, text.as_mut_ptr().cast(), text.len() as c_int);
            text
        });
        BIO_free(out);
        X509_NAME_free(name);
        text
    }
}

/// Visits each `CERTIFICATE` and `TRUSTED CERTIFICATE` of a PEM text.
fn map_certificates<T>(
    pem: &[u8],
    mut visit: impl FnMut(*mut c_void) -> Result<T, ErrorStack>,
) -> Result<Vec<T>, ErrorStack> {
    // SAFETY: the BIO reads `pem` within its length, and each object is freed once, after its last use.
    // The empty passphrase keeps OpenSSL from asking the terminal for one.
    unsafe {
        let bio = BIO_new_mem_buf(pem.as_ptr().cast(), pem.len().try_into().unwrap_or(c_int::MAX));
        if bio.is_null() {
            return Err(ErrorStack::get());
        }
        let visits = std::iter::from_fn(|| {
            let certificate = PEM_read_bio_X509_AUX(bio, null_mut(), std::ptr::null(), c"".as_ptr().cast());
            if certificate.is_null() {
                let errors = ErrorStack::get();
                let is_end =
                    errors.errors().last().is_some_and(|last| last.reason_code() == PEM_R_NO_START_LINE);
                return (!is_end).then_some(Err(errors));
            }
            let outcome = visit(certificate);
            X509_free(certificate);
            Some(outcome)
        });
        let outcome = visits.collect();
        BIO_free(bio);
        outcome
    }
}

/// The certificates of a PEM text, without their trust settings.
pub fn certificates(pem: &[u8]) -> Result<Vec<X509>, ErrorStack> {
    // SAFETY: the certificate is alive, and the first call gives the length that the second fills.
    map_certificates(pem, |certificate| unsafe {
        let length = i2d_X509(certificate, null_mut()).try_into().map_err(|_| ErrorStack::get())?;
        let mut der = vec![0; length];
        i2d_X509(certificate, &mut der.as_mut_ptr());
        X509::from_der(&der)
    })
}

/// Adds the certificates of a PEM text to a context's store, with their trust settings, and counts them.
pub fn trust(context: &mut SslContextBuilder, pem: &[u8]) -> Result<usize, ErrorStack> {
    // SAFETY: the context and the certificate are alive, and the store takes a reference of its own.
    let add = |certificate| match unsafe {
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context.as_ptr().cast()), certificate)
    } {
        1 => Ok(()),
        _ => Err(ErrorStack::get()),
    };
    Ok(map_certificates(pem, add)?.len())
}
