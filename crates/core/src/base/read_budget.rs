//! How much a turn may read from one descriptor. Streams and a child's pipes both read by it.

use crate::sys::epoll::Events;

/// No read asks for more, whatever `read_size` allows.
const LARGEST_READ: usize = 4 << 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct ReadBudget {
    /// What the kernel has announced and reading has not yet used up.
    pub readiness: Events,
    /// How many more bytes may be read.
    pub bytes: usize,
}

impl ReadBudget {
    /// The descriptor is ready, and `bytes` may be read; 0 is no limit. Returns the limit.
    #[inline]
    pub fn grant(&mut self, ready: Events, bytes: usize) -> usize {
        self.readiness |= ready & (Events::READ | Events::BROKEN);
        self.bytes = if bytes == 0 { usize::MAX } else { bytes };
        self.bytes
    }

    #[inline]
    pub fn allows_read(&self) -> bool {
        self.readiness != Events::NONE && self.bytes > 0
    }

    /// How much the next read asks for.
    #[inline]
    pub fn limit(&self, read_size: usize) -> usize {
        read_size.min(self.bytes).min(LARGEST_READ)
    }

    /// A read brought `count` bytes. Without `more` it was short, so another would only find `EAGAIN`.
    #[inline(always)]
    pub fn spend(&mut self, count: usize, more: bool) {
        self.bytes -= count;
        // After a hang-up the next read cannot wait: it finds the end, or the error.
        if !more && !self.readiness.has(Events::BROKEN) {
            self.clear();
        }
    }

    /// No more reads until the kernel reports the descriptor again.
    #[inline]
    pub fn clear(&mut self) {
        self.readiness = Events::NONE;
    }
}
