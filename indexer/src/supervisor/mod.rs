//! Supervisors: each keeps the tasks of one data source running.
//!
//! `planner`, `listing` and `health` decide, with no I/O. `term` applies that to tasks, `driver` and `survey` do the
//! waiting, and `commands` and `reports` are what the HTTP API calls.

mod commands;
mod driver;
mod health;
mod listing;
mod planner;
mod registry;
mod reports;
mod store;
mod survey;
mod term;

use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::Notify;

pub(crate) use self::commands::NewOffset;
use self::health::RecentErrors;
pub use self::registry::Registry;
use self::store::Record;
pub use self::store::{Store, StoreError};
use self::term::Term;
use crate::locking::lock;
use crate::pauses::Pauses;
use crate::query::LiveRows;
use crate::spec::json::quote;
use crate::spec::{Spec, SpecError};
use crate::stream::{Admin, Settings, StreamError};
use crate::table::{Table, TableError};
use crate::task::Totals;

/// Why a request was not carried out.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error(transparent)]
    Wrong(#[from] SpecError),
    #[error("supervisor {} does not exist", quote(.0))]
    Unknown(String),
    #[error("supervisor {} is already {state}", quote(id))]
    Already { id: String, state: &'static str },
    #[error("the indexer is stopping")]
    Stopping,
    #[error("{0}")]
    Slow(&'static str),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Stream(#[from] StreamError),
}

/// Does work that blocks. It runs to its end even if the caller gives up, so no change is left half made.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        // A panic aborts, so the runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}

/// A spec as it was posted. Its address tells it from an equal one that came later.
struct Posted {
    spec: Arc<Spec>,
    /// Made when first needed: after a restart, a key store that has gone makes just this supervisor unhealthy.
    client: OnceLock<(Settings, Admin)>,
}

impl Posted {
    fn new(spec: Spec) -> Arc<Self> {
        Arc::new(Self { spec: Arc::new(spec), client: OnceLock::new() })
    }

    /// It blocks, as it may read key stores.
    fn client(&self) -> Result<&(Settings, Admin), SpecError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let settings = Settings::from_properties(self.spec.io.consumer_properties.iter(), &self.spec.data_source)
            .map_err(|error| SpecError::new(format!("spec.ioConfig.consumerProperties.{}", error.key), error.cause))?;
        Ok(self.client.get_or_init(|| (settings.clone(), Admin::new(settings))))
    }

    async fn admin(self: Arc<Self>) -> Result<Admin, SpecError> {
        blocking(move || Ok(self.client()?.1.clone())).await
    }
}

#[derive(Default)]
struct State {
    /// The spec that should be in force. A terminated supervisor has none.
    posted: Option<Arc<Posted>>,
    /// The spec that is in force. It gives way once its tasks have published.
    term: Option<Term>,
    errors: RecentErrors,
    is_closing: bool,
}

/// One data source, through all its specs and after the last.
///
/// Locks are taken in the order of the fields. `state` is never held across I/O.
pub(crate) struct Supervisor {
    id: String,
    store: Arc<Store>,
    pauses: Pauses,
    wake: Arc<Notify>,
    /// Held from choosing offsets until they are committed, so that a reset comes wholly before or after.
    offsets_turn: Mutex<()>,
    record: Mutex<Record>,
    opening: Mutex<()>,
    table: OnceLock<Arc<Table>>,
    state: Mutex<State>,
    totals: Arc<Mutex<Totals>>,
}

impl Supervisor {
    fn new(id: String, store: Arc<Store>, pauses: Pauses, record: Record, spec: Option<Spec>) -> Arc<Self> {
        Arc::new(Self {
            id,
            store,
            pauses,
            wake: Arc::default(),
            offsets_turn: Mutex::default(),
            record: Mutex::new(record),
            opening: Mutex::default(),
            table: OnceLock::new(),
            state: Mutex::new(State { posted: spec.map(Posted::new), ..State::default() }),
            totals: Arc::default(),
        })
    }

    /// It blocks the first time, to open the table.
    pub(crate) fn table(&self) -> Result<Arc<Table>, CommandError> {
        let _opening = lock(&self.opening);
        if let Some(table) = self.table.get() {
            return Ok(table.clone());
        }
        let table = Table::open(self.store.root(), &self.id, self.pauses.clone())?;
        Ok(self.table.get_or_init(|| Arc::new(table)).clone())
    }

    pub(crate) fn spec(&self) -> Result<Arc<Spec>, CommandError> {
        Ok(self.posted(&lock(&self.state))?.spec.clone())
    }

    /// The unpublished rows of every task, also of those that are stopping.
    pub(crate) fn live(&self) -> Vec<LiveRows> {
        let tasks = lock(&self.state).term.as_ref().map(|term| term.tasks.clone()).unwrap_or_default();
        tasks.iter().filter_map(|task| task.live()).collect()
    }

    fn posted(&self, state: &State) -> Result<Arc<Posted>, CommandError> {
        state.posted.clone().ok_or_else(|| CommandError::Unknown(self.id.clone()))
    }

    fn is_posted(&self, posted: &Arc<Posted>) -> bool {
        lock(&self.state).posted.as_ref().is_some_and(|current| Arc::ptr_eq(current, posted))
    }
}
