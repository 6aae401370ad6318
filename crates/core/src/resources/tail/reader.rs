//! Reading one open file by lines, and noticing that it was truncated.

use super::position::{CONTEXT, Position, checksum};
use crate::sys::{self, Errno, io};
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

const READ_SIZE: usize = 64 << 10;
/// How coarse a file system's times may be.
const TIME_SLACK: Duration = Duration::from_secs(2);

pub(super) enum Progress {
    Data,
    End,
    /// The bytes that were read last are no longer there.
    Truncated,
}

pub(super) struct Reader {
    file: Rc<File>,
    /// The device and the inode.
    pub identity: (u64, u64),
    /// At least `CONTEXT` delivered bytes, if the file has them, and then the undelivered ones.
    buffer: Vec<u8>,
    /// Where those begin.
    start: usize,
    /// No newline lies between `start` and this.
    searched: usize,
    /// The file offset of the buffer's end.
    offset: u64,
    /// Nothing but zero bytes has been read. A writer without `O_APPEND` leaves them after a truncation.
    is_in_hole: bool,
    last_read: SystemTime,
}

pub(super) fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

impl Reader {
    /// At the start of a regular file.
    pub fn open(path: &Path) -> sys::Result<Self> {
        // Opening a device or a FIFO has effects, so the type is checked before as well as after.
        let check = |file: Metadata| match file.file_type() {
            kind if kind.is_file() => Ok(identity(&file)),
            kind => Err(if kind.is_dir() { Errno::EISDIR } else { Errno::ESPIPE }),
        };
        check(fs::metadata(path)?)?;
        let file = io::open_without_waiting(path)?;
        let identity = check(file.metadata()?)?;
        Ok(Self::at_start(file.into(), identity))
    }

    fn at_start(file: Rc<File>, identity: (u64, u64)) -> Self {
        let last_read = SystemTime::now();
        Self {
            file,
            identity,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            offset: 0,
            is_in_hole: true,
            last_read,
        }
    }

    /// Another reader of the same file.
    pub fn rewound(&self) -> Self {
        Self::at_start(self.file.clone(), self.identity)
    }

    pub fn fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn has_data(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Just after the last line that was delivered.
    pub fn position(&self) -> Position {
        let offset = self.offset - (self.buffer.len() - self.start) as u64;
        Position { inode: self.identity.1, offset, checksum: checksum(&self.buffer[..self.start]) }
    }

    /// Up to `length` bytes before an offset. `None` if the file is shorter.
    fn bytes_before(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; offset.min(length as u64) as usize];
        let from = offset - bytes.len() as u64;
        self.file.read_exact_at(&mut bytes, from).ok().map(|()| bytes)
    }

    fn jump(&mut self, offset: u64, buffer: Vec<u8>, start: usize) {
        self.is_in_hole = buffer.iter().all(|&byte| byte == 0);
        (self.offset, self.buffer, self.start, self.searched) = (offset, buffer, start, start);
    }

    /// Goes to the end, or to the start of a last line that is unfinished.
    pub fn skip_to_end(&mut self) -> sys::Result<()> {
        let end = self.file.metadata()?.len();
        if let Some(bytes) = self.bytes_before(end, CONTEXT + READ_SIZE) {
            let lowest = if bytes.len() as u64 == end { 0 } else { CONTEXT };
            let start = memchr::memrchr(b'\n', &bytes[lowest..]).map_or(lowest, |at| lowest + at + 1);
            self.jump(end, bytes, start);
        }
        Ok(())
    }

    /// Goes to a position, if the same bytes lead up to it.
    pub fn seek(&mut self, position: Position) -> bool {
        let bytes =
            self.bytes_before(position.offset, CONTEXT).filter(|bytes| checksum(bytes) == position.checksum);
        bytes
            .map(|bytes| self.jump(position.offset, bytes, position.offset.min(CONTEXT as u64) as usize))
            .is_some()
    }

    /// The file that rotation has made of the one that had this position, opened there.
    pub fn find_rotated(path: &Path, position: Position, not_before: SystemTime) -> Option<Self> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let (name, stem) = (path.file_name()?, path.file_stem()?.as_bytes());
        let siblings = fs::read_dir(path.parent()?).ok()?.flatten();
        let mut candidates: Vec<_> = siblings
            .filter(|entry| entry.file_name() != name && entry.file_name().as_bytes().starts_with(stem))
            .filter_map(|entry| {
                let file = entry.metadata().ok().filter(Metadata::is_file)?;
                Some((file.ino() == position.inode, file.modified().ok()?, entry.path()))
            })
            .filter(|&(is_same, modified, _)| is_same || position.offset > 0 && modified >= not_before)
            .collect();
        candidates.sort();
        let open = |(.., path): (_, _, std::path::PathBuf)| Self::open(&path).ok();
        candidates
            .into_iter()
            .rev()
            .filter_map(open)
            .find_map(|mut reader| reader.seek(position).then_some(reader))
    }

    /// After a truncation, goes on in the copy that was made just before, if there is one.
    pub fn switch_to_copy(&mut self, path: &Path) -> bool {
        let read_so_far = Position { inode: 0, offset: self.offset, checksum: checksum(&self.buffer) };
        let copy = Self::find_rotated(path, read_so_far, self.last_read - TIME_SLACK);
        copy.map(|copy| (self.file, self.identity) = (copy.file, copy.identity)).is_some()
    }

    /// Each read begins a little early. That shows a truncation even if the file has grown again since.
    pub fn read(&mut self, scratch: &mut Vec<u8>) -> sys::Result<Progress> {
        let dropped = self.start.saturating_sub(CONTEXT);
        self.buffer.drain(..dropped);
        (self.start, self.searched) = (self.start - dropped, self.searched - dropped);

        let known = &self.buffer[self.buffer.len().saturating_sub(CONTEXT)..];
        scratch.resize(CONTEXT + READ_SIZE, 0);
        let count = self.file.read_at(scratch, self.offset - known.len() as u64)?;
        let Some(new) = scratch[..count].strip_prefix(known) else { return Ok(Progress::Truncated) };
        self.last_read = SystemTime::now();
        if new.is_empty() {
            self.buffer.shrink_to(4 * CONTEXT);
            return Ok(Progress::End);
        }
        if self.is_in_hole {
            let zeros = new.iter().take_while(|&&byte| byte == 0).count();
            self.start = self.buffer.len() + zeros;
            (self.searched, self.is_in_hole) = (self.start, zeros == new.len());
        }
        self.buffer.extend(new);
        self.offset += new.len() as u64;
        Ok(Progress::Data)
    }

    /// Takes the next whole line, or the next piece of one above `max_line`.
    pub fn take_line(&mut self, max_line: usize) -> Option<Range<usize>> {
        let newline = memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at);
        self.searched = newline.unwrap_or(self.buffer.len());
        let has_return = self.buffer[self.start..self.searched].ends_with(b"\r");
        let end = self.searched - usize::from(has_return);
        if end - self.start > max_line {
            return Some(self.take(self.start + max_line, self.start + max_line));
        }
        newline.map(|newline| self.take(end, newline + 1))
    }

    /// Takes a last line that has no newline.
    pub fn take_rest(&mut self) -> Option<Range<usize>> {
        (self.start < self.buffer.len()).then(|| self.take(self.buffer.len(), self.buffer.len()))
    }

    fn take(&mut self, end: usize, next: usize) -> Range<usize> {
        self.searched = self.searched.max(next);
        std::mem::replace(&mut self.start, next)..end
    }

    /// What a `take` returned, until the next read.
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.buffer[range]
    }
}
