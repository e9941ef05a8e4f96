//! The newest offset of each key, in a fixed amount of memory.
//!
//! A key is known by 128 bits of SipHash under a secret of this map's own. So no producer can make two keys collide,
//! and chance does so once in 10^25 maps of six million.

use std::hash::BuildHasher;

use ringmill_wire::Offset;
use siphasher::sip128::SipHasher13;

/// The hash, then the distance from the first offset plus one. All zeros is a free slot.
type Slot = [u32; 5];
const DISTANCE: usize = 4;

pub(super) struct KeyMap {
    hasher: SipHasher13,
    first: Offset,
    slots: Vec<Slot>,
    room: usize,
    is_empty: bool,
}

impl KeyMap {
    /// For `offsets` records from `first` on. It holds a key at least, so that every pass gets somewhere.
    pub(super) fn new(first: Offset, offsets: i64, max_bytes: usize) -> Self {
        #[expect(clippy::disallowed_types, reason = "the secret must be the system's, and no outcome depends on it")]
        let secret = std::hash::RandomState::new();
        let wanted = usize::try_from(offsets).unwrap_or(0).saturating_mul(2);
        let count = wanted.min(max_bytes / size_of::<Slot>()).max(2);
        Self {
            hasher: SipHasher13::new_with_keys(secret.hash_one(0), secret.hash_one(1)),
            first,
            // Fresh zeros come from the allocator untouched, so a page costs nothing until a key lands in it.
            slots: vec![[0; 5]; count],
            room: count - count.div_ceil(8),
            is_empty: true,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Notes a key's offset, which is later than all before it. False if there is no room for it.
    pub(super) fn put(&mut self, key: &[u8], offset: Offset) -> bool {
        if self.is_empty {
            self.first = offset;
        }
        let Ok(distance) = u32::try_from(offset - self.first + 1) else { return false };
        let (place, [a, b, c, d]) = self.find(key);
        if self.slots[place][DISTANCE] == 0 {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        self.slots[place] = [a, b, c, d, distance];
        self.is_empty = false;
        true
    }

    /// Whether a later record has this key.
    pub(super) fn supersedes(&self, key: &[u8], offset: Offset) -> bool {
        let distance = self.slots[self.find(key).0][DISTANCE];
        distance != 0 && self.first + i64::from(distance - 1) > offset
    }

    /// The key's slot or the free one that it would take, and its hash.
    fn find(&self, key: &[u8]) -> (usize, [u32; 4]) {
        let (low, high) = self.hasher.hash(key).as_u64();
        let hash = [low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32];
        let mut place = ((u128::from(low) * self.slots.len() as u128) >> 64) as usize;
        while self.slots[place][DISTANCE] != 0 && self.slots[place][..DISTANCE] != hash {
            place = if place + 1 == self.slots.len() { 0 } else { place + 1 };
        }
        (place, hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_refuses_new_keys_and_updates_known_ones() {
        let mut map = KeyMap::new(Offset(10), 1_000, 80 * size_of::<Slot>());
        let taken = (10..1_000i64).take_while(|at| map.put(&at.to_be_bytes(), Offset(*at))).count();
        assert_eq!(taken, 70);
        assert!(map.put(&10i64.to_be_bytes(), Offset(90)));
        assert!(map.supersedes(&10i64.to_be_bytes(), Offset(89)));
        assert!(!map.supersedes(&10i64.to_be_bytes(), Offset(90)));
        assert!(!map.supersedes(b"unknown", Offset(0)));
    }

    #[test]
    fn an_offset_too_far_from_the_first_ends_the_map() {
        let mut map = KeyMap::new(Offset(0), i64::MAX, 1_000);
        assert!(map.put(b"a", Offset(1 << 40)));
        assert!(!map.put(b"a", Offset((1 << 40) + i64::from(u32::MAX))));
    }
}
