//! The table on a real disk.

mod commits;
mod upkeep;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use deltalake_core::arrow::array::{ArrayRef, AsArray, Int64Array};
use deltalake_core::arrow::datatypes::Int64Type;
use ringmill_wire::TopicId;
use tempfile::TempDir;

use super::*;
use crate::spec::{ColumnType, TIME_COLUMN};
use crate::stream::PartitionKey;

const HOUR: i64 = 3_600_000;

/// A root with an awkward name, and a directory for pauses.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        let disk = Self(TempDir::new().unwrap());
        fs::create_dir(disk.root()).unwrap();
        disk
    }

    fn root(&self) -> PathBuf {
        self.0.path().join("my root %20 100% #1 é?")
    }

    fn path(&self, within: &str) -> PathBuf {
        self.root().join("events").join(within)
    }

    fn entry(&self, version: u64) -> PathBuf {
        self.path(&format!("_delta_log/{version:020}.json"))
    }

    fn open(&self) -> Result<Table, TableError> {
        Table::open(&self.root(), "events", Pauses::new(Some(self.0.path().to_owned())))
    }

    /// A table whose partition 0 starts at offset 0.
    fn begun(&self) -> Table {
        let table = self.open().unwrap();
        assert!(table.begin(0, &at(0)).unwrap());
        table
    }

    /// Runs `meanwhile` while `work` is held at `step`.
    fn holding<T: Send>(&self, step: &str, work: impl FnOnce() -> T + Send, meanwhile: impl FnOnce()) -> T {
        fs::write(self.0.path().join(step), "").unwrap();
        let held = self.0.path().join(format!("{step}.held"));
        std::thread::scope(|scope| {
            let worker = scope.spawn(work);
            let deadline = Instant::now() + Duration::from_secs(120);
            while !held.exists() {
                assert!(Instant::now() < deadline && !worker.is_finished(), "{step} was not reached");
                std::thread::sleep(Duration::from_millis(2));
            }
            // Deleted on a panic too, or the scope would wait for ever.
            let release = tempfile::TempPath::try_from_path(&held).unwrap();
            meanwhile();
            drop(release);
            worker.join().unwrap()
        })
    }

    /// Every file below the root, with its content.
    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut found, mut directories) = (BTreeMap::new(), vec![self.root()]);
        while let Some(directory) = directories.pop() {
            for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    directories.push(path);
                } else {
                    found.insert(path.clone(), fs::read(path).unwrap());
                }
            }
        }
        found
    }

    fn data_files(&self) -> usize {
        self.contents().keys().filter(|path| path.to_string_lossy().contains("segment_hour=")).count()
    }
}

fn key(id: u128, partition: i32) -> PartitionKey {
    PartitionKey { topic: "clicks".into(), id: TopicId::from_random(id), partition }
}

fn at(offset: i64) -> Offsets {
    Offsets::from([(key(1, 0), offset)])
}

fn long(name: &str) -> Column {
    Column { name: name.to_owned(), kind: ColumnType::Long }
}

/// A file with one row at `time`, and `value` in each of `columns`.
fn file(table: &Table, time: i64, columns: &[Column], value: i64) -> NewFile {
    let mut file = table.segments().create(time - time.rem_euclid(HOUR), columns).unwrap();
    let values = columns.iter().map(|_| Arc::new(Int64Array::from(vec![value])) as ArrayRef);
    file.write(vec![time], values.collect()).unwrap();
    file.finish().unwrap()
}

/// Publishes the record at `offset` as one row, whose values are the offset.
fn publish_row(table: &Table, offset: i64, time: i64, columns: &[Column]) -> Outcome {
    let files = vec![file(table, time, columns, offset)];
    let (start, end) = (&at(offset), &at(offset + 1));
    table
        .publish(Publication {
            epoch: 0,
            start,
            end,
            leader_epochs: &[].into(),
            columns,
            files,
            is_cancelled: &|| false,
        })
        .unwrap()
}

fn publish(table: &Table, offset: i64) -> Outcome {
    publish_row(table, offset, offset, &[long("n")])
}

/// The time of each row, with its value in `column`.
fn rows(table: &Table, column: &str) -> Vec<(i64, Option<i64>)> {
    let snapshot = table.snapshot();
    let mut rows = Vec::new();
    for batch in snapshot.files.iter().flat_map(|file| snapshot.read(file, &[TIME_COLUMN, column]).unwrap()) {
        let batch = batch.unwrap();
        let values = match batch.column_by_name(column) {
            Some(values) => values.as_primitive::<Int64Type>().iter().collect(),
            None => vec![None; batch.num_rows()],
        };
        rows.extend(times(&batch).unwrap().into_iter().zip(values));
    }
    rows.sort_unstable();
    rows
}

#[track_caller]
fn assert_the_log_agrees(disk: &Disk, table: &Table) {
    let parts = |it: Arc<Snapshot>| {
        let files: Vec<_> = it.files.iter().cloned().collect();
        (it.version, it.epoch, it.columns.clone(), it.offsets.clone(), files, it.removed.clone())
    };
    assert_eq!(parts(disk.open().unwrap().snapshot()), parts(table.snapshot()));
}
