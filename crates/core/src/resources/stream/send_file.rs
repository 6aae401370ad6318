//! Queueing a range of a file.

use super::Stream;
use super::link::io_error;
use crate::base::error::{Result, refuse};
use crate::engine::resource::Context;
use crate::sys;
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

impl Stream {
    /// Queues a range of a file, through a descriptor of its own.
    pub fn send_file(&mut self, cx: &mut Context<'_>, file: RawFd, offset: u64, length: u64) -> Result<bool> {
        if !self.check_writable()? {
            return Ok(false);
        }
        if self.secure.is_some() {
            return refuse("sendfile requires a plain transport");
        }
        if !self.is_open() {
            return refuse("stream is not established");
        }
        self.flush_corked(cx);
        let file = File::from(sys::io::duplicate(file).map_err(|errno| io_error("write", errno))?);
        if !has_true_size(&file) {
            return refuse(
                "source does not report its true size, as in /proc and /sys: read it, and use write",
            );
        }
        if length == 0 {
            return Ok(true);
        }
        if self.admits(cx, length, true) {
            let was_empty = self.output.queue.is_empty();
            self.output.queue.push_file(file.into(), offset, length);
            if was_empty {
                self.write_corked(cx);
            }
            self.update_blocked(cx);
        }
        Ok(!self.output.is_blocked && !self.output.is_broken)
    }
}

/// A file that the kernel makes up as it is read has no blocks, and a size that is 0 or a guess.
fn has_true_size(file: &File) -> bool {
    let size = || file.metadata().map_or(0, |found| found.len());
    let has_byte = |offset| file.read_at(&mut [0], offset).is_ok_and(|count| count == 1);
    match file.metadata() {
        Ok(found) if found.blocks() > 0 => true,
        Ok(found) if found.len() > 0 => has_byte(found.len() - 1),
        _ => !has_byte(0) || size() > 0,
    }
}
