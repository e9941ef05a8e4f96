//! Three logs that lead in turn and copy each other's transactions, through compaction, deletion, restarts, power losses
//! and lost side files.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use ringmill_log::transaction::Outcome;
use ringmill_log::{CompactionLimits, CompactionPolicy, CopyError, LeaderEpoch, Log, LogOptions, Offset, Retention};
use ringmill_wire::ProducerId;

use super::{contents, following, headers, read};
use crate::cleaning::{HASTY, compact};
use crate::rig::{Process, Rig, segments_of};
use crate::transactions::history::History;

const REPLICAS: usize = 3;
const SEEDS: u64 = 150;

fn dir(replica: usize) -> String {
    format!("/data/t-{replica}")
}

struct World {
    rng: SmallRng,
    /// For each replica, what was written at each offset below its end, as if nothing were ever cleaned away.
    histories: [History; REPLICAS],
    /// Whether a replica may lack committed records, and so must not lead.
    is_behind: [bool; REPLICAS],
    /// Each replica's own high watermark.
    told: [Offset; REPLICAS],
    leader: usize,
    epoch: LeaderEpoch,
    committed: Offset,
    clean_limit: Offset,
    /// No log has been compacted past this, nor has any forgotten a producer that wrote past it.
    intact_from: Offset,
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
            let log = Log::open(&process.store, LogOptions { dir: dir(replica).into(), ..options });
            let log = log.await.expect("the log recovers");
            assert!(self.is_behind[replica] || log.end_offset() >= self.committed);
            self.shortened(&log, replica);
            // The last process may have died before the checkpoint that this calls for.
            if !self.is_behind[replica] {
                log.end_transactions_below(self.clean_limit);
            }
            logs.push(log);
        }
        self.elect(&logs);
        for _ in 0..80 {
            let replica = self.rng.random_range(0..REPLICAS);
            match self.rng.random_range(0..58) {
                0..16 => self.produce(&logs[self.leader]).await,
                16..25 => self.end_transaction(&logs[self.leader]).await,
                25..39 => _ = self.fetch(&process, &logs, replica).await,
                39..42 => self.elect(&logs),
                42..46 => self.commit(&process, &logs, replica).await,
                46..53 => self.compact(&logs, replica).await,
                53 => logs[replica].checkpoint().await.expect("the disk is sound"),
                54 => self.delete_records(&logs[self.leader]).await,
                55 | 56 => self.expire_producers(&logs[replica]),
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
        let candidates: Vec<_> = (0..REPLICAS).filter(|replica| !self.is_behind[*replica]).collect();
        self.leader = candidates[self.rng.random_range(0..candidates.len())];
        self.epoch.0 += 1;
        logs[self.leader].begin_epoch(self.epoch);
    }

    fn shortened(&mut self, log: &Log, replica: usize) {
        self.histories[replica].0.truncate(log.end_offset().0 as usize);
        self.told[replica] = self.told[replica].min(log.end_offset());
    }

    /// Producers come and go.
    fn some_producer(&mut self) -> ProducerId {
        ProducerId(self.records_made / 40 + self.rng.random_range(0..3))
    }

    async fn produce(&mut self, log: &Log) {
        let id = self.rng.random_ratio(2, 3).then(|| self.some_producer());
        let count = self.rng.random_range(1..4);
        let keys: Vec<_> =
            (0..count).map(|_| *b"aabbccddeeffABCD".choose(&mut self.rng).expect("there are some")).collect();
        self.histories[self.leader].write(log, id, &keys, self.records_made).await.expect("the log takes the batch");
        self.records_made += count;
    }

    async fn end_transaction(&mut self, log: &Log) {
        let open = self.histories[self.leader].open_producers().into_iter().choose(&mut self.rng);
        let id = open.unwrap_or_else(|| self.some_producer());
        let (outcome, raises_epoch) = (if self.rng.random() { Outcome::Commit } else { Outcome::Abort }, id.0 % 2 == 0);
        let ended = self.histories[self.leader].end(log, id, outcome, raises_epoch, self.records_made).await;
        ended.expect("the log takes the marker");
    }

    /// One round of a follower's. Says whether it had anything to do.
    async fn fetch(&mut self, process: &Process, logs: &[Log], replica: usize) -> bool {
        let (leader, log) = (&logs[self.leader], &logs[replica]);
        let end = log.end_offset();
        let agreed = log.last_batch_epoch().map(|last| {
            let (epoch, leaders_end) = leader.end_of_epoch(last).expect("the leader's epoch is the latest");
            leaders_end.min(log.end_of_epoch(epoch).expect("it is not above the last").1)
        });
        // The leader has deleted what would show whether the two agree.
        let is_unproven = self.is_behind[replica] && log.start_offset() < end && agreed == Some(leader.start_offset());
        if is_unproven || agreed.unwrap_or(end) < leader.start_offset() {
            self.restart(log, replica, leader.start_offset()).await;
        } else if let Some(agreed) = agreed.filter(|agreed| *agreed < end) {
            self.count("cut");
            log.truncate(agreed).await.expect("the disk is sound");
            self.is_behind[replica] |= log.end_offset() < self.committed;
            self.shortened(log, replica);
        } else if end < leader.end_offset() {
            let batches = read(process, leader, end, self.rng.random_range(0..600)).await;
            if headers(&batches)[0].base_offset > end {
                self.count("gap");
            }
            self.take_over_history(replica, end, headers(&batches).last().expect("one is whole").last_offset() + 1);
            match log.append_copied(batches.clone(), self.epoch).await {
                Err(CopyError::StartsBelowEnd(base)) if log.start_offset() == end => {
                    self.count("start inside a batch");
                    self.is_behind[replica] = true;
                    log.restart_at(base).await.expect("the disk is sound");
                    log.append_copied(batches, self.epoch).await.expect("the log takes the batches");
                    log.advance_start(end).await.expect("the disk is sound");
                }
                copied => copied.unwrap_or_else(|error| panic!("{error}")),
            }
            self.agreed(log, replica);
        } else {
            self.agreed(log, replica);
            return false;
        }
        true
    }

    /// The replica's log is a prefix of its leader's, so it takes over the marks.
    fn agreed(&mut self, log: &Log, replica: usize) {
        self.told[replica] = self.committed.clamp(log.start_offset(), log.end_offset());
        if replica != self.leader && log.end_offset() >= self.committed {
            (0..log.end_transactions_below(self.clean_limit)).for_each(|_| self.count("missed marker"));
        }
    }

    /// A follower that copies from `from` must agree with its leader below there.
    fn take_over_history(&mut self, replica: usize, from: Offset, to: Offset) {
        let leaders = self.histories[self.leader].0[..to.0 as usize].to_vec();
        assert_eq!(self.histories[replica].0, leaders[..from.0 as usize]);
        self.histories[replica].0 = leaders;
    }

    async fn restart(&mut self, log: &Log, replica: usize, offset: Offset) {
        self.count("restart");
        log.restart_at(offset).await.expect("the disk is sound");
        self.histories[replica].0 = self.histories[self.leader].0[..offset.0 as usize].to_vec();
        (self.is_behind[replica], self.told[replica]) = (true, offset);
    }

    async fn wipe(&mut self, logs: &[Log], replica: usize) {
        self.restart(&logs[replica], replica, logs[self.leader].start_offset()).await;
    }

    /// Unless it leads, the replica `away` is left out.
    async fn commit(&mut self, process: &Process, logs: &[Log], away: usize) {
        let in_sync: Vec<_> = (0..REPLICAS).filter(|replica| *replica != away || away == self.leader).collect();
        for &replica in &in_sync {
            while self.fetch(process, logs, replica).await {}
            assert_eq!(self.histories[replica], self.histories[self.leader]);
            logs[replica].sync().await.expect("the disk is sound");
        }
        (self.committed, self.is_behind) = (logs[self.leader].end_offset(), [true; REPLICAS]);
        for replica in in_sync {
            (self.told[replica], self.is_behind[replica]) = (self.committed, false);
        }
    }

    async fn compact(&mut self, logs: &[Log], replica: usize) {
        self.clean_limit = self.clean_limit.max(logs.iter().map(Log::cleaned_offset).fold(self.committed, Offset::min));
        let limits = CompactionLimits { key_map_bytes: self.rng.random_range(100..400), step_bytes: 500 };
        let policy = CompactionPolicy { clean_limit: self.clean_limit, ..HASTY };
        compact(&logs[replica], policy, limits, self.told[replica]).await.expect("the disk is sound");
        self.intact_from = self.intact_from.max(self.told[replica]);
    }

    fn expire_producers(&mut self, log: &Log) {
        log.expire_producers(i64::MAX);
        self.intact_from = self.intact_from.max(log.end_offset());
    }

    async fn delete_records(&mut self, log: &Log) {
        log.advance_start(Offset(self.rng.random_range(0..=self.committed.0))).await.expect("the disk is sound");
        self.intact_from = self.intact_from.max(log.start_offset());
        if self.rng.random() {
            log.apply_retention(Retention::default(), self.committed).await.expect("the disk is sound");
        }
    }

    async fn check(&mut self, process: &Process, log: &Log, replica: usize) {
        let history = &self.histories[replica];
        assert_eq!(log.end_offset().0 as usize, history.0.len());
        for header in headers(&contents(process, log).await) {
            assert_eq!(log.epoch_at(header.last_offset()), Some(header.leader_epoch));
        }
        history.check_producers(log, self.intact_from.0 as usize);
        if self.is_behind[replica] {
            // It may lack the record that supersedes one, or the marker that decides one.
            self.histories[self.leader].check_nothing_aborted(process, log, self.told[replica]).await;
        } else {
            history.check(process, log, self.committed, true).await;
        }
    }

    fn lose_side_files(&mut self, rig: &Rig) {
        let (dir, disk) = (dir(self.rng.random_range(0..REPLICAS)), rig.machine.host().disk());
        let ending = *[".txnindex", ".index"].choose(&mut self.rng).expect("there are some");
        for entry in disk.list(dir.as_ref()).expect("the directory exists") {
            if entry.name.to_string_lossy().ends_with(ending) && self.rng.random() {
                self.count(ending);
                rig.machine.lose_file(std::path::Path::new(&dir).join(entry.name));
            }
        }
    }
}

#[test]
fn replicas_that_cut_by_epoch_come_to_agree_and_show_only_what_was_committed() {
    let mut counts = BTreeMap::new();
    for seed in 0..SEEDS {
        let rig = Rig::new(seed);
        let mut world = World {
            rng: SmallRng::seed_from_u64(seed),
            histories: Default::default(),
            is_behind: [false; REPLICAS],
            told: [Offset(0); REPLICAS],
            leader: 0,
            epoch: LeaderEpoch(0),
            committed: Offset(0),
            clean_limit: Offset(0),
            intact_from: Offset(0),
            records_made: 0,
            counts,
        };
        for life in 0..5 {
            world = rig.run(async move |process| world.live(process).await);
            if life % 2 == 0 {
                rig.machine.power_loss();
            }
            world.lose_side_files(&rig);
        }
        counts = world.counts;
    }
    for event in ["cut", "gap", "restart", "start inside a batch", ".txnindex"] {
        assert!(counts.get(event).is_some_and(|count| *count > 20), "{counts:?}");
    }
}
