//! A place in a file that can be found again after a restart, and after a rotation.

use std::fmt;

/// How many bytes before a place identify it.
pub(super) const CONTEXT: usize = 256;

/// A file and an offset in it. The default is the start of whichever file comes first.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub(super) inode: u64,
    pub(super) offset: u64,
    /// Of the bytes before the offset.
    pub(super) checksum: u64,
}

/// FNV-1a of the last bytes. Programs store it, so it must never change.
pub(super) fn checksum(before: &[u8]) -> u64 {
    let context = &before[before.len().saturating_sub(CONTEXT)..];
    context
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Position {
    /// The reverse of `to_string`.
    pub fn parse(text: &str) -> Option<Self> {
        let [inode, offset, checksum] = text.trim_end().split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let offset = offset.parse::<i64>().ok()?.try_into().ok()?;
        Some(Self { inode: inode.parse().ok()?, offset, checksum: u64::from_str_radix(checksum, 16).ok()? })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{:016x}", self.inode, self.offset, self.checksum)
    }
}
