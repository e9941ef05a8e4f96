//! Three logs that lead in turn and copy each other, through compaction, deletion, restarts and power losses.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use ringmill_log::batch::{BatchBuilder, Codec, for_each_record};
use ringmill_log::{CompactionLimits, CompactionPolicy, CopyError, LeaderEpoch, Log, LogOptions, Offset, Retention};

use super::{contents, following, headers, read};
use crate::rig::{Process, Rig, segments_of};

const REPLICAS: usize = 3;

/// A record's key, and a timestamp that no other has.
type Content = (u8, i64);

struct World {
    seed: u64,
    rng: SmallRng,
    /// For each replica, the record at each offset below its end, as if none were ever cleaned away.
    histories: [Vec<Content>; REPLICAS],
    /// Whether a replica has lost committed records, and so must not lead.
    is_wiped: [bool; REPLICAS],
    leader: usize,
    epoch: LeaderEpoch,
    committed: Offset,
    records_made: i64,
    counts: BTreeMap<&'static str, usize>,
}

impl World {
    fn count(&mut self, event: &'static str) {
        *self.counts.entry(event).or_default() += 1;
    }

    async fn live(mut self, process: Process) -> Self {
        let mut logs = Vec::new();
        for replica in 0..REPLICAS {
            let options = following(segments_of(3 + replica * 4));
            let log = Log::open(&process.store, LogOptions { dir: format!("/data/t-{replica}").into(), ..options });
            let log = log.await.expect("the log recovers");
            assert!(self.is_wiped[replica] || log.end_offset() >= self.committed, "seed {}", self.seed);
            self.histories[replica].truncate(log.end_offset().0 as usize);
            logs.push(log);
        }
        self.elect(&logs);
        for _ in 0..60 {
            let replica = self.rng.random_range(0..REPLICAS);
            match self.rng.random_range(0..40) {
                0..16 => self.produce(&logs[self.leader]).await,
                16..28 => _ = self.fetch(&process, &logs, replica).await,
                28..32 => self.elect(&logs),
                32..34 => self.commit(&process, &logs).await,
                34..37 => self.compact(&logs[replica]).await,
                37 => logs[replica].checkpoint().await.expect("the disk is sound"),
                38 => self.delete_records(&logs[self.leader]).await,
                _ if replica != self.leader => self.wipe(&logs, replica).await,
                _ => {}
            }
            // Reading lends bytes, and some cuts are to meet none that were lent.
            if self.rng.random_ratio(1, 8) {
                self.check(&process, &logs[replica], replica).await;
            }
        }
        self
    }

    fn elect(&mut self, logs: &[Log]) {
        let candidates: Vec<_> = (0..REPLICAS).filter(|replica| !self.is_wiped[*replica]).collect();
        self.leader = candidates[self.rng.random_range(0..candidates.len())];
        self.epoch.0 += 1;
        logs[self.leader].begin_epoch(self.epoch);
    }

    async fn produce(&mut self, log: &Log) {
        let mut builder = BatchBuilder::new(Codec::None);
        for _ in 0..self.rng.random_range(1..4) {
            self.records_made += 1;
            let key = self.rng.random_range(0..6);
            builder.push(self.records_made, Some(&[key]), Some(b"value"));
            self.histories[self.leader].push((key, self.records_made));
        }
        log.append(builder.finish_valid()).await.expect("the log takes the batch");
    }

    /// One round of a follower's. Says whether it had anything to do.
    async fn fetch(&mut self, process: &Process, logs: &[Log], replica: usize) -> bool {
        let (leader, log) = (&logs[self.leader], &logs[replica]);
        let end = log.end_offset();
        let agreed = log.last_batch_epoch().map(|last| {
            let (epoch, leaders_end) = leader.end_of_epoch(last).expect("the leader's epoch is the latest");
            leaders_end.min(log.end_of_epoch(epoch).expect("it is not above the last").1)
        });
        if agreed.unwrap_or(end) < leader.start_offset() {
            self.restart(log, replica, leader.start_offset()).await;
        } else if let Some(agreed) = agreed.filter(|agreed| *agreed < end) {
            self.count("cut");
            log.truncate(agreed).await.expect("the disk is sound");
            self.is_wiped[replica] |= log.end_offset() < self.committed;
            self.histories[replica].truncate(log.end_offset().0 as usize);
        } else if end < leader.end_offset() {
            let batches = read(process, leader, end, self.rng.random_range(0..600)).await;
            if headers(&batches)[0].base_offset > end {
                self.count("gap");
            }
            self.take_over_history(replica, end, headers(&batches).last().expect("one is whole").last_offset() + 1);
            match log.append_copied(batches.clone(), self.epoch).await {
                Err(CopyError::StartsBelowEnd(base)) if log.start_offset() == end => {
                    self.count("start inside a batch");
                    self.is_wiped[replica] = true;
                    log.restart_at(base).await.expect("the disk is sound");
                    log.append_copied(batches, self.epoch).await.expect("the log takes the batches");
                    log.advance_start(end).await.expect("the disk is sound");
                }
                copied => copied.unwrap_or_else(|error| panic!("seed {}: {error}", self.seed)),
            }
        } else {
            return false;
        }
        true
    }

    /// A follower that copies from `from` must agree with its leader below there.
    fn take_over_history(&mut self, replica: usize, from: Offset, to: Offset) {
        let leaders = self.histories[self.leader][..to.0 as usize].to_vec();
        assert_eq!(self.histories[replica], leaders[..from.0 as usize], "seed {}", self.seed);
        self.histories[replica] = leaders;
    }

    async fn restart(&mut self, log: &Log, replica: usize, offset: Offset) {
        self.count("restart");
        log.restart_at(offset).await.expect("the disk is sound");
        self.histories[replica] = self.histories[self.leader][..offset.0 as usize].to_vec();
        self.is_wiped[replica] = true;
    }

    async fn wipe(&mut self, logs: &[Log], replica: usize) {
        self.restart(&logs[replica], replica, logs[self.leader].start_offset()).await;
    }

    async fn commit(&mut self, process: &Process, logs: &[Log]) {
        for (replica, log) in logs.iter().enumerate() {
            while self.fetch(process, logs, replica).await {}
            assert_eq!(self.histories[replica], self.histories[self.leader], "seed {}", self.seed);
            log.sync().await.expect("the disk is sound");
        }
        (self.committed, self.is_wiped) = (logs[self.leader].end_offset(), [false; REPLICAS]);
    }

    async fn compact(&self, log: &Log) {
        let limits = CompactionLimits { key_map_bytes: 1 << 16, step_bytes: 500 };
        let mut compaction = log.compaction(CompactionPolicy::default(), limits, self.committed.min(log.end_offset()));
        while compaction.step().await.expect("the disk is sound").is_some() {}
    }

    async fn delete_records(&mut self, log: &Log) {
        log.advance_start(Offset(self.rng.random_range(0..=self.committed.0))).await.expect("the disk is sound");
        log.apply_retention(Retention::default(), self.committed).await.expect("the disk is sound");
    }

    /// The log holds its history, less what was deleted or superseded.
    async fn check(&self, process: &Process, log: &Log, replica: usize) {
        let (history, bytes, mut held) = (&self.histories[replica], contents(process, log).await, BTreeMap::new());
        assert_eq!(log.end_offset().0 as usize, history.len(), "seed {}", self.seed);
        let mut rest = &bytes[..];
        for header in headers(&bytes) {
            for_each_record(&rest[..header.size], |record| {
                held.insert(record.offset.0 as usize, (record.key.expect("all have keys")[0], record.timestamp));
            })
            .expect("the batch is valid");
            assert_eq!(log.epoch_at(header.last_offset()), Some(header.leader_epoch), "seed {}", self.seed);
            rest = &rest[header.size..];
        }
        // A replica that is still being filled may lack the record that supersedes one.
        let committed = &self.histories[self.leader][..self.committed.0 as usize];
        for (offset, record) in history.iter().enumerate().skip(log.start_offset().0 as usize) {
            let is_superseded = || committed.iter().skip(offset + 1).any(|(key, _)| *key == record.0);
            let is_right = held.get(&offset).map_or_else(is_superseded, |held| held == record);
            assert!(is_right, "seed {}: replica {replica} at offset {offset}", self.seed);
        }
    }
}

#[test]
fn replicas_that_cut_by_epoch_always_come_to_agree() {
    let mut counts = BTreeMap::new();
    for seed in 0..150 {
        let rig = Rig::new(seed);
        let mut world = World {
            seed,
            rng: SmallRng::seed_from_u64(seed),
            histories: Default::default(),
            is_wiped: [false; REPLICAS],
            leader: 0,
            epoch: LeaderEpoch(0),
            committed: Offset(0),
            records_made: 0,
            counts,
        };
        for life in 0..5 {
            world = rig.run(async move |process| world.live(process).await);
            if life % 2 == 0 {
                rig.machine.power_loss();
            }
        }
        counts = world.counts;
    }
    for event in ["cut", "gap", "restart", "start inside a batch"] {
        assert!(counts.get(event).is_some_and(|count| *count > 20), "{counts:?}");
    }
}
