//! Bytes and file ranges waiting to be written, and the watermarks that judge them. No I/O.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Small writes share a chunk of up to this size.
const CHUNK: usize = 64 * 1024;
const FIRST_CHUNK: usize = 4096;
/// The most chunks that one system call is offered.
pub const MAX_PARTS: usize = 16;

/// What a file range counts as in `memory`. It has a descriptor, so their number must be bounded too.
pub const FILE_RANGE_COST: u64 = 64 << 10;

/// Enough for a batch of sends.
const MAX_SPARE: usize = 64;

thread_local! {
    /// Lists of one empty first chunk. Most queues hold one small write for a moment, and so need not allocate.
    static SPARE: RefCell<Vec<VecDeque<Chunk>>> = const { RefCell::new(Vec::new()) };
}

enum Chunk {
    Bytes {
        bytes: Vec<u8>,
        sent: usize,
    },
    File {
        file: OwnedFd,
        offset: u64,
        left: u64,
    },
    /// It becomes `Bytes` once its first byte, and so its descriptors, have left.
    WithDescriptors(Box<(Vec<u8>, Vec<OwnedFd>)>),
}

/// What is to be written next.
pub enum Front<'a> {
    /// Bytes, in order.
    Bytes(&'a [IoSlice<'a>]),
    /// A descriptor, an offset and a length.
    File(RawFd, u64, u64),
    /// Bytes, and the descriptors that travel with the first of them.
    WithDescriptors(&'a [u8], &'a [OwnedFd]),
}

/// A first-in, first-out queue. When empty it holds no memory.
#[derive(Default)]
pub struct OutputQueue {
    chunks: VecDeque<Chunk>,
    len: u64,
    /// `memory` less `len`.
    file_adjustment: i64,
}

impl OutputQueue {
    /// The bytes waiting, those of files included.
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The bytes waiting in memory, and [`FILE_RANGE_COST`] for each file range.
    #[inline]
    pub fn memory(&self) -> u64 {
        self.len.saturating_add_signed(self.file_adjustment)
    }

    /// Whether nothing waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends one write, less its first `skip` bytes. A write is never split between chunks.
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]], mut skip: usize) {
        let length = parts.iter().map(|part| part.len()).sum::<usize>() - skip;
        if self.chunks.capacity() == 0 && length <= FIRST_CHUNK {
            self.chunks = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        }
        if !matches!(self.chunks.back(), Some(Chunk::Bytes { bytes, .. }) if bytes.len() + length <= CHUNK) {
            self.chunks
                .push_back(Chunk::Bytes { bytes: Vec::with_capacity(length.max(FIRST_CHUNK)), sent: 0 });
        }
        let Some(Chunk::Bytes { bytes, .. }) = self.chunks.back_mut() else { return };
        for part in parts {
            match part.get(skip..) {
                Some([]) | None => {}
                Some(&[byte]) => bytes.push(byte),
                Some(rest) => bytes.extend_from_slice(rest),
            }
            skip = skip.saturating_sub(part.len());
        }
        self.len += length as u64;
    }

    /// As `push`, but only if the last chunk has the room already.
    #[inline]
    pub fn extend_last(&mut self, body: &[u8], trailer: &[u8]) -> bool {
        let length = body.len() + trailer.len();
        match self.chunks.back_mut() {
            Some(Chunk::Bytes { bytes, .. }) if bytes.capacity() - bytes.len() >= length => {
                bytes.extend_from_slice(body);
                if let &[byte] = trailer {
                    bytes.push(byte)
                } else {
                    bytes.extend_from_slice(trailer)
                }
                self.len += length as u64;
                true
            }
            _ => false,
        }
    }

    /// Appends a range of a file.
    pub fn push_file(&mut self, file: OwnedFd, offset: u64, length: u64) {
        self.chunks.push_back(Chunk::File { file, offset, left: length });
        self.file_adjustment += FILE_RANGE_COST as i64 - length as i64;
        self.len += length;
    }

    /// Appends bytes, at least one, that carry descriptors. Each descriptor counts as a file range does.
    pub fn push_descriptors(&mut self, bytes: &[u8], descriptors: Vec<OwnedFd>) {
        self.file_adjustment += FILE_RANGE_COST as i64 * descriptors.len() as i64;
        self.len += bytes.len() as u64;
        self.chunks.push_back(Chunk::WithDescriptors(Box::new((bytes.to_vec(), descriptors))));
    }

    /// Offers at most `limit` bytes of the front to `write`, and drops as many as that took.
    pub fn offer<E>(
        &mut self,
        limit: u64,
        write: impl FnOnce(Front<'_>) -> Result<usize, E>,
    ) -> Result<usize, E> {
        let (mut parts, mut count, mut room) = ([IoSlice::new(&[]); MAX_PARTS], 0, limit as usize);
        for chunk in self.chunks.iter().take(MAX_PARTS) {
            let Chunk::Bytes { bytes, sent } = chunk else { break };
            let part = &bytes[*sent..bytes.len().min(sent.saturating_add(room))];
            if part.is_empty() {
                break;
            }
            (parts[count], count, room) = (IoSlice::new(part), count + 1, room - part.len());
        }
        let written = match self.chunks.front() {
            Some(Chunk::File { file, offset, left }) => {
                write(Front::File(file.as_raw_fd(), *offset, limit.min(*left)))?
            }
            Some(Chunk::WithDescriptors(message)) => {
                write(Front::WithDescriptors(&message.0[..message.0.len().min(limit as usize)], &message.1))?
            }
            _ => write(Front::Bytes(&parts[..count]))?,
        };
        self.consume(written as u64);
        Ok(written)
    }

    /// The bytes, if the queue is one chunk of which nothing is written. They may be taken out for a
    /// moment, but must be back before any other call.
    #[inline]
    pub fn sole_chunk(&mut self) -> Option<&mut Vec<u8>> {
        match (self.chunks.len(), self.chunks.front_mut()) {
            (1, Some(Chunk::Bytes { bytes, sent: 0 })) => Some(bytes),
            _ => None,
        }
    }

    /// Drops bytes that have been written.
    #[inline]
    pub fn consume(&mut self, mut count: u64) {
        self.len -= count;
        if self.len == 0 {
            return self.clear();
        }
        while let Some(chunk) = self.chunks.front_mut() {
            match chunk {
                Chunk::Bytes { bytes, sent } if count < (bytes.len() - *sent) as u64 => {
                    return *sent += count as usize;
                }
                Chunk::Bytes { bytes, sent } => count -= (bytes.len() - *sent) as u64,
                Chunk::WithDescriptors(_) if count == 0 => return,
                Chunk::WithDescriptors(message) => {
                    self.file_adjustment -= FILE_RANGE_COST as i64 * message.1.len() as i64;
                    *chunk = Chunk::Bytes { bytes: std::mem::take(&mut message.0), sent: 0 };
                    continue;
                }
                Chunk::File { offset, left, .. } if count < *left => {
                    self.file_adjustment += count as i64;
                    return (*offset, *left) = (*offset + count, *left - count);
                }
                Chunk::File { left, .. } => {
                    self.file_adjustment += *left as i64 - FILE_RANGE_COST as i64;
                    count -= *left;
                }
            }
            self.chunks.pop_front();
        }
    }

    /// Drops everything.
    pub fn clear(&mut self) {
        let mut spent = std::mem::take(self);
        if let Some(Chunk::Bytes { bytes, sent }) = spent.chunks.front_mut() {
            bytes.clear();
            *sent = 0;
            if bytes.capacity() == FIRST_CHUNK && spent.chunks.len() == 1 && spent.chunks.capacity() <= 4 {
                SPARE
                    .with_borrow_mut(|spare| spare.extend((spare.len() < MAX_SPARE).then_some(spent.chunks)));
            }
        }
    }
}

/// The limits on one queue, in bytes.
#[derive(Clone, Copy)]
pub struct Watermarks {
    /// Above this, it is blocked.
    pub high: u64,
    /// It stays blocked until it is down to this.
    pub low: u64,
    /// Above this is an error; 0 for no limit.
    pub limit: u64,
}

impl Watermarks {
    /// Whether a queue of this length is blocked, given whether it was.
    #[inline]
    pub fn blocks(&self, was_blocked: bool, length: u64) -> bool {
        length > if was_blocked { self.low } else { self.high }
    }

    /// Whether a queue may not grow to this length.
    #[inline]
    pub fn forbids(&self, length: u64) -> bool {
        self.limit > 0 && length > self.limit
    }
}
