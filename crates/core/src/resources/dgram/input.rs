//! Packets that have left the kernel and are not yet delivered.
//!
//! A batch arrives in the runtime's one inbox, on lease, and is delivered from there. Only what is left
//! at a pause or an exception is copied, so an idle socket holds no memory.

use crate::sys;
use crate::sys::packets::{Inbox, Received};
use std::collections::VecDeque;
use std::os::fd::RawFd;

struct Kept {
    payload: Box<[u8]>,
    length: usize,
    from: Box<[u8]>,
}

#[derive(Default)]
pub(super) struct Input {
    lease: Option<Box<Inbox>>,
    kept: VecDeque<Kept>,
    /// The kept packet that was taken last, whose bytes the host is reading.
    lent: Option<Kept>,
}

impl Input {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.lease.as_ref().is_none_or(|inbox| inbox.is_empty())
    }

    /// To be called only while it is empty. Says whether the kernel may have more.
    #[inline]
    pub fn receive(
        &mut self,
        shared: &mut Option<Box<Inbox>>,
        fd: RawFd,
        largest: usize,
        most: usize,
        has_pktinfo: bool,
    ) -> sys::Result<bool> {
        self.lease.get_or_insert_with(|| shared.take().unwrap_or_default()).receive(
            fd,
            largest,
            most,
            has_pktinfo,
        )
    }

    /// The bytes stay in place until the next call of any method.
    #[inline]
    pub fn take(&mut self) -> Option<Received<'_>> {
        let Some(kept) = self.kept.pop_front() else { return self.lease.as_mut()?.take() };
        let kept = self.lent.insert(kept);
        Some(Received { payload: &kept.payload, length: kept.length, from: &kept.from })
    }

    /// Gives the inbox back, after copying any packets that are left in it.
    #[inline]
    pub fn end_lease(&mut self, shared: &mut Option<Box<Inbox>>) {
        self.lent = None;
        let Some(mut inbox) = self.lease.take() else { return };
        while let Some(Received { payload, length, from }) = inbox.take() {
            self.kept.push_back(Kept { payload: payload.into(), length, from: from.into() });
        }
        *shared = Some(inbox);
    }
}
