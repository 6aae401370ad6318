//! The one function of libcrypto that we need and the `openssl` crate does not wrap.

use libc::{c_int, c_long, c_ulong, c_void};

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
}

/// A distinguished name in DER, as RFC 2253 spells it.
pub fn name_text(der: &[u8]) -> Option<Vec<u8>> {
    // SAFETY: `der` is read and `text` is filled within their lengths. Both objects are used only
    // if they were made, and both functions that free them accept null.
    unsafe {
        let name = d2i_X509_NAME(std::ptr::null_mut(), &mut der.as_ptr(), der.len() as c_long);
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
