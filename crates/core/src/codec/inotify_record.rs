//! Cutting what an inotify descriptor gives into `struct inotify_event` records. No I/O happens here.

const HEADER: usize = 16;

/// The size of the longest record: a name of `NAME_MAX` bytes and its NUL.
pub const LONGEST: usize = HEADER + 256;

/// One change, as the kernel reported it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The watch descriptor of the inode.
    pub wd: i32,
    /// The `IN_*` bits.
    pub mask: u32,
    /// Links the two halves of a rename.
    pub cookie: u32,
    /// The directory entry; `None` if the record is about the watched object itself.
    pub name: Option<&'a [u8]>,
}

/// The first record and its size. The kernel never splits one, so `None` for any bytes is a fault.
pub fn parse(bytes: &[u8]) -> Option<(Record<'_>, usize)> {
    let word = |index: usize| bytes.get(4 * index..)?.first_chunk().copied().map(u32::from_ne_bytes);
    let size = HEADER + word(3)? as usize;
    let padded = bytes.get(HEADER..size)?;
    let name = &padded[..memchr::memchr(0, padded).unwrap_or(padded.len())];
    let name = Some(name).filter(|name| !name.is_empty());
    Some((Record { wd: word(0)? as i32, mask: word(1)?, cookie: word(2)?, name }, size))
}

/// The bytes of a record about the watched object itself.
pub fn about_self(wd: i32, mask: u32) -> impl Iterator<Item = u8> {
    [wd as u32, mask, 0, 0].into_iter().flat_map(u32::to_ne_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(words: [u32; 4], name: &[u8]) -> Vec<u8> {
        [words.map(u32::to_ne_bytes).as_flattened(), name].concat()
    }

    #[test]
    fn a_name_loses_its_padding_and_an_empty_one_is_absent() {
        let bytes =
            [packed([3, 0x100, 7, 8], b"a\xffb\0\0\0\0\0"), packed([u32::MAX, 0x4000, 0, 0], b"")].concat();
        assert_eq!(
            parse(&bytes),
            Some((Record { wd: 3, mask: 0x100, cookie: 7, name: Some(b"a\xffb") }, 24))
        );
        assert_eq!(parse(&bytes[24..]), Some((Record { wd: -1, mask: 0x4000, cookie: 0, name: None }, 16)));
    }

    #[test]
    fn a_record_that_is_cut_short_is_not_read() {
        let bytes = packed([1, 2, 0, 4], b"abc\0");
        assert!((0..bytes.len()).all(|length| parse(&bytes[..length]).is_none()));
        assert_eq!(parse(&packed([1, 2, 0, u32::MAX], b"abc\0")), None);
    }
}
