//! Idempotent producers that expire.

use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{LogConfig, Offset};
use ringmill_wire::ProducerId;

use crate::rig::{Rig, batch_from};

fn numbered(sequence: i32) -> ValidBatch {
    batch_from(BatchBuilder::new(Codec::None).producer(ProducerId(7), 0, sequence), 0)
}

#[test]
fn a_producer_expires_by_the_brokers_clock_and_stays_expired() {
    Rig::new(1).run(async |process| {
        let log = process.open(LogConfig::default()).await;
        log.append(numbered(0)).await.unwrap();
        log.close().await.unwrap();

        let log = process.open(LogConfig::default()).await;
        log.expire_producers(process.rt.unix_ms() - 60_000);
        assert!(log.append(numbered(9)).await.is_err());
        log.expire_producers(process.rt.unix_ms());
        log.close().await.unwrap();

        let log = process.open(LogConfig::default()).await;
        assert_eq!(log.append(numbered(9)).await.unwrap().base_offset, Offset(1));
    });
}

#[test]
fn after_a_crash_an_expired_producers_batches_pass_no_new_one_off_as_a_retry() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = process.open(LogConfig::default()).await;
        log.append_all([0, 1, 2].map(numbered), &mut Vec::new()).await;
        log.expire_producers(i64::MAX);
        log.append(numbered(0)).await.unwrap();
    });
    let appended = rig.run(async |process| process.open(LogConfig::default()).await.append(numbered(1)).await.unwrap());
    assert_eq!((appended.base_offset, appended.is_duplicate), (Offset(4), false));
}
