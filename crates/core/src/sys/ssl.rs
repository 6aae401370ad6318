//! Settings of an OpenSSL context that the `openssl` crate does not wrap.

use libc::{c_char, c_int, c_long, c_void};
use openssl::error::ErrorStack;
use openssl::ssl::SslContextBuilder;
use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::time::{SystemTime, UNIX_EPOCH};

const SSL_CTRL_SET_DH_AUTO: c_int = 118;
const SSL_TICKET_SUCCESS: c_int = 5;
const SSL_TICKET_SUCCESS_RENEW: c_int = 6;
const SSL_TICKET_RETURN_IGNORE_RENEW: c_int = 2;
const SSL_TICKET_RETURN_USE: c_int = 3;
const SSL_TICKET_RETURN_USE_RENEW: c_int = 4;

type Object = *mut c_void;
type OnIssue = unsafe extern "C" fn(Object, Object) -> c_int;
type OnReturn = unsafe extern "C" fn(Object, Object, *const u8, usize, c_int, Object) -> c_int;

unsafe extern "C" {
    fn SSL_CTX_ctrl(context: Object, command: c_int, number: c_long, pointer: Object) -> c_long;
    fn SSL_CTX_load_verify_locations(context: Object, file: *const c_char, path: *const c_char) -> c_int;
    fn SSL_CTX_set_session_ticket_cb(context: Object, issue: OnIssue, back: OnReturn, data: Object) -> c_int;
    fn SSL_get_session(ssl: Object) -> Object;
    fn SSL_get0_verified_chain(ssl: Object) -> Object;
    fn SSL_SESSION_set1_ticket_appdata(session: Object, data: *const c_void, length: usize) -> c_int;
    fn SSL_SESSION_get0_ticket_appdata(session: Object, data: *mut Object, length: *mut usize) -> c_int;
    fn OPENSSL_sk_num(stack: Object) -> c_int;
    fn OPENSSL_sk_value(stack: Object, index: c_int) -> Object;
    fn X509_get0_notAfter(certificate: Object) -> Object;
    fn ASN1_TIME_diff(days: *mut c_int, seconds: *mut c_int, from: Object, to: Object) -> c_int;
}

fn checked(is_done: bool) -> Result<(), ErrorStack> {
    if is_done { Ok(()) } else { Err(ErrorStack::get()) }
}

/// Lets a server agree on DHE, with a group as strong as its key.
pub fn offer_dhe(context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
    // SAFETY: the context is alive, and this command takes no pointer.
    checked(unsafe { SSL_CTX_ctrl(context.as_ptr().cast(), SSL_CTRL_SET_DH_AUTO, 1, null_mut()) } == 1)
}

/// Trusts the certificates of a hashed directory, whose name may be any bytes.
pub fn trust_directory(context: &mut SslContextBuilder, path: &CStr) -> Result<(), ErrorStack> {
    // SAFETY: the context is alive, and the name is copied.
    checked(unsafe { SSL_CTX_load_verify_locations(context.as_ptr().cast(), null(), path.as_ptr()) } == 1)
}

/// Makes a session ticket worthless once any certificate of the client's chain has expired.
pub fn expire_tickets_with_chain(context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
    let context = context.as_ptr().cast();
    // SAFETY: both functions have the signatures of SSL_CTX_set_session_ticket_cb(3).
    checked(unsafe { SSL_CTX_set_session_ticket_cb(context, stamp_ticket, judge_ticket, null_mut()) } == 1)
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64)
}

/// A resumed session has no chain, and passes on the stamp of the ticket that it came from.
unsafe extern "C" fn stamp_ticket(ssl: Object, _: Object) -> c_int {
    // SAFETY: OpenSSL passes a live connection that has a session. A null stack counts as -1.
    unsafe {
        let (chain, now) = (SSL_get0_verified_chain(ssl), now());
        let seconds_left = (0..OPENSSL_sk_num(chain)).map(|index| {
            let (mut days, mut seconds, end) = (0, 0, X509_get0_notAfter(OPENSSL_sk_value(chain, index)));
            ASN1_TIME_diff(&mut days, &mut seconds, null_mut(), end);
            i64::from(days) * 86_400 + i64::from(seconds)
        });
        let Some(expiry) = seconds_left.min().map(|left| now + left) else { return 1 };
        SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), (&raw const expiry).cast(), size_of::<i64>())
    }
}

/// Ignoring a ticket leads to a full handshake, which verifies the client afresh.
unsafe extern "C" fn judge_ticket(
    _: Object,
    session: Object,
    _: *const u8,
    _: usize,
    status: c_int,
    _: Object,
) -> c_int {
    let verdict = match status {
        SSL_TICKET_SUCCESS => SSL_TICKET_RETURN_USE,
        SSL_TICKET_SUCCESS_RENEW => SSL_TICKET_RETURN_USE_RENEW,
        _ => return SSL_TICKET_RETURN_IGNORE_RENEW,
    };
    let (mut stamp, mut length) = (null_mut(), 0);
    // SAFETY: with these two statuses there is a session, whose stamp is read within its length.
    let has_expired = unsafe {
        SSL_SESSION_get0_ticket_appdata(session, &mut stamp, &mut length);
        length == size_of::<i64>() && stamp.cast::<i64>().read_unaligned() <= now()
    };
    if has_expired { SSL_TICKET_RETURN_IGNORE_RENEW } else { verdict }
}
