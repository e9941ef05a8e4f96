//! The account of what was sent and what came back.
//!
//! Every producer numbers its records for each partition in the batch's header, as an idempotent one must. One that is
//! not idempotent has no id, and puts its own number where the epoch goes. So a header alone tells which batch has
//! come, and an account is a few counters however long the run. Under transactions, each new epoch numbers its records
//! from 0 again, so an account also keeps where each epoch began, until a later one comes back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ringmill_net::client::Producer;
use ringmill_wire::ProducerId;
use ringmill_wire::batch::BatchHeader;

use crate::results::Verification;

/// What one producer sent to one partition. Its batches are numbered from 0.
#[derive(Clone, Default)]
struct Account {
    sent: u64,
    /// One past the highest that came back.
    reached: u64,
    /// Those below `reached` that have not come back, as ranges from start to end.
    gaps: BTreeMap<u64, u64>,
    /// Those that were not acknowledged, and so may or may not be in the log.
    abandoned: BTreeSet<u64>,
    /// When the newest were due, as far back as they are timed and not yet back.
    due_ns: VecDeque<u64>,
    /// Under transactions, the first batch of each epoch.
    epochs: VecDeque<(Producer, u64)>,
}

impl Account {
    /// Notes that a batch came back, and says whether that is the first time.
    fn tick_off(&mut self, number: u64) -> bool {
        let (start, end) = if number >= self.reached {
            (std::mem::replace(&mut self.reached, number + 1), number + 1)
        } else if let Some((start, end)) = self.gap_around(number) {
            self.gaps.remove(&start);
            (start, end)
        } else {
            return false;
        };
        self.gaps.extend([(start, number), (number + 1, end)].into_iter().filter(|(start, end)| start < end));
        true
    }

    /// The first batch of the epoch that a header names. Earlier epochs are forgotten, so a stray of theirs is damage.
    fn enter_epoch(&mut self, header: &BatchHeader) -> Option<u64> {
        if self.epochs.is_empty() {
            return Some(0);
        }
        let named = Producer { id: header.producer_id, epoch: header.producer_epoch };
        let place = self.epochs.iter().position(|(identity, _)| *identity == named)?;
        self.epochs.drain(..place);
        Some(self.epochs[0].1)
    }

    fn gap_around(&self, number: u64) -> Option<(u64, u64)> {
        self.gaps.range(..=number).next_back().map(|(start, end)| (*start, *end)).filter(|(_, end)| number < *end)
    }

    fn take_due_ns(&mut self, number: u64) -> Option<u64> {
        let skipped = number.checked_sub(self.sent - self.due_ns.len() as u64)?;
        self.due_ns.drain(..=skipped as usize).next_back()
    }

    fn missing(&self) -> u64 {
        let absent = self.sent - self.reached + self.gaps.iter().map(|(start, end)| end - start).sum::<u64>();
        let is_absent = |number: &&u64| **number >= self.reached || self.gap_around(**number).is_some();
        absent - self.abandoned.iter().filter(is_absent).count() as u64
    }
}

/// The accounts of a run.
pub(super) struct Ledger {
    batch_records: u64,
    producers: usize,
    /// The number of each idempotent producer.
    numbers: BTreeMap<ProducerId, usize>,
    /// By partition, and then by producer.
    accounts: Vec<Account>,
    /// For each partition, the records that retention took before they were read.
    expired: Vec<u64>,
    /// Batches that were sent and have not come back.
    outstanding: u64,
    /// Records read by a run that sends none, and so cannot know which to expect.
    foreign: u64,
    duplicated: u64,
    damaged: u64,
    reordered: u64,
}

impl Ledger {
    pub fn new(producers: usize, partitions: usize, batch_records: usize) -> Self {
        Self {
            batch_records: batch_records as u64,
            producers,
            numbers: BTreeMap::new(),
            accounts: vec![Account::default(); producers * partitions],
            expired: vec![0; partitions],
            outstanding: 0,
            foreign: 0,
            duplicated: 0,
            damaged: 0,
            reordered: 0,
        }
    }

    /// What a producer is to put in its headers, given what the broker named it, if it is idempotent.
    pub fn enrol(&mut self, producer: usize, named: Option<Producer>) -> Producer {
        self.numbers.extend(named.map(|named| (named.id, producer)));
        named.unwrap_or(Producer { id: ProducerId::NONE, epoch: producer as i16 })
    }

    /// Numbers a new batch. Once one has a time to keep for its consumer, all later ones must.
    pub fn send(&mut self, producer: usize, partition: usize, due_ns: Option<u64>) -> u64 {
        let account = &mut self.accounts[partition * self.producers + producer];
        account.due_ns.extend(due_ns);
        account.sent += 1;
        self.outstanding += 1;
        account.sent - 1
    }

    /// The number of a transactional producer's newest batch, counted from the first under the same id and epoch.
    pub fn number_in_epoch(&mut self, producer: usize, partition: usize, identity: Producer) -> u64 {
        let account = &mut self.accounts[partition * self.producers + producer];
        let number = account.sent - 1;
        match account.epochs.back() {
            Some((newest, first)) if *newest == identity => number - first,
            _ => {
                account.epochs.push_back((identity, number));
                0
            }
        }
    }

    /// The sequence number in the header of a batch, given its number in its epoch.
    pub fn sequence(&self, number: u64) -> i32 {
        (number * self.batch_records) as i32 & i32::MAX
    }

    /// Stops expecting a batch that was not acknowledged.
    pub fn abandon(&mut self, producer: usize, partition: usize, number: u64) {
        self.accounts[partition * self.producers + producer].abandoned.insert(number);
    }

    /// Excuses records that left the log before they were read.
    pub fn expire(&mut self, partition: usize, records: u64) {
        self.expired[partition] += records;
    }

    /// Books a batch that a consumer received, and gives when it was due, if it is timed.
    pub fn receive(&mut self, partition: usize, header: &BatchHeader, is_intact: bool) -> Option<u64> {
        let records = header.record_count.max(0) as u64;
        if self.producers == 0 {
            self.foreign += records;
            self.damaged += if is_intact { 0 } else { records.max(1) };
            return None;
        }
        let Some((index, number)) = is_intact.then(|| self.identify(partition, header)).flatten() else {
            self.damaged += records.max(1);
            return None;
        };
        let is_overtaken = number < self.accounts[index].reached;
        if !self.accounts[index].tick_off(number) {
            self.duplicated += records;
            return None;
        }
        self.reordered += if is_overtaken { records } else { 0 };
        self.outstanding -= 1;
        self.accounts[index].take_due_ns(number)
    }

    /// The account and the number of a batch, if it is one that was sent.
    fn identify(&mut self, partition: usize, header: &BatchHeader) -> Option<(usize, u64)> {
        let producer = match header.has_producer_id() {
            true => *self.numbers.get(&header.producer_id)?,
            false => usize::try_from(header.producer_epoch).ok().filter(|producer| *producer < self.producers)?,
        };
        let index = partition * self.producers + producer;
        let first = self.accounts[index].enter_epoch(header)?;
        let account = &self.accounts[index];
        let expected = account.reached.saturating_sub(first);
        // Sequence numbers wrap at 31 bits, so take the reading that is nearest to the one expected.
        let ahead = header.base_sequence.wrapping_sub(self.sequence(expected)) << 1 >> 1;
        let first_record = (expected * self.batch_records).checked_add_signed(ahead.into())?;
        let number = first + first_record / self.batch_records;
        let is_whole = first_record % self.batch_records == 0 && header.record_count as u64 == self.batch_records;
        (is_whole && header.base_sequence >= 0 && number < account.sent).then_some((index, number))
    }

    /// Whether all that was sent has come back.
    pub fn is_settled(&self) -> bool {
        self.outstanding == 0
    }

    /// The outcome, once the partitions have been read to their ends.
    pub fn verification(&self, judges_order: bool) -> Verification {
        let mut outcome = Verification {
            expected: self.foreign,
            missing: 0,
            duplicated: self.duplicated,
            damaged: self.damaged,
            reordered: if judges_order { self.reordered } else { 0 },
            expired: self.expired.iter().sum(),
            checksums_only: self.producers == 0,
        };
        for (accounts, expired) in self.accounts.chunks(self.producers.max(1)).zip(&self.expired) {
            let acknowledged: u64 = accounts.iter().map(|account| account.sent - account.abandoned.len() as u64).sum();
            let missing = accounts.iter().map(Account::missing).sum::<u64>() * self.batch_records;
            let excused = missing.min(*expired);
            outcome.expected += acknowledged * self.batch_records - excused;
            outcome.missing += missing - excused;
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::batch::BatchBuilder;

    use super::*;

    /// Producer 1 of two has sent five batches of ten records to partition 0, due at 100, 101 and so on.
    fn five_sent() -> Ledger {
        let mut ledger = Ledger::new(2, 1, 10);
        (0..5).for_each(|number| assert_eq!(ledger.send(1, 0, Some(100 + number)), number));
        ledger
    }

    fn header(ledger: &Ledger, number: u64) -> BatchHeader {
        let blank = BatchHeader::parse(&BatchBuilder::default().finish()).unwrap();
        BatchHeader { producer_epoch: 1, base_sequence: ledger.sequence(number), record_count: 10, ..blank }
    }

    fn receive(ledger: &mut Ledger, numbers: &[u64]) -> Vec<Option<u64>> {
        numbers.iter().map(|number| ledger.receive(0, &header(ledger, *number), true)).collect()
    }

    /// Expected, missing, duplicated and damaged.
    fn outcome(ledger: &Ledger) -> [u64; 4] {
        let Verification { expected, missing, duplicated, damaged, .. } = ledger.verification(true);
        [expected, missing, duplicated, damaged]
    }

    #[test]
    fn batches_that_all_come_back_settle_it_and_those_overtaken_are_reordered() {
        let mut ledger = five_sent();
        receive(&mut ledger, &[4, 1, 0, 3, 2]);
        assert!(ledger.is_settled());
        assert_eq!(outcome(&ledger), [50, 0, 0, 0]);
        assert_eq!([true, false].map(|judges_order| ledger.verification(judges_order).reordered), [40, 0]);
    }

    #[test]
    fn a_batch_is_missed_in_the_middle_and_at_the_end() {
        let mut ledger = five_sent();
        assert_eq!(receive(&mut ledger, &[0, 2, 3]), [Some(100), Some(102), Some(103)]);
        assert_eq!(outcome(&ledger), [50, 20, 0, 0]);
    }

    #[test]
    fn a_duplicate_does_not_make_up_for_a_loss() {
        let mut ledger = five_sent();
        receive(&mut ledger, &[0, 1, 1, 3, 4]);
        assert!(!ledger.is_settled());
        assert_eq!(outcome(&ledger), [50, 10, 10, 0]);
        assert_eq!(ledger.verification(true).reordered, 0);
    }

    #[test]
    fn a_bad_checksum_and_a_batch_that_was_never_sent_are_damage() {
        let mut ledger = five_sent();
        receive(&mut ledger, &[0, 1, 2, 3, 5]);
        ledger.receive(0, &header(&ledger, 4), false);
        ledger.receive(0, &BatchHeader { producer_epoch: -1, ..header(&ledger, 4) }, true);
        assert_eq!(outcome(&ledger), [50, 10, 0, 30]);
    }

    #[test]
    fn an_unacknowledged_batch_may_be_there_or_not() {
        let mut ledger = five_sent();
        [1, 2, 4].into_iter().for_each(|number| ledger.abandon(1, 0, number));
        receive(&mut ledger, &[0, 2, 3]);
        assert_eq!(outcome(&ledger), [20, 0, 0, 0]);
    }

    #[test]
    fn retention_excuses_only_as_much_as_it_took() {
        let mut ledger = five_sent();
        ledger.expire(0, 20);
        receive(&mut ledger, &[2, 4]);
        assert_eq!(outcome(&ledger), [30, 10, 0, 0]);
        assert_eq!(ledger.verification(true).expired, 20);
    }

    /// Three transactions of two batches, each under an epoch of its own. The last has a new producer id too.
    fn three_epochs() -> (Ledger, Vec<BatchHeader>) {
        let (mut ledger, mut headers) = (Ledger::new(2, 1, 10), Vec::new());
        for (id, epoch) in [(7, 32_765), (7, 32_766), (8, 0)] {
            let identity = ledger.enrol(1, Some(Producer { id: ProducerId(id), epoch }));
            for expected in 0..2 {
                ledger.send(1, 0, None);
                assert_eq!(ledger.number_in_epoch(1, 0, identity), expected);
                headers.push(BatchHeader {
                    producer_id: identity.id,
                    producer_epoch: epoch,
                    ..header(&ledger, expected)
                });
            }
        }
        (ledger, headers)
    }

    #[test]
    fn batches_are_told_apart_though_each_epoch_numbers_them_from_0() {
        for (returned, expected) in [
            (&[0, 1, 2, 3, 4, 5][..], [60, 0, 0, 0]),
            (&[0, 1, 4, 5], [60, 20, 0, 0]),
            (&[0, 1, 2, 2, 4, 5], [60, 10, 10, 0]),
            (&[0, 1, 2, 1, 3, 4, 5], [60, 0, 0, 10]),
        ] {
            let (mut ledger, headers) = three_epochs();
            returned.iter().for_each(|place: &usize| _ = ledger.receive(0, &headers[*place], true));
            assert_eq!(outcome(&ledger), expected, "{returned:?}");
        }
    }

    #[test]
    fn sequence_numbers_may_wrap() {
        let mut ledger = Ledger::new(2, 1, 1_000_000);
        for _ in 0..5_000 {
            let number = ledger.send(1, 0, None);
            ledger.receive(0, &BatchHeader { record_count: 1_000_000, ..header(&ledger, number) }, true);
        }
        assert_eq!(outcome(&ledger), [5_000_000_000, 0, 0, 0]);
    }
}
