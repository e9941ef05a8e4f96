//! Holds a thread at a named step, so that a test can look at the process, or kill it, exactly there.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Where the requests to pause are. The default has no directory and never pauses.
#[derive(Clone, Debug, Default)]
pub struct Pauses {
    dir: Option<Arc<Path>>,
}

impl Pauses {
    /// Pauses as the files in `dir` ask.
    pub fn new(dir: Option<PathBuf>) -> Self {
        Self { dir: dir.map(Arc::from) }
    }

    /// If a file is named `step`, renames it to `<step>.held` and blocks until that is gone.
    /// The rename is the claim: one request holds one thread.
    pub fn at(&self, step: &str) {
        let Some(dir) = &self.dir else { return };
        let held = dir.join(format!("{step}.held"));
        if std::fs::rename(dir.join(step), &held).is_ok() {
            while held.exists() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
