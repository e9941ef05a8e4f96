//! One partition with no transactions, and one register.

use ringmill_net::client::FetchedRecord;
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use super::{acknowledged, anomaly, copy, poll};
use crate::campaign::history::{
    Anomaly, Lookup, Outcome, PartitionHistory, Register, Sent, Tick, TransactionHistory, check_all,
};
use crate::harness::Reading;

/// Key `a` is written at tick 10, `b` at 20, and `a` is deleted at 30. Each is acknowledged five ticks later.
const WRITES: [(Tick, &str, Option<&str>); 3] = [(10, "a", Some("1")), (20, "b", Some("2")), (30, "a", None)];

fn record(write: usize, offset: i64) -> FetchedRecord {
    let (serial, key, value) = WRITES[write];
    super::record(serial, offset, key, value)
}

fn lookup(asked: Tick, epoch: i32, latest: i64) -> Lookup {
    Lookup { asked, answered: asked + 1, epoch: LeaderEpoch(epoch), latest: Offset(latest) }
}

/// What is found in a sound history after `change`.
fn found(change: impl FnOnce(&mut PartitionHistory)) -> Option<Anomaly> {
    let records = vec![record(0, 0), record(1, 1), record(2, 2)];
    let send = |(record, (serial, ..)): (&FetchedRecord, (Tick, _, _))| {
        let outcome = acknowledged(record.offset.0, serial + 5);
        (
            serial,
            Sent { record: record.clone(), producer: Some(ProducerId(0)), transaction: None, input: None, outcome },
        )
    };
    let reading = Reading { records: records.clone(), ..Reading::default() };
    let mut history = PartitionHistory {
        sends: records.iter().zip(WRITES).map(send).collect(),
        polls: vec![poll(&reading, 3)],
        lookups: vec![lookup(26, 1, 2)],
        copies: vec![copy(&reading)],
        ..PartitionHistory::default()
    };
    change(&mut history);
    anomaly(check_all(&[&history], &[], &TransactionHistory::default()))
}

fn set_outcome(history: &mut PartitionHistory, serial: Tick, outcome: Outcome) {
    history.sends.get_mut(&serial).unwrap().outcome = outcome;
}

#[test]
fn a_sound_history_passes_and_an_unanswered_write_may_be_there_or_not() {
    assert_eq!(found(|_| {}), None);
    assert_eq!(found(|history| set_outcome(history, 30, Outcome::Unknown)), None);
    let vanished = |history: &mut PartitionHistory| {
        set_outcome(history, 30, Outcome::Unknown);
        history.polls.clear();
        history.copies[0].reading.records.pop();
    };
    assert_eq!(found(vanished), None);
}

#[test]
fn only_what_was_sent_and_not_refused_may_be_read() {
    assert_eq!(found(|history| _ = history.sends.remove(&20)), Some(Anomaly::Unsent));
    assert_eq!(found(|history| history.polls[0].reading.records[0].value = None), Some(Anomaly::Unsent));
    assert_eq!(found(|history| history.copies[0].reading.records[0].timestamp += 1), Some(Anomaly::Unsent));
    assert_eq!(found(|history| set_outcome(history, 20, Outcome::Refused)), Some(Anomaly::RefusedWrite));
}

#[test]
fn offsets_and_records_go_one_to_one() {
    assert_eq!(found(|history| history.copies[0].reading.records[2] = record(1, 2)), Some(Anomaly::InconsistentOffset));
    assert_eq!(found(|history| set_outcome(history, 30, acknowledged(1, 35))), Some(Anomaly::InconsistentOffset));
    assert_eq!(found(|history| history.copies[0].reading.records.push(record(2, 3))), Some(Anomaly::Duplicate));
}

#[test]
fn what_was_acknowledged_or_read_stays() {
    assert_eq!(found(|history| _ = history.copies[0].reading.records.remove(1)), Some(Anomaly::Lost));
    let only_read = |history: &mut PartitionHistory| {
        set_outcome(history, 30, Outcome::Unknown);
        history.copies[0].reading.records.pop();
    };
    assert_eq!(found(only_read), Some(Anomaly::Lost));
    let only_acknowledged = |history: &mut PartitionHistory| {
        history.polls.clear();
        history.copies[0].reading.records.pop();
    };
    assert_eq!(found(only_acknowledged), Some(Anomaly::Lost));
}

#[test]
fn records_keep_the_order_of_their_producer_and_of_real_time() {
    let swapped = |acknowledged_at, producer| {
        found(|history| {
            (history.polls, history.copies, history.lookups) = Default::default();
            set_outcome(history, 10, acknowledged(1, acknowledged_at));
            set_outcome(history, 20, acknowledged(0, 25));
            history.sends.get_mut(&20).unwrap().producer = Some(ProducerId(producer));
        })
    };
    assert_eq!(swapped(22, 1), None);
    assert_eq!(swapped(22, 0), Some(Anomaly::Reordered));
    assert_eq!(swapped(15, 1), Some(Anomaly::Reordered));
}

#[test]
fn a_poll_is_in_order_whole_and_below_the_high_watermark() {
    assert_eq!(found(|history| _ = history.polls[0].reading.records.remove(1)), Some(Anomaly::BrokenPoll));
    assert_eq!(found(|history| history.polls[0].reading.records.swap(1, 2)), Some(Anomaly::BrokenPoll));
    assert_eq!(found(|history| history.polls[0].high_watermark = Offset(2)), Some(Anomaly::ReadPastHighWatermark));
}

#[test]
fn the_latest_offset_falls_only_at_a_deposed_leader() {
    assert_eq!(found(|history| history.lookups.push(lookup(40, 2, 2))), Some(Anomaly::LatestFalls));
    assert_eq!(found(|history| history.lookups.push(lookup(21, 1, 3))), Some(Anomaly::LatestFalls));
    assert_eq!(found(|history| history.lookups.push(lookup(40, 0, 1))), None);
}

#[test]
fn the_start_moves_as_far_as_was_asked() {
    let trimmed = |asked, acknowledged, out_of_range| {
        found(|history| {
            (history.deletion_asked, history.deletion_acknowledged) = (Offset(asked), Offset(acknowledged));
            history.out_of_range.push(Offset(out_of_range));
            history.copies[0].start = Offset(2);
            history.copies[0].reading.records.drain(..2);
        })
    };
    assert_eq!(trimmed(2, 1, 1), None);
    assert_eq!(trimmed(2, 1, 2), Some(Anomaly::SpuriousOutOfRange));
    assert_eq!(trimmed(1, 1, 0), Some(Anomaly::WrongStart));
    assert_eq!(trimmed(3, 3, 0), Some(Anomaly::WrongStart));
}

#[test]
fn compaction_keeps_each_last_value_and_revives_no_key() {
    let compacted = |kept: &[usize]| {
        found(|history| {
            history.is_compacted = true;
            history.copies[0].reading.records = kept.iter().map(|&write| record(write, write as i64)).collect();
        })
    };
    assert_eq!((compacted(&[1, 2]), compacted(&[1])), (None, None));
    assert_eq!(compacted(&[2]), Some(Anomaly::WrongValueOfKey));
    assert_eq!(compacted(&[0, 1]), Some(Anomaly::RevivedKey));
}

#[test]
fn a_register_never_goes_back_except_to_a_write_that_came_late() {
    // 1 is acknowledged, 2 is never answered, and 3 is acknowledged. The reads follow, one after another.
    let reading = |values: &[Option<i64>]| {
        let mut register = Register::default();
        (1..=3).for_each(|value| register.send(value, 10 * value as Tick));
        register.acknowledge(1, 15);
        register.acknowledge(3, 35);
        values.iter().zip(4..).for_each(|(value, turn)| register.read(*value, 10 * turn, 10 * turn + 5));
        anomaly(register.check())
    };
    assert_eq!((reading(&[Some(3), Some(3)]), reading(&[Some(3), Some(2)])), (None, None));
    assert_eq!(reading(&[Some(1)]), Some(Anomaly::StaleRead));
    assert_eq!(reading(&[None]), Some(Anomaly::StaleRead));
    assert_eq!(reading(&[Some(2), Some(3)]), Some(Anomaly::StaleRead));
    assert_eq!(reading(&[Some(4)]), Some(Anomaly::Unsent));
}
