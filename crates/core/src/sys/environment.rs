//! Changing the environment while another thread may be inside getenv(3).
//!
//! The host changes the environment in place, and frees what it replaces. So while there is a [`Reader`],
//! it [stages](stage) each change here, which publishes a new array and frees nothing. Afterwards it
//! [takes the changes back](take_staged), and repeats them on its own array.

use super::fork::ForkEpoch;
use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Past this, a change waits for the readers, so that memory stays bounded if they never pause.
const MAX_STAGED_BYTES: usize = 32 << 20;

unsafe extern "C" {
    safe static environ: AtomicPtr<AtomicPtr<c_char>>;
}

static READERS: AtomicUsize = AtomicUsize::new(0);

/// Held for a lookup on another thread: the C library and its name-service modules call getenv(3).
pub struct Reader(ForkEpoch);

impl Reader {
    /// To be called on the host's thread, so that no change of its own is under way.
    pub fn begin() -> Self {
        READERS.fetch_add(1, SeqCst);
        Self(ForkEpoch::current())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.0.is_current() {
            READERS.fetch_sub(1, SeqCst);
        }
    }
}

/// In a new child, which has none of the threads.
pub(super) fn forget_readers() {
    READERS.store(0, SeqCst);
}

/// Whether another thread may be reading the environment.
pub fn has_readers() -> bool {
    READERS.load(SeqCst) > 0
}

/// Blocks until the lookups in flight have ended.
pub fn wait_for_readers() {
    while has_readers() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// One change, and the environment that it leaves.
#[derive(Default)]
pub struct Change {
    /// `None` clears the environment.
    pub name: Option<CString>,
    /// `None` deletes the name.
    pub value: Option<CString>,
    entry: Option<CString>,
    array: Vec<AtomicPtr<c_char>>,
}

struct Staged {
    hosts_array: AtomicPtr<AtomicPtr<c_char>>,
    changes: VecDeque<Change>,
    bytes: usize,
}

fn staged() -> MutexGuard<'static, Staged> {
    static STAGED: Mutex<Staged> =
        Mutex::new(Staged { hosts_array: AtomicPtr::new(null_mut()), changes: VecDeque::new(), bytes: 0 });
    STAGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The present entries, but for those that start with `prefix`.
fn entries_without(prefix: &[u8]) -> Vec<AtomicPtr<c_char>> {
    let array = environ.load(SeqCst);
    // SAFETY: environ(7) is null, or an array of strings that ends in null. Only this thread changes it.
    unsafe {
        let entries = (0..).map_while(|index| {
            Some(array.as_ref().map(|_| (*array.add(index)).load(SeqCst))?).filter(|entry| !entry.is_null())
        });
        let kept = entries.filter(|&entry| !CStr::from_ptr(entry).to_bytes().starts_with(prefix));
        kept.map(AtomicPtr::new).collect()
    }
}

/// Makes a [`Change`].
pub fn stage(name: Option<&CStr>, value: Option<&CStr>) {
    if staged().bytes >= MAX_STAGED_BYTES {
        wait_for_readers();
    }
    let mut change = Change { name: name.map(Into::into), value: value.map(Into::into), ..Change::default() };
    if let Some(name) = name {
        let prefix = [name.to_bytes(), b"="].concat();
        change.array = entries_without(&prefix);
        change.entry = value.and_then(|value| CString::new([&prefix, value.to_bytes()].concat()).ok());
    }
    let added = change.entry.iter().map(|entry| entry.as_ptr().cast_mut());
    change.array.extend(added.chain([null_mut()]).map(AtomicPtr::new));

    let mut staged = staged();
    let replaced = environ.swap(change.array.as_mut_ptr(), SeqCst);
    if staged.changes.is_empty() {
        staged.hosts_array.store(replaced, SeqCst);
    }
    let text_bytes = change.entry.as_ref().map_or(0, |entry| 2 * entry.count_bytes());
    staged.bytes += size_of::<Change>() + size_of_val(&change.array[..]) + text_bytes;
    staged.changes.push_back(change);
}

/// Puts the host's array back, and gives the oldest change that it lacks. There must be no readers.
pub fn take_staged() -> Option<Change> {
    let mut staged = staged();
    let change = staged.changes.pop_front()?;
    if std::mem::take(&mut staged.bytes) > 0 {
        environ.store(staged.hosts_array.load(SeqCst), SeqCst);
    }
    Some(change)
}
