//! Adopts the data directories of a stopped single-node Kafka, in place.
//!
//! 1. The *survey* reads everything and changes nothing. It ends in a plan, or in every reason to refuse.
//! 2. The *commit* renames one `meta.properties`. Until then Kafka can start, and from then on it cannot.
//! 3. The *conversion* gives each log a recovery point, ends the open transactions, and writes the metadata log.
//! 4. Kafka's other files are renamed, which lets Ringmill start.
//!
//! Nothing records how far a run has come. The next one surveys again, and finds less to do.

mod access;
mod batches;
mod configs;
mod conversion;
mod coordinators;
mod directories;
mod error;
mod kraft;
mod placement;
mod segments;
mod survey;
#[cfg(test)]
mod tests;
mod unserved;

use std::path::PathBuf;
use std::sync::Arc;

use ringmill_rt::{Lane, Rt};
use ringmill_wire::BrokerId;

use self::directories::Directories;
pub use self::error::{MigrationError, Refusal};

/// What became of the directories.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Migration {
    /// The cluster's id, which stays.
    pub cluster: String,
    /// The node's id, which stays.
    pub node: BrokerId,
    /// The directories for `log.dirs`. A separate `metadata.log.dir` is not among them.
    pub log_dirs: Vec<PathBuf>,
    /// What was adopted, or would be. `None` if an earlier run had done that.
    pub adopted: Option<Adopted>,
}

/// What the directories hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adopted {
    /// In order of name.
    pub topics: Vec<AdoptedTopic>,
    /// The transactions that were open, and are aborted.
    pub aborted_transactions: usize,
    /// The ACLs, users and quotas.
    pub access: AdoptedAccess,
    /// What is left out, cut or set aside, a sentence each.
    pub notes: Vec<String>,
}

/// How many ACLs, users and quotas there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AdoptedAccess {
    /// The ACLs.
    pub acls: usize,
    /// The users that have a SCRAM credential.
    pub scram_users: usize,
    /// The users, client ids and addresses that have a quota.
    pub quota_entities: usize,
}

/// One topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdoptedTopic {
    /// Its name.
    pub name: String,
    /// Its id, which stays.
    pub id: ringmill_wire::TopicId,
    /// How many partitions it has.
    pub partitions: usize,
    /// The length of their segments.
    pub bytes: u64,
}

/// How far the work has come. Each of the two stages reads every segment once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The survey begins on this many bytes.
    Checking(u64),
    /// The conversion begins on this many bytes.
    Converting(u64),
    /// This many more bytes of the stage are done.
    Advanced(u64),
}

/// Is told of [`Progress`], on any thread.
pub type Onlooker = Arc<dyn Fn(Progress) + Send + Sync>;

/// Whether to change anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Only the survey.
    DryRun,
    /// All of it.
    Adopt,
}

/// Adopts `paths`: all of Kafka's `log.dirs`, and its `metadata.log.dir` if that is another. It may be killed at any
/// point, and called again.
pub async fn migrate(
    rt: &Rt,
    paths: Vec<PathBuf>,
    mode: Mode,
    onlooker: Onlooker,
) -> Result<Migration, MigrationError> {
    let (now_ms, watching) = (rt.unix_ms(), onlooker.clone());
    let surveyed = rt.blocking(Lane::Files, move |disk| {
        let directories = Directories::claim(disk, &paths, mode)?;
        let plan = (!directories.are_converted()).then(|| survey::survey(disk, &directories, now_ms, &*watching));
        let plan = plan.transpose().inspect_err(|_| directories.remove_own_locks(disk))?;
        Ok::<_, MigrationError>((directories.cluster_name(disk)?, directories, plan))
    });
    let (cluster, directories, plan) = surveyed.await?;
    let migration = Migration {
        cluster,
        node: directories.node,
        log_dirs: directories.log_dirs().map(|dir| dir.path.clone()).collect(),
        adopted: plan.as_ref().map(|plan| plan.adopted.clone()),
    };
    if mode == Mode::Adopt {
        conversion::carry_out(rt, directories, plan, onlooker).await?;
    }
    Ok(migration)
}
