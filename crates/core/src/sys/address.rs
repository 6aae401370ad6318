//! Socket addresses, in the packed form that the kernel and Perl share.

use super::{Errno, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

/// The size of `struct sockaddr_storage`.
pub const MAX_LENGTH: usize = size_of::<libc::sockaddr_storage>();

/// A packed `struct sockaddr`, cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(Packed);

/// An IPv4 address needs no allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Packed {
    Inline([u8; size_of::<libc::sockaddr_in>()]),
    Shared(Arc<[u8]>),
}

impl std::ops::Deref for Packed {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl From<&[u8]> for Packed {
    fn from(bytes: &[u8]) -> Self {
        bytes.try_into().map_or_else(|_| Self::Shared(bytes.into()), Self::Inline)
    }
}

impl Address {
    /// Wraps packed bytes, unchecked: the kernel judges them.
    pub fn from_packed(packed: &[u8]) -> Self {
        Self(packed[..].into())
    }

    /// The address of a socket file, or of an abstract name, which starts with a NUL: unix(7).
    pub fn unix(path: &[u8]) -> Result<Self> {
        let mut packed = (libc::AF_UNIX as u16).to_ne_bytes().to_vec();
        packed.extend_from_slice(path);
        if packed.len() > size_of::<libc::sockaddr_un>() {
            return Err(Errno::ENAMETOOLONG);
        }
        // Padding would become part of an abstract name.
        if path.first() != Some(&0) {
            packed.resize(size_of::<libc::sockaddr_un>(), 0);
        }
        Ok(Self(packed[..].into()))
    }

    /// An IPv4 or IPv6 address.
    pub fn inet(ip: IpAddr, port: u16) -> Self {
        let port = port.to_be_bytes();
        let family = |family: i32| (family as u16).to_ne_bytes();
        let packed = match ip {
            IpAddr::V4(ip) => [&family(libc::AF_INET)[..], &port, &ip.octets(), &[0; 8]].concat(),
            IpAddr::V6(ip) => [&family(libc::AF_INET6)[..], &port, &[0; 4], &ip.octets(), &[0; 4]].concat(),
        };
        Self(packed[..].into())
    }

    /// The address that stands for every interface of an IP family.
    pub fn wildcard(family: i32, port: u16) -> Self {
        let ip = if family == libc::AF_INET6 {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        Self::inet(ip, port)
    }

    /// The packed bytes.
    pub fn packed(&self) -> &[u8] {
        &self.0
    }

    /// The `AF_*` number.
    pub fn family(&self) -> i32 {
        self.0.first_chunk().map_or(libc::AF_UNSPEC, |bytes| u16::from_ne_bytes(*bytes).into())
    }

    /// Whether it is a Unix name that has no file.
    pub fn is_abstract(&self) -> bool {
        self.family() == libc::AF_UNIX && self.0.get(2) == Some(&0)
    }

    /// A Unix socket's path, or its abstract name with the leading NUL.
    pub fn path(&self) -> Option<&[u8]> {
        let name = self.0.get(2..).filter(|_| self.family() == libc::AF_UNIX)?;
        if self.is_abstract() {
            return Some(name);
        }
        name.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())
    }

    /// Host and port, for the IP families.
    pub fn ip(&self) -> Option<SocketAddr> {
        let port = u16::from_be_bytes(*self.0.get(2..)?.first_chunk()?);
        let ip = match self.family() {
            libc::AF_INET => IpAddr::from(*self.0.get(4..)?.first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*self.0.get(8..)?.first_chunk::<16>()?),
            _ => return None,
        };
        Some(SocketAddr::new(ip, port))
    }
}
