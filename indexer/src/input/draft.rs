//! One event's fields, held until the whole event has been read.

use super::value::{Kind, Value};
use crate::rows::Slot;

/// Far more than a table has columns, and as many as a line of CSV has fields.
pub(super) const MAX_STRAYS: usize = 16_384;
/// The room for copies that outlives a record.
const KEPT_BYTES: usize = 1 << 20;

/// Where a value's bytes are: in the record, or among the draft's copies.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    kind: Kind,
    is_copy: bool,
    start: usize,
    end: usize,
}

impl Cell {
    pub(super) fn is_null(self) -> bool {
        self.kind == Kind::Null
    }
}

/// A field that has no slot of its own yet.
#[derive(Clone, Copy)]
pub(super) struct Stray {
    pub(super) name: Cell,
    pub(super) value: Cell,
    /// The slot whose name it nearly has. Without one, it is undiscovered.
    pub(super) variant_of: Option<Slot>,
}

#[derive(Default)]
pub(super) struct Draft {
    /// By slot. `None` is a field that the event lacks.
    pub(super) slots: Vec<Option<Cell>>,
    pub(super) strays: Vec<Stray>,
    /// Whether more came than [`MAX_STRAYS`].
    pub(super) has_dropped_strays: bool,
    copies: Vec<u8>,
}

impl Draft {
    pub(super) fn begin(&mut self, slots: usize) {
        self.slots.clear();
        self.slots.resize(slots, None);
        self.strays.clear();
        self.has_dropped_strays = false;
        self.copies.clear();
    }

    pub(super) fn add_stray(&mut self, stray: Stray) {
        if self.strays.len() < MAX_STRAYS {
            self.strays.push(stray);
        } else {
            self.has_dropped_strays = true;
        }
    }

    /// Gives back the room that an unusual record took.
    #[inline]
    pub(super) fn shrink(&mut self) {
        if self.copies.capacity() > KEPT_BYTES {
            self.copies = Vec::new();
        }
    }

    /// Copies the value only if it is not a part of `record`, as when it had escapes.
    #[inline]
    pub(super) fn keep(&mut self, record: &[u8], Value { kind, bytes }: Value<'_>) -> Cell {
        let start = bytes.as_ptr().addr().wrapping_sub(record.as_ptr().addr());
        if start < record.len() {
            return Cell { kind, is_copy: false, start, end: start + bytes.len() };
        }
        let start = self.copies.len();
        self.copies.extend_from_slice(bytes);
        Cell { kind, is_copy: true, start, end: self.copies.len() }
    }

    #[inline]
    pub(super) fn value<'a>(&'a self, record: &'a [u8], cell: Cell) -> Value<'a> {
        Value { kind: cell.kind, bytes: &(if cell.is_copy { &self.copies } else { record })[cell.start..cell.end] }
    }

    /// A field that the event lacks is null.
    #[inline]
    pub(super) fn slot<'a>(&'a self, record: &'a [u8], slot: Slot) -> Value<'a> {
        self.slots[slot].map_or(Value::NULL, |cell| self.value(record, cell))
    }
}
