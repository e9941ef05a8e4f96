//! Reads all that Kafka has left, and changes none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ringmill_cluster::{Broker, BrokerEpoch, Partition, Record, Registration, Slot, Voter, founding_checkpoint};
use ringmill_config::BrokerConfig;
use ringmill_log::directory;
use ringmill_rt::Disk;
use ringmill_wire::batch::StoredBatch;
use ringmill_wire::{LeaderEpoch, Offset, PartitionId, ProducerId};

use super::coordinators::{Coordinator, Endings};
use super::directories::{Checkpoint, Directories, LOG_STARTS, RECOVERY_POINTS};
use super::error::{Findings, MigrationError, Refusal};
use super::kraft::{self, KafkaTopic};
use super::placement::{self, Place, Renames};
use super::segments::{Bounds, Files, Segments};
use super::{Adopted, AdoptedTopic, Progress, access, configs, unserved};

/// All that the conversion needs.
pub(super) struct Plan {
    pub(super) adopted: Adopted,
    /// Ringmill's files from before a return to Kafka, which would pass for the work of an interrupted run.
    pub(super) outdated: Vec<PathBuf>,
    pub(super) renames: Renames,
    pub(super) logs: Vec<PlannedLog>,
    pub(super) endings: Endings,
    /// Of Ringmill's metadata log.
    pub(super) checkpoint: Vec<u8>,
}

pub(super) struct PlannedLog {
    pub(super) id: PartitionId,
    pub(super) name: String,
    pub(super) dir: PathBuf,
    /// Kafka's last. Ringmill leads from the next.
    pub(super) leader_epoch: LeaderEpoch,
    pub(super) segments: Segments,
    pub(super) coordinator_records: Vec<ringmill_coordinator::Record>,
    open_transactions: BTreeSet<ProducerId>,
}

struct Survey<'a> {
    disk: &'a Disk,
    directories: &'a Directories,
    /// Each directory's log start offsets and recovery points.
    checkpoints: Vec<[Checkpoint; 2]>,
    /// No setting changes what a coordinator makes of a stored record.
    config: BrokerConfig,
    now_ms: i64,
    onlooker: &'a dyn Fn(Progress),
    endings: Endings,
}

pub(super) fn survey(
    disk: &Disk,
    directories: &Directories,
    now_ms: i64,
    onlooker: &dyn Fn(Progress),
) -> Result<Plan, MigrationError> {
    let (node, mut findings) = (directories.node, Findings::default());
    let kraft_log = directories.kraft_home()?.kraft_log().expect("its home has it");
    let metadata = kraft::replay(disk, &kraft_log, !directories.log_dirs().all(|dir| dir.was_stopped_cleanly()))?;
    unserved::refuse_larger_cluster(&metadata, node, &mut findings);
    // Its partitions are elsewhere, and nothing else that is wrong would matter.
    findings.stop_if_refused()?;
    let (mut other_records, access) = access::records(&metadata.access, &mut findings);
    other_records.extend(configs::records(&metadata, node, &mut findings));
    other_records.push(Record::ClusterName(directories.cluster_name(disk)?));
    let (places, renames) = placement::find(disk, directories, &metadata, &mut findings)?;

    let mut files = BTreeMap::new();
    for (name, place) in &places {
        files.insert(name, Files::list(disk, &place.path)?);
    }
    let outdated = files.values().flat_map(|files| &files.own).filter(|_| !directories.are_committed());
    let outdated = outdated.cloned().collect();
    let mut checkpoints = Vec::new();
    for dir in &directories.all {
        let mut read = |name| findings.collect(dir.checkpoint(disk, name)).map(Option::unwrap_or_default);
        checkpoints.push([read(LOG_STARTS)?, read(RECOVERY_POINTS)?]);
    }
    let config = BrokerConfig::load(None, &[]).expect("the built-in settings are valid").config;
    let mut survey = Survey { disk, directories, checkpoints, config, now_ms, onlooker, endings: Endings::default() };

    onlooker(Progress::Checking(files.values().map(Files::bytes).sum()));
    let (mut logs, mut topics) = (Vec::new(), Vec::new());
    let by_name: BTreeMap<_, _> = metadata.topics.iter().map(|(id, topic)| (&topic.name, (*id, topic))).collect();
    for (id, topic) in by_name.into_values() {
        let first = logs.len();
        for index in topic.partitions.keys() {
            let name = directory::name(&topic.name, *index);
            let Some((place, files)) = places.get(&name).zip(files.remove(&name)) else { continue };
            logs.extend(findings.collect(survey.log(PartitionId { topic: id, index: *index }, topic, place, files))?);
        }
        let bytes = logs[first..].iter().map(|log| log.segments.bytes).sum();
        topics.push(AdoptedTopic { name: topic.name.clone(), id, partitions: topic.partitions.len(), bytes });
    }
    findings.stop_if_refused()?;
    logs.iter().for_each(|log| log.describe_losses(&survey.endings, &mut findings));

    let mut records = topic_records(directories, &topics, &logs);
    records.extend(other_records.into_iter().chain([Record::ProducerIds(metadata.next_producer_id)]));
    let checkpoint = founding_checkpoint(Voter { node, directory: directories.home().id, endpoint: None }, records)?;
    let adopted = Adopted { topics, aborted_transactions: survey.endings.aborted, access, notes: findings.notes };
    Ok(Plan { adopted, outdated, renames, logs, endings: survey.endings, checkpoint })
}

impl Survey<'_> {
    fn log(
        &mut self,
        id: PartitionId,
        topic: &KafkaTopic,
        place: &Place,
        files: Files,
    ) -> Result<PlannedLog, MigrationError> {
        let (name, holder) = (directory::name(&topic.name, id.index), &self.directories.all[place.holder]);
        let [start, recovery_point] =
            self.checkpoints[place.holder].each_ref().map(|offsets| offsets.get(&name).copied().unwrap_or_default());
        let bounds = Bounds {
            start: start.max(Offset(0)),
            synced_end: if holder.was_stopped_cleanly() { Offset(i64::MAX) } else { recovery_point },
        };
        let is_converted = self.directories.are_committed() && files.has_recovery_point();

        let (mut coordinator, mut open_transactions) = (Coordinator::of(&topic.name, &self.config), BTreeSet::new());
        let visit = |batch: StoredBatch<'_>| {
            if batch.header.is_control() {
                open_transactions.remove(&batch.header.producer_id);
            } else if batch.header.is_transactional() {
                open_transactions.insert(batch.header.producer_id);
            }
            coordinator.as_mut().map_or(Ok(()), |coordinator| coordinator.replay(batch)).map_err(|fault| {
                let reason = format!("cannot read a record at offset {} of {name}: {fault}", batch.header.base_offset);
                Refusal::new(reason, unserved::TOO_NEW)
            })
        };
        let advance = |bytes| (self.onlooker)(Progress::Advanced(bytes));
        let segments = files.survey(self.disk, bounds, is_converted, visit, advance)?;
        let ended = coordinator.map(|coordinator| coordinator.end_transactions(self.now_ms, &mut self.endings));
        Ok(PlannedLog {
            id,
            dir: holder.path.join(&name),
            name,
            leader_epoch: topic.partitions[&id.index].leader_epoch.max(segments.last_epoch).max(LeaderEpoch(0)),
            segments,
            coordinator_records: ended.unwrap_or_default(),
            open_transactions,
        })
    }
}

impl PlannedLog {
    fn describe_losses(&self, endings: &Endings, findings: &mut Findings) {
        let Self { name, segments: Segments { torn_bytes, end, .. }, .. } = self;
        if *torn_bytes > 0 {
            findings.note(format_args!("{name} has a torn tail of {torn_bytes} bytes at offset {end}, which is cut"));
        }
        for producer in self.open_transactions.iter().filter(|producer| !endings.covers(name, **producer)) {
            findings.note(format_args!("{name} has a hanging transaction of producer {producer}, which is aborted"));
        }
    }
}

/// A cluster of one whose broker has stopped. Its next start elects it in each partition, in a new epoch.
fn topic_records(directories: &Directories, topics: &[AdoptedTopic], logs: &[PlannedLog]) -> Vec<Record> {
    let (node, ids) = (directories.node, directories.log_dirs().map(|dir| dir.id).collect());
    let registration = Registration { id: node, directories: ids, shards: 1, ..Registration::default() };
    let mut records =
        vec![Record::Founding(directories.cluster), Record::Broker(Broker::new(registration, BrokerEpoch(1)))];
    records.extend(topics.iter().map(|topic| Record::Topic(topic.id, topic.name.clone())));
    records.extend(logs.iter().zip(0..).map(|(log, slot)| {
        let leaderless = Partition::new(vec![node], Vec::new(), 1, Slot(slot));
        Record::Partition(log.id, Partition { leader_epoch: log.leader_epoch, ..leaderless })
    }));
    records
}
