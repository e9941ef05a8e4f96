//! Opening, publishing and resetting.

use deltalake_core::arrow::array::StringArray;

use super::*;

fn publish_no_rows(table: &Table, epoch: i64, start: &Offsets, end: &Offsets) -> Result<Outcome, TableError> {
    table.publish(Publication {
        epoch,
        start,
        end,
        leader_epochs: &[].into(),
        columns: &[],
        files: Vec::new(),
        is_cancelled: &|| false,
    })
}

#[test]
fn rows_offsets_and_columns_arrive_in_one_version() {
    let disk = Disk::new();
    let table = disk.begun();
    let before = table.snapshot();
    assert_eq!(publish_row(&table, 0, -1, &[long("n")]), Outcome::Published { version: 2 });

    let after = table.snapshot();
    assert_eq!((&after.offsets, &*after.columns), (&at(1), &[long("n")][..]));
    assert_eq!(after.files.iter().map(|it| (it.rows, it.min_time, it.max_time)).collect::<Vec<_>>(), [(1, -1, -1)]);
    assert_eq!(after.topic_id("clicks"), Some(key(1, 0).id));
    assert_eq!(rows(&table, "n"), [(-1, Some(0))]);
    assert!(before.files.is_empty());
    assert_the_log_agrees(&disk, &table);
}

#[test]
fn of_two_replicas_the_later_loses_and_its_files_go() {
    let disk = Disk::new();
    let table = disk.begun();
    let late = disk.holding("written", || publish(&table, 0), || drop(publish(&table, 0)));
    assert_eq!(late, Outcome::Lost(Loss::Offset { partition: key(1, 0), started: 0, stored: Some(1) }));
    assert_eq!((rows(&table, "n").len(), disk.data_files()), (1, 1));
}

#[test]
fn an_outside_commit_in_the_way_is_read_and_the_publish_follows_it() {
    let disk = Disk::new();
    let table = disk.begun();
    let outside = || fs::write(disk.entry(2), r#"{"txn":{"appId":"spark","version":7}}"#).unwrap();
    assert_eq!(disk.holding("staged", || publish(&table, 0), outside), Outcome::Published { version: 3 });
    assert_the_log_agrees(&disk, &table);
}

#[test]
fn an_outside_commit_that_moves_the_offsets_wins() {
    let disk = Disk::new();
    let table = disk.begun();
    let outcome = disk.holding("staged", || publish(&table, 0), || drop(publish(&disk.open().unwrap(), 0)));
    assert!(matches!(outcome, Outcome::Lost(Loss::Offset { .. })));
    assert_eq!((rows(&table, "n").len(), disk.data_files()), (1, 1));
}

#[test]
fn a_restart_finds_all_of_a_publish_or_none() {
    for (step, published) in [("written", 0), ("staged", 0), ("linked", 1), ("committed", 1)] {
        let disk = Disk::new();
        let table = disk.begun();
        let restart = || {
            let restarted = disk.open().unwrap();
            assert_eq!(restarted.snapshot().offsets, at(published), "{step}");
            assert_eq!(rows(&restarted, "n").len() as i64, published, "{step}");
            assert_eq!(table.snapshot().offsets, at(0), "{step}");
        };
        disk.holding(step, || publish(&table, 0), restart);
    }
}

#[test]
fn a_cancelled_publish_leaves_nothing() {
    let disk = Disk::new();
    let table = disk.begun();
    let before = disk.contents();
    let files = vec![file(&table, 0, &[], 0)];
    let publication = Publication {
        epoch: 0,
        start: &at(0),
        end: &at(1),
        leader_epochs: &[].into(),
        columns: &[],
        files,
        is_cancelled: &|| true,
    };
    assert_eq!(table.publish(publication).unwrap(), Outcome::Lost(Loss::Cancelled));
    assert_eq!(disk.contents(), before);
}

#[test]
fn offsets_move_without_rows_but_never_back() {
    let disk = Disk::new();
    let table = disk.begun();
    assert_eq!(publish_no_rows(&table, 0, &at(0), &at(9)).unwrap(), Outcome::Published { version: 2 });
    assert_eq!(publish_no_rows(&table, 0, &at(9), &at(9)).unwrap(), Outcome::Published { version: 2 });
    assert!(publish_no_rows(&table, 0, &at(9), &at(8)).is_err());
    assert!(table.begin(0, &Offsets::from([(key(1, 0), 0), (key(1, 1), 4)])).unwrap());
    assert_eq!(table.snapshot().offsets, Offsets::from([(key(1, 0), 9), (key(1, 1), 4)]));
}

#[test]
fn a_task_from_before_a_reset_cannot_publish_even_at_the_same_offsets() {
    let disk = Disk::new();
    let table = disk.begun();
    table.reset(Reset::All).unwrap();
    assert!(table.snapshot().offsets.is_empty());
    assert!(!table.begin(0, &at(5)).unwrap());
    assert!(table.begin(1, &at(0)).unwrap());
    assert_eq!(publish(&table, 0), Outcome::Lost(Loss::Epoch { started: 0, stored: 1 }));
    assert_the_log_agrees(&disk, &table);
}

#[test]
fn setting_a_recreated_topics_offsets_forgets_the_old_ones() {
    let disk = Disk::new();
    let table = disk.begun();
    let recreated = Offsets::from([(key(2, 3), 7)]);
    table.reset(Reset::Set(recreated.clone())).unwrap();
    assert_eq!(table.snapshot().offsets, recreated);
    assert!(table.reset(Reset::Set(at(-2))).is_err());
    assert_the_log_agrees(&disk, &table);
}

#[test]
fn columns_may_come_in_any_order_but_keep_their_type_and_case() {
    let disk = Disk::new();
    let table = disk.begun();
    publish_row(&table, 0, 0, &[long("a"), long("b")]);
    publish_row(&table, 1, 1, &[long("c.d e"), long("b"), long("a")]);
    assert_eq!(*table.snapshot().columns, [long("a"), long("b"), long("c.d e")]);
    assert_eq!(rows(&table, "c.d e"), [(0, None), (1, Some(1))]);

    let refusal = |columns: &[Column]| table.check_columns(columns).unwrap_err().to_string();
    let retyped = Column { name: "a".to_owned(), kind: ColumnType::Double };
    assert!(refusal(&[retyped]).starts_with(r#"column "a" is long in the table and cannot become double"#));
    assert!(refusal(&[long("B")]).starts_with(r#"column "B" differs from "b" only in letter case"#));
    assert!(refusal(&[long("é"), long("É")]).contains("letter case"));
    assert!(refusal(&[long("Segment_Hour")]).contains("own column"));
}

#[test]
fn what_is_not_ours_to_write_is_refused_untouched() {
    for (from, to, cause) in [
        (r#""ringmill.format":"1""#, r#""ringmill.format":"2""#, "run a newer"),
        ("ringmill.format", "other", "another program made"),
        (r#""events""#, r#""orders""#, r#"dataSource "orders""#),
        (r#""minWriterVersion":2"#, r#""minWriterVersion":4"#, "writer version 4"),
        (r#"{"protocol""#, "{protocol", "00000.json"),
    ] {
        let disk = Disk::new();
        drop(disk.begun());
        fs::write(disk.entry(0), fs::read_to_string(disk.entry(0)).unwrap().replace(from, to)).unwrap();
        let before = disk.contents();
        let error = disk.open().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(disk.contents(), before);
    }
}

#[test]
fn a_log_with_a_gap_or_data_without_a_log_is_refused() {
    let disk = Disk::new();
    let table = disk.begun();
    publish(&table, 0);
    fs::remove_file(disk.entry(1)).unwrap();
    assert!(disk.open().unwrap_err().to_string().contains("version 1 is missing"));
    fs::remove_dir_all(disk.path("_delta_log")).unwrap();
    assert!(disk.open().unwrap_err().to_string().contains("no Delta log"));
    assert!(table.reset(Reset::Set(Offsets::new())).unwrap_err().to_string().contains("deleted or replaced"));
    assert!(table.tidy_at(i64::MAX / 2).is_err());
    assert_eq!(disk.data_files(), 1);
}

#[test]
fn nothing_is_written_outside_the_root() {
    let disk = Disk::new();
    let outside = TempDir::new().unwrap();
    for name in ["", "..", "../up", "/tmp/x"] {
        assert!(Table::open(&disk.root(), name, Pauses::default()).is_err());
    }
    std::os::unix::fs::symlink(outside.path(), disk.root().join("linked")).unwrap();
    assert!(Table::open(&disk.root(), "linked", Pauses::default()).unwrap_err().to_string().contains("symbolic link"));

    let table = disk.begun();
    std::os::unix::fs::symlink(outside.path(), disk.path("segment_date=1970-01-01")).unwrap();
    assert!(table.segments().create(0, &[]).is_err());
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn the_first_and_last_times_keep_their_statistics_and_others_are_refused() {
    let disk = Disk::new();
    let table = disk.begun();
    let (first, last) = (*TIME_RANGE.start(), *TIME_RANGE.end());
    publish_row(&table, 0, first, &[]);
    publish_row(&table, 1, last, &[]);
    let bounds: Vec<_> = disk.open().unwrap().snapshot().files.iter().map(|it| (it.min_time, it.max_time)).collect();
    assert_eq!(bounds, [(first, first), (last, last)]);
    for time in [first - 1, last + 1, i64::MAX] {
        assert!(table.segments().create(0, &[]).unwrap().write(vec![time], Vec::new()).is_err());
    }
}

#[test]
fn wide_rows_are_read_in_small_batches() {
    let disk = Disk::new();
    let table = disk.begun();
    let columns = &[Column { name: "text".to_owned(), kind: ColumnType::String }];
    let mut file = table.segments().create(0, columns).unwrap();
    for _ in 0..10 {
        file.write(vec![0], vec![Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]))]).unwrap();
    }
    let file = file.finish().unwrap();
    let sizes: Vec<_> =
        table.snapshot().read(file.file(), &["text"]).unwrap().map(|it| it.unwrap().num_rows()).collect();
    assert_eq!(sizes, [3, 3, 3, 1]);
}

#[test]
fn a_leader_epoch_is_stored_when_it_changes_and_goes_with_a_reset() {
    let disk = Disk::new();
    let table = disk.begun();
    let of = |epoch| LeaderEpochs::from([(key(1, 0), epoch)]);
    let is_written = |offset, leader_epoch| {
        let (epoch, start, end, leader_epochs) =
            (table.snapshot().epoch, &at(offset), &at(offset + 1), &of(leader_epoch));
        let (columns, files, is_cancelled) = (&[], Vec::new(), &|| false);
        table.publish(Publication { epoch, start, end, leader_epochs, columns, files, is_cancelled }).unwrap();
        fs::read_to_string(disk.entry(table.snapshot().version)).unwrap().contains("/0/leader-epoch")
    };
    assert_eq!([is_written(0, 0), is_written(1, 0), is_written(2, 5)], [true, false, true]);
    table.reset(Reset::Set(Offsets::new())).unwrap();
    let reopened = disk.open().unwrap().snapshot();
    assert_eq!((&reopened.offsets, &reopened.leader_epochs), (&at(3), &of(5)));

    for (offset, reset) in [(3, Reset::Set(at(4))), (4, Reset::All)] {
        is_written(offset, 5);
        assert_eq!(table.snapshot().leader_epochs, of(5));
        table.reset(reset).unwrap();
        assert_eq!(disk.open().unwrap().snapshot().leader_epochs, LeaderEpochs::new());
    }
}

#[test]
fn a_cancelled_publish_does_not_wait_for_a_commit_that_hangs() {
    let disk = Disk::new();
    let table = disk.begun();
    let _hanging = table.committing.lock().unwrap();
    let (epoch, start, end, leader_epochs) = (table.snapshot().epoch, &at(0), &at(1), &LeaderEpochs::new());
    let publication =
        Publication { epoch, start, end, leader_epochs, columns: &[], files: Vec::new(), is_cancelled: &|| true };
    assert!(matches!(table.publish(publication), Ok(Outcome::Lost(Loss::Cancelled))));
}
