//! A look at a broker's files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// The names in a directory, in order.
pub fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The files of a directory whose names end so, in order.
pub fn ending_with(directory: &Path, suffix: &str) -> Vec<PathBuf> {
    names(directory).iter().filter(|name| name.ends_with(suffix)).map(|name| directory.join(name)).collect()
}

/// The base offsets of a partition's segments.
pub fn base_offsets(partition: &Path) -> Vec<i64> {
    names(partition).iter().filter_map(|name| name.strip_suffix(".log")).map(|base| base.parse().unwrap()).collect()
}

/// Everything under a directory, by relative path: each file with its bytes, and each directory with none.
pub fn contents(directory: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for name in names(directory) {
        let path = directory.join(&name);
        if path.is_dir() {
            found.extend(contents(&path).into_iter().map(|(inner, bytes)| (Path::new(&name).join(inner), bytes)));
        }
        found.insert(name.into(), path.is_file().then(|| fs::read(&path).unwrap()));
    }
    found
}

/// The batches of a partition, as its segments hold them.
pub fn batches(partition: &Path) -> Vec<u8> {
    // A segment that a truncation has just removed counts as empty.
    ending_with(partition, ".log").iter().flat_map(|segment| fs::read(segment).unwrap_or_default()).collect()
}

/// Copies a directory and everything under it.
pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for (path, bytes) in contents(from) {
        bytes.map_or_else(|| fs::create_dir(to.join(&path)), |bytes| fs::write(to.join(&path), bytes)).unwrap();
    }
}

/// Changes a file in place.
pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Fails if `action` changes a name, a byte or a time of modification in `directory`, even for a moment.
#[track_caller]
pub fn assert_untouched<T>(directory: &Path, action: impl FnOnce() -> T) -> T {
    let before = contents(directory);
    let paths: Vec<_> = before.keys().map(|path| directory.join(path)).chain([directory.to_owned()]).collect();
    // Long ago, as the clock that dates files is coarse.
    paths.iter().for_each(|path| File::open(path).unwrap().set_modified(UNIX_EPOCH).unwrap());
    let outcome = action();
    let is_touched = |path: &&PathBuf| path.metadata().and_then(|found| found.modified()).ok() != Some(UNIX_EPOCH);
    let touched: Vec<_> = paths.iter().filter(is_touched).collect();
    assert!(touched.is_empty() && contents(directory) == before, "these were touched: {touched:?}");
    outcome
}
