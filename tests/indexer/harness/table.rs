//! A Delta table as an outside reader sees it: the log replayed by hand, and the Parquet files that it lists.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use deltalake_core::parquet::file::reader::{FileReader, SerializedFileReader};
use deltalake_core::parquet::record::Field;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

#[derive(Debug)]
pub struct Table {
    directory: PathBuf,
    /// How many entries the log has.
    pub commits: u64,
    /// The `add` action of each live file, by its path in the table.
    pub files: BTreeMap<String, Value>,
    removed: Vec<String>,
    /// The latest `metaData` action.
    pub metadata: Value,
}

impl Table {
    pub fn read(directory: &Path) -> Self {
        let mut table = Self {
            directory: directory.into(),
            commits: 0,
            files: BTreeMap::new(),
            removed: Vec::new(),
            metadata: Value::Null,
        };
        while let Ok(entry) = fs::read_to_string(table.entry(table.commits)) {
            entry.lines().for_each(|line| table.apply(&serde_json::from_str(line).unwrap()));
            table.commits += 1;
        }
        table
    }

    pub fn entry(&self, version: u64) -> PathBuf {
        self.directory.join(format!("_delta_log/{version:020}.json"))
    }

    fn apply(&mut self, action: &Value) {
        let path = |file: &Value| percent_decode_str(file["path"].as_str().unwrap()).decode_utf8_lossy().into_owned();
        if let Some(add) = action.get("add") {
            assert!(self.files.insert(path(add), add.clone()).is_none(), "added twice: {add}");
        } else if let Some(remove) = action.get("remove") {
            assert!(self.files.remove(&path(remove)).is_some(), "removed, but not there: {remove}");
            self.removed.push(path(remove));
        } else if let Some(metadata) = action.get("metaData") {
            self.metadata = metadata.clone();
        }
    }

    pub fn has_listed(&self, path: &str) -> bool {
        self.files.contains_key(path) || self.removed.iter().any(|removed| removed == path)
    }

    /// Each column's Delta type.
    pub fn columns(&self) -> Value {
        let schema: Value = serde_json::from_str(self.metadata["schemaString"].as_str().unwrap()).unwrap();
        let fields = schema["fields"].as_array().unwrap().iter();
        fields.map(|field| (field["name"].as_str().unwrap(), field["type"].clone())).collect()
    }

    /// Every row, as an object without its nulls, in the order of time. Times are Unix milliseconds.
    pub fn rows(&self) -> Vec<Value> {
        let mut rows: Vec<_> = self.files.keys().flat_map(|path| self.rows_of(path)).collect();
        rows.sort_by_cached_key(|row| (row["__time"].as_i64(), row.to_string()));
        rows
    }

    pub fn rows_of(&self, path: &str) -> Vec<Value> {
        let file = File::open(self.directory.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        assert_eq!(file.metadata().unwrap().len(), self.files[path]["size"], "the size of {path}");
        let reader = SerializedFileReader::new(file).unwrap();
        let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
        rows.map(|row| row.get_column_iter().filter_map(|(name, field)| Some((name.clone(), cell(field)?))).collect())
            .collect()
    }
}

fn cell(field: &Field) -> Option<Value> {
    Some(match field {
        Field::Null => return None,
        Field::Str(text) => json!(text),
        Field::Long(number) => json!(number),
        Field::Float(number) => json!(number),
        Field::Double(number) => json!(number),
        Field::TimestampMicros(micros) => json!(micros.div_euclid(1_000)),
        other => panic!("no column has the type of {other:?}"),
    })
}

/// Every file below `directory` with its contents, by its path from there.
pub fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![directory.to_owned()]);
    while let Some(path) = pending.pop() {
        // A running indexer may remove a file at any moment.
        if let Ok(entries) = fs::read_dir(&path) {
            pending.extend(entries.flatten().map(|entry| entry.path()));
        } else if let Ok(bytes) = fs::read(&path) {
            found.insert(path.strip_prefix(directory).unwrap().to_owned(), bytes);
        }
    }
    found
}
