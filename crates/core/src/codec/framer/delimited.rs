//! Frames that end at a marker: `Delimiter` and `Line`.

use memchr::memchr;
use memchr::memmem::Finder;

use super::{Cut, Frame, FrameError, Limits, Scan};

#[derive(Clone, Debug)]
pub(super) struct Delimiter {
    marker: Marker,
    included: bool,
}

#[derive(Clone, Debug)]
enum Marker {
    Byte(u8),
    Sequence(Box<Finder<'static>>),
}

impl Delimiter {
    pub fn new(bytes: &[u8], included: bool) -> Self {
        let marker = match bytes {
            [byte] => Marker::Byte(*byte),
            _ => Marker::Sequence(Box::new(Finder::new(bytes).into_owned())),
        };
        Self { marker, included }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.marker {
            Marker::Byte(byte) => std::slice::from_ref(byte),
            Marker::Sequence(finder) => finder.needle(),
        }
    }

    #[inline(always)]
    pub fn cut(&self, held: &[u8], scan: &mut Scan, limits: Limits) -> Cut {
        let width = self.bytes().len();
        let reach = limits.longest_payload().saturating_add(width);
        let found = match &self.marker {
            Marker::Byte(byte) => search(held, reach, scan, 0, |fresh| memchr(*byte, fresh)),
            Marker::Sequence(_) if width == 0 => None,
            Marker::Sequence(finder) => search(held, reach, scan, width - 1, |fresh| finder.find(fresh)),
        };
        let Some(start) = found else { return unfinished(held, reach, limits) };
        let wire_len = start + width;
        Ok(Some(Frame { message: 0..if self.included { wire_len } else { start }, wire_len }))
    }
}

#[inline]
pub(super) fn cut_line(held: &[u8], scan: &mut Scan, limits: Limits) -> Cut {
    // After the longest payload only LF or CR LF can follow.
    let longest = limits.longest_payload();
    let reach = longest.saturating_add(if held.get(longest) == Some(&b'\r') { 2 } else { 1 });
    let Some(line_feed) = search(held, reach, scan, 0, |fresh| memchr(b'\n', fresh)) else {
        return unfinished(held, reach, limits);
    };
    let end = line_feed - usize::from(held[..line_feed].ends_with(b"\r"));
    Ok(Some(Frame { message: 0..end, wire_len: line_feed + 1 }))
}

/// Searches the first `reach` bytes, skipping those already searched but for the last `overlap`,
/// where a marker may have begun.
#[inline]
fn search(
    held: &[u8],
    reach: usize,
    scan: &mut Scan,
    overlap: usize,
    find: impl FnOnce(&[u8]) -> Option<usize>,
) -> Option<usize> {
    let end = held.len().min(reach);
    let start = scan.searched.min(end).saturating_sub(overlap);
    #[cfg(test)]
    super::tests::count_searched(end - start);
    let found = find(&held[start..end]);
    if found.is_none() {
        scan.searched = end;
    }
    found.map(|position| start + position)
}

fn unfinished(held: &[u8], reach: usize, limits: Limits) -> Cut {
    match limits.max_frame {
        Some(limit) if held.len() >= reach => Err(FrameError::NoDelimiter { limit }),
        _ => Ok(None),
    }
}
