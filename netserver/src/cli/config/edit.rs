//! A change to the configs of one resource: checked first, then made, then told.

use std::collections::BTreeMap;

use ringmill_config::broker_key;
use serde_json::{Value, json};

use super::get::shown;
use super::loss::may_lose_records;
use crate::cli::Failure;
use crate::cli::remote::{Fault, Output, Remote, Resource, Setting};
use crate::cli::terminal::{Consent, Table, plain};

/// An edit that the cluster would accept. A new value that may be a secret is never printed.
pub(in crate::cli) struct Edit<'a> {
    resource: Resource,
    /// A key with no value is removed.
    changes: Vec<(&'a str, Option<&'a str>)>,
    before: BTreeMap<String, Setting>,
}

pub(in crate::cli) fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

pub(super) fn no_such_key(resource: &Resource, key: &str) -> Failure {
    let message = plain(&format!("there is no config '{key}' for {resource}"));
    let owner = match resource {
        Resource::Topic(name) => format!("--topic {name}"),
        Resource::Broker(id) => format!("--broker {id}"),
        Resource::Group(id) => format!("--group {id}"),
        Resource::BrokerDefaults => {
            let help = "only keys that were set are here: `ringmill config get --broker ID --all` lists every key";
            return Failure::new(message, help);
        }
    };
    Failure::new(message, plain(&format!("`ringmill config get {owner} --all` lists the keys")))
}

impl<'a> Edit<'a> {
    pub(crate) fn checked(
        remote: &mut Remote,
        resource: Resource,
        assignments: &'a [(String, String)],
        removals: &'a [String],
    ) -> Result<Self, Failure> {
        let assigned = assignments.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
        let changes: Vec<_> = assigned.chain(removals.iter().map(|key| (key.trim(), None))).collect();
        let keys: Vec<_> = changes.iter().map(|(key, _)| *key).collect();
        Self::check_distinct(&keys)?;
        let refused = |fault: Fault| fault.during(format_args!("change the configs of {resource}"));
        let before = remote.configs(&resource, &keys).map_err(refused)?;
        // The cluster would agree to remove a misspelled key, and the key that was meant would stay.
        let is_unset_default = |key: &str| resource == Resource::BrokerDefaults && broker_key(key).is_some();
        let is_known = |key: &str| before.contains_key(key) || is_unset_default(key);
        if let Some(key) = removals.iter().find(|key| !is_known(key.trim())) {
            return Err(no_such_key(&resource, key));
        }
        remote.validate_configs(&resource, &changes).map_err(refused)?;
        Ok(Self { resource, changes, before })
    }

    pub(crate) fn check_distinct(keys: &[&str]) -> Result<(), Failure> {
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Failure::new(format_args!("'{}' is named twice", plain(pair[0])), "name each key once")),
            None => Ok(()),
        }
    }

    /// Shows the changes that can destroy records, if there are any, and fails unless they are agreed to or a dry run.
    pub(crate) fn confirm(&self, output: &Output, consent: &Consent) -> Result<(), Failure> {
        let mut risky = self.changes.clone();
        risky.retain(|(key, after)| may_lose_records(key, self.before.get(*key), *after));
        if risky.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&["KEY", "FROM", "TO"]);
        for (key, after) in risky {
            let before = self.before.get(key).and_then(|before| before.value.as_deref());
            table.row(&[&key, &before.unwrap_or("(inherited)"), &after.unwrap_or("(inherited)")]);
        }
        let resource = plain(&self.resource.to_string());
        let preview = format!("{table}\nThis may delete records of {resource} for good.");
        output.propose(preview, consent, "Go ahead?").map(drop)
    }

    pub(crate) fn apply(&self, remote: &mut Remote) -> Result<(), Failure> {
        let altered = remote.alter_configs(&self.resource, &self.changes);
        altered.map_err(|fault| fault.during(format_args!("change the configs of {}", self.resource)))?;
        let keys: Vec<_> = self.changes.iter().map(|(key, _)| *key).collect();
        remote.await_effect(|remote| {
            let now = remote.configs(&self.resource, &keys)?;
            // A broker may spell a value its own way, so any new value counts.
            let shows = |(key, wanted): &(&str, Option<&str>)| match (own(&now, key), wanted) {
                (Some(now), Some(_)) => {
                    let is_new = own(&self.before, key).is_none_or(|before| before.value != now.value);
                    is_new || now.is_sensitive || now.value.as_deref() == *wanted
                }
                (now, wanted) => now.is_none() && wanted.is_none(),
            };
            Ok(self.changes.iter().all(shows))
        });
        Ok(())
    }

    /// What each key was, so that the change can be undone.
    pub(crate) fn json(&self) -> Value {
        let change = |(key, value): &(&str, Option<&str>)| {
            let (action, before) = (if value.is_some() { "set" } else { "remove" }, own(&self.before, key));
            let previous = before.and_then(|before| before.value.as_ref());
            json!({ "key": key, "action": action, "was_set": before.is_some(), "previous": previous })
        };
        self.changes.iter().map(change).collect()
    }

    pub(crate) fn lines(&self, is_dry_run: bool) -> Vec<String> {
        let line = |(key, value): &(&str, Option<&str>)| {
            let verb = match (value, is_dry_run) {
                (Some(_), false) => "set",
                (Some(_), true) => "would set",
                (None, false) => "removed",
                (None, true) => "would remove",
            };
            let before = own(&self.before, key).map_or_else(|| "not set".to_owned(), shown);
            plain(&format!("{verb} {key} for {} (it was {before})", self.resource))
        };
        self.changes.iter().map(line).collect()
    }
}

fn own<'a>(settings: &'a BTreeMap<String, Setting>, key: &str) -> Option<&'a Setting> {
    settings.get(key).filter(|setting| setting.is_own)
}
