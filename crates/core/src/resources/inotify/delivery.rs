//! Reading records, and handing each to the Watches of its inode.

use super::record::{self, Record};
use super::{Inotify, Instance, Watch};
use crate::base::state::ObjectState;
use crate::base::value::Value;
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::sys;
use crate::sys::epoll::Events;
use crate::sys::{Errno, io};
use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::RawFd;

const RECORDS_PER_PASS: usize = 256;
const READ_SIZE: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Delivery {
    bytes: Vec<u8>,
    /// Where the first record that is not yet finished begins.
    start: usize,
    /// The serials that may still get that record, once it has begun. Later Watches lie beyond them.
    audience: Option<Range<u64>>,
    /// The kernel has not yet said that nothing is waiting.
    has_backlog: bool,
    budget: usize,
}

impl Delivery {
    pub fn begin_pass(&mut self, cx: &mut Context<'_>, ready: Events) {
        self.has_backlog |= ready != Events::NONE;
        cx.renew_budget(&mut self.budget, RECORDS_PER_PASS);
    }

    /// epoll knows nothing of the records that have been read.
    pub fn rest(&self, cx: &mut Context<'_>) {
        if !self.is_empty() {
            cx.schedule_next_turn();
        }
    }

    fn is_empty(&self) -> bool {
        self.start == self.bytes.len()
    }

    fn front(&self) -> Option<(Record<'_>, usize)> {
        record::parse(&self.bytes[self.start..])
    }

    /// Says whether there is a record to begin in this pass.
    fn begin_record(&mut self, cx: &Context<'_>, fd: RawFd, next_serial: u64) -> Result<bool, String> {
        if self.budget > 0 && self.is_empty() && self.has_backlog && cx.may_take_more() {
            self.read(fd)?;
        }
        if self.budget > 0 && !self.is_empty() {
            self.budget -= 1;
            self.audience = Some(0..next_serial);
        }
        Ok(self.audience.is_some())
    }

    fn end_record(&mut self, size: usize) {
        self.start += size;
        self.audience = None;
    }

    /// Queues the last records of watches whose own may have been lost. They go behind all that the
    /// kernel still holds, so a watch whose real records are there ends by those.
    fn append_endings(&mut self, fd: RawFd, ended: BTreeSet<i32>) {
        if ended.is_empty() {
            return;
        }
        self.bytes.drain(..std::mem::take(&mut self.start));
        if let Ok(waiting @ 1..) = io::unread_bytes(fd) {
            // The next ordinary read reports a failure.
            let _ = io::read(fd, &mut self.bytes, waiting);
        }
        for wd in ended {
            self.bytes.extend(record::about_self(wd, sys::inotify::IN_DELETE_SELF));
            self.bytes.extend(record::about_self(wd, sys::inotify::IN_IGNORED));
        }
    }

    fn read(&mut self, fd: RawFd) -> Result<(), String> {
        self.bytes.clear();
        self.start = 0;
        match io::read(fd, &mut self.bytes, READ_SIZE) {
            Ok(0) => return Err("end of file".into()),
            Ok(count) => self.has_backlog = READ_SIZE - count < record::LONGEST,
            Err(Errno::AGAIN) => self.has_backlog = false,
            Err(errno) => return Err(errno.to_string()),
        }
        Ok(())
    }
}

impl Inotify {
    pub(super) fn next_call(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        self.next_record(cx).unwrap_or_else(|reason| {
            Some(cx.call_with(Callback::OnError, [format!("inotify read: {reason}").into()]))
        })
    }

    fn next_record(&mut self, cx: &mut Context<'_>) -> Result<Option<Call>, String> {
        let Some(fd) = self.fd() else { return Ok(None) };
        while self.delivery.audience.is_some() || self.delivery.begin_record(cx, fd, self.next_serial)? {
            let (record, size) = self.delivery.front().ok_or("malformed record")?;
            if record.mask & sys::inotify::IN_Q_OVERFLOW != 0 {
                self.delivery.end_record(size);
                let ended = self.instance.as_ref().map(Instance::ended_watches);
                self.delivery.append_endings(fd, ended.unwrap_or_default());
                return Ok(Some(cx.call(Callback::OnOverflow)));
            }
            let Some(serial) = self.next_watch(record.wd) else {
                self.delivery.end_record(size);
                continue;
            };
            let own_mask = if record.name.is_none() { record.mask } else { 0 };
            let replacement = self.follow_path(cx, serial, own_mask);
            let (record, _) = self.delivery.front().ok_or("malformed record")?;
            let call =
                self.call_for(cx, serial, Record { mask: replacement.unwrap_or(record.mask), ..record });
            self.delivery.audience.iter_mut().for_each(|audience| audience.start = serial + 1);
            if call.is_some() {
                return Ok(call);
            }
        }
        self.delivery.rest(cx);
        Ok(None)
    }

    /// If the record shows that a Watch's file was replaced, moves the Watch and returns what to report.
    fn follow_path(&mut self, cx: &mut Context<'_>, serial: u64, mask: u32) -> Option<u32> {
        if mask & (sys::inotify::IN_ATTRIB | sys::inotify::IN_IGNORED | sys::inotify::IN_UNMOUNT) == 0 {
            return None;
        }
        let instance = self.instance.as_mut()?;
        let has_moved = cx.with_other(*self.watches.get(&serial)?, |watch: &mut Watch, _| {
            // What an unmount uncovers is no replacement.
            watch.request.follows_path &= mask & sys::inotify::IN_UNMOUNT == 0;
            watch.request.follows_path && instance.relocate(serial, &watch.request)
        })?;
        has_moved.then_some(
            sys::inotify::IN_MODIFY | sys::inotify::IN_CLOSE_WRITE | mask & sys::inotify::IN_ATTRIB,
        )
    }

    fn next_watch(&self, wd: i32) -> Option<u64> {
        self.instance.as_ref()?.first_watch(wd, self.delivery.audience.clone()?)
    }

    /// The call goes to the Watch's object, if the Watch wants the record.
    fn call_for(&self, cx: &mut Context<'_>, serial: u64, record: Record<'_>) -> Option<Call> {
        let handle = *self.watches.get(&serial)?;
        cx.other(handle).filter(|watch: &&Watch| watch.request.wants(record.mask))?;
        let (owner, name) = (cx.owner_of(handle)?, record.name.map(|name| Value::Lent(name.into())));
        let values = [record.mask.into(), record.cookie.into(), name.unwrap_or_default()];
        Some(Call { owner, ..cx.call_with(Callback::OnRecord, values) })
    }

    /// An exception abandons the record, but the kernel's last one still ends every Watch of the inode.
    pub(super) fn watch_served(&mut self, cx: &mut Context<'_>, died: bool) {
        let (Some((Record { wd, mask, .. }, size)), Some(audience)) =
            (self.delivery.front(), &self.delivery.audience)
        else {
            return;
        };
        if mask & sys::inotify::IN_IGNORED != 0 {
            let served = 0..if died { audience.end } else { audience.start };
            while let Some(serial) =
                self.instance.as_ref().and_then(|instance| instance.first_watch(wd, served.clone()))
            {
                self.end_watch(cx, serial, ObjectState::Ignored);
            }
        }
        if died {
            self.delivery.end_record(size);
        }
    }
}
