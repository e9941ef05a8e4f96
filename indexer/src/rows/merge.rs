//! The k-way merge of runs and memory, which finishes the rollup.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;

use super::encoding;
use super::memory::Chunks;
use super::run::{Run, RunReader};
use crate::spec::Metric;

enum Source<'a> {
    Run(RunReader<'a>),
    Memory { row: &'a [u8], rest: std::vec::IntoIter<(i64, &'a [u8])> },
}

struct Cursor<'a> {
    time: i64,
    /// Breaks ties by age, so that floats are always added in the same order.
    age: usize,
    rollup: Option<&'a [Metric]>,
    source: Source<'a>,
}

impl Cursor<'_> {
    fn row(&self) -> &[u8] {
        match &self.source {
            Source::Run(reader) => reader.row(),
            Source::Memory { row, .. } => row,
        }
    }

    fn key(&self) -> Option<&[u8]> {
        self.rollup.map(|metrics| encoding::key(self.row(), metrics))
    }

    fn advance(&mut self) -> io::Result<bool> {
        let has_row = match &mut self.source {
            Source::Run(reader) => reader.advance()?,
            Source::Memory { row, rest } => rest.next().map(|(_, next)| *row = next).is_some(),
        };
        if has_row {
            self.time = encoding::time(self.row());
        }
        Ok(has_row)
    }
}

/// Reversed, since the heap puts its greatest first.
impl Ord for Cursor<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.cmp(&self.time).then_with(|| other.key().cmp(&self.key())).then(other.age.cmp(&self.age))
    }
}

impl PartialOrd for Cursor<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor<'_> {}

/// Gives every row in order of time. With `rollup`, rows that have the same key are given as one.
pub(super) fn merge<E: From<io::Error>>(
    runs: &[Run],
    memory: &Chunks,
    rollup: Option<&[Metric]>,
    mut each: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let Some(metrics) = rollup else {
        return interleave(runs, memory, None, each);
    };
    let mut total = Vec::new();
    interleave::<E>(runs, memory, rollup, |row| {
        if total.len() == row.len() && encoding::key(&total, metrics) == encoding::key(row, metrics) {
            encoding::fold(&mut total, row, metrics);
            return Ok(());
        }
        if !total.is_empty() {
            each(&total)?;
        }
        row.clone_into(&mut total);
        Ok(())
    })?;
    if total.is_empty() { Ok(()) } else { each(&total) }
}

fn interleave<E: From<io::Error>>(
    runs: &[Run],
    memory: &Chunks,
    rollup: Option<&[Metric]>,
    mut each: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let in_memory = Source::Memory { row: &[], rest: memory.sorted(rollup).into_iter() };
    let mut heap = BinaryHeap::with_capacity(runs.len() + 1);
    for (age, source) in runs.iter().map(|run| Source::Run(run.reader())).chain([in_memory]).enumerate() {
        let mut cursor = Box::new(Cursor { time: 0, age, rollup, source });
        if cursor.advance()? {
            heap.push(cursor);
        }
    }
    while let Some(mut first) = heap.peek_mut() {
        each(first.row())?;
        if !first.advance()? {
            PeekMut::pop(first);
        }
    }
    Ok(())
}
