//! getaddrinfo(3) and getnameinfo(3), which nix lacks.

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
pub fn resolve(host: Option<&[u8]>, port: u16, family: Option<i32>) -> Answer {
    getaddrinfo(host, port, family, libc::AI_PASSIVE)
}

/// Asks the system's resolver for the name of an IP address, which may block.
pub fn name_of(address: &Address) -> Result<Vec<u8>, LookupError> {
    let (packed, mut name) = (address.packed(), [0u8; libc::NI_MAXHOST as usize]);
    // SAFETY: a zeroed record is valid, the copy stays within both, and the call within the given lengths.
    check(unsafe {
        // The packed bytes need not be aligned.
        let mut record: libc::sockaddr_in6 = std::mem::zeroed();
        let length = packed.len().min(size_of_val(&record));
        std::ptr::copy_nonoverlapping(packed.as_ptr(), (&raw mut record).cast(), length);
        let (start, room) = (name.as_mut_ptr().cast(), libc::NI_MAXHOST);
        libc::getnameinfo(
            (&raw const record).cast(),
            length as _,
            start,
            room,
            null_mut(),
            0,
            libc::NI_NAMEREQD,
        )
    })?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes().to_vec())
}

fn check(code: i32) -> Result<(), LookupError> {
    match code {
        0 => Ok(()),
        libc::EAI_SYSTEM => Err(Errno::last().into()),
        _ => {
            // SAFETY: the text is static, and ends in NUL.
            let message = unsafe { CStr::from_ptr(libc::gai_strerror(code)) };
            Err(LookupError { message: message.to_string_lossy().into_owned(), errno: Errno::ENOENT })
        }
    }
}

/// The address that a host stands for if it is a literal, bare or in brackets or white space.
pub fn literal(host: &[u8], port: u16) -> Option<Address> {
    let host = host.trim_ascii();
    let host = host.strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]")).unwrap_or(host);
    match std::str::from_utf8(host).ok()?.parse() {
        Ok(ip) => Some(Address::inet(ip, port)),
        // Only the C library knows the interface that a `%scope` names.
        Err(_) if host.contains(&b'%') => {
            getaddrinfo(Some(host), port, None, libc::AI_NUMERICHOST).ok()?.pop()
        }
        Err(_) => None,
    }
}

fn getaddrinfo(host: Option<&[u8]>, port: u16, family: Option<i32>, flags: i32) -> Answer {
    let text = |bytes: &[u8]| CString::new(bytes).map_err(|_| Errno::EINVAL);
    let (host, service) = (host.map(text).transpose()?, text(port.to_string().as_bytes())?);
    let (mut first, mut addresses) = (null_mut(), Vec::new());
    // SAFETY: zeroed hints are valid; the list is read as getaddrinfo(3) describes it, and freed once.
    unsafe {
        let mut hints: libc::addrinfo = std::mem::zeroed();
        hints.ai_family = family.unwrap_or(libc::AF_UNSPEC);
        hints.ai_flags = flags | libc::AI_NUMERICSERV;
        // Any one type will do: without one, each address is listed once per type.
        hints.ai_socktype = libc::SOCK_STREAM;
        let node = host.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
        check(libc::getaddrinfo(node, service.as_ptr(), &hints, &mut first))?;
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ai_next.as_ref()) {
            let packed = std::slice::from_raw_parts(entry.ai_addr.cast(), entry.ai_addrlen as usize);
            addresses.push(Address::from_packed(packed));
        }
        libc::freeaddrinfo(first);
    }
    Ok(addresses)
}
