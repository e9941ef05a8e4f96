//! What the process keeps beside the tables, in `ROOT/.indexer`: its lock, the specs with their history, and spills.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::table::sync_directory;

const FORMAT: u64 = 1;
const HISTORY_KEPT: usize = 50;

/// Why the store cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum StoreError {
    #[error("another ringmill-indexer is using {}", root.display())]
    Locked { root: PathBuf },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} has format {format}, and this version reads up to {FORMAT}", path.display())]
    Newer { path: PathBuf, format: u64 },
    #[error("{} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
}

fn at(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |cause| StoreError::Io { path: path.to_owned(), cause }
}

/// One spec that was posted, or with none, a termination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Revision {
    pub(super) version: String,
    pub(super) spec: Option<Value>,
}

/// All that is stored about one supervisor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    /// Newest first.
    pub(super) history: Vec<Revision>,
    /// The topic or pattern that was looked for and not found. Whatever it finds later is read from the start.
    pub(super) awaited_stream: Option<String>,
}

impl Record {
    pub(super) fn current(&self) -> Option<&Value> {
        self.history.first()?.spec.as_ref()
    }

    pub(super) fn push(&mut self, revision: Revision) {
        self.history.insert(0, revision);
        self.history.truncate(HISTORY_KEPT);
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    format: u64,
    #[serde(flatten)]
    record: R,
}

/// A root that this process alone uses, for as long as this lives.
#[derive(Debug)]
pub struct Store {
    root: PathBuf,
    specs: PathBuf,
    spills: PathBuf,
    _lock: File,
}

impl Store {
    /// Creates the root if need be, locks it, and clears away the spills of an earlier process. A root with a spec
    /// of a newer format is refused before any of that.
    pub fn open(root: &Path) -> Result<Self, StoreError> {
        let created = root.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).count();
        fs::create_dir_all(root).map_err(at(root))?;
        let root = root.canonicalize().map_err(at(root))?;
        let own = root.join(".indexer");
        let (specs, spills, lock_path) = (own.join("specs"), own.join("spill"), own.join("lock"));
        if let Some(link) = [&own, &specs, &lock_path].into_iter().find(|path| path.is_symlink()) {
            return Err(at(link)(io::Error::other("it is a symbolic link, and nothing is written outside the root")));
        }
        for id in ids(&specs).unwrap_or_default() {
            if let Err(newer @ StoreError::Newer { .. }) = read(&path_of(&specs, &id)) {
                return Err(newer);
            }
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&specs).map_err(at(&specs))?;
        let lock = private().open(&lock_path).map_err(at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::Locked { root }),
            Err(TryLockError::Error(cause)) => return Err(at(&lock_path)(cause)),
        }
        match fs::remove_dir_all(&spills) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(at(&spills)(cause)),
            _ => fs::create_dir(&spills).map_err(at(&spills))?,
        }
        sync_dir(&own)?;
        root.ancestors().take(1 + created).try_for_each(sync_dir)?;
        Ok(Self { root, specs, spills, _lock: lock })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn spill_dir(&self) -> &Path {
        &self.spills
    }

    pub(super) fn path(&self, id: &str) -> PathBuf {
        path_of(&self.specs, id)
    }

    /// Every supervisor's id and record.
    pub(super) fn load(&self) -> Result<Vec<(String, Record)>, StoreError> {
        let ids = ids(&self.specs).map_err(at(&self.specs))?;
        ids.into_iter().map(|id| read(&self.path(&id)).map(|record| (id, record))).collect()
    }

    /// Replaces the record in one step that outlasts a power cut. Calls for one id must not overlap.
    pub(super) fn save(&self, id: &str, record: &Record) -> Result<(), StoreError> {
        let (draft, path) = (self.specs.join(format!("{id}.new")), self.path(id));
        let write = || {
            let mut file = private().open(&draft)?;
            file.write_all(&serde_json::to_vec(&Stored { format: FORMAT, record })?)?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        write().map_err(at(&path))?;
        sync_dir(&self.specs)
    }
}

fn path_of(specs: &Path, id: &str) -> PathBuf {
    specs.join(format!("{id}.json"))
}

fn ids(specs: &Path) -> io::Result<Vec<String>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(specs)? {
        let name = entry?.file_name();
        let id = name.to_str().and_then(|name| name.strip_suffix(".json")).filter(|id| !id.starts_with('.'));
        ids.extend(id.map(str::to_owned));
    }
    Ok(ids)
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600);
    options
}

fn sync_dir(dir: &Path) -> Result<(), StoreError> {
    sync_directory(dir).map_err(at(dir))
}

fn read(path: &Path) -> Result<Record, StoreError> {
    let bytes = fs::read(path).map_err(at(path))?;
    let damaged = |cause: serde_json::Error| StoreError::Damaged { path: path.to_owned(), cause: cause.to_string() };
    let Stored::<Value> { format, record } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if format > FORMAT {
        return Err(StoreError::Newer { path: path.to_owned(), format });
    }
    serde_json::from_value(record).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use serde_json::json;

    use super::*;

    fn revision(number: usize) -> Revision {
        Revision { version: number.to_string(), spec: Some(json!({"number": number})) }
    }

    #[test]
    fn a_record_outlives_the_process_and_only_its_owner_reads_it() {
        let root = tempfile::tempdir().unwrap();
        let record = Record { history: vec![revision(1)], awaited_stream: Some("edits".into()) };
        Store::open(root.path()).unwrap().save("wiki.v2", &record).unwrap();

        let store = Store::open(root.path()).unwrap();
        assert_eq!(store.load().unwrap(), [("wiki.v2".to_owned(), record)]);
        assert_eq!(fs::metadata(store.path("wiki.v2")).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_root_has_one_user_at_a_time() {
        let root = tempfile::tempdir().unwrap();
        let _first = Store::open(root.path()).unwrap();
        assert!(matches!(Store::open(root.path()), Err(StoreError::Locked { .. })));
    }

    #[test]
    fn a_link_out_of_the_root_is_not_followed() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(outside.path(), root.path().join(".indexer")).unwrap();
        assert!(Store::open(root.path()).unwrap_err().to_string().contains("symbolic link"));
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }

    #[test]
    fn history_keeps_the_newest_and_a_tombstone_ends_the_spec() {
        let mut record = Record::default();
        (0..60).for_each(|number| record.push(revision(number)));
        assert_eq!((record.history.len(), record.current()), (HISTORY_KEPT, Some(&json!({"number": 59}))));
        record.push(Revision { version: "60".into(), spec: None });
        assert_eq!(record.current(), None);
    }

    #[test]
    fn a_damaged_or_newer_file_is_named_and_left_as_it_is() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(root.path()).unwrap();
        for (text, told) in [(r#"{"format":2,"history":7}"#, "has format 2"), (r#"{"format":1,"hist"#, "is damaged")] {
            fs::write(store.path("wiki"), text).unwrap();
            let error = store.load().unwrap_err().to_string();
            assert!(error.contains("wiki.json") && error.contains(told), "{error}");
            assert_eq!(fs::read_to_string(store.path("wiki")).unwrap(), text);
        }
    }
}
