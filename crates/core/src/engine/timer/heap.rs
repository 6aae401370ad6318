//! An indexed four-way minimum heap. Four children fill one cache line, and halve the depth.

const ARITY: usize = 4;

/// A timer's place in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub deadline: u64,
    /// Breaks ties: first scheduled, first delivered.
    pub sequence: u32,
    pub timer: u32,
}

impl Entry {
    #[inline]
    pub fn key(&self) -> u128 {
        u128::from(self.deadline) << 64 | u128::from(self.sequence)
    }
}

/// Is told where each timer's entry now stands, so that it can be found without a search.
pub(crate) trait Positions {
    fn place(&mut self, timer: u32, position: u32);
}

#[derive(Default)]
pub(crate) struct Heap(Vec<Entry>);

impl Heap {
    #[inline]
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub fn take(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.0)
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry, positions: &mut impl Positions) {
        self.0.push(entry);
        self.rise(self.0.len() - 1, entry, positions);
    }

    #[inline(always)]
    pub fn remove(&mut self, position: u32, positions: &mut impl Positions) {
        if let Some(last) = self.0.pop().filter(|_| (position as usize) < self.0.len()) {
            self.replace(position, last, positions);
        }
    }

    #[inline]
    pub fn replace(&mut self, position: u32, entry: Entry, positions: &mut impl Positions) {
        let position = position as usize;
        if entry.key() < self.0[position].key() {
            self.rise(position, entry, positions);
        } else {
            self.sink(position, entry, positions);
        }
    }

    #[inline(always)]
    fn rise(&mut self, mut hole: usize, entry: Entry, positions: &mut impl Positions) {
        while hole > 0 {
            let parent = (hole - 1) / ARITY;
            if self.0[parent].key() < entry.key() {
                break;
            }
            self.put(hole, self.0[parent], positions);
            hole = parent;
        }
        self.put(hole, entry, positions);
    }

    fn sink(&mut self, mut hole: usize, entry: Entry, positions: &mut impl Positions) {
        while let Some(child) = self.least_child(hole).filter(|&child| self.0[child].key() < entry.key()) {
            self.put(hole, self.0[child], positions);
            hole = child;
        }
        self.put(hole, entry, positions);
    }

    #[inline]
    fn least_child(&self, parent: usize) -> Option<usize> {
        let first = parent * ARITY + 1;
        let children = self.0.get(first..)?;
        let least = match children.first_chunk::<ARITY>() {
            // Two rounds without branches, which would be guessed wrong half the time.
            Some(four) => {
                let left = usize::from(four[1].key() < four[0].key());
                let right = 2 + usize::from(four[3].key() < four[2].key());
                if four[right].key() < four[left].key() { right } else { left }
            }
            None => (0..children.len()).min_by_key(|&child| children[child].key())?,
        };
        Some(first + least)
    }

    #[inline]
    fn put(&mut self, position: usize, entry: Entry, positions: &mut impl Positions) {
        self.0[position] = entry;
        positions.place(entry.timer, position as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    impl Positions for Vec<u32> {
        fn place(&mut self, timer: u32, position: u32) {
            self[timer as usize] = position;
        }
    }

    #[test]
    fn the_root_is_the_least_entry_after_any_mix_of_operations() {
        let (mut heap, mut positions, mut model) = (Heap::default(), vec![0; 200], BTreeMap::new());
        let mut seed = 1u64;
        for sequence in 0..20_000 {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let entry = Entry { deadline: (seed >> 20) % 50, sequence, timer: (seed >> 40) as u32 % 200 };
            let position = positions[entry.timer as usize];
            match model.insert(entry.timer, entry) {
                None => heap.push(entry, &mut positions),
                Some(_) if seed >> 63 == 0 => heap.replace(position, entry, &mut positions),
                Some(old) => {
                    assert_eq!(heap.entries()[position as usize], old);
                    heap.remove(position, &mut positions);
                    model.remove(&entry.timer);
                }
            }
            assert_eq!(heap.entries().first(), model.values().min_by_key(|entry| entry.key()));
        }
    }
}
