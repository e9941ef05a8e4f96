//! What is known to have reached the disk. A flaw below that is damage, and one past it is a torn tail.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use ringmill_log::files::{self, SyncedLog, UnreadablePoint};
use ringmill_shard::identity;
use ringmill_wire::Offset;

use super::findings::{COPY_AFRESH, COPY_AFRESH_OR_CUT, Findings, LATER_RELEASE, Severity};
use crate::inspection::listing::{Listed, Listing, name_of};
use crate::inspection::scope::KAFKA_IDENTITY;
use crate::inspection::side_files::{parse_checkpoint, read_whole};

const KAFKA_RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer {
    Ringmill,
    Kafka,
    /// The files were copied out of their data directory.
    Unknown,
}

/// What a data directory says of all its partitions.
pub(super) struct Surroundings {
    writer: Writer,
    stopped_cleanly: bool,
    /// Kafka's, by the name of the partition's directory.
    recovery_points: BTreeMap<String, Offset>,
}

impl Surroundings {
    pub(super) fn read(data_dir: &Path, findings: &mut Findings<'_>) -> Self {
        let has = |name: &str| data_dir.join(name).is_file();
        let (writer, stopped_cleanly) = if has(identity::FILE) {
            (Writer::Ringmill, has("ringmill.clean-stop"))
        } else if has(KAFKA_IDENTITY) {
            (Writer::Kafka, has(".kafka_cleanshutdown"))
        } else {
            (Writer::Unknown, false)
        };
        let mut recovery_points = BTreeMap::new();
        let path = data_dir.join(KAFKA_RECOVERY_POINTS);
        if writer == Writer::Kafka
            && path.is_file()
            && let Some(bytes) = findings.read(&path, read_whole(&path))
        {
            let entry = |words: &[&str]| match words {
                [topic, partition, offset] => Some((format!("{topic}-{partition}"), Offset(offset.parse().ok()?))),
                _ => None,
            };
            match parse_checkpoint(&bytes, entry) {
                Ok(entries) => recovery_points.extend(entries),
                Err(reason) => findings.damage(&path, reason, "delete it, and Kafka checks every log when it starts"),
            }
        }
        Self { writer, stopped_cleanly, recovery_points }
    }
}

pub(super) enum Synced {
    /// Ringmill's recovery point.
    Point(SyncedLog),
    /// A start checks the log from this offset on, and cuts it at the first flaw.
    Below(Offset),
    /// Nothing may be cut.
    Everything,
    /// Only a batch that is cut off by the end of the last segment counts as torn.
    Unknown,
}

pub(super) struct Basis {
    pub(super) writer: Writer,
    pub(super) synced: Synced,
    pub(super) stopped_cleanly: bool,
    /// The offset that Kafka says that the log had reached.
    pub(super) reached: Option<Offset>,
}

impl Basis {
    /// For a file that is no part of a log where it lies.
    pub(super) const NONE: Self =
        Self { writer: Writer::Unknown, synced: Synced::Unknown, stopped_cleanly: false, reached: None };

    /// It also puts the files of a compaction that was committed and not finished in the places that a start would give
    /// them. `None` if the partition cannot be judged, which is then among the findings.
    pub(super) fn read(around: &Surroundings, listing: &mut Listing, findings: &mut Findings<'_>) -> Option<Self> {
        let Surroundings { writer, stopped_cleanly, .. } = *around;
        // Kafka does not know that file, so in Kafka's directory it is what an adoption left half done.
        let point = listing.others.get(files::RECOVERY_POINT).filter(|_| writer != Writer::Kafka).cloned();
        let Some(Listed { path, .. }) = point else {
            let name = name_of(&fs::canonicalize(&listing.dir).unwrap_or_default());
            let reached = around.recovery_points.get(&name).copied();
            let synced = match (writer, reached) {
                _ if stopped_cleanly => Synced::Everything,
                (Writer::Ringmill, _) => Synced::Below(Offset(0)),
                (_, Some(offset)) => Synced::Below(offset),
                (_, None) => Synced::Unknown,
            };
            return Some(Self { writer, synced, stopped_cleanly, reached });
        };
        let synced = match SyncedLog::decode(&findings.read(&path, read_whole(&path))?, listing.start()) {
            Ok(point) if point.is_void => {
                findings.repairable(&listing.dir, "the replica was being emptied, to be copied afresh");
                return None;
            }
            Ok(point) => {
                for (kind, base, staged) in point.staged_files(&listing.dir) {
                    listing.numbered.extend(listing.others.remove(&name_of(&staged)).map(|file| ((kind, base), file)));
                }
                Synced::Point(point)
            }
            Err(UnreadablePoint::NewerVersion(version)) => {
                let problem = format!("it has format version {version}, which is newer than this release");
                findings.add(Severity::Unreadable, &path, None, problem, LATER_RELEASE);
                return None;
            }
            Err(UnreadablePoint::Damaged) => {
                findings.damage(&path, "its checksum is wrong", "start the node: if the log is sound, it is rebuilt");
                Synced::Everything
            }
        };
        Some(Self { writer: Writer::Ringmill, synced, stopped_cleanly, reached: None })
    }

    pub(super) fn point(&self) -> Option<&SyncedLog> {
        if let Synced::Point(point) = &self.synced { Some(point) } else { None }
    }

    /// The cure for a segment whose batches are not those that were written.
    pub(super) fn segment_cure(&self) -> &'static str {
        if self.writer == Writer::Ringmill { COPY_AFRESH_OR_CUT } else { COPY_AFRESH }
    }
}
