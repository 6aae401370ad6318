//! Input that has been read and not yet delivered.
//!
//! A read goes into the runtime's one read buffer, on lease, and frames are cut from it in place.
//! Only what is left when the lease ends is copied, so an idle stream holds no memory.

/// A remainder up to this size is copied in front of the next read; a longer one is appended to.
const SHORT_TAIL: usize = 2048;

#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    is_leased: bool,
}

impl Buffer {
    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn buffered_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    /// Whether it holds neither bytes nor a lease.
    #[inline]
    pub fn is_unused(&self) -> bool {
        self.bytes.is_empty() & !self.is_leased
    }

    /// The bytes stay where they are until the next read or `end_lease`.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    pub fn discard(&mut self) {
        self.start = self.bytes.len();
    }

    pub fn append(&mut self, more: &[u8]) {
        // Compacting only when the consumed part is at least as long as the rest keeps the total cost linear.
        if self.start >= self.buffered().len() {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        self.bytes.extend_from_slice(more);
    }

    /// Lets `read` append to the held bytes. `shared` is the runtime's buffer, or empty while it is leased.
    #[inline]
    pub fn fill<T>(&mut self, shared: &mut Vec<u8>, read: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        if self.is_leased {
            self.bytes.drain(..self.start);
        } else if self.buffered().len() <= SHORT_TAIL {
            shared.clear();
            shared.extend_from_slice(self.buffered());
            (self.bytes, self.is_leased) = (std::mem::take(shared), true);
        } else {
            shared.clear();
            let outcome = read(shared);
            self.append(shared);
            return outcome;
        }
        self.start = 0;
        read(&mut self.bytes)
    }

    /// Ends the lease, and gives back memory that a large frame has left unused.
    #[inline]
    pub fn end_lease(&mut self, shared: &mut Vec<u8>) {
        const LARGEST_SHARED: usize = 8 << 20;
        let left = self.buffered().len();
        if self.is_leased || self.bytes.capacity() > 4 * left {
            let tail = self.buffered().to_vec();
            let spent = std::mem::replace(&mut self.bytes, tail);
            if self.is_leased && (shared.capacity()..=LARGEST_SHARED).contains(&spent.capacity()) {
                *shared = spent;
            }
            (self.start, self.is_leased) = (0, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lease_goes_back_and_only_the_remainder_stays() {
        let (mut buffer, mut shared) = (Buffer::default(), Vec::with_capacity(1 << 16));
        buffer.fill(&mut shared, |room| room.extend_from_slice(b"one\ntw"));
        buffer.consume(4);
        buffer.end_lease(&mut shared);
        assert_eq!((buffer.buffered(), buffer.bytes.capacity(), shared.capacity()), (&b"tw"[..], 2, 1 << 16));
        buffer.fill(&mut shared, |room| room.extend_from_slice(b"o\n"));
        assert_eq!(buffer.buffered(), b"two\n");
        buffer.consume(4);
        buffer.end_lease(&mut shared);
        assert_eq!(buffer.bytes.capacity(), 0);
    }

    #[test]
    fn a_long_frame_that_trickles_in_is_not_copied_for_each_byte() {
        let (mut buffer, mut shared, mut moves) = (Buffer::default(), Vec::with_capacity(1 << 16), 0);
        for length in 0..200_000 {
            let before = buffer.bytes.capacity();
            buffer.fill(&mut shared, |room| room.push(length as u8));
            buffer.end_lease(&mut shared);
            moves += usize::from(length > SHORT_TAIL && buffer.bytes.capacity() != before);
        }
        assert!(moves < 10, "{moves} reallocations");
        assert!(buffer.buffered().iter().enumerate().all(|(at, &byte)| byte == at as u8));
    }
}
