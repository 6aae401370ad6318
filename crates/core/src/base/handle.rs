//! Handles, and the tables that they index.

use slab::Slab;

/// The host's token for one of its objects. The core only hands it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Owner(pub u64);

impl Owner {
    /// For what the host does not know about.
    pub const NOBODY: Self = Self(0);
}

/// The table that a handle belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No table.
    Nothing,
    /// Loops.
    Loop,
    /// Timers, and the alarms of resources.
    Timer,
    /// Registrations made by `watch`.
    Watch,
    /// Registrations made by `io`.
    Io,
    /// Calls queued by `defer`.
    Deferred,
    /// Everything that implements `Resource`.
    Resource,
    /// One-shot operations.
    Operation,
}

/// A kind, a generation and an index. Once its slot is emptied, a handle finds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Handle(pub u64);

const GENERATION_MASK: u32 = (1 << 28) - 1;
const KIND_SHIFT: u32 = 28;

impl Handle {
    /// Finds nothing in any table.
    pub const NONE: Self = Self(0);

    #[inline]
    fn new(tag: u32, index: usize) -> Self {
        Self(u64::from(tag) << 32 | index as u64)
    }

    /// Stands for a kind as a whole.
    pub(crate) const fn of_kind(kind: Kind) -> Self {
        Self((kind as u64) << (32 + KIND_SHIFT) | u32::MAX as u64)
    }

    /// Which table to look in.
    #[inline]
    pub fn kind(self) -> Kind {
        match self.tag() >> KIND_SHIFT {
            1 => Kind::Loop,
            2 => Kind::Timer,
            3 => Kind::Watch,
            4 => Kind::Io,
            5 => Kind::Deferred,
            6 => Kind::Resource,
            7 => Kind::Operation,
            _ => Kind::Nothing,
        }
    }

    #[inline]
    pub(crate) fn index(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    fn tag(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

struct Slot<T> {
    /// The upper half of the one handle that matches.
    tag: u32,
    value: T,
}

/// A slab in which each insertion gets a new generation, so that a stale handle finds nothing.
pub(crate) struct Table<T> {
    slots: Slab<Slot<T>>,
    /// The kind, and the generation of the next insertion.
    next_tag: u32,
}

impl<T> Table<T> {
    pub fn new(kind: Kind) -> Self {
        Self { slots: Slab::new(), next_tag: (kind as u32) << KIND_SHIFT }
    }

    #[inline]
    pub fn insert(&mut self, value: T) -> Handle {
        let tag = self.next_tag;
        self.next_tag = tag & !GENERATION_MASK | (tag + 1) & GENERATION_MASK;
        Handle::new(tag, self.slots.insert(Slot { tag, value }))
    }

    #[inline]
    pub fn remove(&mut self, handle: Handle) -> Option<T> {
        self.get(handle)?;
        self.slots.try_remove(handle.index() as usize).map(|slot| slot.value)
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Option<&T> {
        let slot = self.slots.get(handle.index() as usize)?;
        (slot.tag == handle.tag()).then_some(&slot.value)
    }

    #[inline]
    pub fn get_mut(&mut self, handle: Handle) -> Option<&mut T> {
        let slot = self.slots.get_mut(handle.index() as usize)?;
        (slot.tag == handle.tag()).then_some(&mut slot.value)
    }

    /// By bare index, for links that are always cut before their slot is emptied.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> &mut T {
        &mut self.slots.get_mut(index as usize).expect("a link outlived its slot").value
    }

    /// [`Handle::NONE`] for an empty slot.
    #[inline]
    pub fn handle_at(&self, index: u32) -> Handle {
        self.slots.get(index as usize).map_or(Handle::NONE, |slot| Handle::new(slot.tag, index as usize))
    }

    /// Where `get` looks first. Only for a prefetch: the index need not exist.
    #[inline]
    pub fn location(&self, index: u32) -> *const u8 {
        self.slots.get(index as usize).map_or(std::ptr::null(), |slot| std::ptr::from_ref(slot).cast())
    }

    pub fn handles(&self) -> Vec<Handle> {
        self.slots.iter().map(|(index, slot)| Handle::new(slot.tag, index)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_handle_finds_nothing_after_its_slot_is_reused() {
        let mut table = Table::new(Kind::Watch);
        let old = table.insert("old");
        assert_eq!(table.remove(old), Some("old"));
        let new = table.insert("new");
        assert_eq!((old.index(), new.kind()), (new.index(), Kind::Watch));
        assert_eq!((table.get(old), table.get(new)), (None, Some(&"new")));
        assert_eq!(table.remove(old), None);
    }

    #[test]
    fn a_handle_of_another_kind_finds_nothing() {
        let (mut watches, mut timers) = (Table::new(Kind::Watch), Table::new(Kind::Timer));
        let watch = watches.insert(1);
        timers.insert(2);
        assert_eq!((timers.get(watch), timers.get(Handle::NONE)), (None, None));
    }
}
