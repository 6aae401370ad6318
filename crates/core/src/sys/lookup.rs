//! getaddrinfo(3), which nix lacks.

use super::Errno;
use super::address::Address;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;

/// Why a name gave no address.
#[derive(Clone, Debug)]
pub struct LookupError {
    /// The resolver's own text.
    pub message: String,
    /// The system's error if there was one, else `ENOENT`.
    pub errno: Errno,
}

impl From<Errno> for LookupError {
    fn from(errno: Errno) -> Self {
        Self { message: errno.to_string(), errno }
    }
}

/// What a lookup gives.
pub type Answer = Result<Vec<Address>, LookupError>;

/// Asks the system's resolver, which may block. Without a host it gives the wildcard addresses.
pub fn resolve(host: Option<&[u8]>, port: u16) -> Answer {
    getaddrinfo(host, port, libc::AI_PASSIVE)
}

/// The address that a host stands for if it is a literal, bare or in brackets or white space.
pub fn literal(host: &[u8], port: u16) -> Option<Address> {
    let host = host.trim_ascii();
    let host = host.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")).unwrap_or(host);
    match std::str::from_utf8(host).ok()?.parse() {
        Ok(ip) => Some(Address::inet(ip, port)),
        // Only the C library knows the interface that a `%scope` names.
        Err(_) if host.contains(&b'%') => getaddrinfo(Some(host), port, libc::AI_NUMERICHOST).ok()?.pop(),
        Err(_) => None,
    }
}

fn getaddrinfo(host: Option<&[u8]>, port: u16, flags: i32) -> Answer {
    let text = |bytes: &[u8]| CString::new(bytes).map_err(|_| Errno::EINVAL);
    let (host, service) = (host.map(text).transpose()?, text(port.to_string().as_bytes())?);
    let (mut first, mut addresses) = (null_mut(), Vec::new());
    // SAFETY: zeroed hints are valid; the list is read as getaddrinfo(3) describes it, and freed once.
    unsafe {
        let mut hints: libc::addrinfo = std::mem::zeroed();
        hints.ai_flags = flags | libc::AI_NUMERICSERV;
        // Any one type will do: without one, each address is listed once per type.
        hints.ai_socktype = libc::SOCK_STREAM;
        let node = host.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
        match libc::getaddrinfo(node, service.as_ptr(), &hints, &mut first) {
            0 => {}
            libc::EAI_SYSTEM => return Err(Errno::last().into()),
            code => {
                let message = CStr::from_ptr(libc::gai_strerror(code)).to_string_lossy().into_owned();
                return Err(LookupError { message, errno: Errno::ENOENT });
            }
        }
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ai_next.as_ref()) {
            let packed = std::slice::from_raw_parts(entry.ai_addr.cast(), entry.ai_addrlen as usize);
            addresses.push(Address::from_packed(packed));
        }
        libc::freeaddrinfo(first);
    }
    Ok(addresses)
}
