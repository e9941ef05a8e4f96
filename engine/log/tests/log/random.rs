//! Seeded lives of a log, compared with the model.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{AppendError, LeaderEpoch, Log, LogConfig, LogOptions, Offset, Recovery, Store, StoreOptions};
use ringmill_rt::AppendPath;
use ringmill_wire::ProducerId;

use crate::model::Model;
use crate::rig::{Process, Rig, options};

const PRODUCERS: std::ops::Range<i64> = 0..3;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Close,
    Crash,
    PowerLoss,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    New(Offset),
    Duplicate(Offset),
    OutOfOrder,
    StaleEpoch,
}

struct Life {
    rng: SmallRng,
    config: LogConfig,
    model: Model,
    clock: i64,
    /// What the next process must find.
    kept: Offset,
    ending: Option<Ending>,
}

impl Life {
    fn new(seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let config = LogConfig {
            segment_bytes: pick(&mut rng, &[600, 2_000, 20_000]),
            segment_ms: pick(&mut rng, &[300, i64::MAX]),
            segment_jitter_ms: pick(&mut rng, &[0, 100]),
            segment_index_bytes: pick(&mut rng, &[60, 1 << 20, 1 << 20]),
            index_interval_bytes: pick(&mut rng, &[0, 200, 1_000]),
            preallocate: rng.random(),
            delete_delay_ms: 0,
        };
        Self { rng, config, model: Model::default(), clock: 1_000, kept: Offset(0), ending: None }
    }

    fn fill(&mut self, mut builder: BatchBuilder) -> ValidBatch {
        let has_times = self.rng.random_ratio(7, 8);
        for _ in 0..self.rng.random_range(1..=4) {
            self.clock += self.rng.random_range(0..8);
            let timestamp = if has_times { self.clock - pick(&mut self.rng, &[0, 0, 3, 60, 900]) } else { -1 };
            let value: Vec<u8> = (0..self.rng.random_range(0..80)).map(|_| self.rng.random()).collect();
            builder.push(timestamp, None, Some(&value));
        }
        builder.finish_valid()
    }

    /// A batch that some client might send, and what must come of it.
    fn send(&mut self) -> (ValidBatch, Outcome) {
        let codec =
            pick(&mut self.rng, &[Codec::None, Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]);
        let id = ProducerId(self.rng.random_range(PRODUCERS));
        let from = |epoch, sequence| BatchBuilder::new(codec).producer(id, epoch, sequence);
        let remembered = self.model.remembered(id);
        let last = remembered.first().map(|batch| (batch.header().producer_epoch, batch.header().last_sequence()));
        let builder = match (self.rng.random_range(0..16), last) {
            (0..5, _) => BatchBuilder::new(codec),
            (_, None) => from(1, pick(&mut self.rng, &[0, 17, i32::MAX - 5])),
            (5..8, _) => {
                let original = pick(&mut self.rng, &remembered);
                return (original.clone(), Outcome::Duplicate(original.header().base_offset));
            }
            (8, Some((epoch, last))) => return (self.fill(from(epoch, after(after(last)))), Outcome::OutOfOrder),
            (9, Some((epoch, last))) => return (self.fill(from(epoch - 1, after(last))), Outcome::StaleEpoch),
            (10, Some((epoch, _))) => from(epoch + 1, 0),
            (_, Some((epoch, last))) => from(epoch, after(last)),
        };
        let (batch, base_offset) = (self.fill(builder), self.model.end());
        (self.model.push(batch), Outcome::New(base_offset))
    }

    async fn append_some(&mut self, log: &Log) {
        let (batches, expected): (Vec<_>, Vec<_>) =
            (0..pick(&mut self.rng, &[1, 1, 3, 9])).map(|_| self.send()).unzip();
        let mut outcomes = Vec::new();
        log.append_all(batches, &mut outcomes).await;
        let outcomes = outcomes.into_iter().map(|outcome| match outcome {
            Ok(appended) if appended.is_duplicate => Outcome::Duplicate(appended.base_offset),
            Ok(appended) => Outcome::New(appended.base_offset),
            Err(AppendError::OutOfOrderSequence { .. }) => Outcome::OutOfOrder,
            Err(AppendError::StaleProducerEpoch { .. }) => Outcome::StaleEpoch,
            Err(error) => panic!("{error}"),
        });
        assert_eq!(outcomes.collect::<Vec<_>>(), expected);
    }

    async fn one_process(&mut self, process: Process, ending: Ending) {
        let index_cache_bytes = pick(&mut self.rng, &[0, 300, 1 << 20]);
        let store =
            Store::new(&process.rt, StoreOptions { max_open_files: 4, index_cache_bytes, ..StoreOptions::default() });
        self.model.epoch += self.rng.random_range(0..2);
        let leader_epoch = LeaderEpoch(self.model.epoch);
        let log = Log::open(&store, LogOptions { leader_epoch, ..options(self.config) }).await.expect("the log opens");
        assert!(log.end_offset() >= self.kept, "{} were kept, and {} are left", self.kept, log.end_offset());
        assert_eq!(log.durable_offset(), log.end_offset());
        if self.ending == Some(Ending::Close) {
            assert_eq!(log.recovery(), Recovery::default());
        }
        self.model.cut_to(log.end_offset());
        self.model.check_retries(&log, PRODUCERS).await;

        let steps = self.rng.random_range(1..20);
        let checked_step = self.rng.random_range(0..steps);
        for step in 0..steps {
            if step == checked_step {
                self.model.check_everything(&process, &log).await;
            }
            match self.rng.random_range(0..12) {
                0 | 1 => assert_eq!(log.sync().await.expect("the disk is sound"), self.model.end()),
                2 => log.checkpoint().await.expect("the disk is sound"),
                3 => process.machine.evict_cache(),
                4 => {
                    self.model.epoch += self.rng.random_range(1..3);
                    log.begin_epoch(LeaderEpoch(self.model.epoch));
                }
                _ => self.append_some(&log).await,
            }
        }
        self.kept = if ending == Ending::PowerLoss { log.durable_offset() } else { self.model.end() };
        self.ending = Some(ending);
        if ending == Ending::Close {
            log.close().await.expect("the disk is sound");
            self.model.check_files(&process.machine, self.config.index_interval_bytes);
        }
    }
}

fn pick<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    *choices.choose(rng).expect("there is a choice")
}

fn after(sequence: i32) -> i32 {
    sequence.wrapping_add(1) & i32::MAX
}

#[test]
fn a_log_agrees_with_the_model_through_closes_crashes_and_power_losses() {
    for seed in 0..150 {
        let rig = Rig::appending_by([AppendPath::Auto, AppendPath::Ring, AppendPath::Inline][seed as usize % 3], seed);
        let mut life = Life::new(seed);
        for processes_left in (0..8).rev() {
            let ending = match processes_left {
                0 => Ending::Close,
                _ => pick(&mut life.rng, &[Ending::Close, Ending::Crash, Ending::PowerLoss]),
            };
            life = rig.run(async move |process| {
                life.one_process(process, ending).await;
                life
            });
            if ending == Ending::PowerLoss || (ending == Ending::Close && life.rng.random()) {
                rig.machine.power_loss();
            }
        }
    }
}
