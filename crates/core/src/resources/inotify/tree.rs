//! Keeping one recursive Watch's kernel watches in step with its folders.
//!
//! Records come late, so a path made from them may be stale. A record therefore only queues a visit, and
//! the visit believes the kernel: whichever inode the path names then is put in that place. A visit that
//! met a rename is made good by the visit that the rename's own record queues.

use super::folders::{Folders, Unreported};
use super::instance::{Instance, describe_failure};
use super::watch::Request;
use crate::codec::inotify_record::Record;
use crate::sys::Errno;
use crate::sys::inotify::{IN_ACCESS, IN_ATTRIB, IN_CLOSE_NOWRITE, IN_CLOSE_WRITE, IN_MODIFY, IN_OPEN};
use crate::sys::inotify::{IN_CREATE, IN_DELETE, IN_MOVE_SELF, IN_MOVED_FROM, IN_MOVED_TO};
use crate::sys::inotify::{IN_DONT_FOLLOW, IN_IGNORED, IN_ISDIR};
use crate::sys::time::file_time;
use std::collections::{HashSet, VecDeque};
use std::ffi::{CString, OsStr};
use std::fs::{self, DirEntry, ReadDir};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A scan's budget counts entries. Opening a folder costs this many.
const FOLDER_COST: usize = 8;
/// What is scanned before `watch` returns.
const FIRST_BUDGET: usize = 2048;
/// What a file that a scan found is said to have undergone.
const WRITTEN: u32 = IN_MODIFY | IN_CLOSE_WRITE;

/// What a tree has to tell its Watch, apart from the kernel's records.
pub(super) enum Notice {
    Found {
        mask: u32,
        name: Vec<u8>,
        path: Vec<u8>,
    },
    Unreadable(String),
    Ready,
    /// The paths below the root are no longer true, so the Watch ends.
    RootMoved,
}

/// Why a folder is visited.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    /// Nothing is done if it is known.
    Appeared,
    /// It is listed even if it is known, as a visit below it may have used the old path.
    Renamed,
    /// The same, and subfolders that are no longer there are forgotten.
    Overflow,
}

struct Visit {
    /// The parent and the name; `None` for the root.
    place: Option<(i32, Vec<u8>)>,
    unreported: Unreported,
    reason: Reason,
}

struct Listing {
    wd: i32,
    entries: ReadDir,
    reason: Reason,
    /// After an overflow, the known subfolders that have not turned up yet.
    missing: HashSet<Vec<u8>>,
}

/// A scan fails with a message for the program.
type Scanned = Result<(), String>;

pub(super) struct Tree {
    serial: u64,
    request: Request,
    folders: Folders,
    visits: VecDeque<Visit>,
    listing: Option<Listing>,
    /// Folders between their `IN_MOVED_FROM` and their `IN_MOVE_SELF`, with the rename's cookie.
    moving: Vec<(i32, u32)>,
    /// Folders whose scan has finished, and that keep their `reported` until the kernel's queue is empty.
    scanned: Vec<i32>,
    /// `watch` has returned, so the program may have changed files.
    is_reporting: bool,
    is_ready: bool,
    pub notices: VecDeque<Notice>,
}

impl Tree {
    /// `root` is the watch descriptor of the request's own path.
    pub fn new(serial: u64, request: &Request, root: i32) -> Self {
        let unreported = Unreported::ChangedAfter(SystemTime::now());
        Self {
            serial,
            request: request.clone(),
            folders: Folders::new(root, request.path.to_bytes(), unreported),
            visits: [Visit { place: None, unreported, reason: Reason::Appeared }].into(),
            listing: None,
            moving: Vec::new(),
            scanned: Vec::new(),
            is_reporting: false,
            is_ready: false,
            notices: VecDeque::new(),
        }
    }

    /// Scans a small tree whole. In a large one it goes on for up to a tick of the kernel, until file
    /// times have passed the start: only then can they tell later changes from earlier ones.
    pub fn begin(&mut self, instance: &mut Instance) -> Scanned {
        let start = SystemTime::now();
        self.scan(instance, &mut { FIRST_BUDGET })?;
        while self.is_scanning() && file_time() <= start {
            self.scan(instance, &mut { 8 * FOLDER_COST })?;
        }
        self.is_reporting = true;
        Ok(())
    }

    /// Gives up every folder but the root.
    pub fn end(self, instance: &mut Instance) {
        self.folders.below_root().for_each(|wd| instance.remove_folder(self.serial, wd));
    }

    pub fn is_scanning(&self) -> bool {
        self.listing.is_some() || !self.visits.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.is_scanning() || !self.notices.is_empty()
    }

    pub fn path(&self, record: &Record<'_>) -> Option<Vec<u8>> {
        self.folders.path(record.wd, record.name)
    }

    /// Takes note of a record, and says whether the Watch is to get it.
    pub fn update(&mut self, instance: &mut Instance, record: &Record<'_>) -> bool {
        let is_for_watch = match record.name {
            Some(name) => self.update_entry(instance, record, name),
            None => self.update_folder(instance, record),
        };
        // Our own scans open and read folders.
        is_for_watch
            && !(record.mask & IN_ISDIR != 0 && record.mask & (IN_OPEN | IN_ACCESS | IN_CLOSE_NOWRITE) != 0)
    }

    /// Below the root, the parent has a record of the same change.
    fn update_folder(&mut self, instance: &mut Instance, &Record { wd, mask, .. }: &Record<'_>) -> bool {
        let has_left = mask & IN_MOVE_SELF != 0 && self.moving.iter().any(|&(moving, _)| moving == wd);
        if wd == self.folders.root {
            self.notices.extend((mask & IN_MOVE_SELF != 0).then_some(Notice::RootMoved));
        } else if has_left || mask & IN_IGNORED != 0 {
            self.forget(instance, wd);
        }
        wd == self.folders.root
    }

    fn update_entry(&mut self, instance: &mut Instance, record: &Record<'_>, name: &[u8]) -> bool {
        let Some(folder) = self.folders.get(record.wd) else { return false };
        let is_new = record.mask & (IN_CREATE | IN_MOVED_TO) == 0 || folder.note_creation(name);
        if record.mask & (IN_DELETE | IN_MOVED_FROM) != 0 {
            folder.note_removal(name);
        }
        let may_be_readable = record.mask & IN_ATTRIB != 0 && folder.unreadable.remove(name);
        match record.mask ^ IN_ISDIR {
            IN_MOVED_FROM => self.begin_move(record, name),
            IN_MOVED_TO => self.finish_move(instance, record, name),
            change if change == IN_CREATE || may_be_readable => {
                self.queue_visit(record.wd, name, Unreported::All, Reason::Appeared);
            }
            _ => {}
        }
        is_new || record.mask & IN_CREATE == 0
    }

    fn begin_move(&mut self, record: &Record<'_>, name: &[u8]) {
        if let Some(wd) = self.folders.child(record.wd, name) {
            self.folders.unlink(wd);
            self.moving.push((wd, record.cookie));
        }
    }

    fn finish_move(&mut self, instance: &mut Instance, record: &Record<'_>, name: &[u8]) {
        let moved = self.moving.iter().find(|&&(_, cookie)| cookie == record.cookie);
        if let Some(&(wd, _)) = moved.filter(|_| !self.excludes(name)) {
            self.place(instance, wd, record.wd, name, Unreported::All);
        }
        self.queue_visit(record.wd, name, Unreported::All, Reason::Renamed);
    }

    /// Records were lost, so every folder is listed again.
    pub fn recover_from_overflow(&mut self, instance: &mut Instance) {
        while let Some((wd, _)) = self.moving.pop() {
            self.forget(instance, wd);
        }
        self.folders.iter_mut().filter_map(|folder| folder.reported.as_mut()).for_each(HashSet::clear);
        self.visits.push_back(Visit { place: None, unreported: Unreported::All, reason: Reason::Overflow });
    }

    /// The kernel's queue is empty, so no record can repeat what a finished scan reported.
    pub fn forget_reported(&mut self) {
        for wd in std::mem::take(&mut self.scanned) {
            if let Some(folder) = self.folders.get(wd).filter(|folder| folder.unreported.is_none()) {
                folder.reported = None;
            }
        }
    }

    fn excludes(&self, name: &[u8]) -> bool {
        self.request.excluded.as_ref().is_some_and(|names| names.iter().any(|excluded| excluded == name))
    }

    fn queue_visit(&mut self, parent: i32, name: &[u8], unreported: Unreported, reason: Reason) {
        if !self.excludes(name) {
            self.visits.push_back(Visit { place: Some((parent, name.to_vec())), unreported, reason });
        }
    }

    /// False if that would put a folder below itself, as a bind mount can.
    fn place(
        &mut self,
        instance: &mut Instance,
        wd: i32,
        parent: i32,
        name: &[u8],
        unreported: Unreported,
    ) -> bool {
        if self.folders.is_within(parent, wd) {
            return false;
        }
        self.moving.retain(|&(moving, _)| moving != wd);
        if let Some(replaced) = self.folders.place(wd, parent, name, unreported) {
            self.forget(instance, replaced);
        }
        true
    }

    fn forget(&mut self, instance: &mut Instance, wd: i32) {
        self.folders.remove(wd).into_iter().for_each(|wd| instance.remove_folder(self.serial, wd));
        self.moving.retain(|&(moving, _)| self.folders.get(moving).is_some());
    }

    /// Scans until it is done or the budget is spent.
    pub fn scan(&mut self, instance: &mut Instance, budget: &mut usize) -> Scanned {
        while *budget > 0 {
            if let Some(mut listing) = self.listing.take() {
                *budget -= 1;
                match listing.entries.next() {
                    Some(Ok(entry)) => {
                        self.note_entry(&mut listing, &entry);
                        self.listing = Some(listing);
                    }
                    Some(Err(error)) => {
                        self.fail(&self.folders.path(listing.wd, None).unwrap_or_default(), error.into())?;
                    }
                    None => self.finish_listing(instance, listing),
                }
            } else if let Some(visit) = self.visits.pop_front() {
                *budget = budget.saturating_sub(FOLDER_COST);
                self.visit(instance, visit)?;
            } else {
                break;
            }
        }
        if !self.is_scanning() && !std::mem::replace(&mut self.is_ready, true) {
            self.notices.push_back(Notice::Ready);
        }
        Ok(())
    }

    fn visit(&mut self, instance: &mut Instance, Visit { place, unreported, reason }: Visit) -> Scanned {
        let Some((parent, name)) = place else { return self.begin_listing(self.folders.root, reason) };
        let Some(Ok(path)) = self.folders.path(parent, Some(&name)).map(CString::new) else { return Ok(()) };
        let wd = match instance.add_folder(self.serial, &path, self.request.kernel_mask() | IN_DONT_FOLLOW) {
            Ok(wd) => wd,
            Err(errno) => {
                if let Some(folder) = self.folders.get(parent).filter(|_| errno == Errno::EACCES) {
                    folder.unreadable.insert(name);
                }
                return self.fail(path.as_bytes(), errno);
            }
        };
        let is_known = self.folders.child(parent, &name) == Some(wd);
        let needs_listing = match is_known {
            true => reason != Reason::Appeared,
            false => self.place(instance, wd, parent, &name, unreported),
        };
        if needs_listing { self.begin_listing(wd, reason) } else { Ok(()) }
    }

    fn begin_listing(&mut self, wd: i32, reason: Reason) -> Scanned {
        let Some(path) = self.folders.path(wd, None) else { return Ok(()) };
        match fs::read_dir(OsStr::from_bytes(&path)) {
            Ok(entries) => {
                let folder = self.folders.get(wd).filter(|_| reason == Reason::Overflow);
                let missing = folder.into_iter().flat_map(|folder| folder.children.keys().cloned()).collect();
                self.listing = Some(Listing { wd, entries, reason, missing });
                Ok(())
            }
            Err(error) => self.fail(&path, error.into()),
        }
    }

    fn note_entry(&mut self, listing: &mut Listing, entry: &DirEntry) {
        let (Some(folder), Ok(kind)) = (self.folders.get(listing.wd), entry.file_type()) else { return };
        let (name, unreported) = (entry.file_name().into_vec(), folder.unreported);
        let change = match unreported.filter(|_| self.is_reporting) {
            Some(Unreported::All) => Some(IN_CREATE),
            Some(Unreported::ChangedAfter(time)) => change_after(entry, time),
            None => None,
        };
        let is_due =
            |&change: &u32| if change == IN_CREATE { folder.note_creation(&name) } else { kind.is_file() };
        let details = if kind.is_dir() { IN_ISDIR } else { WRITTEN * u32::from(kind.is_file()) };
        let mask =
            change.filter(is_due).map(|change| change | details).filter(|&mask| self.request.wants(mask));
        if let Some((mask, path)) =
            mask.and_then(|mask| Some((mask, self.folders.path(listing.wd, Some(&name))?)))
        {
            self.notices.push_back(Notice::Found { mask, name: name.clone(), path });
        }
        if kind.is_dir() {
            listing.missing.remove(&name);
            self.queue_visit(listing.wd, &name, unreported.unwrap_or(Unreported::All), listing.reason);
        }
    }

    fn finish_listing(&mut self, instance: &mut Instance, Listing { wd, missing, .. }: Listing) {
        if let Some(folder) = self.folders.get(wd) {
            self.scanned.extend(folder.unreported.take().map(|_| wd));
        }
        for name in missing {
            self.folders.child(wd, &name).into_iter().for_each(|gone| self.forget(instance, gone));
        }
    }

    /// A folder that has gone is no failure: a record will say where it went.
    fn fail(&mut self, path: &[u8], errno: Errno) -> Scanned {
        match errno {
            Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP => {}
            Errno::EACCES | Errno::ENAMETOOLONG => {
                self.notices.push_back(Notice::Unreadable(describe_failure(path, errno)));
            }
            _ => return Err(describe_failure(path, errno)),
        }
        Ok(())
    }
}

/// `IN_CREATE` or `IN_MODIFY`, if the entry's times show that it has undergone one.
fn change_after(entry: &DirEntry, time: SystemTime) -> Option<u32> {
    let file = entry.metadata().ok()?;
    let changed = UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
    (changed > time).then(|| if file.created().unwrap_or(changed) > time { IN_CREATE } else { IN_MODIFY })
}
