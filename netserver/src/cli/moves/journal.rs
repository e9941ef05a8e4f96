//! The throttles that these commands have set on a cluster, and what was there before.
//!
//! The cluster cannot say who set a config. So this file is written first, and lets a later run undo exactly what an
//! interrupted one did. It is gone once nothing is left to undo.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cli::Failure;
use crate::cli::terminal::plain;

const VERSION: u32 = 1;

/// Where it is kept.
#[derive(clap::Args)]
pub(super) struct StateDirectory {
    /// Where to note the throttles that are set, until they are removed [default: ~/.local/state/ringmill].
    #[arg(long, value_name = "DIRECTORY")]
    state_directory: Option<PathBuf>,
}

/// By config key.
pub(super) type Edits = BTreeMap<String, Edit>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Edit {
    pub(super) before: Option<String>,
    pub(super) after: String,
    /// Our own earlier value, which is still in force if a run ended between writing this and telling the cluster.
    pub(super) replaced: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entries {
    version: u32,
    pub(super) topics: BTreeMap<String, Edits>,
    pub(super) brokers: BTreeMap<i32, Edits>,
}

/// No other run opens it while this one has it.
pub(super) struct Journal {
    pub(super) entries: Entries,
    path: PathBuf,
    locked_directory: File,
}

impl StateDirectory {
    fn file(&self, cluster_id: &str) -> Option<PathBuf> {
        let by_convention = || {
            let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("ringmill"))
        };
        let id = cluster_id.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
        Some(self.state_directory.clone().or_else(by_convention)?.join(format!("throttles-{id:.64}.json")))
    }

    pub(super) fn has_journal(&self, cluster_id: &str) -> bool {
        self.file(cluster_id).is_some_and(|file| file.exists())
    }

    pub(super) fn open(&self, cluster_id: &str) -> Result<Journal, Failure> {
        let path = self.file(cluster_id).ok_or_else(|| unwritable(Path::new("~"), "there is no home directory"))?;
        let lock = |directory: &Path| {
            fs::create_dir_all(directory)?;
            let directory = File::open(directory)?;
            directory.lock().map(|()| directory)
        };
        let locked_directory = lock(path.parent().unwrap_or(&path)).map_err(|error| unwritable(&path, error))?;
        let entries = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Entries { version: VERSION, topics: BTreeMap::new(), brokers: BTreeMap::new() })
            }
            Err(error) => Err(error.to_string()),
            Ok(bytes) => match serde_json::from_slice::<Entries>(&bytes) {
                Ok(entries) if entries.version != VERSION => Err(format!("its version is {}", entries.version)),
                entries => entries.map_err(|error| error.to_string()),
            },
        };
        let entries = entries.map_err(|cause| {
            let help = "use the Ringmill that wrote it, or delete it and remove the throttles by `ringmill config`";
            Failure::new(plain(&format!("cannot read the note of throttles {}: {cause}", path.display())), help)
        })?;
        Ok(Journal { entries, path, locked_directory })
    }
}

impl Journal {
    pub(super) fn save(&mut self) -> Result<(), Failure> {
        self.entries.topics.retain(|_, edits| !edits.is_empty());
        self.entries.brokers.retain(|_, edits| !edits.is_empty());
        self.store().map_err(|error| unwritable(&self.path, error))
    }

    fn store(&self) -> io::Result<()> {
        if self.entries.topics.is_empty() && self.entries.brokers.is_empty() {
            return if self.path.exists() { fs::remove_file(&self.path) } else { Ok(()) };
        }
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec_pretty(&self.entries)?)?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        self.locked_directory.sync_all()
    }
}

fn unwritable(path: &Path, cause: impl Display) -> Failure {
    let message = plain(&format!("cannot note the throttles in {}: {cause}", path.display()));
    Failure::new(message, "name a directory that you may write by --state-directory")
}
