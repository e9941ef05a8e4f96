//! Seeded lives of a log that is cleaned, compared with a plain list of records.

use std::collections::BTreeMap;

use futures_lite::future::zip;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use ringmill_log::batch::{BatchBuilder, Codec, Header, ValidBatch};
use ringmill_log::{
    CompactionLimits, LeaderEpoch, Log, LogConfig, LogOptions, Offset, ReadError, ReadLimits, Retention, Store,
    StoreOptions,
};
use ringmill_wire::ProducerId;

use super::view::{Seen, View, check_files};
use super::{HOUR_MS, POLICY, compact};
use crate::rig::{Process, Rig, files, name, offsets_of, options};

struct Life {
    rng: SmallRng,
    config: LogConfig,
    history: View,
    /// The model: what must be there from `start` on.
    records: Vec<Seen>,
    start: Offset,
    /// The clock moves in leaps that outlast a tombstone. This counts them.
    era: u32,
    /// The era in which compaction first met each tombstone.
    met: BTreeMap<Offset, u32>,
    /// Each producer's next sequence number, and its last batch.
    producers: BTreeMap<i64, (i32, ValidBatch)>,
    epoch: i32,
}

impl Life {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).expect("there is a choice")
    }

    async fn append(&mut self, process: &Process, log: &Log) {
        let codec = self.pick(&[Codec::None, Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]);
        let (mut builder, id) = (BatchBuilder::new(codec), self.rng.random_range(-4..3));
        let sequence = self.producers.get(&id).map_or(0, |(next, _)| *next);
        if id >= 0 {
            builder = builder.producer(ProducerId(id), 0, sequence);
        }
        let (count, keys) = (self.rng.random_range(1..=6), self.pick(&[3, 12, 60]));
        for _ in 0..count {
            let timestamp = process.rt.unix_ms() + self.rng.random_range(-500..500);
            let value = self.rng.random_ratio(4, 5).then(|| vec![self.rng.random(); self.rng.random_range(0..40)]);
            let headers = [Header { key: b"h", value: Some(b"1") }, Header { key: b"h", value: None }];
            let (key, headers) = ([self.rng.random_range(0..keys)], &headers[..self.rng.random_range(0..=2)]);
            builder.push_with_headers(timestamp, Some(&key), value.as_deref(), headers);
        }
        let (batch, known) = (builder.finish_valid(), self.history.records.len());
        if id >= 0 {
            self.producers.insert(id, (sequence + count, batch.clone()));
        }
        self.history.append(log, batch).await;
        self.records.extend_from_slice(&self.history.records[known..]);
    }

    /// A reader runs beside it, and whatever it is given must be a true part of the history.
    async fn compact(&mut self, process: &Process, log: &Log) {
        let limits = CompactionLimits {
            key_map_bytes: self.pick(&[1, 100, 400, 1 << 20]),
            step_bytes: self.pick(&[0, 300, 1 << 20]),
        };
        let end = Offset(offsets_of(&process.machine, "log").pop().expect("a log has a segment"));
        let is_done = std::cell::Cell::new(false);
        let compacting = async {
            compact(log, POLICY, limits, log.end_offset()).await.expect("the disk is sound");
            is_done.set(true);
        };
        let reading = async {
            while !is_done.get() {
                let offset = Offset((process.rt.random_u64() % (log.end_offset().0 as u64 + 1)) as i64);
                match log.read(offset, ReadLimits::bytes(0)).await {
                    Ok(Some(records)) => {
                        process.rt.sleep(std::time::Duration::from_micros(700)).await;
                        let view = View::of_bytes(&records.read(&process.rt).await.expect("the disk is sound"));
                        assert!(view.headers[0].last_offset() >= offset);
                        assert!(view.records.iter().all(|seen| *seen == self.history.records[seen.offset.0 as usize]));
                    }
                    Ok(None) => assert_eq!(offset, log.end_offset()),
                    Err(ReadError::OutOfRange(_)) => assert!(offset < self.start),
                    Err(ReadError::TooManyOpenFiles) => {}
                    Err(error) => panic!("{error}"),
                }
                log.find_latest_timestamp().await.expect("the log can be read");
                process.rt.sleep(std::time::Duration::from_micros(500)).await;
            }
        };
        zip(compacting, reading).await;

        let cleaned = self.records.iter().filter(|record| record.offset < end);
        let newest: BTreeMap<_, _> = cleaned.map(|record| (record.key.clone(), record.offset)).collect();
        self.records.retain(|record| {
            let has_expired = record.value.is_none()
                && record.offset < end
                && *self.met.entry(record.offset).or_insert(self.era) < self.era;
            record.offset >= end || (newest[&record.key] == record.offset && !has_expired)
        });
        assert_eq!(log.compaction_due(&POLICY, log.end_offset()), None);
    }

    async fn apply_retention(&mut self, process: &Process, log: &Log) {
        let retention = Retention {
            max_age_ms: self.pick(&[None, None, Some(HOUR_MS), Some(5 * HOUR_MS)]),
            max_bytes: self.pick(&[None, None, Some(1_500), Some(4_000)]),
        };
        let high_watermark = log.end_offset() + self.pick(&[0, 0, -10]);
        let (files, mut bytes) = (files(&process.machine), log.size_bytes());
        let (mut expected, mut is_certain) = (0, true);
        for base in offsets_of(&process.machine, "log") {
            let stored = &files[&name(base, "log")];
            let segment = View::of_bytes(stored);
            let Some(end) = segment.headers.last().map(|header| header.last_offset() + 1) else { break };
            let newest = segment.records.iter().map(|record| record.timestamp).max();
            let is_old =
                retention.max_age_ms.zip(newest).is_some_and(|(age, newest)| process.rt.unix_ms() - newest > age);
            let is_surplus = retention.max_bytes.is_some_and(|limit| bytes - stored.len() as u64 >= limit);
            if end > high_watermark || !(end <= self.start || is_old || is_surplus) {
                // An emptied segment goes by the time of its last write, which the model does not keep.
                is_certain = newest.is_some();
                break;
            }
            (expected, bytes, self.start) = (expected + 1, bytes - stored.len() as u64, self.start.max(end));
        }
        let removed = log.apply_retention(retention, high_watermark).await.expect("the disk is sound");
        if is_certain {
            assert_eq!((removed, log.size_bytes()), (expected, bytes));
        } else {
            self.start = self.start.max(log.start_offset());
        }
    }

    async fn check(&mut self, process: &Process, log: &Log) -> View {
        assert_eq!((log.start_offset(), log.end_offset().0), (self.start, self.history.records.len() as i64));
        self.records.retain(|record| record.offset >= self.start);
        let view = View::of(process, log).await;
        assert_eq!(view.offsets(), self.records.iter().map(|record| record.offset.0).collect::<Vec<_>>());
        view.check_against(&self.history, self.start);
        view
    }

    async fn one_process(&mut self, process: Process, has_lost_the_point: bool, closes: bool) {
        let store = Store::new(
            &process.rt,
            StoreOptions {
                max_open_files: self.pick(&[8, 256]),
                index_cache_bytes: self.pick(&[0, 1 << 20]),
                ..StoreOptions::default()
            },
        );
        let options = LogOptions { leader_epoch: LeaderEpoch(self.epoch), ..options(self.config) };
        let log = Log::open(&store, options).await.expect("the log opens");
        self.check(&process, &log).await.check_lookups(&process, &log).await;
        if has_lost_the_point && self.start > Offset(0) {
            // The point alone knew of the producers whose batches retention took.
            log.expire_producers(i64::MAX);
            log.checkpoint().await.expect("the disk is sound");
            self.producers.clear();
        }
        for (_, last) in self.producers.values() {
            assert!(log.append(last.clone()).await.expect("a retry is taken").is_duplicate);
        }
        for _ in 0..self.rng.random_range(5..25) {
            match self.rng.random_range(0..20) {
                0..4 => self.compact(&process, &log).await,
                4 => self.apply_retention(&process, &log).await,
                5 => {
                    let wanted = Offset(self.rng.random_range(0..=log.end_offset().0)).min(self.start + 20);
                    self.start = self.start.max(wanted);
                    assert_eq!(log.advance_start(wanted).await.expect("the disk is sound"), self.start);
                }
                6 | 7 => {
                    self.era += 1;
                    process.machine.shift_wall_clock(2 * HOUR_MS);
                }
                8 => {
                    self.epoch += 1;
                    log.begin_epoch(LeaderEpoch(self.epoch));
                }
                _ => {
                    self.append(&process, &log).await;
                    self.append(&process, &log).await;
                    continue;
                }
            }
            self.check(&process, &log).await;
        }
        self.check(&process, &log).await.check_lookups(&process, &log).await;
        log.sync().await.expect("the disk is sound");
        if closes {
            log.close().await.expect("the disk is sound");
            check_files(&process.machine);
        }
    }
}

#[test]
fn retention_and_compaction_agree_with_the_model_through_restarts_and_lost_files() {
    for seed in 0..60 {
        let (rig, mut rng) = (Rig::new(seed), SmallRng::seed_from_u64(seed));
        let (segment_bytes, index_interval_bytes) = (rng.random_range(500..2_000), rng.random_range(0..300));
        let config = LogConfig { segment_bytes, index_interval_bytes, ..LogConfig::default() };
        let (history, records, met, producers) = Default::default();
        let mut life = Life { rng, config, history, records, start: Offset(0), era: 0, met, producers, epoch: 0 };
        for _ in 0..5 {
            let (loses_the_point, closes) = (life.rng.random_ratio(1, 5), life.rng.random());
            if loses_the_point && life.history != View::default() {
                rig.files().keys().filter(|name| *name == "recovery-point").for_each(|name| rig.remove(name));
            } else if life.rng.random_ratio(1, 4) && life.history != View::default() {
                rig.files().keys().filter(|name| name.ends_with(".index")).for_each(|name| rig.remove(name));
            }
            life = rig.run(async move |process| {
                life.one_process(process, loses_the_point, closes).await;
                life
            });
            if life.rng.random() {
                rig.machine.power_loss();
            }
        }
    }
}
