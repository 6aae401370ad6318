//! The files that one path has named, oldest first, and the order in which their lines go out.

use super::position::Position;
use super::reader::{Progress, Reader, identity};
use crate::base::value::Lent;
use crate::sys::time::SECOND;
use crate::sys::{self, Errno};
use std::fs;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// How long a renamed file is still read after its last write, for writers that reopen late.
const LINGER: u64 = 5 * SECOND;

/// Where a Tail begins.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Start {
    End,
    At(Position),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Its end is only the end so far.
    Live,
    /// A later file has data, so its end is the end of its last line.
    Superseded,
    /// Read to its end, and kept until this time.
    Lingering(u64),
    /// The copy of a truncated file, which gets no more writes.
    Copy,
    /// Only an unfinished line may be left.
    Finished,
}

/// What `next` came to.
pub(super) enum Step {
    Line(Lent),
    /// It made one read or one change of stage, and may have more to do.
    Worked,
    Idle,
}

pub(super) struct Files {
    pub path: PathBuf,
    all: Vec<(Reader, Stage)>,
    /// The files before this one have been read to their end since the last `refresh`.
    cursor: usize,
    /// A file was opened or closed.
    pub has_changed: bool,
}

impl Files {
    pub fn new(path: PathBuf) -> Self {
        Self { path, all: Vec::new(), cursor: 0, has_changed: true }
    }

    /// A file that is missing is read from its start when it appears.
    pub fn open(&mut self, start: Start) -> sys::Result<()> {
        let mut current = absent_as_none(Reader::open(&self.path))?;
        self.all.clear();
        match (start, &mut current) {
            (Start::End, current) => current.iter_mut().try_for_each(Reader::skip_to_end)?,
            (Start::At(position), current) => {
                let is_same =
                    |reader: &mut Reader| reader.identity.1 == position.inode && reader.seek(position);
                if !current.as_mut().is_some_and(is_same) {
                    let rotated = Reader::find_rotated(&self.path, position, UNIX_EPOCH);
                    self.all.extend(rotated.map(|reader| (reader, Stage::Live)));
                }
            }
        }
        self.all.extend(current.map(|reader| (reader, Stage::Live)));
        Ok(())
    }

    pub fn close(&mut self) {
        self.all.clear();
    }

    pub fn descriptors(&self) -> Vec<RawFd> {
        self.all.iter().map(|(reader, _)| reader.fd()).collect()
    }

    pub fn position(&self) -> Option<Position> {
        let is_unread = |stage| !matches!(stage, Stage::Lingering(_) | Stage::Finished);
        self.all.iter().find(|(_, stage)| is_unread(*stage)).map(|(reader, _)| reader.position())
    }

    /// Opens the file that the path names now, if that is a new one.
    pub fn refresh(&mut self) -> sys::Result<()> {
        self.cursor = 0;
        let Some(named) = absent_as_none(fs::metadata(&self.path).map_err(Errno::from))? else {
            return Ok(());
        };
        let known = self.all.iter().rposition(|(reader, _)| reader.identity == identity(&named));
        if known.is_some_and(|index| index + 1 == self.all.len()) {
            return Ok(());
        }
        let reader = match known {
            Some(index) => Some(self.all.remove(index).0),
            None => absent_as_none(Reader::open(&self.path))?,
        };
        self.all.extend(reader.map(|reader| (reader, Stage::Live)));
        self.has_changed = true;
        Ok(())
    }

    /// An empty new file proves nothing: its writer may not have been told of it yet.
    pub fn note_successors(&mut self) {
        let newest =
            self.all.iter().skip(1).rposition(|(reader, _)| reader.has_data()).map_or(0, |index| index + 1);
        for (_, stage) in self.all[..newest].iter_mut().filter(|(_, stage)| *stage == Stage::Live) {
            *stage = Stage::Superseded;
        }
    }

    pub fn next(
        &mut self,
        max_line: usize,
        now: impl Fn() -> u64,
        scratch: &mut Vec<u8>,
    ) -> sys::Result<Step> {
        let Some((reader, stage)) = self.all.get_mut(self.cursor) else { return Ok(Step::Idle) };
        let mut line = reader.take_line(max_line);
        if line.is_none() && *stage == Stage::Finished {
            line = reader.take_rest();
            if line.is_none() {
                self.all.remove(self.cursor);
                self.has_changed = true;
                return Ok(Step::Worked);
            }
        } else if line.is_none() {
            match (reader.read(scratch)?, *stage) {
                (Progress::Data, Stage::Lingering(_)) => *stage = Stage::Lingering(now() + LINGER),
                (Progress::Data, _) => {}
                (Progress::End, Stage::Live) => return Ok(Step::Idle),
                (Progress::End, Stage::Superseded) => {
                    *stage = Stage::Lingering(now() + LINGER);
                    line = reader.take_rest();
                }
                (Progress::End, Stage::Lingering(until)) if now() < until => self.cursor += 1,
                (Progress::Truncated, Stage::Live | Stage::Superseded) => {
                    self.restart_after_truncation();
                    return Ok(Step::Worked);
                }
                (Progress::End | Progress::Truncated, _) => *stage = Stage::Finished,
            }
        }
        Ok(line.map_or(Step::Worked, |line| Step::Line(reader.bytes(line).into())))
    }

    fn restart_after_truncation(&mut self) {
        let (reader, stage) = &mut self.all[self.cursor];
        let successor = (reader.rewound(), *stage);
        *stage = if reader.switch_to_copy(&self.path) { Stage::Copy } else { Stage::Finished };
        self.all.insert(self.cursor + 1, successor);
    }

    /// The folders in which a new file may appear: the path's own, and that of a symbolic link's target.
    pub fn folders(&self) -> Vec<PathBuf> {
        let paths = [self.path.clone()].into_iter().chain(fs::canonicalize(&self.path));
        paths.filter_map(|path| path.parent().map(Path::to_path_buf)).collect()
    }
}

fn absent_as_none<T>(outcome: sys::Result<T>) -> sys::Result<Option<T>> {
    match outcome {
        Err(Errno::ENOENT) => Ok(None),
        outcome => outcome.map(Some),
    }
}
