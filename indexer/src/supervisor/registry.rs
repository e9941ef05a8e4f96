//! All the supervisors of a process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::driver::Driver;
use super::store::{Record, Store, StoreError};
use super::{CommandError, Posted, Supervisor};
use crate::locking::lock;
use crate::pauses::Pauses;
use crate::spec::Spec;

/// The supervisors under one root, terminated ones too.
pub struct Registry {
    store: Arc<Store>,
    pauses: Pauses,
    /// Held while one is created, so that a data source never has two.
    creating: Mutex<()>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    by_id: BTreeMap<String, Arc<Supervisor>>,
    drivers: Vec<JoinHandle<()>>,
    is_closing: bool,
}

impl Registry {
    /// Starts the stored supervisors on the current runtime, or none if any file is at fault.
    pub fn start(store: Store, pauses: Pauses) -> Result<Self, StoreError> {
        let store = Arc::new(store);
        let mut supervisors = Vec::new();
        for (id, record) in store.load()? {
            let damaged = |cause: String| StoreError::Damaged { path: store.path(&id), cause };
            let spec = record.current().cloned().map(Spec::from_value).transpose();
            let spec = spec.map_err(|cause| damaged(cause.to_string()))?;
            if let Some(spec) = spec.as_ref().filter(|spec| spec.data_source != id) {
                return Err(damaged(format!("it holds the spec of {}", spec.data_source)));
            }
            supervisors.push(Supervisor::new(id, store.clone(), pauses.clone(), record, spec));
        }
        let registry = Self { store, pauses, creating: Mutex::default(), members: Mutex::default() };
        supervisors.into_iter().for_each(|supervisor| registry.add(supervisor));
        Ok(registry)
    }

    /// Has every task publish and end, and waits for that: at most each supervisor's `completionTimeout`.
    pub async fn stop(&self) {
        let drivers = {
            let mut members = lock(&self.members);
            members.is_closing = true;
            for supervisor in members.by_id.values() {
                lock(&supervisor.state).is_closing = true;
                supervisor.wake.notify_one();
            }
            std::mem::take(&mut members.drivers)
        };
        futures_util::future::join_all(drivers).await;
    }

    fn add(&self, supervisor: Arc<Supervisor>) {
        let mut members = lock(&self.members);
        if !members.is_closing {
            members.drivers.push(tokio::spawn(Driver::run(supervisor.clone())));
        }
        members.by_id.insert(supervisor.id.clone(), supervisor);
    }

    pub(crate) fn get(&self, id: &str) -> Option<Arc<Supervisor>> {
        lock(&self.members).by_id.get(id).cloned()
    }

    fn all(&self) -> Vec<Arc<Supervisor>> {
        lock(&self.members).by_id.values().cloned().collect()
    }

    /// Creates or replaces a supervisor, and tells whether anything changed. It blocks.
    pub(crate) fn submit(&self, spec: Spec) -> Result<bool, CommandError> {
        let id = spec.data_source.clone();
        let posted = Posted::new(spec);
        posted.client()?;
        let _creating = lock(&self.creating);
        if lock(&self.members).is_closing {
            return Err(CommandError::Stopping);
        }
        if let Some(supervisor) = self.get(&id) {
            return supervisor.submit(posted);
        }
        let supervisor = Supervisor::new(id, self.store.clone(), self.pauses.clone(), Record::default(), None);
        supervisor.submit(posted)?;
        self.add(supervisor);
        Ok(true)
    }

    pub(crate) fn suspend_all(&self, suspended: bool) -> Result<(), CommandError> {
        self.for_all(|supervisor| supervisor.suspend(suspended).map(drop))
    }

    pub(crate) fn terminate_all(&self) -> Result<(), CommandError> {
        self.for_all(Supervisor::terminate)
    }

    fn for_all(&self, command: impl Fn(&Supervisor) -> Result<(), CommandError>) -> Result<(), CommandError> {
        self.all().iter().try_for_each(|supervisor| match command(supervisor) {
            Err(CommandError::Unknown(_) | CommandError::Already { .. }) => Ok(()),
            outcome => outcome,
        })
    }

    /// Those that are not terminated.
    pub(crate) fn list(&self, with_state: bool, with_spec: bool) -> Value {
        let shown = |summary: Value| if with_state || with_spec { summary } else { json!(summary["id"]) };
        self.all().iter().filter_map(|supervisor| supervisor.summary(with_spec)).map(shown).collect()
    }

    pub(crate) fn histories(&self) -> Value {
        self.all().iter().map(|supervisor| (supervisor.id.clone(), supervisor.history())).collect()
    }
}
