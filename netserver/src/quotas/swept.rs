//! A table whose keys come from clients, and which so must forget.

use std::collections::BTreeMap;

const FIRST_SWEEP: usize = 64;

/// It drops the entries that are done with whenever it has doubled, which costs each entry a constant.
pub(crate) struct Swept<K, V> {
    entries: BTreeMap<K, V>,
    sweep_at: usize,
}

impl<K, V> Default for Swept<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), sweep_at: FIRST_SWEEP }
    }
}

impl<K: Ord, V> Swept<K, V> {
    pub(crate) fn entry(&mut self, key: K, new: impl FnOnce() -> V, is_done_with: impl Fn(&V) -> bool) -> &mut V {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, value| !is_done_with(value));
            self.sweep_at = FIRST_SWEEP.max(2 * self.entries.len());
        }
        self.entries.entry(key).or_insert_with(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_that_are_still_needed_take_room() {
        let mut table = Swept::default();
        for key in 0..10_000 {
            table.entry(key, || key, |value| *value >= 10);
        }
        assert!(table.entries.len() <= FIRST_SWEEP);
        assert_eq!(*table.entry(9, || 0, |_| false), 9);
    }
}
