//! The folders of one recursive Watch, by watch descriptor. No I/O happens here.

use rustc_hash::FxHashMap;
use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

/// Which of the entries that a scan finds the program has not heard of.
#[derive(Clone, Copy)]
pub(super) enum Unreported {
    /// The folder appeared after the Watch began.
    All,
    /// The folder was there when the Watch began, at this time.
    ChangedAfter(SystemTime),
}

#[derive(Default)]
pub(super) struct Folder {
    /// `None` for the root.
    parent: Option<i32>,
    /// The root's is its whole path.
    name: Vec<u8>,
    pub children: HashMap<Vec<u8>, i32>,
    /// Subfolders that could not be watched, and are tried again when their permissions change.
    pub unreadable: HashSet<Vec<u8>>,
    /// `None` once a scan has finished.
    pub unreported: Option<Unreported>,
    /// The names reported as created, while both the scan and the kernel may report them.
    pub reported: Option<HashSet<Vec<u8>>>,
}

pub(super) struct Folders {
    pub root: i32,
    all: FxHashMap<i32, Folder>,
}

impl Folder {
    pub fn new(unreported: Unreported) -> Self {
        Self { unreported: Some(unreported), reported: Some(HashSet::new()), ..Self::default() }
    }

    /// False if the creation of this name has been reported already.
    pub fn note_creation(&mut self, name: &[u8]) -> bool {
        self.reported.as_mut().is_none_or(|reported| reported.insert(name.to_vec()))
    }

    pub fn note_removal(&mut self, name: &[u8]) {
        self.unreadable.remove(name);
        if let Some(reported) = &mut self.reported {
            reported.remove(name);
        }
    }
}

impl Folders {
    pub fn new(root: i32, path: &[u8], unreported: Unreported) -> Self {
        let folder = Folder { name: path.to_vec(), ..Folder::new(unreported) };
        Self { root, all: FxHashMap::from_iter([(root, folder)]) }
    }

    pub fn get(&mut self, wd: i32) -> Option<&mut Folder> {
        self.all.get_mut(&wd)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Folder> {
        self.all.values_mut()
    }

    pub fn below_root(&self) -> impl Iterator<Item = i32> {
        self.all.keys().copied().filter(|&wd| wd != self.root)
    }

    pub fn child(&self, parent: i32, name: &[u8]) -> Option<i32> {
        self.all.get(&parent)?.children.get(name).copied()
    }

    /// The folder, and then each one above it.
    fn ancestry(&self, wd: i32) -> impl Iterator<Item = i32> {
        std::iter::successors(Some(wd), |wd| self.all.get(wd)?.parent)
    }

    pub fn is_within(&self, wd: i32, ancestor: i32) -> bool {
        self.ancestry(wd).any(|above| above == ancestor)
    }

    /// The full path of a folder, or of an entry in it.
    pub fn path(&self, wd: i32, entry: Option<&[u8]>) -> Option<Vec<u8>> {
        let folders = self.ancestry(wd).map(|wd| self.all.get(&wd).map(|folder| &folder.name[..]));
        let names = entry.into_iter().map(Some).chain(folders).collect::<Option<Vec<_>>>()?;
        let mut path = Vec::new();
        for name in names.into_iter().rev() {
            if !path.is_empty() && !path.ends_with(b"/") {
                path.push(b'/');
            }
            path.extend(name);
        }
        Some(path)
    }

    /// Adds a folder or moves it. Returns the one whose place it took. `parent` must not lie within it.
    pub fn place(&mut self, wd: i32, parent: i32, name: &[u8], unreported: Unreported) -> Option<i32> {
        self.unlink(wd);
        let folder = self.all.entry(wd).or_insert_with(|| Folder::new(unreported));
        (folder.parent, folder.name) = (Some(parent), name.to_vec());
        self.all.get_mut(&parent)?.children.insert(name.to_vec(), wd)
    }

    /// Frees a folder's name in its parent. It keeps its path.
    pub fn unlink(&mut self, wd: i32) {
        let Some(Folder { parent: Some(parent), name, .. }) = self.all.get(&wd) else { return };
        if self.child(*parent, name) == Some(wd) {
            let (parent, name) = (*parent, name.clone());
            self.all.entry(parent).and_modify(|parent| _ = parent.children.remove(&name));
        }
    }

    /// Forgets a folder and all below it, and returns their watch descriptors.
    pub fn remove(&mut self, wd: i32) -> Vec<i32> {
        self.unlink(wd);
        let (mut waiting, mut removed) = (vec![wd], Vec::new());
        while let Some(wd) = waiting.pop() {
            if let Some(folder) = self.all.remove(&wd) {
                waiting.extend(folder.children.into_values());
                removed.push(wd);
            }
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_follow_a_move_and_end_with_a_removal() {
        let mut folders = Folders::new(1, b"/", Unreported::All);
        for (wd, parent, name) in [(2, 1, b"a"), (3, 2, b"b"), (4, 1, b"c")] {
            assert_eq!(folders.place(wd, parent, name, Unreported::All), None);
        }
        assert_eq!(folders.path(3, Some(b"f")).unwrap(), b"/a/b/f");
        assert_eq!(folders.place(2, 1, b"c", Unreported::All), Some(4));
        assert_eq!(folders.remove(4), [4]);
        assert_eq!((folders.path(3, None).unwrap(), folders.child(1, b"a")), (b"/c/b".to_vec(), None));
        assert_eq!((folders.remove(2), folders.path(3, None)), (vec![2, 3], None));
    }
}
