//! An Inotify's recursive Watches together: their share of each turn, and their callbacks.

use super::instance::Instance;
use super::tree::{Notice, Tree};
use super::watch::Request;
use crate::base::error::{Failure, Result};
use crate::codec::inotify_record::Record;
use std::collections::{BTreeMap, BTreeSet};

/// The entries that one turn scans.
const SCAN_BUDGET: usize = 512;
/// The same while records wait. A scan causes records of its own, which must not pile up.
const SCAN_BUDGET_WHEN_BEHIND: usize = 64;

#[derive(Default)]
pub(super) struct Trees {
    /// By the serial of their Watch, as are the two sets.
    all: BTreeMap<u64, Tree>,
    /// Those that may have work, or names to forget.
    busy: BTreeSet<u64>,
    /// Those that are not to get the current record.
    muted: BTreeSet<u64>,
}

impl Trees {
    /// Installs a Watch, and begins its tree if it is recursive. A failure changes nothing.
    pub fn install(&mut self, instance: &mut Instance, serial: u64, request: &Request) -> Result<()> {
        let root = instance.install(serial, request)?;
        if request.excluded.is_none() {
            return Ok(());
        }
        let mut tree = Tree::new(serial, request, root);
        if let Err(message) = tree.begin(instance) {
            tree.end(instance);
            instance.forget(serial);
            instance.remove_later(root);
            return Err(Failure::Message(message));
        }
        self.all.insert(serial, tree);
        self.busy.insert(serial);
        Ok(())
    }

    pub fn remove(&mut self, instance: &mut Instance, serial: u64) {
        self.busy.remove(&serial);
        self.all.remove(&serial).into_iter().for_each(|tree| tree.end(instance));
    }

    pub fn has_work(&self) -> bool {
        self.busy.iter().any(|serial| self.all[serial].has_work())
    }

    /// Shows a record to every tree that covers its folder, before any callback can die of it.
    pub fn update(&mut self, instance: &mut Instance, record: &Record<'_>) {
        self.muted.clear();
        if self.all.is_empty() {
            return;
        }
        for serial in instance.watches_of(record.wd).collect::<Vec<_>>() {
            let Some(tree) = self.all.get_mut(&serial) else { continue };
            self.muted.extend((!tree.update(instance, record)).then_some(serial));
            self.busy.extend(tree.has_work().then_some(serial));
        }
    }

    pub fn is_muted(&self, serial: u64) -> bool {
        self.muted.contains(&serial)
    }

    /// The full path that a record is about; `None` unless the Watch is recursive.
    pub fn path(&self, serial: u64, record: &Record<'_>) -> Option<Vec<u8>> {
        self.all.get(&serial)?.path(record)
    }

    pub fn recover_from_overflow(&mut self, instance: &mut Instance) {
        self.all.values_mut().for_each(|tree| tree.recover_from_overflow(instance));
        self.busy.extend(self.all.keys());
    }

    pub fn has_notice(&self) -> bool {
        self.busy.iter().any(|serial| !self.all[serial].notices.is_empty())
    }

    pub fn take_notice(&mut self) -> Option<(u64, Notice)> {
        self.busy.iter().find_map(|&serial| Some((serial, self.all.get_mut(&serial)?.notices.pop_front()?)))
    }

    /// No record waits, here or in the kernel.
    pub fn note_empty_queue(&mut self) {
        self.busy.retain(|serial| {
            self.all.get_mut(serial).is_some_and(|tree| {
                tree.forget_reported();
                tree.has_work()
            })
        });
    }

    /// One turn's scanning.
    pub fn scan(&mut self, instance: &mut Instance, is_behind: bool) -> std::result::Result<(), String> {
        let mut budget = if is_behind { SCAN_BUDGET_WHEN_BEHIND } else { SCAN_BUDGET };
        let mut scan =
            |serial| self.all.get_mut(serial).map_or(Ok(()), |tree| tree.scan(instance, &mut budget));
        self.busy.iter().try_for_each(&mut scan)
    }
}
