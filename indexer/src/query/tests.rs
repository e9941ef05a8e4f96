//! Queries over a real table.

use std::sync::Arc;

use deltalake_core::arrow::array::{ArrayRef, Float32Array, Float64Array, Int64Array, StringArray};
use serde_json::json;

use super::QueryError;
use super::request::tests::query;
use crate::pauses::Pauses;
use crate::spec::{Column, ColumnType};
use crate::stream::{Offsets, PartitionKey};
use crate::table::{Publication, Table};

const HOUR: i64 = 3_600_000;

/// Publishes one file, of two rows at the start of `hour`.
fn publish(table: &Table, hour: i64, columns: Vec<(&str, ColumnType, ArrayRef)>) {
    let (columns, arrays): (Vec<_>, Vec<_>) =
        columns.into_iter().map(|(name, kind, array)| (Column { name: name.into(), kind }, array)).unzip();
    let mut file = table.segments().create(hour * HOUR, &columns).unwrap();
    file.write(vec![hour * HOUR, hour * HOUR + 1], arrays).unwrap();
    let (epoch, key) = (table.snapshot().epoch, PartitionKey::of_events(hour as i32));
    let (start, end) = (Offsets::from([(key.clone(), 0)]), Offsets::from([(key, 2)]));
    table.begin(epoch, &start).unwrap();
    let (files, is_cancelled) = (vec![file.finish().unwrap()], &|| false);
    table
        .publish(Publication {
            epoch,
            start: &start,
            end: &end,
            leader_epochs: &[].into(),
            columns: &columns,
            files,
            is_cancelled,
        })
        .unwrap();
}

fn two_files(root: &std::path::Path) -> Table {
    let table = Table::open(root, "wiki", Pauses::default()).unwrap();
    publish(&table, 0, vec![("long", ColumnType::Long, Arc::new(Int64Array::from(vec![Some(5), None])))]);
    let columns: Vec<(_, _, ArrayRef)> = vec![
        ("long", ColumnType::Long, Arc::new(Int64Array::from(vec![1, 2]))),
        ("float", ColumnType::Float, Arc::new(Float32Array::from(vec![None, Some(0.5)]))),
        ("double", ColumnType::Double, Arc::new(Float64Array::from(vec![0.25, 2.0]))),
        ("text", ColumnType::String, Arc::new(StringArray::from(vec!["7.5", "seven"]))),
    ];
    publish(&table, 2, columns);
    table
}

#[test]
fn every_type_of_column_is_read_and_one_that_a_file_lacks_is_null() {
    let root = tempfile::tempdir().unwrap();
    let names = ["long", "float", "double", "text", "absent", "__time"];
    let aggregations: Vec<_> = (0..)
        .zip(names)
        .map(|(at, name)| json!({"type": "doubleSum", "name": format!("a{at}"), "fieldName": name}))
        .collect();
    let query = query(json!({"granularity": "hour", "aggregations": aggregations})).unwrap();
    let answer = query.run(Vec::new(), &two_files(root.path()).snapshot()).unwrap();

    let values = |hour: usize| json!((0..6).map(|at| &answer[hour]["result"][format!("a{at}")]).collect::<Vec<_>>());
    assert_eq!(values(0), json!([5.0, null, null, null, null, 1.0]));
    assert_eq!(values(1), json!([null, null, null, null, null, null]));
    assert_eq!(values(2), json!([3.0, 0.5, 2.25, 7.5, null, (4 * HOUR + 1) as f64]));
    assert_eq!(answer[2]["timestamp"], "1970-01-01T02:00:00.000Z");
}

#[test]
fn a_file_is_opened_only_if_the_query_needs_it_and_can_be_answered() {
    let root = tempfile::tempdir().unwrap();
    let snapshot = two_files(root.path()).snapshot();
    let first = snapshot.files.iter().find(|file| file.min_time == 0).unwrap();
    std::fs::remove_file(snapshot.directory.join(&first.path)).unwrap();
    let run = |fields| query(fields).unwrap().run(Vec::new(), &snapshot);

    let later = json!({"intervals": "1970-01-01T01:00/P1D", "aggregations": [{"type": "count", "name": "n"}]});
    assert_eq!(run(later).unwrap()[0]["result"]["n"], 2);
    assert!(matches!(run(json!({})), Err(QueryError::Read(_))));
    assert!(matches!(run(json!({"granularity": "none"})), Err(QueryError::TooLarge(_))));
}
