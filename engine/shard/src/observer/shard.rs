//! A shard's answers.

use std::path::Path;

use ringmill_cluster::calls::Reply;
use ringmill_cluster::inquiry::{Inquiry, MAX_ENDS};
use ringmill_coordinator::groups::Survey;
use ringmill_log::Chore;
use ringmill_observe::EventKind;
use ringmill_wire::{Offset, PartitionId};

use super::{Moment, Pace, ReplicaReport, ShardReport};
use crate::{ReplicaRole, Shard};

/// `topic-partition`, from a log's directory.
pub(crate) fn name_of(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Shard {
    /// Has the thread's stalls and its logs' chores recorded.
    pub(crate) fn record_events(&self) {
        let recorder = self.recorder().clone();
        self.rt().on_stall(move |during| recorder.event(EventKind::Stall, during, String::new));
        let recorder = self.recorder().clone();
        self.store.on_chore(move |chore, dir, during| {
            let kind = match chore {
                Chore::Roll => EventKind::Roll,
                Chore::Sync => EventKind::Flush,
            };
            recorder.event(kind, during, || name_of(dir));
        });
    }

    pub(super) async fn figures(&self) -> ShardReport {
        let (traffic, topics) = self.traffic.read(self.rt()).await;
        ShardReport {
            id: self.id(),
            cpu: self.cpu,
            at: Moment::now(self.rt()),
            counters: self.recorder().counters(),
            usage: self.rt().usage(),
            traffic,
            topics,
            replicas: self.partitions.borrow().len(),
            leaders: self.leaders.get(),
        }
    }

    pub(super) async fn replica_reports(&self, ids: Option<Vec<PartitionId>>) -> Vec<ReplicaReport> {
        // The metadata stands still while this yields, and the map of open partitions does not.
        let image = ids.is_none().then(|| self.latest_image());
        let all = image.iter().flat_map(|image| image.partitions().map(|(id, _)| id));
        let (mut reports, mut pace) = (Vec::new(), Pace::new(self.rt()));
        for id in ids.into_iter().flatten().chain(all) {
            reports.extend(self.replica_report(id));
            pace.step().await;
        }
        reports
    }

    fn replica_report(&self, id: PartitionId) -> Option<ReplicaReport> {
        let partitions = self.partitions.borrow();
        let partition = partitions.get(&id)?.as_ref()?;
        Some(ReplicaReport {
            id,
            role: partition.role(),
            start: partition.log.start_offset(),
            end: partition.log.end_offset(),
            high_watermark: partition.marks().high_watermark,
            size_bytes: partition.log.size_bytes(),
        })
    }

    pub(super) async fn answer_inquiry(&self, inquiry: Inquiry) -> Reply {
        match inquiry {
            Inquiry::Groups { homes, from, only } => {
                Reply::Groups(self.survey_groups(&homes, Survey::new(from, only)).await)
            }
            Inquiry::Ends(ids) => {
                let (mut ends, mut pace) = (Vec::new(), Pace::new(self.rt()));
                for id in ids.into_iter().take(MAX_ENDS) {
                    ends.push(self.led_end(id));
                    pace.step().await;
                }
                Reply::Ends(ends)
            }
        }
    }

    fn led_end(&self, id: PartitionId) -> Option<Offset> {
        let partition = self.partition(id).ok().filter(|partition| partition.role() == ReplicaRole::Leader)?;
        Some(partition.marks().high_watermark)
    }
}
