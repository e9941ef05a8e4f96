//! Compaction, checkpoints and cleanup.

use super::*;
use crate::time::now;

fn force(table: &Table) -> Result<Compacted, TableError> {
    table.compact(Compaction::Force, u64::MAX, &|| false)
}

fn with_rows(disk: &Disk, count: i64) -> Table {
    let table = disk.begun();
    for offset in 0..count {
        publish(&table, offset);
    }
    table
}

#[test]
fn a_compaction_keeps_every_row_in_its_segment_with_the_union_of_columns() {
    let disk = Disk::new();
    let table = disk.begun();
    publish_row(&table, 0, 5, &[long("a")]);
    publish_row(&table, 1, 3, &[long("b"), long("a")]);
    publish_row(&table, 2, HOUR, &[long("c")]);
    let before = ["a", "b", "c"].map(|column| rows(&table, column));

    assert_eq!(force(&table).unwrap(), Compacted { files_removed: 2, files_added: 1, rows: 2 });
    assert_eq!(["a", "b", "c"].map(|column| rows(&table, column)), before);
    assert_eq!((table.snapshot().files.len(), &table.snapshot().offsets), (2, &at(3)));
    assert!(!fs::read_to_string(disk.entry(5)).unwrap().contains(r#""dataChange":true"#));
    assert_eq!(force(&table).unwrap(), Compacted::default());
    assert_the_log_agrees(&disk, &table);
}

#[test]
fn a_publish_goes_on_during_a_compaction() {
    let disk = Disk::new();
    let table = with_rows(&disk, 2);
    let compacted = disk.holding("compacted", || force(&table), || drop(publish(&table, 2)));
    assert_eq!(compacted.unwrap().files_removed, 2);
    assert_eq!(rows(&table, "n"), [(0, Some(0)), (1, Some(1)), (2, Some(2))]);
}

#[test]
fn files_that_another_writer_has_merged_are_not_added_twice() {
    let disk = Disk::new();
    let table = with_rows(&disk, 2);
    let compacted = disk.holding("compacted", || force(&table), || drop(force(&disk.open().unwrap())));
    assert_eq!(compacted.unwrap(), Compacted::default());
    assert_eq!((rows(&table, "n").len(), disk.data_files()), (2, 3));
}

#[test]
fn a_damaged_file_is_named_and_other_segments_are_still_merged() {
    let disk = Disk::new();
    let table = with_rows(&disk, 2);
    let damaged = table.snapshot().files.iter().next().unwrap().path.clone();
    fs::write(disk.path(&damaged), "junk").unwrap();
    publish_row(&table, 2, HOUR, &[]);
    publish_row(&table, 3, HOUR, &[]);
    assert!(force(&table).unwrap_err().to_string().contains(&damaged));
    assert_eq!(table.snapshot().files.len(), 3);
}

#[test]
fn everything_survives_a_checkpoint_and_the_cleanup_of_the_log() {
    let disk = Disk::new();
    let table = with_rows(&disk, 8);
    let behind = disk.open().unwrap();
    force(&table).unwrap();
    table.begin(0, &Offsets::from([(key(1, 1), 4), (key(1, 2), 5)])).unwrap();
    table.reset(Reset::Forget(vec![key(1, 1)])).unwrap();
    let old = std::time::SystemTime::now() - Duration::from_secs(48 * 3600);
    for version in 0..=12 {
        fs::File::open(disk.entry(version)).unwrap().set_modified(old).unwrap();
    }
    table.tidy().unwrap();

    assert!(disk.path("_delta_log/_last_checkpoint").exists() && !disk.entry(11).exists());
    assert_the_log_agrees(&disk, &table);
    // Its next version is absent, but only because it was cleaned up.
    behind.reset(Reset::Set(Offsets::new())).unwrap();
    let snapshot = behind.snapshot();
    assert_eq!((snapshot.version, snapshot.epoch), (13, 2));
    assert_eq!(snapshot.offsets, Offsets::from([(key(1, 0), 8), (key(1, 2), 5)]));
}

#[test]
fn a_checkpoint_is_unseen_until_it_is_whole_and_holds_no_publish_up() {
    let disk = Disk::new();
    let table = with_rows(&disk, 9);
    let checkpoint = disk.path(&format!("_delta_log/{:020}.checkpoint.parquet", 10));
    let meanwhile = || {
        assert!(!checkpoint.exists());
        assert_eq!(publish(&table, 9), Outcome::Published { version: 11 });
    };
    disk.holding("checkpointing", || table.tidy(), meanwhile).unwrap();
    assert!(checkpoint.exists() && disk.entry(0).exists());
    assert_the_log_agrees(&disk, &table);

    // The second is made from the first.
    (10..20).for_each(|offset| drop(publish(&table, offset)));
    table.tidy().unwrap();
    assert!(disk.path(&format!("_delta_log/{:020}.checkpoint.parquet", 21)).exists());
    assert_the_log_agrees(&disk, &table);
}

#[test]
fn a_sweep_deletes_orphans_then_replaced_files_and_never_anything_else() {
    let disk = Disk::new();
    let table = with_rows(&disk, 2);
    force(&table).unwrap();
    let pending = file(&table, 0, &[], 0);
    let orphan = file(&table, 0, &[], 0);
    let orphan_path = disk.path(&orphan.file().path);
    orphan.keep();
    let temporary = disk.path("_delta_log/.ringmill-abc.tmp");
    let strangers = disk.path("segment_date=1970-01-01/segment_hour=0/part-0.parquet");
    fs::write(&temporary, "").unwrap();
    fs::write(&strangers, "").unwrap();

    table.tidy().unwrap();
    assert!(orphan_path.exists() && temporary.exists());
    table.tidy_at(now() + 2 * HOUR).unwrap();
    assert!(!orphan_path.exists() && !temporary.exists());
    assert_eq!(disk.data_files(), 5);
    table.tidy_at(now() + 25 * HOUR).unwrap();
    assert_eq!(disk.data_files(), 3);
    assert!(strangers.exists() && disk.path(&pending.file().path).exists());
    assert_eq!(rows(&table, "n").len(), 2);
}
