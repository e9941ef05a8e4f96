//! `ringmill migrate`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::{HumanBytes, ProgressBar};
use ringmill_offline::migration::{self, Adopted, AdoptedAccess, Migration, MigrationError, Mode, Progress, Refusal};
use ringmill_rt::{Host, HostOptions, StartError, ThreadOptions};
use serde_json::json;

use super::Failure;
use super::terminal::{Table, plain, progress_bar, remark, say, say_json};

/// One cause can touch every partition.
const MAX_LISTED_REASONS: usize = 50;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Every directory of Kafka's log.dirs, and its metadata.log.dir if it has one.
    #[arg(required = true, value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// Checks everything, and changes nothing.
    #[arg(long)]
    dry_run: bool,
    /// Prints the result as JSON.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(Arguments { directories, dry_run, json }: Arguments) -> Result<(), Failure> {
    let cannot_start = |error: StartError| Failure::new(&error, error.help());
    let host = Host::uring(HostOptions::default()).map_err(cannot_start)?;
    let (mode, bar) = (if dry_run { Mode::DryRun } else { Mode::Adopt }, progress_bar(0));
    let shown = bar.clone();
    let work = host.spawn(ThreadOptions::named("migrate"), move |rt| async move {
        migration::migrate(&rt, directories, mode, Arc::new(move |progress| show(&shown, progress))).await
    });
    let outcome = work.map_err(cannot_start)?.join();
    bar.finish_and_clear();
    let migration = outcome?;
    if migration.adopted.is_some() {
        warn_of_other_owner(&migration);
    }
    if json { say_json(&as_json(&migration, mode)) } else { print(&migration, mode) }
}

fn show(bar: &ProgressBar, progress: Progress) {
    let (stage, total_bytes) = match progress {
        Progress::Advanced(bytes) => return bar.inc(bytes),
        Progress::Checking(total_bytes) => ("checking", total_bytes),
        Progress::Converting(total_bytes) => ("indexing", total_bytes),
    };
    if bar.is_hidden() {
        remark(format_args!("{stage} {} of segments", HumanBytes(total_bytes)));
    }
    bar.reset();
    bar.set_length(total_bytes);
    bar.set_message(stage);
}

/// The broker could not write to the files that another user has made.
fn warn_of_other_owner(migration: &Migration) {
    let user = rustix::process::geteuid().as_raw();
    for dir in &migration.log_dirs {
        if let Some(owner) = dir.metadata().ok().map(|found| found.uid()).filter(|owner| *owner != user) {
            remark(format_args!(
                "warning: {} belongs to user {owner}, and the files that a migration writes belong to user {user}\n  \
                 help: afterwards, give all of it to the user that runs Ringmill, with `chown -R`",
                plain(&dir.display().to_string())
            ));
        }
    }
}

fn print(Migration { cluster, node, adopted, .. }: &Migration, mode: Mode) -> Result<(), Failure> {
    let cluster = plain(cluster);
    let Some(Adopted { topics, aborted_transactions, access, notes }) = adopted else {
        return say(format_args!("Node {node} of cluster {cluster} is already Ringmill's. There is nothing to adopt."));
    };
    let mut table = Table::new(&["TOPIC", "ID", "PARTITIONS", "SIZE"]);
    topics.iter().for_each(|topic| table.row(&[&topic.name, &topic.id, &topic.partitions, &HumanBytes(topic.bytes)]));
    say(format_args!("{table}\n\nOpen transactions to abort: {aborted_transactions}"))?;
    let AdoptedAccess { acls, scram_users, quota_entities } = access;
    say(format_args!("ACLs: {acls}\nSCRAM users: {scram_users}\nEntities with quotas: {quota_entities}"))?;
    notes.iter().try_for_each(|note| say(format_args!("Note: {}", plain(note))))?;
    match mode {
        Mode::DryRun => say(format_args!("Node {node} of cluster {cluster} can be adopted. Nothing was changed.")),
        Mode::Adopt => say(format_args!(
            "Node {node} of cluster {cluster} is adopted. Run `ringmill start` with Kafka's server.properties."
        )),
    }
}

fn as_json(Migration { cluster, node, log_dirs, adopted }: &Migration, mode: Mode) -> serde_json::Value {
    let outcome = match (adopted, mode) {
        (None, _) => "already_adopted",
        (Some(_), Mode::DryRun) => "adoptable",
        (Some(_), Mode::Adopt) => "adopted",
    };
    let Adopted { topics, aborted_transactions, access, notes } = adopted.clone().unwrap_or_default();
    let topics = topics.iter().map(|topic| {
        json!({"name": topic.name, "id": topic.id.to_string(), "partitions": topic.partitions, "bytes": topic.bytes})
    });
    json!({
        "outcome": outcome,
        "cluster_id": cluster,
        "node_id": node.0,
        "log_dirs": log_dirs.iter().map(|dir| dir.display().to_string()).collect::<Vec<_>>(),
        "topics": topics.collect::<Vec<_>>(),
        "aborted_transactions": aborted_transactions,
        "acls": access.acls,
        "scram_users": access.scram_users,
        "quota_entities": access.quota_entities,
        "notes": notes,
    })
}

impl From<MigrationError> for Failure {
    fn from(error: MigrationError) -> Self {
        let MigrationError::Refused(refusals) = error else {
            return Self::new(plain(&error.to_string()), MigrationError::RETRY);
        };
        let (mut message, mut cures) = ("cannot migrate, and nothing was changed:".to_owned(), Vec::new());
        for (place, Refusal { reason, cure }) in refusals.iter().enumerate() {
            let is_new = !cures.contains(cure);
            cures.extend(is_new.then_some(*cure));
            if place < MAX_LISTED_REASONS || is_new {
                message += &format!("\n  - {}", plain(reason));
            }
        }
        if refusals.len() > MAX_LISTED_REASONS {
            message += &format!("\n  and more like these, {} in all", refusals.len());
        }
        Self::new(message, cures.join("\n  help: "))
    }
}
