//! Reading records, and handing each to the Watches of its inode.

use super::tree::Notice;
use super::{Inotify, Instance, Watch};
use crate::base::state::ObjectState;
use crate::base::value::Value;
use crate::codec::inotify_record::{self as record, Record};
use crate::engine::callback::{Call, Callback};
use crate::engine::resource::Context;
use crate::sys::epoll::Events;
use crate::sys::inotify::{
    IN_ATTRIB, IN_CLOSE_WRITE, IN_DELETE_SELF, IN_IGNORED, IN_MODIFY, IN_Q_OVERFLOW, IN_UNMOUNT,
};
use crate::sys::{Errno, io};
use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::RawFd;

const RECORDS_PER_TURN: usize = 256;
const READ_SIZE: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Delivery {
    bytes: Vec<u8>,
    /// Where the first record that is not yet finished begins.
    start: usize,
    /// The serials of the Watches that have yet to get that record, once its delivery has begun. A Watch
    /// that is added meanwhile has a higher one.
    recipients: Option<Range<u64>>,
    /// The kernel has not yet said that nothing is waiting.
    has_backlog: bool,
    budget: usize,
    /// The latest turn that scanned folders.
    scan_turn: Option<u32>,
    /// The recursive Watch that ends when its current callback does.
    ending_watch: Option<u64>,
}

impl Delivery {
    pub fn begin_turn(&mut self, cx: &mut Context<'_>, ready: Events) {
        self.has_backlog |= ready != Events::NONE;
        cx.renew_budget(&mut self.budget, RECORDS_PER_TURN);
    }

    fn is_empty(&self) -> bool {
        self.start == self.bytes.len()
    }

    fn front(&self) -> Option<(Record<'_>, usize)> {
        record::parse(&self.bytes[self.start..])
    }

    /// Says whether there is a record to begin in this turn.
    fn begin_record(&mut self, cx: &Context<'_>, fd: RawFd, next_serial: u64) -> Result<bool, String> {
        if self.budget > 0 && self.is_empty() && self.has_backlog && cx.may_take_more() {
            self.read(fd)?;
        }
        if self.budget > 0 && !self.is_empty() {
            self.budget -= 1;
            self.recipients = Some(0..next_serial);
        }
        Ok(self.recipients.is_some())
    }

    fn end_record(&mut self, size: usize) {
        self.start += size;
        self.recipients = None;
    }

    /// After an overflow, makes up the final records of watches that the kernel has ended. They are queued
    /// behind all that the kernel still holds, so a watch whose real ones survived ends by those.
    fn append_lost_ends(&mut self, fd: RawFd, ended: BTreeSet<i32>) {
        if ended.is_empty() {
            return;
        }
        self.bytes.drain(..std::mem::take(&mut self.start));
        if let Ok(waiting @ 1..) = io::unread_bytes(fd) {
            // The next ordinary read reports a failure.
            let _ = io::read(fd, &mut self.bytes, waiting);
        }
        for wd in ended {
            self.bytes.extend(record::about_self(wd, IN_DELETE_SELF));
            self.bytes.extend(record::about_self(wd, IN_IGNORED));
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
    /// Asks for a turn if there is work that epoll knows nothing of.
    pub(super) fn schedule_rest(&self, cx: &mut Context<'_>) {
        if !self.delivery.is_empty() || self.has_upkeep() {
            cx.schedule_next_turn();
        }
    }

    fn has_upkeep(&self) -> bool {
        self.trees.has_work() || self.instance.as_ref().is_some_and(Instance::has_unused)
    }

    pub(super) fn next_call(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        self.try_next_call(cx)
            .unwrap_or_else(|message| Some(cx.call_with(Callback::OnError, [message.into()])))
    }

    /// What scans have found goes first, since later records may be about it. Scans go last, when the
    /// trees' paths are as fresh as they can be.
    fn try_next_call(&mut self, cx: &mut Context<'_>) -> Result<Option<Call>, String> {
        let Some(fd) = self.fd() else { return Ok(None) };
        let unreadable = |reason| format!("inotify read: {reason}");
        loop {
            let call = if self.delivery.recipients.is_some() {
                self.continue_record(cx, fd).map_err(unreadable)?
            } else if self.trees.has_notice() {
                if self.delivery.budget == 0 {
                    break;
                }
                self.delivery.budget -= 1;
                self.trees.take_notice().and_then(|(serial, notice)| self.call_for_notice(cx, serial, notice))
            } else if self.delivery.begin_record(cx, fd, self.next_serial).map_err(unreadable)? {
                if let Some(((record, _), instance)) = self.delivery.front().zip(self.instance.as_mut()) {
                    self.trees.update(instance, &record);
                }
                None
            } else if self.do_upkeep(cx)? {
                None
            } else {
                break;
            };
            if call.is_some() {
                return Ok(call);
            }
        }
        self.schedule_rest(cx);
        Ok(None)
    }

    /// Scans folders and removes unused kernel watches, once in a turn. Says whether it did.
    fn do_upkeep(&mut self, cx: &Context<'_>) -> Result<bool, String> {
        let is_behind = !self.delivery.is_empty() || self.delivery.has_backlog;
        if !is_behind {
            self.trees.note_empty_queue();
        }
        let is_due = self.has_upkeep() && cx.may_take_more() && self.delivery.scan_turn != Some(cx.turn());
        let Some(instance) = self.instance.as_mut().filter(|_| is_due) else { return Ok(false) };
        (self.delivery.scan_turn, self.delivery.has_backlog) = (Some(cx.turn()), true);
        instance.remove_unused();
        self.trees.scan(instance, is_behind).map(|()| true)
    }

    /// Offers the current record to its next Watch, or ends it.
    fn continue_record(&mut self, cx: &mut Context<'_>, fd: RawFd) -> Result<Option<Call>, String> {
        let (record, size) = self.delivery.front().ok_or("malformed record")?;
        if record.mask & IN_Q_OVERFLOW != 0 {
            self.delivery.end_record(size);
            if let Some(instance) = &mut self.instance {
                self.delivery.append_lost_ends(fd, instance.ended_watches());
                self.trees.recover_from_overflow(instance);
            }
            return Ok(Some(cx.call(Callback::OnOverflow)));
        }
        let Some(serial) = self.next_watch(record.wd) else {
            self.delivery.end_record(size);
            return Ok(None);
        };
        let own_mask = if record.name.is_none() { record.mask } else { 0 };
        let replacement = self.follow_path(cx, serial, own_mask);
        self.delivery.recipients.iter_mut().for_each(|recipients| recipients.start = serial + 1);
        if self.trees.is_muted(serial) {
            return Ok(None);
        }
        let (record, _) = self.delivery.front().ok_or("malformed record")?;
        let record = Record { mask: replacement.unwrap_or(record.mask), ..record };
        let name = record.name.map(|name| Value::Lent(name.into())).unwrap_or_default();
        let values = || [record.cookie.into(), name, self.trees.path(serial, &record).into()];
        Ok(self.call_for_change(cx, serial, record.mask, values))
    }

    fn call_for_notice(&mut self, cx: &mut Context<'_>, serial: u64, notice: Notice) -> Option<Call> {
        let owner = cx.owner_of(*self.watches.get(&serial)?)?;
        match notice {
            Notice::Found { mask, name, path } => {
                self.call_for_change(cx, serial, mask, || [0u32.into(), name.into(), path.into()])
            }
            Notice::RootMoved => {
                self.delivery.ending_watch = Some(serial);
                self.call_for_change(cx, serial, IN_IGNORED, || [0u32.into(), Value::Nothing, Value::Nothing])
            }
            Notice::Ready => Some(Call::new(Callback::OnReady, owner)),
            Notice::Unreadable(message) => {
                Some(Call { owner, ..cx.call_with(Callback::Error, [message.into()]) })
            }
        }
    }

    /// If the record shows that a Watch's file was replaced, moves the Watch and returns what to report.
    fn follow_path(&mut self, cx: &mut Context<'_>, serial: u64, mask: u32) -> Option<u32> {
        if mask & (IN_ATTRIB | IN_IGNORED | IN_UNMOUNT) == 0 {
            return None;
        }
        let instance = self.instance.as_mut()?;
        let has_moved = cx.with_other(*self.watches.get(&serial)?, |watch: &mut Watch, _| {
            // After an unmount the path names a file of another file system, which is no replacement.
            watch.request.follows_path &= mask & IN_UNMOUNT == 0;
            watch.request.follows_path && instance.relocate(serial, &watch.request)
        })?;
        has_moved.then_some(IN_MODIFY | IN_CLOSE_WRITE | mask & IN_ATTRIB)
    }

    fn next_watch(&self, wd: i32) -> Option<u64> {
        self.instance.as_ref()?.first_watch(wd, self.delivery.recipients.clone()?)
    }

    /// A call on the Watch's object, if it wants the change. `details` gives the cookie, name and path.
    fn call_for_change(
        &self,
        cx: &mut Context<'_>,
        serial: u64,
        mask: u32,
        details: impl FnOnce() -> [Value; 3],
    ) -> Option<Call> {
        let handle = *self.watches.get(&serial)?;
        cx.other(handle).filter(|watch: &&Watch| watch.request.wants(mask))?;
        let values = [mask.into()].into_iter().chain(details());
        Some(Call { owner: cx.owner_of(handle)?, ..cx.call_with(Callback::OnRecord, values) })
    }

    /// After a Watch's callback. An exception abandons the record, but `IN_IGNORED` still ends every Watch
    /// of the inode.
    pub(super) fn finish_watch_call(&mut self, cx: &mut Context<'_>, died: bool) {
        if let Some(serial) = self.delivery.ending_watch.take() {
            return self.remove_watch(cx, serial, ObjectState::Ignored);
        }
        let (Some((Record { wd, mask, .. }, size)), Some(recipients)) =
            (self.delivery.front(), &self.delivery.recipients)
        else {
            return;
        };
        if mask & IN_IGNORED != 0 {
            let served = 0..if died { recipients.end } else { recipients.start };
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
